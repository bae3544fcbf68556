"""Elementwise functions, and dropout."""

from __future__ import annotations

import math
from collections.abc import Callable

from rushlight.codegen import Value, float64, maths, select
from rushlight.codegen.maths import gamma as family
from rushlight.core.tensor import Tensor
from rushlight.nn import functional
from rushlight.npx.arguments import DtypeLike, as_dtype, check_choice
from rushlight.npx.base import operator
from rushlight.npx.modes import is_training
from rushlight.ops.base import Dims, as_sizes, wrap_dims
from rushlight.ops.base.elementwise import Activation
from rushlight.ops.dropout import drop
from rushlight.runtime import dtypes

__all__ = [
    "activation", "cast", "constraint_check", "digamma", "dropout", "erf", "erfinv", "gamma", "gammaln", "leaky_relu",
    "relu", "sigmoid", "smooth_l1", "stop_gradient",
]  # fmt: skip

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "sigmoid": functional.sigmoid,
    "tanh": functional.tanh,
    "softrelu": lambda data: functional.softplus(data, threshold=40),  # where float64 can no longer tell
    "softsign": functional.softsign,
    "log_sigmoid": functional.logsigmoid,
    "mish": functional.mish,
}


def _is_pole(x: Value) -> Value:
    return (x <= 0) & (maths.floor(x) == x)


def _gamma_of(given: Value) -> Value:
    x = given.to(float64)
    size, half = maths.exp(family.lgamma(x)), 0.5 * maths.trunc(x)
    is_negative = maths.signbit(x) & (maths.trunc(half) == half)
    return select(_is_pole(x) & (x != 0), math.nan, select(is_negative, -size, size)).to(given.type)


_gamma: Activation = Activation(
    "gamma",
    _gamma_of,
    lambda grad, x: grad * _gamma_of(x) * family.digamma(x),
    lambda x: _gamma(x) * (x.digamma() ** 2 + x.polygamma(1)),
    promotes="float",
)
_digamma = Activation(
    "digamma",
    lambda x: select(_is_pole(x), math.inf, family.digamma(x)),
    lambda grad, x: grad * family.trigamma(x),
    lambda x: x.polygamma(2),
    promotes="float",
)
_smooth_l1 = Activation(
    "smooth_l1",
    lambda x, square: select(abs(x) * square >= 1, abs(x) - 0.5 / square, 0.5 * square * x * x),
    lambda grad, x, square: grad * select(abs(x) * square >= 1, maths.copysign(x.like(1), x), square * x),
    lambda x, square: (x.abs() * square < 1).to(x.dtype) * square,
)


@operator
def activation(data: Tensor, act_type: str = "relu") -> Tensor:
    """One of relu, sigmoid, tanh, softrelu (softplus), softsign, log_sigmoid and mish."""
    check_choice("act_type", act_type, _ACTIVATIONS)
    return _ACTIVATIONS[act_type](data)


@operator
def leaky_relu(
    data: Tensor,
    gamma: Tensor | None = None,
    act_type: str = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
) -> Tensor:
    """One of leaky and elu (which take `slope`), selu, gelu, prelu (`gamma`) and rrelu (the bounds).

    `gamma` is one slope, or one for each channel of axis 1. rrelu draws its slopes in training, and otherwise takes the
    middle of the bounds.
    """
    kinds: dict[str, Callable[[], Tensor]] = {
        "leaky": lambda: functional.leaky_relu(data, slope),
        "elu": lambda: functional.elu(data, slope),
        "selu": lambda: functional.selu(data),
        "gelu": lambda: functional.gelu(data),
        "rrelu": lambda: functional.rrelu(data, lower_bound, upper_bound, is_training()),
    }
    check_choice("act_type", act_type, [*kinds, "prelu"])
    if (gamma is None) == (act_type == "prelu"):
        raise ValueError("gamma must be given if act_type is 'prelu', and only then")
    return kinds[act_type]() if gamma is None else functional.prelu(data, gamma)


@operator
def relu(data: Tensor) -> Tensor:
    """`max(data, 0)`."""
    return data.relu()


@operator
def sigmoid(data: Tensor) -> Tensor:
    """`1 / (1 + exp(-data))`."""
    return data.sigmoid()


@operator
def erf(data: Tensor) -> Tensor:
    """The error function."""
    return data.erf()


@operator
def erfinv(data: Tensor) -> Tensor:
    """The inverse of `erf`."""
    return data.erfinv()


@operator
def gamma(data: Tensor) -> Tensor:
    """The gamma function, with its sign: infinite at zero, and NaN at the negative integers."""
    return _gamma(data)


@operator
def gammaln(data: Tensor) -> Tensor:
    """The logarithm of the gamma function's magnitude."""
    return data.lgamma()


@operator
def digamma(data: Tensor) -> Tensor:
    """The derivative of `gammaln`, and positive infinity at its poles."""
    return _digamma(data)


@operator
def smooth_l1(data: Tensor, scalar: float = 1) -> Tensor:
    """`(scalar * x) ** 2 / 2` where `abs(x) < 1 / scalar ** 2`, and `abs(x) - 0.5 / scalar ** 2` elsewhere."""
    return _smooth_l1(data, float(scalar) ** 2)


@operator
def cast(data: Tensor, dtype: DtypeLike) -> Tensor:
    """A copy in another dtype. Floats become integers by truncation, and integers narrow by wrapping."""
    return data.to(as_dtype(dtype), copy=True)


@operator
def stop_gradient(data: Tensor) -> Tensor:
    """`data.detach()`."""
    return data.detach()


@operator
def constraint_check(x: Tensor, msg: str = "Constraint violated.") -> Tensor:
    """A 0-d True if every element of the boolean `x` is true. Otherwise it raises `ValueError` with `msg`."""
    if x.dtype is not dtypes.bool:
        raise TypeError(f"x must be boolean, but is {x.dtype}")
    holds = x.all()
    if not holds:
        raise ValueError(msg)
    return holds


@operator
def dropout(data: Tensor, p: float = 0.5, mode: str = "training", axes: Dims = None, cudnn_off: bool = False) -> Tensor:
    """Zero elements with probability `p` and divide the rest by `1 - p`: in training, or if `mode` is "always".

    One mask is shared along `axes`.
    """
    check_choice("mode", mode, ("training", "always"))
    shared = wrap_dims(axes, data.ndim) if axes is not None and as_sizes([axes]) else ()
    drops = mode == "always" or is_training()
    if shared and drops:
        shape = [1 if dim in shared else size for dim, size in enumerate(data.shape)]
        return data * drop(data.new_ones(()).expand(shape), p, True)
    result = drop(data, p, drops)
    return data.clone() if result is data else result
