"""`vmap` against a loop over the examples."""

import pytest

import rushlight as rl
from rushlight import func, nn
from rushlight.func.scans import associative_scan
from rushlight.nn import functional as F
from rushlight.testing import assert_close


class Reversed(rl.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.view_as(x))
    backward = staticmethod(lambda ctx, grad: -2 * grad)


def written(x, y):
    z = rl.zeros(4, 5, dtype=x.dtype)
    z[1:] += x * y
    z.t()[2].mul_(z[:, 0].clone())
    return z.add_(1).relu_()


def scattered(x, y):
    return rl.ones(3, 5, dtype=x.dtype).scatter_add(1, y.argsort(1), x).index_fill(0, y.argmax() % 3, 2)


# Each takes two [3, 5] examples.
FUNCTIONS = {
    "arithmetic": lambda x, y: (x * y[0] + y.sum()).tanh() / 2,
    "promotion": lambda x, y: (x.float() * y[0, 0]).double() + rl.where(x[0, 0] > 0, y, x[1, 1]),
    "reductions": lambda x, y: x.amax(0) * y.var() + x.logsumexp(0) + y.max(0).values * x.argmin(0) + x[0, 0].sum(),
    "products": lambda x, y: x @ y.T + F.linear(x, y, y[:, 0]) + x[0].dot(y[1]) + rl.einsum("ij,kj->ki", x, y),
    "addend": lambda x, y: rl.addmm(x[:, :3], y, y.T),
    "views": lambda x, y: x.t().reshape(3, 5)[:, ::2].flip(0) + y.diagonal()[:, None] + x.unfold(1, 3, 1)[1],
    "joins": lambda x, y: rl.cat([x, *y.split(2)]) * rl.stack([x[0], y[0]], 1).sum(1),
    "softmax": lambda x, y: x.softmax(0) + y.log_softmax(-1) + x[0, 0].softmax(0),
    "gathers": lambda x, y: x[:, y[0].argsort()] + x.gather(0, y.argsort(0)) + x[y[:, 0].argmax()] + y.sort().values,
    "scatters": scattered,
    "layers": lambda x, y: F.layer_norm(F.conv1d(x, y[:, :3, None]), [5], y[0]).cumsum(1),
    "loss": lambda x, y: F.cross_entropy(x, y.argmax(1)) * y.mean(),
    "attention": lambda x, y: F.scaled_dot_product_attention(x[None], y[None], y[None]),
    "algebra": lambda x, y: rl.linalg.solve(x @ x.T + rl.eye(3), y) * x[:, :3].det(),
    "complex": lambda x, y: rl.view_as_real(rl.fft.fft(x) * y).sum(-1) + rl.complex(x, y).exp().imag,
    "writes": written,
    "detach": lambda x, y: x * x.detach() + y.detach().exp() * y,
    "function": lambda x, y: Reversed.apply(x)[1:] * Reversed.apply(y * x)[1:],
}


def looped(function, in_dims):
    def run(*args):
        columns = [[each] * 4 if dim is None else each.unbind(dim) for each, dim in zip(args, in_dims)]
        return rl.stack([function(*row) for row in zip(*columns)])

    return run


def batches(in_dims):
    rl.manual_seed(0)
    shapes = {None: (3, 5), 0: (4, 3, 5), 2: (3, 5, 4)}
    return [rl.randn(shapes[dim], dtype=rl.float64, requires_grad=True) for dim in in_dims]


@pytest.mark.parametrize("in_dims", [(0, 2), (0, None), (None, 0)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients_outside_and_inside(name, in_dims):
    inside = func.grad(lambda x, y: FUNCTIONS[name](x, y).sin().sum(), (0, 1))
    for function in (FUNCTIONS[name], lambda x, y: rl.stack(inside(x, y))):
        arguments = batches(in_dims)
        found, expected = (transform(function, in_dims)(*arguments) for transform in (rl.vmap, looped))
        assert_close(found, expected, rtol=1e-5, atol=1e-6)
        weights = rl.randn_like(found)
        gradients = [rl.autograd.grad(each, arguments, weights, materialize_grads=True) for each in (found, expected)]
        assert_close(*gradients, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_nested(name):
    function, (x, y) = FUNCTIONS[name], batches((0, 0))
    found = rl.vmap(rl.vmap(function, (None, 0)), (0, None))(x, y)
    expected = looped(looped(function, (None, 0)), (0, None))(x, y)
    assert_close(found, expected, rtol=1e-5, atol=1e-6)
    assert_close(*[rl.autograd.grad(each.sin().sum(), x) for each in (found, expected)], rtol=1e-5, atol=1e-5)


def test_structures_dimensions_and_chunks():
    x = rl.arange(10.0).view(5, 2)
    mapped = rl.vmap(
        lambda d, k, shift: (d["a"] * k + shift, {"b": d["b"]}), ({"a": 0, "b": None}, None), (-1, 0), chunk_size=2
    )
    first, second = mapped({"a": x, "b": x[0]}, 3, shift=1)
    assert_close((first, second), (x.T * 3 + 1, {"b": x[0].expand(5, 2)}))
    assert rl.vmap(rl.sum)(rl.ones(0, 3)).shape == (0,)


def test_a_write_to_a_mapped_argument_reaches_it():
    x = rl.zeros(2, 3)
    rl.vmap(lambda row, value: row[1:].add_(value))(x, rl.tensor([1.0, 2.0]))
    assert x.tolist() == [[0, 1, 1], [0, 2, 2]]


def test_a_write_to_another_tensor_is_refused_and_leaves_it_whole():
    total = rl.zeros(3)
    with pytest.raises(RuntimeError, match="not mapped over"):
        rl.vmap(lambda row: total.add_(row))(rl.ones(2, 3))
    assert total.tolist() == [0, 0, 0]


def test_randomness():
    x = rl.ones(3, 200)
    with pytest.raises(RuntimeError, match="randomness"):
        rl.vmap(F.dropout)(x)
    assert [len(rl.vmap(F.dropout, randomness=each)(x).unique(dim=0)) for each in ("same", "different")] == [1, 3]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: rl.vmap(lambda row: row * row.sum().item())(x), RuntimeError),
        (lambda x: rl.vmap(lambda row: row[row > 0])(x), RuntimeError),
        (lambda x: rl.vmap(rl.add)(x, x.T), ValueError),
        (lambda x: rl.vmap(rl.add, (0,))(x, x), ValueError),
        (lambda x: rl.vmap(rl.add)(x, 1), ValueError),
        (lambda x: rl.vmap(len)(x), ValueError),
        (lambda x: rl.vmap(rl.sin, out_dims=None)(x), ValueError),
    ],
)
def test_bad_calls(call, error):
    with pytest.raises(error, match=r"vmap\(\)"):
        call(rl.ones(2, 3))


def test_inside_and_around_compile():
    x, options = rl.randn(4, 9), {"always_record": True}
    assert_close(rl.compile(lambda x: rl.vmap(rl.dot)(x + 1, x) * 2, options=options)(x), ((x + 1) * x).sum(1) * 2)
    assert_close(rl.vmap(rl.compile(rl.dot, options=options))(x, x), (x * x).sum(1))


def test_an_ensemble_and_gradients_for_each_example():
    models = [nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)) for _ in range(3)]
    x, (parameters, _) = rl.randn(5, 3), func.stack_module_state(models)
    together = rl.vmap(lambda own: func.functional_call(models[0], own, x))(parameters)
    assert_close(together, rl.stack([model(x) for model in models]))
    own = {name: each.detach() for name, each in models[0].named_parameters()}
    gradients = rl.vmap(func.grad(lambda own, row: func.functional_call(models[0], own, row)[0]), (None, 0))(own, x)
    assert not gradients["0.weight"].requires_grad
    assert_close(gradients["0.weight"][2], rl.autograd.grad(models[0](x[2]), models[0][0].weight)[0])


@pytest.mark.parametrize("mode", ["pointwise", "generic"])
def test_associative_scan(mode):
    x = rl.randn(3, 11)
    found = associative_scan(lambda a, b: (a[0] + b[0], a[1] + 0 * b[1]), (x, x), 1, True, mode)
    assert_close(found, (x.flip(1).cumsum(1).flip(1), x[:, -1:].expand(3, 11)))


def test_a_custom_function_s_saved_result_has_derivatives_outside_two_maps():
    class Exp(rl.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(result := x.exp())
            return result

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0]

    rows, factors = rl.linspace(-1, 1, 3).requires_grad_(), rl.linspace(1, 2, 2).requires_grad_()
    slope = rl.func.grad(lambda x, factor: Exp.apply(x * factor))
    slopes = rl.vmap(lambda x: rl.vmap(lambda factor: slope(x, factor))(factors))(rows)
    expected = factors * (rows[:, None] * factors).exp()
    rl.testing.assert_close(*(rl.autograd.grad(each.sum(), (rows, factors)) for each in (slopes, expected)))
