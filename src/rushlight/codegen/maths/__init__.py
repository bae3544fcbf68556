"""Mathematical functions of float32 and float64 values, as vector code that calls no C library.

Their complex forms are in `complex_plane`. docs/accuracy.md gives their measured errors.
"""

from rushlight.codegen.maths.division import floor_divide, fmod, gcd, remainder, trunc_divide
from rushlight.codegen.maths.elementary import (
    ceil,
    copysign,
    floor,
    frexp,
    isfinite,
    isinf,
    isnan,
    ldexp,
    nextafter,
    patched,
    polynomial,
    rint,
    signbit,
    sqrt,
    trunc,
)
from rushlight.codegen.maths.error import erf, erfc, erfcx, erfinv, gelu, gelu_slope, log_ndtr, ndtr, ndtri
from rushlight.codegen.maths.exponential import exp, exp2, expm1, log, log1p, log2, log10, logaddexp, pow, sigmoid
from rushlight.codegen.maths.hyperbolic import acosh, asinh, atanh, cosh, sinh, tanh
from rushlight.codegen.maths.trigonometric import acos, asin, atan, atan2, cos, sin, sincos, sincospi, tan
from rushlight.codegen.values import hypot
