"""A backward pass that is known skips its Python, and notices everything that could change its result."""

import pytest
from compiling import compiled

import rushlight as rl
from rushlight import kernel, nn
from rushlight.nn import functional as F
from rushlight.ops.matmul import Matmul


def outcomes(function, wrap, calls, arguments, after=lambda result, number, leaves: result.square().sum().backward()):
    rl.manual_seed(1)
    function, found = wrap(function), []
    for number in range(calls):
        given = arguments(number)
        after(function(*given), number, given)
        found.append([each.grad for each in given if isinstance(each, rl.Tensor) and each.is_leaf])
    return found


def assert_same(function, arguments, *after, calls=4):
    expected = outcomes(function, lambda function: function, calls, arguments, *after)
    for wrap in (compiled, rl.compile):  # the second runs such small functions' forward eagerly
        rl.testing.assert_close(outcomes(function, wrap, calls, arguments, *after), expected, rtol=1e-4, atol=1e-5)


def pair(number):
    return rl.randn(5, 7, requires_grad=True), rl.randn(7, 7, requires_grad=True)


def layer(x, weight):
    return (x @ weight).tanh() * x


@pytest.mark.parametrize("wrap", [compiled, rl.compile])
def test_gradient_formulas_do_not_run_again_even_with_dropout(wrap, monkeypatch):
    rl.ones(1).as_subclass(type("Marked", (rl.Tensor,), {}))  # whose hook stays, but takes no part in backward
    calls, gradient = [], Matmul.gradient
    monkeypatch.setattr(Matmul, "gradient", lambda *args, **kwargs: calls.append(1) or gradient(*args, **kwargs))
    outcomes(lambda x, weight: F.dropout(layer(x, weight)), wrap, 6, pair)
    assert len(calls) <= 2


def test_dropout_follows_its_seeds():
    def attend(x, weight):
        x = F.dropout(layer(x, weight), 0.2)[None]
        return F.dropout(F.scaled_dot_product_attention(x, x, x, dropout_p=0.4), 0.2)

    assert_same(attend, pair)


def test_numbers_and_offsets_change():
    def function(x, weight, number):
        return layer(x[number % 3 : number % 3 + 2], weight).abs() ** (2 + number % 2) * (1 + number // 4)

    assert_same(function, lambda number: (*pair(number), number), calls=14)


def test_aliasing_and_needs_change():
    def arguments(number):
        x, y = (rl.randn(7, 7, requires_grad=True) for _ in range(2))
        return [(x, y), (x, x), (x, y.detach()), (x, x.detach()), (x, y.detach().t().requires_grad_())][number % 5]

    assert_same(layer, arguments, calls=15)


def test_the_incoming_gradients_change():
    def function(x, weight):
        hidden = layer(x, weight)
        return hidden, hidden.sin() + x

    def after(results, number, leaves):
        first, second = results
        [first.sum(), second.square().sum(), (first * second).sum(), (first + second).t().cumsum(0).sum()][
            number % 4
        ].backward()

    assert_same(function, pair, after, calls=12)


def test_several_calls_between_eager_code_and_a_retained_graph():
    def outcome(function):
        rl.manual_seed(1)
        (x, weight), found = pair(0), []
        for _ in range(3):
            state = x
            for _ in range(3):
                state = function(function(state, weight).cos(), weight) + state
            state.sum().backward(retain_graph=True)
            state.square().sum().backward()
            found += x.grad.clone(), weight.grad.clone()
            with pytest.raises(RuntimeError, match="a second time"):
                function(x, weight).sum().backward() or state.sum().backward()
            x.grad = weight.grad = None
        return found

    rl.testing.assert_close(outcome(compiled(layer)), outcome(layer), rtol=1e-4, atol=1e-4)


def test_a_hook_that_is_added_later():
    def after(result, number, leaves):
        if number == 3:
            result.register_hook(lambda grad: grad * 2)
        if number == 4:
            leaves[0].register_hook(lambda grad: grad * 3)
        result.sum().backward()

    assert_same(layer, pair, after, calls=6)


def test_a_saved_tensor_that_is_overwritten_later():
    function = compiled(layer)
    outcomes(function, lambda function: function, 3, pair)
    x, weight = pair(0)
    result = function(x, weight)
    x.detach().zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.square().sum().backward()


def test_a_users_gradient_always_runs():
    factor = [1]

    @kernel.pointwise
    def doubled(x):
        return x * 2

    @doubled.gradient("x")
    def _(grad):
        return grad * factor[0]

    def after(result, number, leaves):
        factor[0] = number
        result.sum().backward()

    assert_same(lambda x, weight: doubled(layer(x, weight)), pair, after)


def test_sparse_gradients_and_memory_that_numpy_sees():
    table, inputs = nn.Embedding(9, 7, sparse=True), rl.ones(5, 7)
    array = inputs.numpy()

    def outcome(wrap):
        function, found = wrap(lambda x, index: (table(index) * x).tanh()), []
        for number in range(4):
            array[:], table.weight.grad = number / 4, None
            function(inputs, rl.arange(5) + number).sum().backward()
            found.append(table.weight.grad.to_dense())
        return found

    rl.testing.assert_close(outcome(compiled), outcome(lambda function: function))
