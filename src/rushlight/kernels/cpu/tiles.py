"""The register tile: the one inner loop behind matmul, convolution and attention."""

from __future__ import annotations

from rushlight.codegen import (
    Index,
    Operand,
    Pointer,
    Span,
    Type,
    Value,
    Variable,
    at_most,
    blocks,
    branches,
    constant,
    fma,
    index,
    int64,
    loop,
    select,
    subroutine,
    target,
    vector_lanes,
    when,
)

TILE_ROWS = 6
LINE_BYTES = 64
_UNROLL = 2


def tile_vectors() -> int:
    """With the rows' accumulators, the vectors of one panel row and a broadcast, this fills the registers."""
    return 4 if target().registers >= 32 else 2


def panel_width(element: Type) -> int:
    """The columns of a register tile, and so of a packed panel."""
    return tile_vectors() * vector_lanes(element)


def cache_bytes() -> int:
    """What a task may expect to keep in its core's second-level cache, going by the processor's generation."""
    return (512 if target().vector_bytes == 64 else 192) << 10


def padded(size: int, element: Type) -> int:
    """A row length of at least `size` that is an odd number of lines, so that rows spread over the cache's sets."""
    return (-(-size * element.size // LINE_BYTES) | 1) * LINE_BYTES // element.size


class Rows:
    """A matrix in memory. Row `r` starts at `r * stride`, or at `offsets[r]` if those are given."""

    def __init__(self, start: Pointer, stride: Operand = 0, offsets: Operand = 0) -> None:
        self.start, self.stride, self.offsets = start, index(stride), index(offsets)

    def pointers(self, numbers: list[Value]) -> list[Pointer]:
        found = [Variable(number * self.stride) for number in numbers]
        with when(self.offsets != 0):
            for offset, number in zip(found, numbers):
                offset.value = Pointer.at(self.offsets, int64)[number]
        return [self.start + offset.value for offset in found]

    def or_at_first(self, is_first: Value, opening: Rows | None = None) -> Rows:
        """What a sum over several blocks adds to: these rows, but for the first block `opening`, or nothing."""
        address, stride = (0, 0) if opening is None else (opening.start.address, opening.stride)
        start = Pointer.at(select(is_first, address, self.start.address), self.start.type)
        return Rows(start, select(is_first, stride, self.stride))


def shifted(optional: Pointer, offset: Value) -> Pointer:
    """A null pointer stays null."""
    return Pointer.at(select(optional.address == 0, 0, (optional + offset).address), optional.type)


def multiply(
    out: Rows,
    left: Rows,
    panels: Pointer,
    rows: Operand,
    columns: Operand,
    depth: Operand,
    *,
    initial: Rows | None = None,
    left_step: Operand = 1,
    panel_row: Operand | None = None,
    panel_stride: Operand | None = None,
    ahead: Pointer | None = None,
) -> None:
    """`out = initial + left @ right`, where `initial` may be `out`, and counts as zero if absent or null.

    `left` is read in place, `left_step` apart along the depth. `right` comes as panels of `panel_width` columns that
    can be read in whole vectors; by default they are packed. A panel at `ahead` is prefetched bit by bit, so that
    the next call's operand arrives while this one computes.
    """
    element = panels.type
    initial = initial or Rows(Pointer.at(index(0), element))
    panel_row = panel_width(element) if panel_row is None else panel_row
    _multiply(
        *(rows, columns, depth, left.start, left.stride, left.offsets, left_step),
        *(panels, panel_row, depth * panel_row if panel_stride is None else panel_stride),
        *(out.start, out.stride, out.offsets, initial.start, initial.stride, initial.offsets),
        ahead or panels,
        element=element,
    )


@subroutine
def _multiply(
    rows: Index,
    columns: Index,
    depth: Index,
    left: Pointer,
    left_stride: Index,
    left_offsets: Index,
    left_step: Index,
    panels: Pointer,
    panel_row: Index,
    panel_stride: Index,
    out: Pointer,
    out_stride: Index,
    out_offsets: Index,
    initial: Pointer,
    initial_stride: Index,
    initial_offsets: Index,
    ahead: Pointer,
    *,
    element: Type,
) -> None:
    lanes, width, fetched = vector_lanes(element), panel_width(element), Variable(0)
    ahead_step = select(ahead.address == panels.address, 0, LINE_BYTES // element.size)
    panel_lines = depth * width * element.size // LINE_BYTES
    fetching_steps = select(ahead_step == 0, 0, at_most(panel_lines * TILE_ROWS // rows, depth))
    per_line = max(1, LINE_BYTES // (lanes * element.size))

    def tile(panel: Pointer, column: Value, spans: list[Span]) -> None:
        sums = [[Variable(constant(0, element, lanes)) for _ in spans] for _ in range(TILE_ROWS)]
        for target_row in targets:
            for span in spans[::per_line]:
                (target_row + (column + span.start)).prefetch(2)

        def step(position: Value) -> None:
            row = panel + position * panel_row
            right = [row[Span(span.start, lanes)] for span in spans]
            for source, row_sums in zip(sources, sums):
                factor = source[position * left_step].splat(lanes)
                for total, vector in zip(row_sums, right):
                    total.value = fma(factor, vector, total.value)

        # The loop is nearly bound by the instructions it issues, so only its first steps prefetch, and the rest are
        # unrolled. Edge tiles are too rare to repay the longer compilation.
        unrolled = (depth - fetching_steps) & -_UNROLL if spans[-1].count is None else index(0)
        for position in loop(depth - unrolled):
            (ahead + fetched.value).prefetch(2)
            fetched.value += ahead_step
            step(position)
        if spans[-1].count is None:
            for position in loop(depth - unrolled, depth, _UNROLL):
                for offset in range(_UNROLL):
                    step(position + offset)
        with when(initial.address != 0):
            for start, row_sums in zip(starts, sums):
                for total, span in zip(row_sums, spans):
                    total.value += (start + column)[span]
        for target_row, row_sums in zip(targets, sums):
            for total, span in zip(row_sums, spans):
                (target_row + column)[span] = total.value

    for first in loop(0, rows, TILE_ROWS):
        # Past the last row, the tile repeats it and stores the same values again, which needs no further code.
        numbers = [at_most(first + row, rows - 1) for row in range(TILE_ROWS)]
        sources = Rows(left, left_stride, left_offsets).pointers(numbers)
        targets = Rows(out, out_stride, out_offsets).pointers(numbers)
        starts = Rows(initial, initial_stride, initial_offsets).pointers(numbers)
        for column, count in blocks(columns, width):
            panel, whole = (
                panels + column // width * panel_stride,
                [Span(n * lanes, lanes) for n in range(tile_vectors())],
            )
            for is_whole in branches(count == width):
                if is_whole:
                    tile(panel, column, whole)
                    continue
                for last in range(tile_vectors()):
                    with when((count - 1) // lanes == last):
                        tile(panel, column, [*whole[:last], Span(last * lanes, lanes, count - last * lanes)])
