"""Circular and hyperbolic functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight.codegen import Value, maths, select
from rushlight.codegen.maths import complex_plane
from rushlight.core.tensor import Tensor
from rushlight.ops.arithmetic import scaled_product
from rushlight.ops.base import FLOATS, INEXACT, Pointwise, alias
from rushlight.ops.base.elementwise import Activation, analytic, conjugate
from rushlight.ops.base.signatures import Unary, binary, unary

__all__ = [
    "acos", "acos_", "acosh", "acosh_", "arccos", "arccos_", "arccosh", "arccosh_", "arcsin", "arcsin_", "arcsinh",
    "arcsinh_", "arctan", "arctan2", "arctan_", "arctanh", "arctanh_", "asin", "asin_", "asinh", "asinh_", "atan",
    "atan2", "atan_", "atanh", "atanh_", "cos", "cos_", "cosh", "cosh_", "deg2rad", "deg2rad_", "rad2deg", "rad2deg_",
    "sin", "sin_", "sinc", "sinc_", "sinh", "sinh_", "tan", "tan_", "tanh", "tanh_",
]  # fmt: skip


def _define(name: str, title: str, derivative: Callable[..., Any]) -> Unary:
    primitive = analytic(name, getattr(maths, name), getattr(complex_plane, name), derivative)
    return unary(primitive, f"The {title} of each element.")


sin = _define("sin", "sine", lambda grad, x: grad * conjugate(x.cos()))
cos = _define("cos", "cosine", lambda grad, x: scaled_product(grad, conjugate(x.sin()), -1))
tan = _define("tan", "tangent", lambda grad, result: grad * conjugate(1 + result * result))
asin = _define("asin", "inverse sine", lambda grad, x: grad * conjugate((1 - x * x).rsqrt()))
acos = _define("acos", "inverse cosine", lambda grad, x: -grad * conjugate((1 - x * x).rsqrt()))
atan = _define("atan", "inverse tangent", lambda grad, x: grad / conjugate(1 + x * x))
sinh = _define("sinh", "hyperbolic sine", lambda grad, x: grad * conjugate(x.cosh()))
cosh = _define("cosh", "hyperbolic cosine", lambda grad, x: grad * conjugate(x.sinh()))
asinh = _define("asinh", "inverse hyperbolic sine", lambda grad, x: grad * conjugate((1 + x * x).rsqrt()))
acosh = _define(
    "acosh",
    "inverse hyperbolic cosine",
    lambda grad, x: grad * conjugate((x + 1).rsqrt() * (x - 1).rsqrt() if x.is_complex() else (x * x - 1).rsqrt()),
)
atanh = _define("atanh", "inverse hyperbolic tangent", lambda grad, x: grad / conjugate(1 - x * x))
tanh = unary(
    Activation(
        "tanh",
        lambda x: complex_plane.tanh(x) if x.type.is_complex else maths.tanh(x),
        lambda grad, result: grad * (1 - result * result),
        lambda result: -2 * result,
        keeps_result=True,
        accepts=INEXACT,
        promotes="float",
    ),
    "The hyperbolic tangent of each element.",
)


def _over_squares(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    squares = x * x + y * y
    return grad * squares.reciprocal().masked_fill(squares == 0, 0)


atan2 = binary(
    Pointwise(
        "atan2",
        maths.atan2,
        lambda grad, y, x: _over_squares(grad, x, y) * x,
        lambda grad, y, x: _over_squares(grad, x, y) * -y,
        accepts=FLOATS,
        promotes="float",
    ),
    "The angle of the point whose coordinates are `(other, input)`.",
)


def _sinc(x: Value) -> Value:
    angle = x * math.pi
    return select(x == 0, 1, (complex_plane.sin(angle) if x.type.is_complex else maths.sincospi(x)[0]) / angle)


def _sinc_derivative(grad: Tensor, x: Tensor, result: Tensor) -> Tensor:
    at_zero = x == 0
    slope = ((x * math.pi).cos() - result) / x.masked_fill(at_zero, 1)
    return grad * conjugate((x * (-(math.pi**2) / 3)).where(at_zero, slope))


def _scaling(name: str, factor: float) -> Pointwise:
    return Pointwise(name, lambda x: x * factor, lambda grad: grad * factor, accepts=FLOATS, promotes="float")


sinc = unary(Pointwise("sinc", _sinc, _sinc_derivative, promotes="float"), "`sin(pi x) / (pi x)`, and 1 at zero.")
deg2rad = unary(_scaling("deg2rad", math.pi / 180), "Degrees as radians.")
rad2deg = unary(_scaling("rad2deg", 180 / math.pi), "Radians as degrees.")

arcsin, arccos, arctan = alias(asin, "arcsin"), alias(acos, "arccos"), alias(atan, "arctan")
arcsinh, arccosh, arctanh = alias(asinh, "arcsinh"), alias(acosh, "arccosh"), alias(atanh, "arctanh")
arctan2 = alias(atan2, "arctan2")
sin_, cos_, tan_, sinh_, cosh_, tanh_ = Tensor.sin_, Tensor.cos_, Tensor.tan_, Tensor.sinh_, Tensor.cosh_, Tensor.tanh_
asin_, acos_, atan_ = arcsin_, arccos_, arctan_ = Tensor.asin_, Tensor.acos_, Tensor.atan_
asinh_, acosh_, atanh_ = arcsinh_, arccosh_, arctanh_ = Tensor.asinh_, Tensor.acosh_, Tensor.atanh_
sinc_, deg2rad_, rad2deg_ = Tensor.sinc_, Tensor.deg2rad_, Tensor.rad2deg_
