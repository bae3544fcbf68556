"""The kernel language: Python functions over typed scalars, vectors, masks and pointers, compiled by LLVM."""

from rushlight.codegen.control import Span, blocks, branches, leave, loop, repeat_while, report, spans, when
from rushlight.codegen.memory import Pointer, local_array
from rushlight.codegen.parameters import Address, Arguments, Field, Index, Indices, Real, Reals, Record, Table
from rushlight.codegen.routines import Kernel, kernel, scratch, subroutine, task
from rushlight.codegen.tracing import target, vector_lanes
from rushlight.codegen.types import Type, boolean, float32, float64, int32, int64, uint8, uint32, uint64
from rushlight.codegen.values import (
    Complex,
    Operand,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    fma,
    index,
    intrinsic,
    maximum,
    minimum,
    select,
    truncating_divide,
)
from rushlight.codegen.vectors import any_lane, fold, halves, lane_numbers, lane_sum, pick, shuffle, transpose
