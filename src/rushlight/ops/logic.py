"""Logical and bitwise operators."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.codegen import Value, select
from rushlight.core.tensor import Tensor
from rushlight.kernels.formulas import Described
from rushlight.ops.base import INTEGRAL, Pointwise
from rushlight.ops.base.signatures import binary, unary
from rushlight.ops.syntax import attach_binary, attach_unary
from rushlight.runtime import dtypes

__all__ = [
    "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "logical_and", "logical_not", "logical_or", "logical_xor",
]  # fmt: skip


class _Logical(Pointwise):
    def computed_dtype(self, operands: Sequence[Described]) -> dtypes.dtype:
        return dtypes.bool


logical_and = binary(_Logical("logical_and", lambda x, y: x & y), "Whether both elements are nonzero.")
logical_or = binary(_Logical("logical_or", lambda x, y: x | y), "Whether either element is nonzero.")
logical_xor = binary(_Logical("logical_xor", lambda x, y: x ^ y), "Whether exactly one of the elements is nonzero.")
logical_not = unary(_Logical("logical_not", lambda x: ~x), "Whether each element is zero.")


def _shifts_everything_out(count: Value) -> Value:
    return (count < 0) | (count >= count.type.bits)


def _shift_left(x: Value, count: Value) -> Value:
    return select(_shifts_everything_out(count), 0, x << (count & x.type.bits - 1))


def _shift_right(x: Value, count: Value) -> Value:
    return select(_shifts_everything_out(count), select(x < 0, x.like(-1), 0), x >> (count & x.type.bits - 1))


_and = Pointwise("bitwise_and", lambda x, y: x & y, accepts=INTEGRAL)
_or = Pointwise("bitwise_or", lambda x, y: x | y, accepts=INTEGRAL)
_xor = Pointwise("bitwise_xor", lambda x, y: x ^ y, accepts=INTEGRAL)
_left = Pointwise("bitwise_left_shift", _shift_left, accepts=[dtypes.INTEGER])
_right = Pointwise("bitwise_right_shift", _shift_right, accepts=[dtypes.INTEGER])

bitwise_and = binary(_and, "`input & other`.", numbers="either")
bitwise_or = binary(_or, "`input | other`.", numbers="either")
bitwise_xor = binary(_xor, "`input ^ other`.", numbers="either")
bitwise_left_shift = binary(
    _left, "`input << other`. A negative or too large count shifts every bit out.", numbers="either"
)
bitwise_right_shift = binary(
    _right, "`input >> other`. A negative or too large count shifts every bit out.", numbers="either"
)
bitwise_not = unary(Pointwise("bitwise_not", lambda x: ~x, accepts=INTEGRAL), "`~input`.")

attach_binary("and", bitwise_and, _and, Tensor.bitwise_and_)
attach_binary("or", bitwise_or, _or, Tensor.bitwise_or_)
attach_binary("xor", bitwise_xor, _xor, Tensor.bitwise_xor_)
attach_binary("lshift", bitwise_left_shift, _left, Tensor.bitwise_left_shift_)
attach_binary("rshift", bitwise_right_shift, _right, Tensor.bitwise_right_shift_)
attach_unary("invert", bitwise_not)
