"""The error function and its relatives."""

from __future__ import annotations

import math

from rushlight.codegen import maths
from rushlight.core.tensor import Tensor
from rushlight.ops.arithmetic import scaled_product
from rushlight.ops.base.elementwise import real_function, unary

__all__ = ["erf", "erf_", "erfc", "erfc_", "erfinv"]

_SLOPE = 2 / math.sqrt(math.pi)

erf = unary(
    real_function("erf", maths.erf, lambda grad, x: scaled_product(grad, (-x * x).exp(), _SLOPE)),
    "The error function of each element.",
)
erfc = unary(
    real_function("erfc", maths.erfc, lambda grad, x: scaled_product(grad, (-x * x).exp(), -_SLOPE)),
    "`1 - erf(input)`, accurate for large inputs.",
)
erfinv = unary(
    real_function(
        "erfinv", maths.erfinv, lambda grad, result: scaled_product(grad, (result * result).exp(), 1 / _SLOPE)
    ),
    "The inverse of `erf`.",
)
erf_, erfc_ = Tensor.erf_, Tensor.erfc_
