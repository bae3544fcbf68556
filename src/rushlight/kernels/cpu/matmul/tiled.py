"""Products by the register tile.

A task runs chunks of the left operand's rows past the panels of a block of the right one. It packs each panel when the
first chunk reaches it, and while it multiplies it prefetches whatever it will read next. A right operand that is small,
or that few rows meet, is read in place instead. Every element is summed in the same order however the result is cut,
so that cut may follow the thread count.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Literal

from rushlight.codegen import (
    Address,
    Arguments,
    Field,
    Index,
    Pointer,
    Type,
    Value,
    Variable,
    at_most,
    blocks,
    int64,
    kernel,
    local_array,
    scratch,
    select,
    task,
    when,
)
from rushlight.kernels.cpu.iteration import ceiling, even_block
from rushlight.kernels.cpu.matmul.shares import Product, Share, shares
from rushlight.kernels.cpu.packing import gather_lanes, pack_panel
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
_FEW_ROWS = int(os.environ.get("FEW", 16))
_MOST_PREPARED_ROWS = 1024


class Tiled(Product):
    """Scratch memory holds `panel_room` elements of panels, and then any transposed chunk in rows of `chunk_stride`."""

    depth_block: Field
    chunk: Field
    chunk_stride: Field
    panel_room: Field
    panel_pitch: Field  # zero where each panel is used only once, and so takes the last one's place


def _want(prefetcher: Prefetcher, start: Pointer, first: Sequence[Value], second: Sequence[Value], later: bool) -> None:
    """Ask for a block of a matrix, given the size and stride of each dimension."""
    length, runs, stride = (select(first[1] == 1, a, b) for a, b in zip((first[0], *second), (second[0], *first)))
    prefetcher.want(start, length, runs, stride, later)


def _want_panel(prefetcher: Prefetcher, work: Tiled, share: Share, start: Value, column: Value) -> None:
    depth, columns = at_most(work.depth_block, share.depth - start), at_most(panel_width(share.left.type), share.columns - column)
    with when(depth > 0):
        source = share.right + (start * work.right_depth + column * work.right_column)
        _want(prefetcher, source, (depth, work.right_depth), (columns, work.right_column), later=False)


def _want_chunk(prefetcher: Prefetcher, work: Tiled, share: Share, start: Value, row: Value) -> None:
    depth, rows = at_most(work.depth_block, share.depth - start), at_most(work.chunk, share.rows - row)
    with when(depth > 0):
        source = share.left + (start * work.left_depth + row * work.left_row)
        _want(prefetcher, source, (depth, work.left_depth), (rows, work.left_row), later=True)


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
    source: Literal["packing", "packed", "in place"],
    height: int,
    finishing: bool,
) -> None:
    width, epilogue = panel_width(element), more.pointer(int64) if finishing else None
    stack = local_array(element, (_SMALL_BYTES + LINE_BYTES) // element.size).address + (LINE_BYTES - 1) & -LINE_BYTES
    room = Pointer.at(select(scratch(element).address == 0, stack, scratch(element).address), element)
    prefetcher = Prefetcher()
    for share in shares(work, out, left, right.cast(stored), addend):
        for start, depth in blocks(share.depth, work.depth_block):
            for row, rows in blocks(share.rows, work.chunk):
                first = share.left + (row * work.left_row + start * work.left_depth)
                chunk, step = _chunk(work, first, rows, depth, room + work.panel_room)
                # After the last chunk comes the next block of the depth.
                is_last = row + rows == share.rows
                _want_chunk(prefetcher, work, share, start + select(is_last, depth, 0), select(is_last, 0, row + rows))
                for column, columns in blocks(share.columns, share.columns if source == "in place" else width):
                    panel = share.right + (start * work.right_depth + column * work.right_column)
                    if source == "packing":
                        panel, unpacked = room + column * work.panel_pitch, panel
                        with when(row == 0):
                            pack_panel(panel, unpacked, (work.right_depth, work.right_column), depth, columns)
                    if source != "in place":
                        ends = column + columns == share.columns
                        with when(select(ends, is_last, row == 0)):
                            _want_panel(prefetcher, work, share, start + select(ends, depth, 0), select(ends, 0, column + width))
                    results = Rows(share.out.start + (row * work.columns + column), work.columns)
                    opening = Rows(shifted(share.addend.start, row * work.addend_row + column), work.addend_row)
                    multiply(
                        *(results, chunk, panel, rows, columns, depth),
                        initial=results.or_at_first(start == 0, opening),
                        left_step=step,
                        panel_row=work.right_depth if source == "in place" else width,
                        panel_stride=width,
                        ahead=prefetcher,
                        exact=source == "in place",
                        height=height,
                    )
                    if epilogue is not None:
                        with when(start + depth == share.depth):
                            share.finish(epilogue, row, column, rows, columns)


@kernel
def pack(work: Tiled, panels: Pointer, right: Address, *, element: Type, stored: Type) -> None:
    column, width = task() * panel_width(element), panel_width(element)
    source, strides = right.cast(stored) + column * work.right_column, (work.right_depth, work.right_column)
    pack_panel(panels + column * work.depth, source, strides, work.depth, at_most(width, work.columns - column))


def _cut(work: Tiled, one_chunk: int, most_columns: int, width: int) -> None:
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
        for most in [work.columns if row_block <= one_chunk else most_columns]
        for count in counts
    }
    work.cut(*min(sorted(cuts), key=estimate))


def split_depth(work: Product) -> None:
    """A small result has too few blocks to share out, and each would have to fetch much of both operands."""
    blocks = work.batch_count * ceiling(work.rows, 64) * ceiling(work.columns, 64 if work.rows > _FEW_ROWS else 256)
    work.split_depth(min(work.depth // (1024 if work.rows > _FEW_ROWS else 256), 32 // blocks))


def plan(product: Product, stored: Type, element: Type, finishing: bool) -> Run:
    """`stored` is the right operand's type, which may be narrower than the others'."""
    work, width, size = Tiled(**vars(product)), panel_width(element), element.size
    is_small = work.part_depth * max(work.right_depth, work.columns) * size <= _SMALL_BYTES
    in_place = work.right_column == 1 and (work.rows <= _FEW_ROWS or is_small and stored == element)
    # In place, the rows of a depth block are read side by side, and the hardware follows only so many.
    streams = in_place and not is_small and work.columns > 2 * width
    work.depth_block = even_block(work.part_depth, int(os.environ.get("KS", 16)) if streams else int(os.environ.get("KB", 1536)) // size, 16)
    row_bytes = max(work.depth_block, 128) * size
    one_chunk = int(os.environ.get('OC',192))
    _cut(work, one_chunk, work.columns if in_place else cache_bytes() * int(os.environ.get("CB", 6)) // 8 // row_bytes // width * width, width)
    is_one_chunk = work.row_block <= one_chunk
    work.chunk = work.row_block if is_one_chunk else even_block(work.row_block, int(os.environ.get("CH", 96)), 48)
    walks = work.left_depth == 1 or work.left_row != 1 or work.part_depth * work.left_depth * size <= _SMALL_BYTES
    work.chunk_stride = 0 if walks else padded(work.depth_block, element)
    work.panel_pitch = 0 if is_one_chunk else work.depth_block
    work.panel_room = 0 if in_place else work.depth_block * (width if is_one_chunk else work.column_block)
    fixed = {"element": element, "height": 1 if work.rows == 1 else TILE_ROWS, "finishing": finishing}

    def prepared(work: Tiled, stored: Type, source: str) -> Run:
        room = (work.panel_room + work.chunk * work.chunk_stride) * size
        return work.prepare(tiled, room if room > _SMALL_BYTES else 0, stored=stored, source=source, **fixed)

    plain = prepared(work, stored, "in place" if in_place else "packing")
    is_shared = work.batch_count == 1 and work.rows <= _MOST_PREPARED_ROWS
    if in_place or not is_shared or stored != element or work.depth * work.columns * size <= 4 * _SMALL_BYTES:
        return plain

    @functools.cache
    def runs() -> tuple[Run, Run]:
        """Training never gets here, and so compiles neither."""
        packed = Tiled(**vars(work) | {"right_depth": width, "right_column": work.depth, "panel_room": 0})
        fill = prepare(pack, ceiling(work.columns, width), work.table(), element=element, stored=stored)
        return fill, prepared(packed, element, "packed")

    def panels(address: int) -> Storage:
        storage = Storage(ceiling(work.columns, width) * width * work.depth * size)
        runs()[0](storage.address, address)
        return storage

    form = "panels", stored, work.depth, work.columns, work.right_depth, work.right_column
    return Preparable(plain, lambda *arguments: runs()[1](*arguments), panels, 2, form)
