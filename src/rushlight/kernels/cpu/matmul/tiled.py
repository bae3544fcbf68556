"""Products by the register tile.

A task runs chunks of the left operand's rows past the panels of a block of the right one. It packs a group of panels
when the first chunk reaches it, and while it multiplies it prefetches whatever it will read next. A right operand that
is small, or that few rows meet, is read in place instead. Every element is summed in the same order however the result
is cut, so that cut may follow the thread count.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

from rushlight.codegen import (
    Address,
    Arguments,
    Field,
    Pointer,
    Type,
    Value,
    Variable,
    at_most,
    blocks,
    branches,
    int64,
    kernel,
    local_array,
    scratch,
    select,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.iteration import ceiling, even_block
from rushlight.kernels.cpu.matmul.shares import Product, Share, shares
from rushlight.kernels.cpu.packing import gather_lanes, pack_panels
from rushlight.kernels.cpu.tiles import (
    LINE_BYTES,
    TILE_ROWS,
    Prefetcher,
    Rows,
    cache_bytes,
    multiply,
    padded,
    panel_width,
    shifted,
)
from rushlight.runtime.launch import Preparable, Run, prepare
from rushlight.runtime.storage import Storage

# What fits the first-level cache, and so needs no packing. As much scratch memory comes from the stack.
_SMALL_BYTES = 24 << 10
_FEW_ROWS = 16
# Beyond these, packing is too small a share of the time to repay the memory of a second copy.
_MOST_PREPARED_ROWS = 1024
_LONGEST_CHUNK = 32 * TILE_ROWS
_GROUP_BYTES, _MOST_PANEL_BYTES = 256, 384 << 10
# An epilogue pays for each run that it starts.
_FINISHED_COLUMNS = 256

Source: TypeAlias = Literal["packing", "packed", "in place", "streamed"]


class Tiled(Product):
    """Scratch memory holds `panel_room` elements of panels, and then any transposed chunk in rows of `chunk_stride`."""

    depth_block: Field
    group: Field
    chunk: Field
    chunk_stride: Field
    panel_room: Field
    keeps_panels: Field  # or else each group is used only once, and takes the last one's place


def _want(prefetcher: Prefetcher, start: Pointer, first: Sequence[Value], second: Sequence[Value]) -> None:
    """Ask for a block of a matrix, given the size and stride of each dimension."""
    length, runs, stride = (select(first[1] == 1, a, b) for a, b in zip((first[0], *second), (second[0], *first)))
    with when(length > 0):
        prefetcher.want(start, length, runs, stride)


def _want_group(prefetcher: Prefetcher, work: Tiled, share: Share, start: Value, column: Value, packed: bool) -> None:
    depth, columns = at_most(work.depth_block, share.depth - start), at_most(work.group, share.columns - column)
    source, width = share.right + (start * work.right_depth + column * work.right_column), panel_width(share.left.type)
    if packed:
        prefetcher.want(source, depth * width, (columns + (width - 1)) // width, width * work.right_column)
    else:
        _want(prefetcher, source, (columns, work.right_column), (depth, work.right_depth))


def _want_chunk(prefetcher: Prefetcher, work: Tiled, share: Share, start: Value, row: Value) -> None:
    depth, rows = at_most(work.depth_block, share.depth - start), at_most(work.chunk, share.rows - row)
    source = share.left + (start * work.left_depth + row * work.left_row)
    _want(prefetcher, source, (depth, work.left_depth), (rows, work.left_row))


def _want_next(
    prefetcher: Prefetcher, work: Tiled, share: Share, start: Value, row: Value, column: Value, source: Source
) -> None:
    """After a group of panels comes the next group, or else the next chunk, or else the next block of the depth."""
    ends = column == share.columns
    for is_chunk in branches(ends & (row < share.rows)):
        if is_chunk:
            _want_chunk(prefetcher, work, share, start, row)
        elif source != "in place":
            start += select(ends, work.depth_block, 0)
            _want_group(prefetcher, work, share, start, select(ends, 0, column), source == "packed")


def _chunk(work: Tiled, source: Pointer, rows: Value, depth: Value, room: Pointer) -> tuple[Rows, Value]:
    """A chunk's rows, and their step along the depth."""
    stride, moves = work.chunk_stride, work.chunk_stride != 0
    with when(moves):
        gather_lanes(room, stride, stride, 1, stride, source, work.left_depth, depth, rows, element=room.type)
    start = Pointer.at(select(moves, room.address, source.address), room.type)
    return Rows(start, select(moves, stride, work.left_row)), select(moves, 1, work.left_depth)


@kernel
def tiled(
    work: Tiled,
    out: Pointer,
    left: Pointer,
    right: Address,
    addend: Pointer,
    more: Arguments,
    *,
    element: Type,
    stored: Type,
    source: Source,
    height: int,
    finishing: bool,
) -> None:
    width, epilogue = panel_width(element), more.pointer(int64) if finishing else None
    stack = local_array(element, (_SMALL_BYTES + LINE_BYTES) // element.size).address + (LINE_BYTES - 1) & -LINE_BYTES
    room = Pointer.at(select(scratch(element).address == 0, stack, scratch(element).address), element)
    prefetcher, is_in_place = Prefetcher(), source in ("in place", "streamed")
    for share in shares(work, out, left, right.cast(stored), addend):
        for start, depth in blocks(share.depth, work.depth_block):
            for row, rows in blocks(share.rows, work.chunk):
                first = share.left + (row * work.left_row + start * work.left_depth)
                chunk, step = _chunk(work, first, rows, depth, room + work.panel_room)
                finished = Variable(0)
                for column, columns in blocks(share.columns, select(row == 0, work.group, share.columns)):
                    panel, end = share.right + (start * work.right_depth + column * work.right_column), column + columns
                    if source == "packing":
                        panel, unpacked = room + select(work.keeps_panels != 0, column * depth, 0), panel
                        with when(row == 0):
                            pack_panels(panel, unpacked, (work.right_depth, work.right_column), depth, columns)
                    if source != "streamed":
                        _want_next(prefetcher, work, share, start, row + rows, end, source)
                    results = Rows(share.out.start + (row * work.columns + column), work.columns)
                    opening = Rows(shifted(share.addend.start, row * work.addend_row + column), work.addend_row)
                    multiply(
                        *(results, chunk, panel, rows, columns, depth),
                        initial=results.or_at_first(start == 0, opening),
                        left_step=step,
                        panel_row=work.right_depth if is_in_place else width,
                        panel_stride=width * (depth if source == "packing" else work.right_column),
                        ahead=depth * work.right_depth if source == "streamed" else prefetcher,
                        exact=is_in_place,
                        height=height,
                    )
                    if epilogue is not None:
                        is_due = (end == share.columns) | (end - finished.value >= _FINISHED_COLUMNS)
                        with when(is_due & (start + depth == share.depth)):
                            share.finish(epilogue, row, finished.value, rows, end - finished.value)
                            finished.value = end


@kernel
def pack(work: Tiled, panels: Pointer, right: Pointer, *, element: Type) -> None:
    column, width = task() * panel_width(element), panel_width(element)
    source, strides = right + column * work.right_column, (work.right_depth, work.right_column)
    pack_panels(panels + column * work.depth, source, strides, work.depth, at_most(width, work.columns - column))


def _cut(work: Tiled, most_columns: int, width: int) -> None:
    """Take the row and column blocks that an estimate of the slowest thread's time prefers."""
    threads = work.threads()

    def estimate(cut: tuple[int, int]) -> float:
        row_block, column_block = cut
        tasks = work.parts * work.batch_count * ceiling(work.rows, row_block) * ceiling(work.columns, column_block)
        # Fetching and packing a column costs about as much as 10 rows of multiplying it, and a row as 10 columns.
        each = (min(row_block, work.rows) + 10) * (min(column_block, work.columns) + 10)
        # The last term stands for the wait when one thread is held up, which short tasks let the others cover.
        return each * (ceiling(tasks, threads) + (0.1 if threads > 1 else 0))

    counts = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, threads, 2 * threads]
    cuts = {
        (row_block, even_block(work.columns, min(ceiling(work.columns, count), most), width))
        for row_block in {even_block(work.rows, ceiling(work.rows, count), TILE_ROWS) for count in counts}
        for most in [work.columns if row_block <= _LONGEST_CHUNK else most_columns]
        for count in counts
    }
    work.cut(*min(sorted(cuts), key=estimate))


def _sums_batch(work: Product) -> bool:
    """Whether it looks like a weight's gradient, whose operands are activations with the depth outermost."""
    return work.left_row == work.right_column == 1


def split_depth(work: Product) -> None:
    """A small result has too few blocks to share out, and each would have to fetch much of both operands."""
    blocks = work.batch_count * ceiling(work.rows, 64) * ceiling(work.columns, 64 if work.rows > _FEW_ROWS else 1024)
    parts = min(work.depth // (1024 if work.rows > _FEW_ROWS else 256), 32 // blocks)
    halves = _sums_batch(work) and work.depth >= 1000 and blocks <= 48  # each is one stretch of both operands' memory
    work.split_depth(max(parts, 1 + halves))


def _blocked(product: Product, stored: Type, element: Type) -> tuple[Tiled, Source]:
    """The blocks, and how the right operand is read."""
    work, width, size = Tiled(**vars(product)), panel_width(element), element.size
    is_small = work.part_depth * max(work.right_depth, work.columns) * size <= _SMALL_BYTES and stored == element
    is_large = work.batch_count * work.depth * work.columns * stored.size > 2 * cache_bytes()
    in_place = work.right_column == 1 and (work.rows <= _FEW_ROWS // (1 + is_large) or is_small)
    # A large matrix is read in place a few rows at a time, so that memory is read nearly in order.
    streams = in_place and is_large and not is_small and work.columns > 2 * width
    # Many rows are fetched again for each block of columns, so then the panels are shallow enough for 256 of those.
    room = _MOST_PANEL_BYTES if work.rows <= _LONGEST_CHUNK else min(cache_bytes() * 4 // 3, _MOST_PANEL_BYTES)
    work.depth_block = even_block(work.part_depth, 16 if streams else room // (256 * size), 16)
    fitting = room // (max(work.depth_block, 128) * size) // width * width
    _cut(work, work.columns if in_place else fitting, width)
    is_one_chunk = work.row_block <= _LONGEST_CHUNK
    work.chunk = work.row_block if is_one_chunk else math.lcm(TILE_ROWS, max(8, vector_lanes(element)))
    is_compact = work.left_depth * size <= max(LINE_BYTES, _SMALL_BYTES // work.part_depth)
    is_little_used = work.columns <= 96 and work.left_depth * size < 1024  # too little to repay transposing it
    work.chunk_stride = 0 if is_compact or is_little_used or work.left_row != 1 else padded(work.depth_block, element)
    work.group = work.column_block if in_place else min(work.column_block, max(width, _GROUP_BYTES // size))
    stays_cached = is_one_chunk and work.chunk * work.depth_block * size <= cache_bytes()
    if stays_cached and work.right_depth == 1 and not in_place:
        # The rows stay in the second-level cache, so a lone panel can be packed into the first and used up there.
        work.group = min(work.column_block, width)
    work.keeps_panels = not is_one_chunk
    panels = 0 if in_place else ceiling(work.group if is_one_chunk else work.column_block, width)
    work.panel_room = panels * width * work.depth_block
    return work, "streamed" if streams else "in place" if in_place else "packing"


def plan(product: Product, stored: Type, element: Type, finishing: bool) -> Run:
    """`stored` is the right operand's type, which may be narrower than the others'."""
    (work, source), width, size = _blocked(product, stored, element), panel_width(element), element.size
    fixed = {"element": element, "stored": stored, "height": 1 if work.rows == 1 else TILE_ROWS, "finishing": finishing}

    def launch(work: Tiled, source: Source) -> Run:
        room = (work.panel_room + work.chunk * work.chunk_stride) * size
        return work.prepare(tiled, room if room > _SMALL_BYTES else 0, source=source, **fixed)

    plain = launch(work, source)
    is_shared = work.batch_count == 1 and work.rows <= _MOST_PREPARED_ROWS and not _sums_batch(work)
    if (
        source != "packing"
        or not is_shared
        or stored != element
        or work.depth * work.columns * size <= 4 * _SMALL_BYTES
    ):
        return plain

    @functools.cache
    def runs() -> tuple[Run, Run]:
        """Training never gets here, and so compiles neither."""
        packed = Tiled(**vars(work) | {"right_depth": width, "right_column": work.depth, "panel_room": 0})
        return prepare(pack, ceiling(work.columns, width), work.table(), element=element), launch(packed, "packed")

    def panels(address: int) -> Storage:
        storage = Storage(ceiling(work.columns, width) * width * work.depth * size)
        runs()[0](storage.address, address)
        return storage

    form = "panels", element, work.depth, work.columns, work.right_depth, work.right_column
    return Preparable(plain, lambda *arguments: runs()[1](*arguments), panels, 2, form)
