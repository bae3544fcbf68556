"""The error function and its relatives."""

from __future__ import annotations

import math
from collections.abc import Callable

from rushlight.codegen import Value, maths
from rushlight.core.tensor import Tensor
from rushlight.ops.base.elementwise import Activation
from rushlight.ops.base.signatures import unary

__all__ = ["erf", "erf_", "erfc", "erfc_", "erfinv"]

_SLOPE = 2 / math.sqrt(math.pi)


def _with_bell_slope(name: str, formula: Callable[[Value], Value], peak: float) -> Activation:
    return Activation(
        name,
        formula,
        lambda grad, x: grad * maths.exp(-x * x) * peak,
        lambda x: (-x * x).exp() * x * (-2 * peak),
        promotes="float",
    )


erf = unary(_with_bell_slope("erf", maths.erf, _SLOPE), "The error function of each element.")
erfc = unary(_with_bell_slope("erfc", maths.erfc, -_SLOPE), "`1 - erf(input)`, accurate for large inputs.")
erfinv = unary(
    Activation(
        "erfinv",
        maths.erfinv,
        lambda grad, result: grad * maths.exp(result * result) * (1 / _SLOPE),
        lambda result: (result * result).exp() * result * (2 / _SLOPE),
        keeps_result=True,
        promotes="float",
    ),
    "The inverse of `erf`.",
)
erf_, erfc_ = Tensor.erf_, Tensor.erfc_
