"""Against derivatives worked out on paper."""

import pytest

import rushlight as rl
from rushlight import func
from rushlight.testing import assert_close

X = rl.tensor([0.5, -1.0, 2.0])


@pytest.fixture(autouse=True)
def on_the_default_device(on_gpu, monkeypatch):
    monkeypatch.setitem(globals(), "X", X.to(rl.get_default_device()))


def test_grad_with_structures_and_aux():
    def function(table, y):
        return (table["a"] * y).sum(), "note"

    (by_table, by_y), (value, aux) = func.grad_and_value(function, (0, 1), has_aux=True)({"a": X, "b": X}, X * 2)
    assert_close((by_table, by_y, value.item()), ({"a": X * 2, "b": X * 0}, X, 10.5))
    assert aux == "note" and not value.requires_grad and not X.requires_grad


def test_nested_derivatives_are_kept_apart():
    assert func.grad(func.grad(func.grad(lambda x: x**4)))(X[2]) == 48
    assert func.grad(lambda x: x * func.grad(lambda y: x + y)(x))(X[2]) == 1


def test_gradients_reach_what_the_function_closes_over():
    weight = rl.tensor(3.0, requires_grad=True)
    func.grad(lambda x: (weight * x * x).sum())(X).sum().backward()
    assert weight.grad == 3
    with rl.no_grad():
        assert not func.grad(lambda x: (weight * x * x).sum())(X).requires_grad


@pytest.mark.parametrize("jacobian", [func.jacrev, func.jacfwd])
def test_jacobians(jacobian):
    (outer_x, outer_y), (sine_x, sine_y) = jacobian(lambda x, y: (x.outer(y), x.sin()), (0, 1))(X, X[:2])
    assert_close(outer_x, rl.einsum("ik,j->ijk", rl.eye(3), X[:2]))
    assert_close(outer_y, rl.einsum("i,jk->ijk", X, rl.eye(2)))
    assert_close((sine_x, sine_y), (X.cos().diag(), rl.zeros(3, 2)))


def test_hessian_and_its_batch():
    hessian = func.hessian(lambda x: x[0] * x[1] ** 2 + x[2:].exp().sum())
    expected = rl.tensor([[0, -2, 0], [-2, 1, 0], [0, 0, X[2].exp()]])
    assert_close(hessian(X), expected)
    assert_close(rl.vmap(hessian)(rl.stack([X * 0, X]))[1], expected)


def test_vjp_and_jvp():
    value, pull_back = func.vjp(lambda x: x.cumsum(0), X)
    assert_close((value, pull_back(X)[0]), (X.cumsum(0), X.flip(0).cumsum(0).flip(0)))
    assert_close(func.jvp(lambda x: x.cumsum(0) ** 2, (X,), (X,)), (value**2, 2 * value**2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: func.grad(rl.sin)(X), "0-d"),
        (lambda: func.grad(rl.sum)(X.long()), "floating point"),
        (lambda: func.grad(rl.sum, 1)(X), "argnums"),
        (lambda: func.grad(rl.sum, has_aux=True)(X), "pair"),
        (lambda: func.jvp(lambda x: X * 1, (X,), (X,), strict=True), "does not depend"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
