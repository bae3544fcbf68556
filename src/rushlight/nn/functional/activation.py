"""Activation functions. Each is one kernel forward and one backward."""

from __future__ import annotations

import math

from rushlight.codegen import Value, at_least, at_most, fma, maths, select
from rushlight.codegen.maths import complex_plane
from rushlight.core.tensor import Tensor
from rushlight.ops import activations
from rushlight.ops.activations import celu_, hardshrink, prelu, relu_, rrelu_, selu_, sigmoid, threshold_
from rushlight.ops.base import INEXACT, REAL, function, wrap_dim
from rushlight.ops.base.elementwise import Activation
from rushlight.ops.conversion import check_fits
from rushlight.ops.trigonometry import tanh

__all__ = [
    "celu", "celu_", "elu", "elu_", "gelu", "glu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "hardtanh_",
    "leaky_relu", "leaky_relu_", "logsigmoid", "mish", "prelu", "relu", "relu6", "relu_", "rrelu", "rrelu_", "selu",
    "selu_", "sigmoid", "silu", "softplus", "softshrink", "softsign", "tanh", "tanhshrink", "threshold", "threshold_",
]  # fmt: skip


def _bell(x: Tensor) -> Tensor:
    """The slope of the sigmoid."""
    return x.sigmoid() * (-x).sigmoid()


# The tanh form of GELU is x * sigmoid(x * (_LINEAR + _CUBIC * x^2)).
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


def _gelu_tanh_divisor(x: Value) -> Value:
    # Beyond 40 the sigmoid rounds to 1, and a smaller exponential would be a slow subnormal number.
    return 1 + maths.exp(at_least(x * fma(x * x, -_CUBIC, -_LINEAR), -40))


def _gelu_tanh_backward(grad: Value, x: Value) -> Value:
    gate = 1 / _gelu_tanh_divisor(x)
    return grad * fma(fma(-gate, gate, gate) * x, fma(x * x, 3 * _CUBIC, _LINEAR), gate)


def _gelu_tanh_curvature(x: Tensor) -> Tensor:
    inner, slope = x * (_LINEAR + _CUBIC * x * x), _LINEAR + 3 * _CUBIC * x * x
    return _bell(inner) * (2 * slope + x * (6 * _CUBIC * x - (inner / 2).tanh() * slope * slope))


def _silu_divisor(x: Value) -> Value:
    return 1 + (complex_plane.exp(-x) if x.type.is_complex else maths.exp(-x))


def _silu_backward(grad: Value, x: Value) -> Value:
    gate = 1 / _silu_divisor(x)
    return grad * gate * fma(x, 1 - gate, 1)


def _mish_gates(x: Value) -> tuple[Value, Value]:
    """tanh(softplus(x)) and its derivative, which are rational in exp(x)."""
    grown = maths.exp(at_most(x, 30))
    excess = grown * (grown + 2)
    inverse = 1 / (excess + 2)
    return excess * inverse, select(x > 30, 0, 4 * grown * inverse * ((grown + 1) * inverse))


def _mish_backward(grad: Value, x: Value) -> Value:
    gate, slope = _mish_gates(x)
    return grad * fma(x, slope, gate)


def _mish_curvature(x: Tensor) -> Tensor:
    gate, rise = softplus(x).tanh(), x.sigmoid()
    return rise * (1 - gate * gate) * (2 + x * (1 - rise - 2 * gate * rise))


def _ramp(x: Value) -> Value:
    return at_most(at_least(x + 3, 0), 6)


_GELU = {
    "none": Activation(
        "gelu",
        maths.gelu,
        lambda grad, x: grad * maths.gelu_slope(x),
        lambda x: (-0.5 * x * x).exp() * (2 - x * x) / math.sqrt(2 * math.pi),
    ),
    "tanh": Activation("gelu", lambda x: x / _gelu_tanh_divisor(x), _gelu_tanh_backward, _gelu_tanh_curvature),
}
_silu = Activation(
    "silu",
    lambda x: x / _silu_divisor(x),
    _silu_backward,
    lambda x: _bell(x) * (2 - x * (x / 2).tanh()),
    accepts=INEXACT,
)
_mish = Activation("mish", lambda x: x * _mish_gates(x)[0], _mish_backward, _mish_curvature)
_leaky_relu, _leaky_relu_by_result = (
    Activation(
        "leaky_relu",
        lambda x, slope: select(x > 0, x, x * slope),
        lambda grad, x, slope: select(x > 0, grad, grad * slope),
        keeps_result=keeps_result,
    )
    for keeps_result in (False, True)
)
_softplus = Activation(
    "softplus",
    lambda x, beta, limit: select(x * beta > limit, x, maths.logaddexp(x * beta, x.like(0)) / beta),
    lambda grad, x, beta, limit: select(x * beta > limit, grad, grad * maths.sigmoid(x * beta)),
    lambda x, beta, limit: (beta * _bell(x * beta)).masked_fill(x * beta > limit, 0),
)
_logsigmoid = Activation(
    "log_sigmoid",
    lambda x: at_most(x, 0) - maths.log1p(maths.exp(-abs(x))),
    lambda grad, x: grad * maths.sigmoid(-x),
    lambda x: -_bell(x),
)
_hardtanh = Activation(
    "hardtanh",
    lambda x, low, high: at_most(at_least(x, low), high),
    lambda grad, x, low, high: select((x <= low) | (x >= high), 0, grad),
    accepts=REAL,
)
_hardsigmoid = Activation("hardsigmoid", lambda x: _ramp(x) / 6, lambda grad, x: select(abs(x) < 3, grad / 6, 0))
_hardswish = Activation(
    "hardswish",
    lambda x: x * _ramp(x) / 6,
    lambda grad, x: select(x <= -3, 0, select(x < 3, grad * fma(x, 1 / 3, 0.5), grad)),
    lambda x: (x.abs() < 3).to(x.dtype) / 3,
)
_softsign = Activation(
    "softsign",
    lambda x: x / (abs(x) + 1),
    lambda grad, x: grad / (abs(x) + 1) / (abs(x) + 1),
    lambda x: -2 * x.sign() / (x.abs() + 1) ** 3,
)
_softshrink = Activation(
    "softshrink",
    lambda x, width: activations.outside_band(x - maths.copysign(width, x), x, width),
    activations.outside_band,
)


def _target(input: Tensor, inplace: bool) -> Tensor | None:
    return input if inplace else None


@function
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(input, 0)`."""
    return input.relu_() if inplace else input.relu()


@function
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`input` times the normal distribution function of it, or with `approximate="tanh"` the usual estimate."""
    if approximate not in _GELU:
        raise RuntimeError(f"approximate must be 'none' or 'tanh', but got {approximate!r}")
    return _GELU[approximate](input)


@function
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * sigmoid(input)`."""
    return _silu(input, out=_target(input, inplace))


@function
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * tanh(softplus(input))`."""
    return _mish(input, out=_target(input, inplace))


@function
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`input` above zero, and `negative_slope * input` below."""
    # In place, a result with the input's sign saves copying the input for backward.
    primitive = _leaky_relu_by_result if inplace and negative_slope >= 0 else _leaky_relu
    return primitive(input, negative_slope, out=_target(input, inplace))


@function
def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`leaky_relu`, in place."""
    return leaky_relu(input, negative_slope, True)


@function
def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> Tensor:
    """A leaky ReLU whose slopes are drawn from [lower, upper] in training, and are the middle of it otherwise."""
    return (rrelu_ if inplace else activations.rrelu)(input, lower, upper, training)


@function
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` above zero, and `alpha * (exp(input) - 1)` below."""
    return activations.exponential_linear(input, alpha, 1.0, 1.0, out=_target(input, inplace))


@function
def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`elu`, in place."""
    return elu(input, alpha, True)


@function
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """The self-normalising, scaled form of `elu`."""
    return selu_(input) if inplace else activations.selu(input)


@function
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` above zero, and `alpha * (exp(input / alpha) - 1)` below."""
    return celu_(input, alpha) if inplace else activations.celu(input, alpha)


@function
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`input` where it is above the threshold, and `value` elsewhere."""
    return (threshold_ if inplace else activations.threshold)(input, threshold, value)


@function
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, or `input` itself where `beta * input` is above the threshold."""
    return _softplus(input, beta, threshold)


@function
def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(input))`, accurate at both ends."""
    return _logsigmoid(input.contiguous())  # as in PyTorch, the result is contiguous


@function
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """`input`, clamped to [min_val, max_val]. The gradient is zero at the bounds themselves."""
    if min_val > max_val:
        raise ValueError(f"min_val {min_val} cannot be greater than max_val {max_val}")
    if not input.is_floating_point():
        if not input.dtype.is_signed and min_val <= -1:
            raise RuntimeError(f"a tensor of {input.dtype} cannot have the negative bound {min_val}")
        check_fits(min_val, input.dtype)
        check_fits(max_val, input.dtype)
    return _hardtanh(input, min_val, max_val, out=_target(input, inplace))


@function
def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """`hardtanh`, in place."""
    return hardtanh(input, min_val, max_val, True)


@function
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`input`, clamped to [0, 6]."""
    return _hardtanh(input, 0.0, 6.0, out=_target(input, inplace))


@function
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`input / 6 + 1 / 2`, clamped to [0, 1]."""
    return _hardsigmoid(input, out=_target(input, inplace))


@function
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * hardsigmoid(input)`."""
    return _hardswish(input, out=_target(input, inplace))


@function
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`input`, moved toward zero by `lambd` but not past it."""
    if not lambd >= 0:
        raise RuntimeError(f"lambda must be greater or equal to 0, but got {lambd}")
    check_fits(lambd, input.dtype)
    return _softshrink(input, lambd)


@function
def softsign(input: Tensor) -> Tensor:
    """`input / (1 + abs(input))`."""
    return _softsign(input) if input.dtype.is_floating_point else input / (input.abs() + 1)


@function
def tanhshrink(input: Tensor) -> Tensor:
    """`input - tanh(input)`."""
    return input - input.tanh()


@function
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of the input along `dim`, times the sigmoid of the second."""
    if not input.ndim:
        raise RuntimeError("a 0-d tensor cannot be halved")
    half, odd = divmod(input.shape[wrap_dim(dim, input.ndim)], 2)
    if odd:
        raise RuntimeError(f"the halving dimension must be even, but dimension {dim} has size {2 * half + 1}")
    return input.narrow(dim, 0, half) * input.narrow(dim, half, half).sigmoid()
