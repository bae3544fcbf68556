"""Quotients and remainders."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.codegen import Value, maths, report
from rushlight.core.tensor import Tensor
from rushlight.ops.arithmetic import scaled_product
from rushlight.ops.base import REAL, Number, Pointwise, alias, in_place, operator
from rushlight.ops.base.definition import only_calls
from rushlight.ops.base.elementwise import Arithmetic, Rounding, conjugate, flat
from rushlight.ops.base.signatures import binary, unary
from rushlight.ops.syntax import attach_binary
from rushlight.runtime.dtypes import INTEGER

__all__ = [
    "div", "divide", "floor_divide", "fmod", "gcd", "gcd_", "lcm", "lcm_", "reciprocal", "reciprocal_", "remainder",
    "true_divide",
]  # fmt: skip


def _dividing(name: str, divide: Callable[[Value, Value], Value], *derivatives: Any, kind: Any = Arithmetic) -> Any:
    def formula(x: Value, y: Value) -> Value:
        if x.type.is_integer:
            report(y == 0)
        return divide(x, y)

    failure = RuntimeError("ZeroDivisionError: integer division or modulo by zero")
    return kind(name, formula, *derivatives, accepts=REAL, fails_with=failure)


_div = Arithmetic(
    "div",
    lambda x, y: x / y,
    lambda grad, y: grad / conjugate(y),
    lambda grad, x, y: scaled_product(grad, conjugate(x / y / y), -1),
    promotes="float",
)
_floor_divide = _dividing("floor_divide", maths.floor_divide, flat, flat)
_trunc_divide = _dividing("div", maths.trunc_divide, flat, flat)
_BY_ROUNDING_MODE = {None: _div, "floor": _floor_divide, "trunc": _trunc_divide}
_remainder = _dividing(
    "remainder", maths.remainder, lambda grad: grad, lambda grad, x, y: -grad * _floor_divide(x, y), kind=Rounding
)
_fmod = _dividing("fmod", maths.fmod, lambda grad: grad, lambda grad, x, y: -grad * _trunc_divide(x, y), kind=Rounding)


@operator
@only_calls(_div, 2)
def div(
    input: Tensor | Number, other: Tensor | Number, *, rounding_mode: str | None = None, out: Tensor | None = None
) -> Tensor:
    """`input / other`, rounded down for the mode "floor" and toward zero for "trunc"."""
    if rounding_mode not in _BY_ROUNDING_MODE:
        raise RuntimeError(f"expected rounding_mode to be one of None, 'trunc', or 'floor' but found {rounding_mode!r}")
    return _BY_ROUNDING_MODE[rounding_mode](input, other, out=out)


@operator
def true_divide(input: Tensor | Number, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input / other`."""
    return _div(input, other, out=out)


floor_divide = binary(_floor_divide, "`input // other`, as in Python.", numbers="either")
remainder = binary(_remainder, "`input % other`, as in Python: it has the sign of `other`.", numbers="either")
fmod = binary(_fmod, "The remainder of truncating division, as in C: it has the sign of `input`.", numbers="other")
reciprocal = unary(
    Pointwise(
        "reciprocal",
        lambda x: 1 / x,
        lambda grad, result: scaled_product(-grad, conjugate(result), conjugate(result)),
        promotes="float",
    ),
    "`1 / input`.",
)
gcd = binary(Pointwise("gcd", maths.gcd, accepts=[INTEGER]), "The greatest common divisor.")
lcm = binary(
    Pointwise("lcm", lambda x, y: abs(maths.trunc_divide(x, maths.gcd(x, y)) * y), accepts=[INTEGER]),
    "The least common multiple.",
)

in_place(div)
in_place(true_divide)
divide = alias(div, "divide")
gcd_, lcm_, reciprocal_ = Tensor.gcd_, Tensor.lcm_, Tensor.reciprocal_

attach_binary("truediv", div, _div, Tensor.div_)
attach_binary("floordiv", floor_divide, _floor_divide, Tensor.floor_divide_)
attach_binary("mod", remainder, _remainder, Tensor.remainder_)
attach_binary("div", div, _div, Tensor.div_)
