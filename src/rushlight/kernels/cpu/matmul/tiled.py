"""Products by the register tile.

A task runs chunks of the left operand's rows past the panels of a block of the right one. It packs each panel when the
first chunk reaches it, and while it multiplies it prefetches whatever it will read next. A right operand that is small,
or that few rows meet, is read in place instead. Every element is summed in the same order however the result is cut,
so that cut may follow the thread count.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Literal

from rushlight.codegen import (
    Address,
    Arguments,
    Field,
    Pointer,
    Type,
    Value,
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
_FEW_ROWS = 16
# Beyond these, packing is too small a share of the time to repay the memory of a second copy.
_MOST_PREPARED_ROWS = 1024
_CHUNK, _LONGEST_CHUNK = 16 * TILE_ROWS, 32 * TILE_ROWS


class Tiled(Product):
    """Scratch memory holds `panel_room` elements of panels, and then any transposed chunk in rows of `chunk_stride`."""

    depth_block: Field
    streams: Field
    chunk: Field
    chunk_stride: Field
    panel_room: Field
    panel_pitch: Field  # zero where each panel is used only once, and so takes the last one's place


def _want(prefetcher: Prefetcher, start: Pointer, first: Sequence[Value], second: Sequence[Value], later: bool) -> None:
    """Ask for a block of a matrix, given the size and stride of each dimension."""
    length, runs, stride = (select(first[1] == 1, a, b) for a, b in zip((first[0], *second), (second[0], *first)))
    prefetcher.want(start, length, runs, stride, later)


def _want_panel(prefetcher: Prefetcher, work: Tiled, share: Share, start: Value, column: Value) -> None:
    depth, columns = (
        at_most(work.depth_block, share.depth - start),
        at_most(panel_width(share.left.type), share.columns - column),
    )
    with when(depth > 0):
        source = share.right + (start * work.right_depth + column * work.right_column)
        _want(
            prefetcher,
            source,
            (depth, work.right_depth),
            (columns, select(work.right_depth == 1, work.right_column, 1)),
            later=False,
        )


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
                    if source == "in place":
                        with when((work.streams != 0) & (start + depth < share.depth)):
                            prefetcher.want(panel + depth * work.right_depth, columns, depth, work.right_depth)
                    else:
                        ends = column + columns == share.columns
                        with when(select(ends, is_last, row == 0)):
                            _want_panel(
                                prefetcher, work, share, start + select(ends, depth, 0), select(ends, 0, column + width)
                            )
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
def pack(work: Tiled, panels: Pointer, right: Pointer, *, element: Type) -> None:
    column, width = task() * panel_width(element), panel_width(element)
    source, strides = right + column * work.right_column, (work.right_depth, work.right_column)
    pack_panel(panels + column * work.depth, source, strides, work.depth, at_most(width, work.columns - column))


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


def split_depth(work: Product) -> None:
    """A small result has too few blocks to share out, and each would have to fetch much of both operands."""
    blocks = work.batch_count * ceiling(work.rows, 64) * ceiling(work.columns, 64 if work.rows > _FEW_ROWS else 1024)
    work.split_depth(min(work.depth // (1024 if work.rows > _FEW_ROWS else 256), 32 // blocks))


def _blocked(product: Product, stored: Type, element: Type) -> tuple[Tiled, bool]:
    """The blocks, and whether the right operand is read in place."""
    work, width, size = Tiled(**vars(product)), panel_width(element), element.size
    is_small = work.part_depth * max(work.right_depth, work.columns) * size <= _SMALL_BYTES and stored == element
    in_place = work.right_column == 1 and (work.rows <= _FEW_ROWS or is_small)
    # A large matrix is read in place a few rows at a time, so that memory is read nearly in order.
    is_large = work.batch_count * work.depth * work.columns * stored.size > cache_bytes()
    work.streams = in_place and is_large and not is_small and work.columns > 2 * width
    work.depth_block = even_block(work.part_depth, (16 if work.rows <= 4 else 32) if work.streams else 1536 // size, 16)
    fitting = cache_bytes() * 3 // 4 // (max(work.depth_block, 128) * size) // width * width
    _cut(work, work.columns if in_place else fitting, width)
    is_one_chunk = work.row_block <= _LONGEST_CHUNK
    work.chunk = work.row_block if is_one_chunk else even_block(work.row_block, _CHUNK, _CHUNK // 2)
    is_compact = work.left_depth * size <= max(LINE_BYTES, _SMALL_BYTES // work.part_depth)
    work.chunk_stride = 0 if is_compact or work.left_row != 1 else padded(work.depth_block, element)
    work.panel_pitch = 0 if is_one_chunk else work.depth_block
    work.panel_room = 0 if in_place else work.depth_block * (width if is_one_chunk else work.column_block)
    return work, in_place


def plan(product: Product, stored: Type, element: Type, finishing: bool) -> Run:
    """`stored` is the right operand's type, which may be narrower than the others'."""
    (work, in_place), width, size = _blocked(product, stored, element), panel_width(element), element.size
    fixed = {"element": element, "stored": stored, "height": 1 if work.rows == 1 else TILE_ROWS, "finishing": finishing}

    def launch(work: Tiled, source: str) -> Run:
        room = (work.panel_room + work.chunk * work.chunk_stride) * size
        return work.prepare(tiled, room if room > _SMALL_BYTES else 0, source=source, **fixed)

    plain = launch(work, "in place" if in_place else "packing")
    is_shared = work.batch_count == 1 and work.rows <= _MOST_PREPARED_ROWS
    if in_place or not is_shared or stored != element or work.depth * work.columns * size <= 4 * _SMALL_BYTES:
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
