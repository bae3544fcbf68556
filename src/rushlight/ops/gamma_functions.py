"""The gamma function's family, and the one Bessel function that is also at the top level."""

from __future__ import annotations

import math
from operator import index

from rushlight.codegen import Value, float64, maths, select
from rushlight.codegen.maths import bessel, gamma
from rushlight.core.tensor import Tensor
from rushlight.ops.base import FLOATS, Pointwise, function, in_place, method, operator
from rushlight.ops.base.elementwise import Activation, Parametric, real_function, unimplemented
from rushlight.ops.base.signatures import Unary, binary, unary
from rushlight.ops.ranges import arange
from rushlight.runtime import dtypes

__all__ = ["digamma", "i0", "i0_", "igamma", "igammac", "lgamma", "mvlgamma", "polygamma"]

_digamma = Activation(
    "digamma", gamma.digamma, lambda grad, x: grad * gamma.trigamma(x), lambda x: _polygamma(x, 2), promotes="float"
)
lgamma = unary(
    Activation(
        "lgamma", gamma.lgamma, lambda grad, x: grad * gamma.digamma(x), lambda x: _polygamma(x, 1), promotes="float"
    ),
    "The logarithm of the gamma function's magnitude.",
)
digamma = unary(_digamma, "The derivative of `lgamma`.")


def _polygamma_formula(x: Value, order: Value) -> Value:
    power = order.to(float64) + 1
    size = maths.exp(gamma.lgamma(power)) * gamma.zeta(power, x.to(float64))
    return select(maths.rint(power * 0.5) == power * 0.5, size, -size).to(x.type)


_polygamma: Pointwise = Parametric(
    "polygamma",
    1,
    _polygamma_formula,
    lambda grad, x, order: grad * _polygamma(x, order + 1),
    accepts=FLOATS,
    promotes="float",
)


@function
def polygamma(n: int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The `n`th derivative of `digamma`."""
    if index(n) < 0:
        raise RuntimeError(f"n must not be negative, but got {n}")
    return _polygamma(input, n, out=out) if n else _digamma(input, out=out)


@method
def _polygamma_(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """The `n`th derivative of `digamma`."""
    return polygamma.__wrapped__(n, input, out=out)


@operator
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension `p`, for elements above `(p - 1) / 2`."""
    if index(p) < 1:
        raise RuntimeError(f"p has to be greater than or equal to 1, but got {p}")
    if input.dtype is dtypes.bool:
        raise RuntimeError("the input may not be a boolean tensor")
    dtype = input.dtype if input.dtype.kind >= dtypes.FLOATING else dtypes.get_default_dtype()
    steps = arange(p, dtype=dtype, device=input.device) / 2
    return lgamma(input.unsqueeze(-1) - steps).sum(-1) + p * (p - 1) * math.log(math.pi) / 4


def _density(a: Tensor, x: Tensor) -> Tensor:
    return ((a - 1) * x.log() - x - lgamma(a)).exp()


igamma = binary(
    Pointwise(
        "igamma",
        lambda a, x: gamma.incomplete_gamma(a, x)[0],
        unimplemented,
        lambda grad, a, x: grad * _density(a, x),
        accepts=FLOATS,
    ),
    "The regularised lower incomplete gamma function of shape `input`, at `other`.",
)
igammac = binary(
    Pointwise(
        "igammac",
        lambda a, x: gamma.incomplete_gamma(a, x)[1],
        unimplemented,
        lambda grad, a, x: -grad * _density(a, x),
        accepts=FLOATS,
    ),
    "`1 - igamma(input, other)`, accurate where that is small.",
)


def over_argument(value: Tensor, x: Tensor) -> Tensor:
    """`value / x` for a Bessel function of order 1, whose slope at zero is a half."""
    return (value / x.masked_fill(x == 0, 1)).masked_fill(x == 0, 0.5)


bessel_i1: Pointwise = real_function(
    "i1", lambda x: bessel.bessel_i(x, 1), lambda grad, x, result: grad * (i0(x) - over_argument(result, x))
)
i0: Unary = unary(
    real_function("i0", lambda x: bessel.bessel_i(x, 0), lambda grad, x: grad * bessel_i1(x)),
    "The modified Bessel function of the first kind, of order 0.",
)

in_place(_polygamma_)
in_place(mvlgamma)
i0_ = Tensor.i0_
