"""Copies and casts."""

from __future__ import annotations

import ctypes
from typing import Any

from rushlight.codegen import Arguments, Field, Record, Type, when
from rushlight.codegen.gpu import THREADS, WARP, barrier, block, gpu_kernel, shared_array, thread
from rushlight.kernels.cuda import pointwise
from rushlight.kernels.cuda.iteration import Axes, axes_words
from rushlight.kernels.formulas import Described, Formula, unchanged
from rushlight.kernels.operands import as_bits, ceiling, divide
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Axis, Layout, collapse
from rushlight.runtime.storage import Storage

_HOST_BITS: dict[int, Any] = {1: ctypes.c_int8, 2: ctypes.c_int16, 4: ctypes.c_int32, 8: ctypes.c_int64}


class Transposition(Record):
    """Columns are neighbours in the target, and rows in the source. A block takes a square of them."""

    columns: Field
    rows: Field
    column_tiles: Field
    row_tiles: Field
    target_stride: Field
    source_stride: Field


@gpu_kernel
def transposing(work: Transposition, arguments: Arguments, *, element: Type, rank: int) -> None:
    outer = Axes(arguments, rank, 2)
    target, source = arguments.pointer(element), arguments.pointer(element)
    rest, column = divide(block(), work.column_tiles)
    matrix, row = divide(rest, work.row_tiles)
    (to, origin), row, column = outer.offsets(matrix), row * WARP, column * WARP
    pitch = WARP + 1  # so that a column of the tile lies in different banks
    tile, lane = shared_array(element, WARP * pitch), thread() & WARP - 1
    lines = [(thread() >> 5) + first for first in range(0, WARP, THREADS // WARP)]
    for line in lines:
        with when((column + line < work.columns) & (row + lane < work.rows)):
            tile[line * pitch + lane] = source[origin + (column + line) * work.source_stride + row + lane]
    barrier()
    for line in lines:
        with when((row + line < work.rows) & (column + lane < work.columns)):
            target[to + (row + line) * work.target_stride + column + lane] = tile[lane * pitch + line]


def _plan_transposition(target: Layout, source: Layout) -> Run | None:
    inner, *others = collapse(target.shape, [target.strides, source.strides_for(target.shape)], target.order())
    across = next((axis for axis in others if axis.strides[1] == 1), None)
    if across is None or inner.strides[0] != 1 or inner.strides[1] <= 1 or min(inner.size, across.size) < WARP // 2:
        return None
    others.remove(across)
    work = Transposition(
        columns=inner.size,
        rows=across.size,
        column_tiles=ceiling(inner.size, WARP),
        row_tiles=ceiling(across.size, WARP),
        target_stride=across.strides[0],
        source_stride=inner.strides[1],
    )
    blocks = work.column_tiles * work.row_tiles * (target.numel // (inner.size * across.size))
    outer = others or [Axis(1, (0, 0))]
    element = target.dtype.element
    return prepare(transposing, target.device, blocks, work, *axes_words(outer), element=element, rank=len(outer))


def plan(target: Layout, source: Described) -> Run:
    """The source is a number, or a tensor that broadcasts to the target."""
    if isinstance(source, Layout) and source.dtype is target.dtype:
        target, source = as_bits(target), as_bits(source)
        if run := _plan_transposition(target, source):
            return run
    return pointwise.plan(Formula(unchanged, (target.dtype.element.computed,)), [target], [source])


def plan_from_host_element(target: Layout, source: Layout) -> Run:
    """The element travels as a kernel's argument, so that the host need not wait for the GPU."""
    if source.dtype is not target.dtype:
        moved = source.like(device=target.device)
        upload, convert = plan_from_host_element(moved, source), plan(target, moved)

        def run(output: int, element: int) -> None:
            buffer = Storage.on(moved.device, moved.nbytes)
            upload(buffer.address, element)
            convert(output, buffer.address)

        return run
    if source.dtype.itemsize in _HOST_BITS:
        fill, read = plan(as_bits(target), int), _HOST_BITS[source.dtype.itemsize].from_address
        return lambda output, element: fill(output, read(element).value)
    fill, read = plan(target, complex), (ctypes.c_double * 2).from_address
    return lambda output, element: fill(output, complex(*read(element)))
