"""Copies and casts. Where the dtype stays, only bits move, so all dtypes of one size share a kernel."""

from __future__ import annotations

from rushlight.codegen import Field, Pointer, Record, Type, at_most, float32, float64, kernel, task
from rushlight.kernels.cpu import pointwise
from rushlight.kernels.cpu.iteration import GRAIN, Axes, ceiling, collapse, divide, even_block, table_of
from rushlight.kernels.cpu.packing import gather_lanes
from rushlight.kernels.formulas import Described, Formula, unchanged
from rushlight.kernels.operands import as_bits
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout


class Transposition(Record):
    """The first axis is contiguous in the target and the second in the source. A task takes a block of each."""

    axes: Field
    width_block: Field
    count_block: Field
    width_blocks: Field
    count_blocks: Field


@kernel
def transposing(work: Transposition, target: Pointer, source: Pointer, *, element: Type) -> None:
    axes = Axes(work.axes, 2)
    rest, first = divide(task(), work.width_blocks)
    outer, start = divide(rest, work.count_blocks)
    first, start, (to, origin) = first * work.width_block, start * work.count_block, axes.offsets(outer, 2)
    width, count = at_most(work.width_block, axes.size(0) - first), at_most(work.count_block, axes.size(1) - start)
    target_stride, source_stride = axes.strides(1)[0], axes.strides(0)[1]
    target, source = target + (to + start * target_stride + first), source + (origin + first * source_stride + start)
    gather_lanes(target, target_stride, target_stride, 1, width, source, source_stride, width, count, element=element)


def _plan_transposition(target: Layout, source: Layout) -> Run | None:
    inner, *others = collapse(target.shape, [target.strides, source.strides_for(target.shape)], target.order())
    across = next((axis for axis in others if axis.strides[1] == 1), None)
    if across is None or inner.strides[0] != 1 or inner.strides[1] <= 1 or inner.size * across.size < 256:
        return None
    others.remove(across)
    width_block = even_block(inner.size, max(128, GRAIN // across.size), 16)
    count_block = even_block(across.size, GRAIN // width_block, 16)
    work = Transposition(
        axes=table_of([inner, across, *others]),
        width_block=width_block,
        count_block=count_block,
        width_blocks=ceiling(inner.size, width_block),
        count_blocks=ceiling(across.size, count_block),
    )
    tasks = work.width_blocks * work.count_blocks * (target.numel // (inner.size * across.size))
    return prepare(transposing, tasks, work.table(), element=float32 if target.dtype.itemsize == 4 else float64)


def plan(target: Layout, source: Described) -> Run:
    """The source is a number, or a tensor that broadcasts to the target."""
    if isinstance(source, Layout) and source.dtype is target.dtype:
        if target.dtype.itemsize in (4, 8) and (run := _plan_transposition(target, source)):
            return run
        target, source = as_bits(target), as_bits(source)
    return pointwise.plan(Formula(unchanged, (target.dtype.element.computed,)), [target], [source])
