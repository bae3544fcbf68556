"""Building complex numbers, and their conjugates and angles."""

from __future__ import annotations

import math
from typing import Any

from rushlight.codegen import Complex, Value, maths, select
from rushlight.core.tensor import Tensor
from rushlight.ops.base import Pointwise, function, in_place, operator
from rushlight.ops.base.elementwise import conjugate, flat
from rushlight.ops.base.pointwise import broadcast_layout
from rushlight.ops.base.signatures import unary
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import Layout

__all__ = [
    "angle", "complex", "conj", "conj_physical", "conj_physical_", "is_conj", "is_neg", "polar", "resolve_conj",
    "resolve_neg",
]  # fmt: skip


class _Joining(Pointwise):
    """Two real operands give a complex result."""

    def infer(self, *operands: Any, **attributes: Any) -> Layout:
        first, second = (each.dtype for each in operands)
        if first is not second or first not in (dtypes.float16, dtypes.float32, dtypes.float64):
            raise RuntimeError(
                f"expected two tensors of one dtype, half, float or double, but got {first} and {second}"
            )
        return broadcast_layout(operands, first.to_complex())


def _from_polar(size: Value, turn: Value) -> Value:
    sine, cosine = maths.sincos(turn)
    return Complex(size * cosine, size * sine)


_complex = _Joining("complex", lambda x, y: Complex(x, y), lambda grad: grad.real, lambda grad: grad.imag)
_polar = _Joining(
    "polar",
    _from_polar,
    lambda grad, turn: grad.real * turn.cos() + grad.imag * turn.sin(),
    lambda grad, result: (grad * conjugate(result)).imag,
)


@function
def complex(real: Tensor, imag: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`real + 1j * imag`."""
    return _complex(real, imag, out=out)


@function
def polar(abs: Tensor, angle: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`abs * exp(1j * angle)`."""
    return _polar(abs, angle, out=out)


def _argument(x: Value) -> Value:
    return maths.atan2(x.imag, x.real) if x.type.is_complex else select(x < 0, math.pi, select(x == x, 0, x))


class _Angle(Pointwise):
    def infer(self, *operands: Any, **attributes: Any) -> Layout:
        return broadcast_layout(operands, self.computed_dtype(operands).to_real())


def _angle_derivative(grad: Tensor, x: Tensor) -> Tensor:
    return (grad * 1j / conjugate(x)).masked_fill(x == 0, 0) if x.is_complex() else flat(grad)


angle = unary(
    _Angle("angle", _argument, _angle_derivative, promotes="float"),
    "The angle of each element in the complex plane, in radians.",
    writes=False,
)


@operator
def conj(input: Tensor) -> Tensor:
    """The complex conjugate of each element, computed at once. A real tensor is returned as it is."""
    return conjugate(input) if input.is_complex() else input


@operator
def conj_physical(input: Tensor) -> Tensor:
    """The same as `conj`."""
    return conj(input)


@operator
def resolve_conj(input: Tensor) -> Tensor:
    """`input` itself: conjugation is never left pending."""
    return input


@operator
def resolve_neg(input: Tensor) -> Tensor:
    """`input` itself: negation is never left pending."""
    return input


@operator
def is_conj(input: Tensor) -> bool:
    """False: conjugation is never left pending."""
    return False


@operator
def is_neg(input: Tensor) -> bool:
    """False: negation is never left pending."""
    return False


conj_physical_ = in_place(conj_physical)
