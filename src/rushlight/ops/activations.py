"""The activation functions that are also at the top level. The others are in `nn.functional`."""

from __future__ import annotations

from typing import Any

from rushlight.codegen import Value, at_least, maths, select
from rushlight.codegen.maths import complex_plane
from rushlight.core.tensor import Tensor
from rushlight.ops.base import FLOATS, INEXACT, REAL, Pointwise, function, operator
from rushlight.ops.base.elementwise import Activation
from rushlight.ops.base.signatures import unary

__all__ = [
    "celu", "celu_", "hardshrink", "prelu", "relu", "relu_", "rrelu", "rrelu_", "selu", "selu_", "sigmoid",
    "sigmoid_", "threshold", "threshold_",
]  # fmt: skip

relu = unary(
    Activation(
        "relu",
        lambda x: at_least(x, 0),
        lambda grad, result: select(result <= 0, 0, grad),
        keeps_result=True,
        accepts=REAL,
    ),
    "`max(input, 0)`.",
)
sigmoid = unary(
    Activation(
        "sigmoid",
        lambda x: complex_plane.sigmoid(x) if x.type.is_complex else maths.sigmoid(x),
        lambda grad, result: grad * (1 - result) * result,
        lambda result: 1 - 2 * result,
        keeps_result=True,
        accepts=INEXACT,
        promotes="float",
    ),
    "`1 / (1 + exp(-input))`.",
)
relu_, sigmoid_ = Tensor.relu_, Tensor.sigmoid_

exponential_linear = Activation(
    "elu",
    lambda x, depth, slope, rate: select(x > 0, x * slope, maths.expm1(select(x > 0, 0, x * rate)) * depth),
    lambda grad, x, depth, slope, rate: grad * select(x > 0, slope, maths.exp(x * rate) * (depth * rate)),
    lambda x, depth, slope, rate: ((x.clamp_max(0) * rate).exp() * (depth * rate * rate)).masked_fill(x > 0, 0),
)
# The constants that make zero mean and unit variance a fixed point (Klambauer and others, 2017).
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@function
def selu(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The self-normalising, scaled form of `elu`."""
    return exponential_linear(input, _SELU_ALPHA * _SELU_SCALE, _SELU_SCALE, 1.0, out=out)


@function
def selu_(input: Tensor) -> Tensor:
    """`selu`, in place."""
    return selu.__wrapped__(input, out=input)


@function
def celu(input: Tensor, alpha: float = 1.0, *, out: Tensor | None = None) -> Tensor:
    """`input` above zero, and `alpha * (exp(input / alpha) - 1)` below."""
    if alpha == 0:
        raise RuntimeError("ZeroDivisionError: alpha cannot be 0")
    return exponential_linear(input, alpha, 1.0, 1 / alpha, out=out)


@function
def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`celu`, in place."""
    return celu.__wrapped__(input, alpha, out=input)


_threshold = Activation(
    "threshold",
    lambda x, limit, value: select(x <= limit, value, x),
    lambda grad, x, limit, value: select(x <= limit, 0, grad),
    accepts=REAL,
)


@function
def threshold(input: Tensor, threshold: float, value: float, *, out: Tensor | None = None) -> Tensor:
    """`input` where it is above the threshold, and `value` elsewhere."""
    return _threshold(input, threshold, value, out=out)


@function
def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """`threshold`, in place."""
    return _threshold(input, threshold, value, out=input)


def outside_band(value: Value, x: Value, width: Value) -> Value:
    return select(abs(x) <= width, 0, value)


_hardshrink = Activation("hardshrink", lambda x, width: outside_band(x, x, width), outside_band)


@operator
def hardshrink(input: Tensor, lambd: float = 0.5, *, out: Tensor | None = None) -> Tensor:
    """`input`, with zeros where its magnitude is at most `lambd`."""
    return _hardshrink(input, lambd, out=out)


# `value`, scaled by the weight wherever x is not positive.
_leak: Pointwise = Pointwise(
    "prelu",
    lambda value, x, weight: select(x > 0, value, value * weight),
    lambda grad, x, weight: _leak(grad, x, weight),
    None,
    lambda grad, value, x: (grad * value).masked_fill(x > 0, 0),
    accepts=FLOATS,
)


@operator
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`input` above zero and `weight * input` below, with one weight in all or one for each channel."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.dtype is not input.dtype:
        raise RuntimeError(f"input and weight must have the same dtype, but got {input.dtype} and {weight.dtype}")
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(f"expected 1 weight, or a vector of {channels} (the channels), but got {list(weight.shape)}")
    return _leak(input, input, weight.reshape(() if weight.numel() == 1 else (channels,) + (1,) * (input.ndim - 2)))


@function
def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, generator: Any = None
) -> Tensor:
    """A leaky ReLU whose slopes are drawn from [lower, upper] in training, and are the middle of it otherwise."""
    if lower > upper:
        raise RuntimeError(f"the lower bound {lower} must not be above the upper bound {upper}")
    if not input.is_floating_point():
        raise NotImplementedError(f"not implemented for {input.dtype}")
    if not training:
        return _leak(input, input, (lower + upper) / 2)
    return _leak(input, input, input.new_empty(input.shape).uniform_(lower, upper, generator=generator))


@function
def rrelu_(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, generator: Any = None
) -> Tensor:
    """`rrelu`, in place."""
    return input.copy_(rrelu(input.clone(), lower, upper, training, generator))
