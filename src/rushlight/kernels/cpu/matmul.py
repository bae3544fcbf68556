"""Batched matrix products with an optional addend.

A task packs a block of the right operand into panels that stay in its cache, and runs the left operand's rows past
them. Every element is summed in the same order however the result is cut, so the cut may follow the thread count.
"""

from __future__ import annotations

from collections.abc import Iterator

from rushlight.codegen import (
    Arguments,
    Field,
    Pointer,
    Record,
    Span,
    Type,
    Value,
    at_most,
    blocks,
    branches,
    int64,
    kernel,
    loop,
    scratch,
    task,
    when,
)
from rushlight.kernels.cpu import copy, pointwise, reduce
from rushlight.kernels.cpu.epilogue import afterwards, finish
from rushlight.kernels.cpu.iteration import Axes, ceiling, collapse, divide, even_block, table_of
from rushlight.kernels.cpu.packing import pack_panels
from rushlight.kernels.cpu.temporaries import computed, through_copies
from rushlight.kernels.cpu.tiles import LINE_BYTES, TILE_ROWS, Rows, cache_bytes, multiply, panel_width, shifted
from rushlight.kernels.formulas import SUM, Formula
from rushlight.runtime.launch import Run, nothing, prepare
from rushlight.runtime.layouts import Layout
from rushlight.runtime.pool import get_num_threads

# A transposed left operand is packed in strips of a tile's rows, this many rows at a time.
_STRIP_WIDTH, _PACKED_ROWS = 8, 16 * TILE_ROWS
# Multiplications that repay waking another thread.
_PARALLEL_WORK = 1 << 18


class Product(Record):
    """Sizes, strides and blocks. `batches` walks the result, the left, the right and the addend."""

    batches: Field
    batch_count: Field
    rows: Field
    columns: Field
    depth: Field
    left_row: Field
    left_depth: Field
    right_depth: Field
    right_column: Field
    addend_row: Field
    batch_block: Field
    row_block: Field
    column_block: Field
    depth_block: Field
    row_blocks: Field
    column_blocks: Field


def _pack_strips(strips: Pointer, left: Pointer, depth_stride: Value, rows: Value, depth: Value) -> None:
    """Each step along a transposed operand's depth is another cache line, so take all that the line holds at once."""
    per_line = LINE_BYTES // left.type.size
    for start, steps in blocks(depth, 8):
        for step in loop(start + 8, start + 16):
            for offset in range(0, _PACKED_ROWS + per_line, per_line):
                (left + (step * depth_stride + offset)).prefetch(2)
        for first in loop(0, rows, TILE_ROWS):
            strip, span = strips + first // TILE_ROWS * depth * _STRIP_WIDTH, Span(first, _STRIP_WIDTH, rows - first)
            for step in loop(start, start + steps):
                strip[Span(step * _STRIP_WIDTH, _STRIP_WIDTH)] = (left + step * depth_stride)[span]


def _strips(work: Product, left: Pointer, rows: Value, depth: Value) -> Iterator[tuple[Value, Value, Rows, int]]:
    """Each tile-high strip of a block of the left operand: its first row, height, rows, and step along the depth."""
    per_line, packed = LINE_BYTES // left.type.size, scratch(left.type) + work.depth_block * work.column_block
    for in_place in branches(work.left_depth == 1):
        if in_place:
            for first, count in blocks(rows, TILE_ROWS):
                for ahead in loop(first + TILE_ROWS, first + 2 * TILE_ROWS):  # starts the hardware's prefetcher
                    for offset in loop(0, at_most(depth, 4 * per_line), per_line):
                        (left + (ahead * work.left_row + offset)).prefetch(2)
                yield first, count, Rows(left + first * work.left_row, work.left_row), 1
        else:
            for start, height in blocks(rows, _PACKED_ROWS):
                _pack_strips(packed, left + start, work.left_depth, height, depth)
                for first, count in blocks(height, TILE_ROWS):
                    yield (
                        start + first,
                        count,
                        Rows(packed + first // TILE_ROWS * depth * _STRIP_WIDTH, 1),
                        _STRIP_WIDTH,
                    )


@kernel
def matmul(
    work: Product,
    out: Pointer,
    left: Pointer,
    right: Pointer,
    addend: Pointer,
    more: Arguments,
    *,
    element: Type,
    finishing: bool,
) -> None:
    epilogue = more.pointer(int64) if finishing else None
    rest, row = divide(task(), work.row_blocks)
    batch, column = divide(rest, work.column_blocks)
    batch, row, column = batch * work.batch_block, row * work.row_block, column * work.column_block
    rows, columns = at_most(work.row_block, work.rows - row), at_most(work.column_block, work.columns - column)
    panels = scratch(element)
    for number in loop(batch, at_most(batch + work.batch_block, work.batch_count)):
        out_at, left_at, right_at, addend_at = Axes(work.batches, 4).offsets(number, 0)
        for start, depth in blocks(work.depth, work.depth_block):
            block = right + (right_at + start * work.right_depth + column * work.right_column)
            pack_panels(panels, block, work.right_depth, work.right_column, depth, columns, element=element)
            sources = left + (left_at + row * work.left_row + start * work.left_depth)
            for first, count, strip, step in _strips(work, sources, rows, depth):
                results = Rows(out + (out_at + (row + first) * work.columns + column), work.columns)
                opening = Rows(shifted(addend, addend_at + (row + first) * work.addend_row + column), work.addend_row)
                initial = results.or_at_first(start == 0, opening)
                multiply(results, strip, panels, count, columns, depth, initial=initial, left_step=step)
                if epilogue is not None:
                    with when(start + depth == work.depth):
                        finish(epilogue, out_at + (row + first) * work.columns + column, work.columns, count, columns)


def _cut(batches: int, rows: int, columns: int, depth: int, most_columns: int, width: int) -> tuple[int, int, int]:
    """The batch, row and column blocks that an estimate of the slowest thread's time prefers."""
    work = rows * columns * depth
    threads = min(get_num_threads(), max(1, batches * work // _PARALLEL_WORK))

    def estimate(cut: tuple[int, int]) -> float:
        row_block, column_block = cut
        tasks = batches * ceiling(rows, row_block) * ceiling(columns, column_block)
        # Packing a column costs about as much as 16 rows of multiplying it, and fetching a row as 12 columns.
        each = (row_block + 16) * (min(column_block, columns) + 12)
        # The last term stands for the wait when one thread is held up, which short tasks let the others cover.
        return each * (ceiling(tasks, threads) + (0.1 if threads > 1 else 0))

    counts = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, threads, 2 * threads]
    row_blocks = {even_block(rows, ceiling(rows, count), TILE_ROWS) for count in counts}
    column_blocks = {even_block(columns, min(most_columns, ceiling(columns, count)), width) for count in counts}
    cuts = [(row_block, column_block) for row_block in sorted(row_blocks) for column_block in sorted(column_blocks)]
    return even_block(batches, _PARALLEL_WORK // (work + 4096)), *min(cuts, key=estimate)


def _plan_tiled(out: Layout, left: Layout, right: Layout, addend: Layout | None, finishing: bool) -> Run:
    element, batch, (rows, columns), depth = out.dtype.element, out.shape[:-2], out.shape[-2:], left.shape[-1]
    strides = [each.strides_for(out.shape) if each else (0,) * out.ndim for each in (out, left, right, addend)]
    left_depth, right_depth, right_column = strides[1][-1], *strides[2][-2:]
    # Batches that share the right operand and follow each other evenly are just more rows.
    walked = [each[:-1] for each in strides]
    walked[2] = (*walked[2][:-1], 0)
    inner, *batches = collapse((*batch, rows), walked, range(len(batch) + 1))
    left_depth = 1 if depth == 1 else left_depth
    rows, count, width = inner.size, out.numel // (inner.size * columns), panel_width(element)

    depth_block = even_block(depth, 2048 // element.size)
    most_columns = cache_bytes() // (max(depth_block, 64) * element.size) // width * width
    batch_block, row_block, column_block = _cut(count, rows, columns, depth, most_columns, width)
    work = Product(
        batches=table_of(batches),
        batch_count=count,
        rows=rows,
        columns=columns,
        depth=depth,
        left_row=inner.strides[1],
        left_depth=left_depth,
        right_depth=right_depth,
        right_column=right_column,
        addend_row=inner.strides[3],
        batch_block=batch_block,
        row_block=row_block,
        column_block=column_block,
        depth_block=depth_block,
        row_blocks=ceiling(rows, row_block),
        column_blocks=ceiling(columns, column_block),
    )
    tasks = ceiling(count, batch_block) * work.row_blocks * work.column_blocks
    room = depth_block * (column_block + _PACKED_ROWS // TILE_ROWS * _STRIP_WIDTH) * element.size
    return prepare(matmul, tasks, work.table(), scratch=room, element=element, finishing=finishing)


def _times(left: Value, right: Value) -> Value:
    return left * right


def _sum(left: Value, right: Value) -> Value:
    return left + right


def _plan_vector(out: Layout, left: Layout, right: Layout, addend: Layout | None) -> Run:
    """With one row or column, each element of the matrix is used once, so packing it would be all of the cost."""
    left = left.viewed((*left.shape, 1), (*left.strides, 0))
    right = right.viewed((*right.shape[:-2], 1, *right.shape[-2:]), (*right.strides[:-2], 0, *right.strides[-2:]))
    shape, kept = (*out.shape[:-1], left.shape[-2], out.shape[-1]), out.new((*out.shape[:-1], 1, out.shape[-1]))
    types = (out.dtype.element.computed,) * 2
    fold = reduce.plan(Formula(_times, types), SUM, [kept], [left, right], shape, [len(shape) - 2])
    add = nothing if addend is None else pointwise.plan(Formula(_sum, types), [out], [out, addend])
    return lambda out, left, right, addend: fold(out, left, right) or add(out, out, addend)


def _usable(operand: Layout) -> Layout:
    """The operand's own layout if its rows or its columns are contiguous, and otherwise a packed one."""
    dtype = computed(operand.dtype)
    lengths = [size for size, stride in zip(operand.shape[-2:], operand.strides[-2:]) if stride == 1 and size > 1]
    return operand if lengths and dtype is operand.dtype else operand.new(operand.shape, dtype)


def plan(out: Layout, left: Layout, right: Layout, addend: Layout | None, finishing: bool = False) -> Run:
    """`out = left @ right + addend`. `out` is contiguous, and the operands' batches and the addend broadcast to it.

    With `finishing`, the run takes an epilogue as its last argument.
    """
    if finishing and (not left.shape[-1] or 1 in out.shape[-2:] or computed(out.dtype) is not out.dtype):
        return afterwards(plan(out, left, right, addend), out)
    if not left.shape[-1]:
        fill = copy.plan(out, addend or int)
        return lambda out, left, right, addend: fill(out, addend or 0)
    if 1 in out.shape[-2:]:
        return _plan_vector(out, left, right, addend)
    dtype, spread = computed(out.dtype), addend
    if addend is not None and (addend.dtype is not dtype or addend.strides_for(out.shape)[-1] != 1):
        spread = addend.new((*addend.shape[:-1], out.shape[-1]), dtype)
    wanted = [out.like(dtype), _usable(left), _usable(right), spread]
    last = [int] * finishing
    return through_copies(_plan_tiled(*wanted, finishing), [out, left, right, addend, *last], [*wanted, *last])  # type: ignore[arg-type]
