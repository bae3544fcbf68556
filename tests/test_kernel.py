"""Operators that users write with `rushlight.kernel`."""

import copy
import runpy
from pathlib import Path

import numpy as np
import pytest

import rushlight as rl
from rushlight.autograd import gradcheck, gradgradcheck
from rushlight.kernel import maths, pointwise, select

snake = runpy.run_path(Path(__file__).parents[1] / "examples/extensions/snake_python.py")["snake"]


def operands(dtype=rl.float64):
    rl.manual_seed(0)
    return rl.randn(3, 11, dtype=dtype).requires_grad_(), (rl.rand(11, dtype=dtype) + 0.5).requires_grad_()


def expected(x, frequency):
    x, frequency = (rl.as_tensor(each).detach().double().numpy() for each in (x, frequency))
    return x + np.sin(frequency * x) ** 2 / frequency


@pytest.mark.parametrize(("dtype", "tolerance"), [(rl.float64, 1e-13), (rl.float32, 1e-5), (rl.bfloat16, 1e-2)])
def test_values(dtype, tolerance):
    x, frequency = (each.detach() for each in operands(dtype))
    for pair in ((x, frequency), (x.t(), frequency[:, None]), (x, 2), (x[:0], frequency)):
        found = snake(*pair)
        assert found.dtype == dtype
        np.testing.assert_allclose(found.double().numpy(), expected(*pair), tolerance, tolerance)


def test_the_forms_of_a_call():
    x, out = rl.arange(5), rl.empty(5)
    assert snake(frequency=2, x=x, out=out) is out
    np.testing.assert_allclose(out.numpy(), expected(x, 2), 1e-6)
    assert snake(rl.empty(2, 1, device="meta"), rl.empty(3, device="meta")).shape == (2, 3)
    assert copy.deepcopy(snake) is snake


def test_gradients_of_two_orders():
    assert gradcheck(snake, operands())
    assert gradgradcheck(snake, operands())


def test_transforms():
    x, frequency = (each.detach() for each in operands())
    slopes = 1 + (2 * frequency * x).sin()
    assert rl.allclose(rl.vmap(rl.func.grad(lambda row: snake(row, frequency).sum()))(x), slopes)
    assert rl.allclose(rl.func.jvp(lambda x: snake(x, frequency), (x,), (rl.ones_like(x),))[1], slopes)


def test_it_fuses_and_keeps_its_gradients():
    x, frequency = operands()

    def chain():
        return snake(x + 1, frequency) * 2

    with rl.no_grad():
        assert len(rl.explain(chain).kernels) == 1
    found = rl.compile(chain)()
    np.testing.assert_allclose(found.detach().numpy(), expected(x + 1, frequency) * 2)
    gradients = [rl.autograd.grad(each.square().sum(), (x, frequency)) for each in (found, chain())]
    rl.testing.assert_close(*gradients)


def test_constants_and_formulas_that_call_formulas():
    @pointwise
    def leaky(x, *, slope=0.5, shift=0.0):
        return select(x > 0, snake(x, 2.0), x * slope) + shift

    x = rl.tensor([-2.0, 1.0], requires_grad=True)
    with pytest.raises(NotImplementedError, match="leaky has no gradient for x"):
        leaky(x, slope=0.25).sum().backward()
    leaky.gradient("x")(lambda grad, x, *, slope: grad * rl.where(x > 0, 1 + (4 * x).sin(), slope))
    assert leaky(x).tolist() == pytest.approx([-1, expected(1, 2)])
    leaky(x, slope=0.25).sum().backward()
    assert x.grad.tolist() == pytest.approx([0.25, 1 + np.sin(4)])


def test_a_name_that_a_built_in_operator_has():
    @pointwise
    def relu(x):
        return maths.exp(x)

    x = rl.randn(8, 8)
    assert rl.allclose(rl.compile(lambda: relu(x @ x))(), (x @ x).exp())
    with pytest.raises((NotImplementedError, RuntimeError), match="kernel.relu"):
        rl.jit.trace(lambda x: relu(x), x)(x)


def test_formulas_that_differ_only_in_what_they_capture():
    def scaling(factor):
        return pointwise(lambda x: x * factor)

    assert [scaling(factor)(rl.ones(1)).item() for factor in (2.0, 3.0)] == [2, 3]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: pointwise(lambda x, out: x), "cannot have the parameter out"),
        (lambda: pointwise(lambda *xs: xs[0]), r"cannot have the parameter \*xs"),
        (lambda: pointwise(lambda x: (x, x))(rl.ones(2)), "must return one value .* not tuple"),
        (lambda: pointwise(lambda x: x if x > 0 else -x)(rl.ones(2)), r"use select\(\)"),
        (lambda: snake(rl.ones(2)), "snake.*missing a required argument: 'frequency'"),
        (lambda: snake(rl.ones(2), None), "snake.*got NoneType"),
        (lambda: snake(rl.ones(2, dtype=rl.complex64), 1), "snake.*not implemented for"),
        (lambda: snake.gradient("y"), "expected one of the names"),
        (lambda: snake.gradient("x")(lambda grad, y: y), "expected the parameter grad"),
        (lambda: snake.gradient("x")(lambda x, frequency: x), "expected the parameter grad"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=message):
        mistake()
