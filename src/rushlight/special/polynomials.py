"""The classical orthogonal polynomials. A degree is truncated to a whole number, and a negative one gives zero."""

from __future__ import annotations

from collections.abc import Callable

from rushlight.codegen import Value, Variable, any_lane, float64, maths, repeat_while, select
from rushlight.core.tensor import Tensor
from rushlight.ops.base import function
from rushlight.ops.base.elementwise import real_function
from rushlight.ops.base.signatures import named

__all__ = [
    "chebyshev_polynomial_t", "chebyshev_polynomial_u", "chebyshev_polynomial_v", "chebyshev_polynomial_w",
    "hermite_polynomial_h", "hermite_polynomial_he", "laguerre_polynomial_l", "legendre_polynomial_p",
    "shifted_chebyshev_polynomial_t", "shifted_chebyshev_polynomial_u", "shifted_chebyshev_polynomial_v",
    "shifted_chebyshev_polynomial_w",
]  # fmt: skip

Family = Callable[[Value, Value], Value]


def _recur(degree: Value, first: Value, step: Callable[[Value, Value, Value], Value]) -> Value:
    """Start from 1 and `first`. `step(k, last, before)` gives the polynomial of degree k + 1."""
    count, last, before = Variable(first.like(1)), Variable(first), Variable(first.like(1))

    def unfinished() -> Value:
        return (count.value < degree) & (last.value == last.value)

    for _ in repeat_while(lambda: any_lane(unfinished())):
        following = select(unfinished(), step(count.value, last.value, before.value), last.value)
        count.value, last.value, before.value = count.value + 1, following, last.value
    return select(degree == 0, 1, last.value)


def _chebyshev(slope: int, offset: int, shifted: bool = False) -> Family:
    """The kinds differ only in their polynomial of degree 1, `slope * x + offset`."""

    def family(x: Value, degree: Value) -> Value:
        x = 2 * x - 1 if shifted else x
        first, closed = slope * x + offset, (abs(x) <= 1) & (degree > 32)
        value = _recur(select(closed, 0, degree), first, lambda k, last, before: 2 * x * last - before)

        def closed_form() -> Value:
            sine, cosine = maths.sincos(degree * maths.acos(x))
            at_end = select(maths.rint(degree * 0.5) == degree * 0.5, 1, x) * (1 + degree * (x * first - 1))
            return select(abs(x) == 1, at_end, cosine + (first - x) * sine / maths.sqrt((1 - x) * (1 + x)))

        return maths.patched(value, closed, closed_form)

    return family


def _hermite(factor: int) -> Family:
    return lambda x, n: _recur(n, factor * x, lambda k, last, before: factor * (x * last - k * before))


def _laguerre(x: Value, n: Value) -> Value:
    return _recur(select(x == 0, 0, n), 1 - x, lambda k, last, before: ((2 * k + 1 - x) * last - k * before) / (k + 1))


def _legendre(x: Value, n: Value) -> Value:
    return _recur(n, x, lambda k, last, before: ((2 * k + 1) * x * last - k * before) / (k + 1))


def _define(name: str, family: Family, summary: str) -> Callable[..., Tensor]:
    def formula(x: Value, n: Value) -> Value:
        degree = maths.trunc(n.to(float64))
        valid = (degree >= 0) & (degree < 2.0**63)
        return select(valid, family(x.to(float64), select(valid, degree, 0)), 0).to(x.type)

    primitive = real_function(name, formula)

    def definition(x: Tensor | float, n: Tensor | float, *, out: Tensor | None = None) -> Tensor:
        return primitive(x, n, out=out)

    return function(
        named(definition, primitive, f"The {summary}, of degree `n`. It has no gradient.", "rushlight.special")
    )


chebyshev_polynomial_t = _define("chebyshev_polynomial_t", _chebyshev(1, 0), "Chebyshev polynomial of the first kind")
chebyshev_polynomial_u = _define("chebyshev_polynomial_u", _chebyshev(2, 0), "Chebyshev polynomial of the second kind")
chebyshev_polynomial_v = _define("chebyshev_polynomial_v", _chebyshev(2, -1), "Chebyshev polynomial of the third kind")
chebyshev_polynomial_w = _define("chebyshev_polynomial_w", _chebyshev(2, 1), "Chebyshev polynomial of the fourth kind")
shifted_chebyshev_polynomial_t = _define(
    "shifted_chebyshev_polynomial_t", _chebyshev(1, 0, True), "Chebyshev polynomial T at `2x - 1`"
)
shifted_chebyshev_polynomial_u = _define(
    "shifted_chebyshev_polynomial_u", _chebyshev(2, 0, True), "Chebyshev polynomial U at `2x - 1`"
)
shifted_chebyshev_polynomial_v = _define(
    "shifted_chebyshev_polynomial_v", _chebyshev(2, -1, True), "Chebyshev polynomial V at `2x - 1`"
)
shifted_chebyshev_polynomial_w = _define(
    "shifted_chebyshev_polynomial_w", _chebyshev(2, 1, True), "Chebyshev polynomial W at `2x - 1`"
)
hermite_polynomial_h = _define("hermite_polynomial_h", _hermite(2), "physicists' Hermite polynomial")
hermite_polynomial_he = _define("hermite_polynomial_he", _hermite(1), "probabilists' Hermite polynomial")
laguerre_polynomial_l = _define("laguerre_polynomial_l", _laguerre, "Laguerre polynomial")
legendre_polynomial_p = _define("legendre_polynomial_p", _legendre, "Legendre polynomial")
