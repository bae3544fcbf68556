"""Mathematical functions of float32 and float64 values, as vector code that calls no C library."""

from rushlight.codegen.maths.elementary import copysign, hypot, polynomial, sqrt
from rushlight.codegen.maths.exponential import exp, log
