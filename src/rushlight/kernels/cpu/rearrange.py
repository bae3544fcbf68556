"""Copies that may run backward through memory, or keep only one side of a diagonal."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.codegen import Arguments, Index, Span, Type, int64, kernel, loop, pick, vector_lanes
from rushlight.kernels.cpu import copy
from rushlight.kernels.cpu.iteration import POSITION, Stream, Tiling, collapse, rows, tile
from rushlight.kernels.cpu.pointwise import strided
from rushlight.kernels.formulas import Described, Formula, unchanged, within_band
from rushlight.kernels.operands import as_bits
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

_SHORT = 4


def _plan(formula: Formula, target: Layout, operands: Sequence[Described], strides: Sequence[Sequence[int]]) -> Run:
    """`strides` has an entry for each operand and for the position, if the formula takes it. They may be negative."""
    axes = collapse(target.shape, [target.strides, *strides], target.order())
    streams = [Stream.of(each, axes[0], number) for number, each in enumerate([target, *operands])]
    return prepare(strided, *tile(axes), formula=formula, streams=(*streams, *[POSITION] * formula.takes_position))


@kernel
def one_by_one(
    tiling: Tiling, target_step: Index, source_step: Index, arguments: Arguments, *, type: Type, count: int
) -> None:
    """Scalar moves, `count` at each step, which beat gathers and vectors that are mostly masked off."""
    target, source = arguments.pointer(type), arguments.pointer(type)
    for (place, start), (along_target, along_source), length in rows(tiling, 2):
        for position in loop(length):
            into, out_of = target + (place + position * along_target), source + (start + position * along_source)
            for number in range(count):
                into[target_step * number] = out_of[source_step * number]


@kernel
def reversing(tiling: Tiling, arguments: Arguments, *, type: Type) -> None:
    """Along each row, the target runs forward and the source backward."""
    target, source, lanes = arguments.pointer(type), arguments.pointer(type), vector_lanes(type)
    for (place, start), _, length in rows(tiling, 2):
        whole = length & -lanes
        for position in loop(0, whole, lanes):
            backward = source[Span(start - position - (lanes - 1), lanes)]
            target[Span(place + position, lanes)] = pick(backward, range(lanes)[::-1])
        for position in loop(whole, length):
            target[place + position] = source[start - position]


def plan_copy(target: Layout, source_strides: Sequence[int]) -> Run:
    """The run takes the addresses of the first element to write and of the first to read."""
    inner, *outer = collapse(target.shape, [target.strides, source_strides], target.order())
    is_short = bool(outer) and inner.size <= _SHORT
    if not is_short and inner.strides[0] == 1 and min(source_strides, default=0) >= 0:
        return copy.plan(target, target.viewed(target.shape, source_strides))
    bits = as_bits(target)
    if not is_short and inner.strides == (1, 1):
        return _plan(Formula(unchanged, (bits.dtype.element,)), bits, [bits], [source_strides])
    if not is_short and inner.strides == (1, -1):
        return prepare(reversing, *tile([inner, *outer]), type=bits.dtype.element)
    axes, count = (outer, inner.size) if is_short else ([inner, *outer], 1)
    return prepare(one_by_one, *tile(axes), *inner.strides, type=bits.dtype.element, count=count)


def plan_band(target: Layout, source: Layout) -> Run:
    """Zero all but some diagonals. The run takes the two addresses, then the lowest and highest diagonal to keep."""
    target, source, outer = as_bits(target), as_bits(source), (0,) * (target.ndim - 2)
    formula, none = Formula(within_band, (target.dtype.element, int64, int64)), (*outer, 0, 0)
    return _plan(formula, target, [source, int, int], [source.strides, none, none, (*outer, -1, 1)])
