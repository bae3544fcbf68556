"""Exponentials and logarithms."""

from __future__ import annotations

import math
from collections.abc import Callable

from rushlight.codegen import Value, at_most, maths, select
from rushlight.codegen.maths import complex_plane
from rushlight.core.tensor import Tensor
from rushlight.ops.arithmetic import scaled_product
from rushlight.ops.base import FLOATS, INEXACT, Pointwise, in_place, operator
from rushlight.ops.base.elementwise import Parametric, analytic, conjugate
from rushlight.ops.base.signatures import binary, unary

__all__ = [
    "exp", "exp2", "exp2_", "exp_", "expm1", "expm1_", "log", "log10", "log10_", "log1p", "log1p_", "log2", "log2_",
    "log_", "logaddexp", "logaddexp2", "logit", "logit_", "xlogy", "xlogy_",
]  # fmt: skip

_LOG_2, _LOG_10 = math.log(2), math.log(10)

exp = unary(
    analytic("exp", maths.exp, complex_plane.exp, lambda grad, result: grad * conjugate(result)),
    "e to the power of each element.",
)
exp2 = unary(
    analytic(
        "exp2", maths.exp2, complex_plane.exp2, lambda grad, result: scaled_product(grad, conjugate(result), _LOG_2)
    ),
    "2 to the power of each element.",
)
expm1 = unary(
    analytic("expm1", maths.expm1, complex_plane.expm1, lambda grad, result: grad * conjugate(result + 1)),
    "`exp(input) - 1`, accurate near zero.",
)
log = unary(
    analytic("log", maths.log, complex_plane.log, lambda grad, x: grad / conjugate(x)),
    "The natural logarithm of each element.",
)
log2 = unary(
    analytic("log2", maths.log2, complex_plane.log2, lambda grad, x: grad / conjugate(x * _LOG_2)),
    "The logarithm to base 2 of each element.",
)
log10 = unary(
    analytic("log10", maths.log10, complex_plane.log10, lambda grad, x: grad / conjugate(x * _LOG_10)),
    "The logarithm to base 10 of each element.",
)
log1p = unary(
    analytic("log1p", maths.log1p, complex_plane.log1p, lambda grad, x: grad / conjugate(x + 1)),
    "`log(1 + input)`, accurate near zero.",
)


def _logaddexp(x: Value, y: Value) -> Value:
    if not x.type.is_complex:
        return maths.logaddexp(x, y)
    larger, smaller = select(x.real < y.real, y, x), select(x.real < y.real, x, y)
    return larger + complex_plane.log1p(complex_plane.exp(select(x == y, 0, smaller - larger)))


logaddexp = binary(
    Pointwise(
        "logaddexp",
        _logaddexp,
        lambda grad, x, y: grad * conjugate((x - y).sigmoid()),
        lambda grad, x, y: grad * conjugate((y - x).sigmoid()),
        accepts=INEXACT,
    ),
    "`log(exp(input) + exp(other))`, without overflow on the way.",
    writes=False,
)
logaddexp2 = binary(
    Pointwise(
        "logaddexp2",
        lambda x, y: select(x > y, x, y) + maths.log1p(maths.exp2(select(x == y, 0, -abs(x - y)))) / _LOG_2,
        lambda grad, x, y: grad * ((x - y) * _LOG_2).sigmoid(),
        lambda grad, x, y: grad * ((y - x) * _LOG_2).sigmoid(),
        accepts=FLOATS,
    ),
    "`log2(2 ** input + 2 ** other)`, without overflow on the way.",
    writes=False,
)


def weighted_logarithm(name: str, logarithm: Callable[[Value], Value], shift: int) -> Pointwise:
    """`x * logarithm(y)`, where that is `log(y + shift)`, and zero where x is zero and y is not NaN."""
    primitive: Pointwise = Pointwise(
        name,
        lambda x, y: select((x == 0) & (y == y), 0, x * logarithm(y)),
        lambda grad, x, y: primitive(grad, y).masked_fill((x == 0) & (y <= -shift), 0),
        lambda grad, x, y: grad * x / (y + shift if shift else y),
        accepts=FLOATS,
        promotes="float",
    )
    return primitive


xlogy = binary(
    weighted_logarithm("xlogy", maths.log, 0), "`input * log(other)`, and zero where `input` is zero.", numbers="either"
)


def _log_odds(x: Value, margin: Value) -> Value:
    x = select(margin < 0, x, select(x < margin, margin, at_most(x, 1 - margin)))
    return maths.log(x / (1 - x))


def _logit_derivative(grad: Tensor, x: Tensor, margin: float) -> Tensor:
    edge = max(margin, 0)
    return (grad / (x * (1 - x))).where((x >= edge) & (x <= 1 - edge), math.nan if margin < 0 else 0)


_logit = Parametric("logit", 1, _log_odds, _logit_derivative, accepts=FLOATS, promotes="float")


@operator
def logit(input: Tensor, eps: float | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first clamped to [eps, 1 - eps]."""
    return _logit(input, -1.0 if eps is None else eps, out=out)


exp_, exp2_, expm1_, logit_, xlogy_ = Tensor.exp_, Tensor.exp2_, Tensor.expm1_, in_place(logit), Tensor.xlogy_
log_, log2_, log10_, log1p_ = Tensor.log_, Tensor.log2_, Tensor.log10_, Tensor.log1p_
