"""Powers and roots."""

from __future__ import annotations

import cmath
import math
import numbers
from collections.abc import Callable
from typing import Any

from rushlight.codegen import Value, Variable, any_lane, boolean, maths, repeat_while, select
from rushlight.codegen.maths import complex_plane
from rushlight.core.tensor import Tensor
from rushlight.ops.arithmetic import result_type, scaled_product
from rushlight.ops.base import FLOATS, Number, Pointwise, in_place, operator, repeatable
from rushlight.ops.base.elementwise import analytic, conjugate
from rushlight.ops.base.signatures import binary, unary
from rushlight.ops.syntax import attach_binary
from rushlight.runtime import dtypes

__all__ = ["float_power", "hypot", "pow", "rsqrt", "rsqrt_", "sqrt", "sqrt_", "square", "square_"]


def _root(x: Value) -> Value:
    return complex_plane.sqrt(x) if x.type.is_complex else maths.sqrt(x)


def _integer_power(base: Value, exponent: Value) -> Value:
    negative = exponent < 0
    # Only 1 and -1 have whole negative powers, and for them the exponent's last bit decides.
    product, factor, bits = Variable(base.like(1)), Variable(base), Variable(select(negative, exponent & 1, exponent))
    for _ in repeat_while(lambda: any_lane(bits.value != 0)):
        product.value = select(bits.value & 1 != 0, product.value * factor.value, product.value)
        factor.value, bits.value = factor.value * factor.value, bits.value >> 1
    return select(negative & (abs(base) != 1), 0, product.value)


def _power(base: Value, exponent: Value) -> Value:
    if base.type == boolean:
        return base | ~exponent
    if base.type.is_integer:
        return _integer_power(base, exponent)
    return complex_plane.pow(base, exponent) if base.type.is_complex else maths.pow(base, exponent)


def _base_derivative(grad: Tensor, base: Tensor, exponent: Any) -> Tensor:
    if isinstance(exponent, Tensor):
        exponent = exponent.to(grad.dtype)
        return (grad * conjugate(exponent * pow(base, exponent - 1))).masked_fill(exponent == 0, 0)
    if exponent == 0:
        return grad.new_zeros(grad.shape)
    return scaled_product(grad, conjugate(base if exponent == 2 else pow(base, exponent - 1)), conjugate(exponent))


def _exponent_derivative(grad: Tensor, base: Any, exponent: Tensor, result: Tensor) -> Tensor:
    if isinstance(base, Tensor):
        logarithm: Any = base.to(result.dtype).log()
    elif base == 0:
        logarithm = -math.inf
    else:
        logarithm = cmath.log(base) if result.is_complex() else math.log(base) if base > 0 else math.nan
    # Zero to a power that is not negative is constant in that power.
    constant = ((exponent.imag == 0) & (exponent.real >= 0) if exponent.is_complex() else exponent >= 0) & (base == 0)
    return grad * conjugate((result * logarithm).masked_fill(constant, 0))


_pow = Pointwise("pow", _power, _base_derivative, _exponent_derivative)


def _fixed(power: Callable[[Value], Value]) -> Pointwise:
    """The exponent stays an operand, since its type takes part in promotion."""
    return Pointwise("pow", lambda base, exponent: power(base), _base_derivative)


_COMMON_POWERS: dict[complex, Pointwise] = {
    1: _fixed(lambda x: x),
    2: _fixed(lambda x: x * x),
    3: _fixed(lambda x: x * x * x),
    0.5: _fixed(_root),
    -0.5: _fixed(lambda x: 1 / _root(x)),
    -1: _fixed(lambda x: 1 / x),
    -2: _fixed(lambda x: 1 / (x * x)),
}


@operator
@repeatable
def pow(input: Tensor | Number, exponent: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input ** exponent`."""
    if isinstance(exponent, Tensor) or not isinstance(input, Tensor):
        return _pow(input, exponent, out=out)
    if input._layout.dtype.kind < dtypes.FLOATING and isinstance(exponent, numbers.Integral) and int(exponent) < 0:
        raise RuntimeError("Integers to negative integer powers are not allowed.")
    return _COMMON_POWERS.get(exponent, _pow)(input, exponent, out=out)


@operator
def square(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`input ** 2`."""
    return _COMMON_POWERS[2](input, 2, out=out)


@operator
def float_power(input: Tensor | Number, exponent: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input ** exponent` in float64 or complex128."""
    dtype = dtypes.complex128 if result_type(input, exponent).is_complex else dtypes.float64
    if out is not None and out.dtype is not dtype:
        raise RuntimeError(f"the output has dtype {out.dtype} but the result requires dtype {dtype}")
    input, exponent = (each.to(dtype) if isinstance(each, Tensor) else each for each in (input, exponent))
    return pow.__wrapped__(input, exponent, out=out)  # the public form refuses `out` where gradients are recorded


sqrt = unary(
    analytic("sqrt", maths.sqrt, complex_plane.sqrt, lambda grad, result: grad / conjugate(2 * result)),
    "The square root of each element.",
)
rsqrt = unary(
    Pointwise(
        "rsqrt",
        lambda x: 1 / _root(x),
        lambda grad, result: scaled_product(grad, conjugate(pow(result, 3)), -0.5),
        promotes="float",
    ),
    "`1 / sqrt(input)`.",
)
hypot = binary(
    Pointwise(
        "hypot",
        maths.hypot,
        lambda grad, x, result: grad * (x / result),
        lambda grad, y, result: grad * (y / result),
        accepts=FLOATS,
    ),
    "`sqrt(input ** 2 + other ** 2)`, without overflow on the way.",
)

in_place(float_power)
square_, sqrt_, rsqrt_ = in_place(square), Tensor.sqrt_, Tensor.rsqrt_
attach_binary("pow", pow, None, in_place(pow))
