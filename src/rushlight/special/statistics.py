"""Special functions from probability and information theory."""

from __future__ import annotations

import math

from rushlight.codegen import Value, maths, select
from rushlight.codegen.maths import gamma
from rushlight.core.tensor import Tensor
from rushlight.ops.base import Number, Pointwise, function
from rushlight.ops.base.elementwise import real_function, unimplemented
from rushlight.ops.base.signatures import unary_function
from rushlight.ops.exponentials import weighted_logarithm

__all__ = ["entr", "erfcx", "log_ndtr", "ndtr", "ndtri", "xlog1py", "zeta"]

_ROOT_2_PI = math.sqrt(2 * math.pi)


def _entropy(x: Value) -> Value:
    return select(x == 0, 0, select(x < 0, -math.inf, -x * maths.log(x)))


entr = unary_function(
    real_function("entr", _entropy, lambda grad, x: grad * (-1 - x.log())),
    "`-x * log(x)`; zero at zero, and negative infinity below.",
)
erfcx = unary_function(
    real_function("erfcx", maths.erfcx, lambda grad, x, result: grad * (2 * x * result - 2 / math.sqrt(math.pi))),
    "`exp(x ** 2) * erfc(x)`, without overflow on the way.",
)
ndtr = unary_function(
    real_function("ndtr", maths.ndtr, lambda grad, x: grad * (-0.5 * x * x).exp() / _ROOT_2_PI),
    "The standard normal distribution function.",
)
log_ndtr = unary_function(
    real_function("log_ndtr", maths.log_ndtr, lambda grad, x: grad * (2 / _ROOT_2_PI) / erfcx(x * -math.sqrt(0.5))),
    "`log(ndtr(x))`, accurate at both ends.",
)
ndtri = unary_function(
    real_function("ndtri", maths.ndtri, lambda grad, result: grad * (0.5 * result * result).exp() * _ROOT_2_PI),
    "The inverse of `ndtr`.",
)
_xlog1py = weighted_logarithm("xlog1py", maths.log1p, 1)
_zeta: Pointwise = real_function(
    "zeta", lambda x, q: gamma.zeta(x, q), unimplemented, lambda grad, x, q: grad * -x * _zeta(x + 1, q)
)


@function
def xlog1py(input: Tensor | Number, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input * log1p(other)`, and zero where `input` is zero."""
    return _xlog1py(input, other, out=out)


@function
def zeta(input: Tensor | Number, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """Hurwitz's zeta function: the sum of `(other + k) ** -input` over k from 0."""
    return _zeta(input, other, out=out)
