"""The register tile: the one inner loop behind matmul, attention and recurrent layers."""

from __future__ import annotations

import itertools

from rushlight.codegen import (
    Index,
    Indices,
    Operand,
    Pointer,
    Span,
    Type,
    Value,
    Variable,
    at_least,
    at_most,
    branches,
    constant,
    fma,
    index,
    int64,
    lane_numbers,
    local_array,
    loop,
    select,
    subroutine,
    target,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.iteration import divide

TILE_ROWS, _SHORT_ROWS = 6, 4
LINE_BYTES = 64
_FRACTION, _FEWEST_SUMS = 16, 8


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
    """A matrix in memory. Row `r` starts at `r * stride`."""

    def __init__(self, start: Pointer, stride: Operand = 0) -> None:
        self.start, self.stride = start, index(stride)

    def or_at_first(self, is_first: Value, opening: Rows | None = None) -> Rows:
        """What a sum over several blocks adds to: these rows, but for the first block `opening`, or nothing."""
        address, stride = (0, 0) if opening is None else (opening.start.address, opening.stride)
        start = Pointer.at(select(is_first, address, self.start.address), self.start.type)
        return Rows(start, select(is_first, stride, self.stride))


def shifted(optional: Pointer, offset: Value) -> Pointer:
    """A null pointer stays null."""
    return Pointer.at(select(optional.address == 0, 0, (optional + offset).address), optional.type)


def fetch(start: Pointer, length: Operand, runs: Operand, stride: Operand) -> None:
    """Send at once for `runs` stretches of `length` elements, which may be too far apart for the hardware to follow."""
    for run in loop(runs):
        for offset in loop(0, length, LINE_BYTES // start.type.size):
            (start + (run * stride + offset)).prefetch(2)


class Prefetcher:
    """A list of cache lines that the next `multiply` sends for at an even pace. A burst would hold up its own loads."""

    _MOST_LINES, _LANES = 2048, 4

    def __init__(self) -> None:
        self.lines, self.count = local_array(int64, self._MOST_LINES + self._LANES), Variable(0)

    def want(self, start: Pointer, length: Operand, runs: Operand = 1, stride: Operand = 0) -> None:
        """Add `runs` stretches of `length` elements, `stride` apart, as far as the list has room."""
        size, steps = start.type.size, lane_numbers(self._LANES) * LINE_BYTES
        spill = select((start.address | index(stride) * size) & LINE_BYTES - 1 == 0, 0, LINE_BYTES - size)
        lines = (index(length) * size + spill + (LINE_BYTES - 1)) >> LINE_BYTES.bit_length() - 1
        for run in loop(runs):
            first, listed = (start + run * stride).address, self.count.value
            self.count.value = at_most(listed + lines, self._MOST_LINES)
            for line in loop(0, self.count.value - listed, self._LANES):
                self.lines[Span(listed + line, self._LANES)] = steps + (first + line * LINE_BYTES)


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
    ahead: Prefetcher | Value | None = None,
    exact: bool = False,
    height: int = TILE_ROWS,
) -> None:
    """`out = initial + left @ right`, where `initial` may be `out`, and counts as zero if absent or null.

    `left` is read in place, `left_step` apart along the depth. `right` comes as panels of `panel_width` columns, by
    default packed, and perhaps of a narrower type. Unless `exact`, they may be read in whole vectors. `ahead` says
    what to prefetch: a list, which is used up, or a distance from each element of `right`.
    """
    element, width, streams = out.start.type, panel_width(out.start.type), isinstance(ahead, Value)
    initial = initial or Rows(Pointer.at(index(0), element))
    panel_row = width if panel_row is None else panel_row
    lines, amount = local_array(int64, 1), index(ahead if isinstance(ahead, Value) else 0)
    lines[0] = lines.address
    if isinstance(ahead, Prefetcher):
        amount, ahead.count.value = ahead.count.value, index(0)
        lines = Pointer.at(select(amount > 0, ahead.lines.address, lines.address), int64)
    _multiply(
        *(rows, columns, depth, left.start, left.stride, left_step),
        *(panels, panel_row, depth * panel_row if panel_stride is None else panel_stride),
        *(out.start, out.stride, initial.start, initial.stride, lines, amount),
        element=element,
        stored=panels.type,
        masks=exact or target().vector_bytes > 16,  # where masks are cheap, one version serves everybody
        height=height,
        streams=streams,
    )


@subroutine
def _multiply(
    rows: Index,
    columns: Index,
    depth: Index,
    left: Pointer,
    left_stride: Index,
    left_step: Index,
    panels: Pointer,
    panel_row: Index,
    panel_stride: Index,
    out: Pointer,
    out_stride: Index,
    initial: Pointer,
    initial_stride: Index,
    lines: Indices,
    ahead: Index,
    *,
    element: Type,
    stored: Type,
    masks: bool,
    height: int,
    streams: bool,
) -> None:
    """A strip of `left` stays in the first-level cache while the panels pass it."""
    lanes, width, panels = vector_lanes(element), panel_width(element), panels.cast(stored)
    # The place in the list of lines is a fixed-point number, which each step of each tile moves on.
    place, pace = Variable(0), Variable(0)
    if not streams:
        with when(ahead > 0):
            steps = (rows + (height - 1)) // height * ((columns + (width - 1)) // width) * depth
            pace.value = at_most(divide(ahead << _FRACTION, at_least(steps, 1))[0], 1 << _FRACTION)

    def store(numbers: list[Value], column: Value, sums: list[list[Variable]], spans: list[Span]) -> None:
        with when(initial.address != 0):
            for number, row_sums in zip(numbers, sums):
                for total, span in zip(row_sums, spans):
                    total.value += (initial + (number * initial_stride + column))[span]
        for number, row_sums in zip(numbers, sums):
            for total, span in zip(row_sums, spans):
                (out + (number * out_stride + column))[span] = total.value

    def tile(first: Value, height: int, column: Value, panel: Pointer, vectors: list[Span], count: int = 1) -> None:
        spans = vectors if count == 1 else [Span(number * lanes, lanes) for number in range(count * tile_vectors())]
        # Past the last row, the tile repeats it and stores the same values again, which needs no further code.
        numbers = [at_most(first + row, rows - 1) if row else first for row in range(height)]
        sources = [left + number * left_stride for number in numbers]
        for number in numbers:
            for span in [*spans[:-1][:: max(1, LINE_BYTES // target().vector_bytes)], spans[-1]]:
                (out + (number * out_stride + column + span.start)).prefetch()
        sums = [[Variable(constant(0, element, lanes)) for _ in spans] for _ in numbers]
        for position in loop(depth):
            across = [panel + (number * panel_stride + position * panel_row) for number in range(count)]
            if streams:
                for row, offset in itertools.product(across, range(0, len(vectors) * lanes, LINE_BYTES // stored.size)):
                    (row + (ahead + offset)).prefetch(2)
            else:
                Pointer.at(lines[place.value >> _FRACTION], int64).prefetch(2)
                place.value += pace.value
            right = [row[span if masks else Span(span.start, lanes)] for row in across for span in vectors]
            for source, row_sums in zip(sources, sums):
                factor = source[position * left_step].splat(lanes)
                for total, vector in zip(row_sums, right):
                    total.value = fma(factor, vector, total.value)
        # Without AVX-512 a masked store is slow, so a lone vector that is full does without.
        spares_mask = spans[0].count is not None and target().vector_bytes < 64
        for is_full in branches(columns - column == lanes) if spares_mask else [False]:
            store(numbers, column, sums, [Span(0, lanes)] if is_full else spans)

    def strip(first: Value, height: int) -> None:
        whole, panel = [Span(number * lanes, lanes) for number in range(tile_vectors())], Variable(0)
        # A single row takes several panels at once, or it would have too few sums to keep the arithmetic busy.
        count = _FEWEST_SUMS // tile_vectors() if height == 1 else 1
        wide = columns & -count * width if count > 1 else index(0)
        if count > 1:
            for column in loop(0, wide, count * width):
                tile(first, height, column, panels + panel.value, whole, count)
                panel.value += count * panel_stride
        for column in loop(wide, columns & -width, width):
            tile(first, height, column, panels + panel.value, whole)
            panel.value += panel_stride
        # The last vector moves back to overlap the one before it, so that only a lone one needs a mask.
        rest = columns & width - 1
        for last in range(tile_vectors()):
            with when((rest > last * lanes) & (rest <= (last + 1) * lanes)):
                edge = Span(rest - lanes, lanes) if last else Span(0, lanes, rest)
                tile(first, height, columns - rest, panels + panel.value, [*whole[:last], edge])

    # One or two short tiles end the rows where that wastes less.
    over = rows % TILE_ROWS
    short = select((over == 0) | (over == 5), 0, at_most(select(over > 2, over, over + TILE_ROWS), rows))
    tall = rows - short if height == TILE_ROWS else rows
    for first in loop(0, tall, height):
        strip(first, height)
    if height == TILE_ROWS:
        for first in loop(tall, rows, _SHORT_ROWS):
            strip(first, _SHORT_ROWS)
