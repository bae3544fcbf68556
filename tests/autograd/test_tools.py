"""Gradient checks, Jacobians and anomaly detection."""

import numpy as np
import pytest

import rushlight as rl
from rushlight import autograd
from rushlight.autograd import functional, gradcheck, gradgradcheck
from rushlight.core.modes import thread


def vector(*values, dtype=rl.float64):
    return rl.tensor(values, dtype=dtype, requires_grad=True)


class Square(autograd.Function):
    @staticmethod
    def forward(ctx, x, derivative):
        ctx.save_for_backward(x)
        ctx.derivative = derivative
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.derivative(*ctx.saved_tensors), None


@pytest.mark.parametrize("fast_mode", [False, True])
def test_gradcheck_tells_right_from_wrong(fast_mode):
    x, z, options = vector(1, 2), vector(1 + 2j, 3j, dtype=rl.complex128), {"fast_mode": fast_mode}
    assert gradcheck(Square.apply, (x, lambda x: 2 * x), **options)
    assert gradcheck(Square.apply, (z, lambda z: 2 * z.conj()), **options)
    assert not gradcheck(Square.apply, (z, lambda z: 2 * z), raise_exception=False, **options)
    assert not gradcheck(lambda x: x.detach() * 2, x, raise_exception=False, **options)
    assert not gradgradcheck(Square.apply, (x, lambda x: 2 * x.detach()), raise_exception=False, **options)
    assert gradgradcheck(Square.apply, (x, lambda x: 2 * x), gen_non_contig_grad_outputs=True, **options)
    with pytest.raises(RuntimeError, match="output 0 with respect to input 0: Jacobian mismatch"):
        gradcheck(Square.apply, (x, lambda x: 2.01 * x), **options)
    assert (x.tolist(), x.grad) == ([1, 2], None)


def test_gradcheck_notices_a_backward_that_varies():
    noise = iter(np.linspace(0, 1e-7, 99))
    with pytest.raises(RuntimeError, match="not reentrant"):
        gradcheck(Square.apply, (vector(1), lambda x: 2 * x + next(noise)))


def listed(nested):
    return tuple(map(listed, nested)) if isinstance(nested, tuple) else nested.tolist()


def test_jacobians_and_their_products():
    def function(x, y):
        return x * x * y, x.sum()

    point = vector(1, 2).detach(), vector(3).detach()
    assert listed(functional.jacobian(function, point)) == (([[6, 0], [0, 12]], [[1], [4]]), ([1, 1], [0]))
    assert listed(functional.vjp(function, point, (vector(1, 10), vector(2)[0]))[1]) == ([8, 122], [41])
    assert listed(functional.jvp(function, point, (vector(1, 10), vector(2)))) == (([3, 12], 3), ([8, 128], 11))
    assert listed(functional.jacobian(rl.mul, (point[1], point[1]))) == ([[3]], [[3]])
    with pytest.raises(RuntimeError, match="strict"):
        functional.jacobian(function, point, strict=True)
    with pytest.raises(RuntimeError, match="invalid size"):
        functional.vjp(rl.exp, point[0], point[1])


def test_hessians_and_their_products():
    def function(x):
        return x[0] * x[0] * x[1]

    x = vector(2, 3)
    with rl.no_grad():
        assert functional.hessian(function, x).tolist() == [[6, 4], [4, 0]]
    assert listed(functional.hvp(function, x, x)) == listed(functional.vhp(function, x, x)) == (12, [24, 8])
    assert functional.hessian(rl.sum, x).tolist() == [[0, 0], [0, 0]]
    assert gradcheck(lambda x: functional.hessian(function, x, create_graph=True), x)


def test_an_anomaly_names_the_forward_line():
    x = vector(0)
    with autograd.detect_anomaly():
        root = x.sqrt()
        with (
            pytest.warns(UserWarning, match=r"root = x\.sqrt"),
            pytest.raises(RuntimeError, match="SqrtBackward0.*nan"),
        ):
            (root * 0).backward()
        with autograd.set_detect_anomaly(False):
            (x.sqrt() * 0).backward()
        assert rl.is_anomaly_enabled()
    assert x.grad.isnan().item() and not thread.interceptors["node"]
