"""The register tile: the one inner loop behind matmul, convolution and attention."""

from __future__ import annotations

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
    blocks,
    branches,
    constant,
    fma,
    index,
    int64,
    local_array,
    loop,
    repeat_while,
    select,
    subroutine,
    target,
    vector_lanes,
    when,
)

TILE_ROWS, _SHORT_ROWS = 6, 4
LINE_BYTES = 64
_UNROLL, _STRETCH = 2, 16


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


class Prefetcher:
    """Two blocks of memory, an urgent one and a later one, that `multiply` sends for bit by bit while it computes."""

    _LINES_LEFT, _LINE, _LEFT_IN_RUN, _RUN_LINES, _JUMP, _WORDS = range(6)

    def __init__(self, words: Pointer | None = None) -> None:
        self.words = words or local_array(int64, 2 * self._WORDS)
        if words is None:
            self.words[self._LINES_LEFT] = self.words[self._WORDS + self._LINES_LEFT] = 0

    def want(
        self, start: Pointer, length: Operand, runs: Operand = 1, stride: Operand = 0, later: bool = False
    ) -> None:
        """Ask for `runs` stretches of `length` elements, `stride` apart, in place of the last such block."""
        size, block = start.type.size, self.words + later * self._WORDS
        spill = select((start.address | index(stride) * size) & LINE_BYTES - 1 == 0, 0, LINE_BYTES - size)
        lines = (index(length) * size + spill + (LINE_BYTES - 1)) // LINE_BYTES
        block[self._LINES_LEFT], block[self._LINE] = lines * runs, start.address
        block[self._LEFT_IN_RUN] = block[self._RUN_LINES] = lines
        block[self._JUMP] = index(stride) * size - (lines - 1) * LINE_BYTES

    def lines_left(self) -> Value:
        return self.words[self._LINES_LEFT] + self.words[self._WORDS + self._LINES_LEFT]

    def fetch(self, most: Value) -> None:
        block = self.words + select(self.words[self._LINES_LEFT] > 0, 0, self._WORDS)
        count, line, left = (
            at_most(most, block[self._LINES_LEFT]),
            Variable(block[self._LINE]),
            Variable(block[self._LEFT_IN_RUN]),
        )
        for _ in loop(count):
            Pointer.at(line.value, int64).prefetch(2)
            line.value += select(left.value == 1, block[self._JUMP], LINE_BYTES)
            left.value = select(left.value == 1, block[self._RUN_LINES], left.value - 1)
        block[self._LINES_LEFT] -= count
        block[self._LINE], block[self._LEFT_IN_RUN] = line.value, left.value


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
    ahead: Pointer | Prefetcher | None = None,
    exact: bool = False,
    height: int = TILE_ROWS,
) -> None:
    """`out = initial + left @ right`, where `initial` may be `out`, and counts as zero if absent or null.

    `left` is read in place, `left_step` apart along the depth. `right` comes as panels of `panel_width` columns, by
    default packed, and perhaps of a narrower type. Unless `exact`, they may be read in whole vectors. What is
    `ahead`, such as the next call's panel, is prefetched meanwhile.
    """
    element, width = out.start.type, panel_width(out.start.type)
    initial = initial or Rows(Pointer.at(index(0), element))
    panel_row = width if panel_row is None else panel_row
    prefetcher = ahead if isinstance(ahead, Prefetcher) else Prefetcher()
    if isinstance(ahead, Pointer):
        prefetcher.want(ahead, index(depth) * width)
    _multiply(
        *(0, rows, columns, depth, left.start, left.stride, left.offsets, left_step),
        *(panels, panel_row, depth * panel_row if panel_stride is None else panel_stride),
        *(out.start, out.stride, out.offsets, initial.start, initial.stride, initial.offsets, prefetcher.words),
        element=element,
        stored=panels.type,
        masks=exact or target().vector_bytes > 16,  # where masks are free, one version serves everybody
        height=height,
    )


@subroutine
def _multiply(
    first_row: Index,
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
    ahead: Indices,
    *,
    element: Type,
    stored: Type,
    masks: bool,
    height: int,
) -> None:
    lanes, width, panels = vector_lanes(element), panel_width(element), panels.cast(stored)
    prefetcher, pace = Prefetcher(ahead), Variable(0)
    with when(prefetcher.lines_left() > 0):
        stretches = (
            (rows - first_row + (height - 1)) // height * (depth // _STRETCH) * ((columns + (width - 1)) // width)
        )
        pace.value = at_most(prefetcher.lines_left() // at_least(stretches, 1) + 1, 4 * _STRETCH)

    def fetch_row(row: Value, column: Value) -> None:
        (start,) = Rows(out, out_stride, out_offsets).pointers([at_most(row, rows - 1)])
        for offset in range(0, width, LINE_BYTES // element.size):
            (start + (column + offset)).prefetch(2)

    def tile(panel: Pointer, column: Value, spans: list[Span]) -> None:
        sums = [[Variable(constant(0, element, lanes)) for _ in spans] for _ in range(height)]

        def step(position: Value) -> None:
            row = panel + position * panel_row
            right = [row[span if masks else Span(span.start, lanes)] for span in spans]
            for source, row_sums in zip(sources, sums):
                factor = source[position * left_step].splat(lanes)
                for total, vector in zip(row_sums, right):
                    total.value = fma(factor, vector, total.value)

        # A burst of prefetches would hold up the panel's own loads, so they come a few at a time between stretches of
        # the loop. Edge tiles are too rare to repay the longer compilation of unrolling.
        unroll = _UNROLL if spans[-1].count is None else 1
        done, row, end = Variable(0), Variable(early), depth & -unroll
        for _ in repeat_while(lambda: done.value < end):
            with when(row.value < height):
                fetch_row(first + row.value, column)
            with when(prefetcher.lines_left() > 0):
                prefetcher.fetch(pace.value)
            row.value += 1
            is_busy = (row.value < height) | (prefetcher.lines_left() > 0)
            stop = select(is_busy, at_most(done.value + _STRETCH, end), end)
            for position in loop(done.value, stop, unroll):
                for offset in range(unroll):
                    step(position + offset)
            done.value = stop
        if unroll > 1:
            with when(end < depth):
                step(end)
        with when(initial.address != 0):
            for start, row_sums in zip(starts, sums):
                for total, span in zip(row_sums, spans):
                    total.value += (start + column)[span]
        for target_row, row_sums in zip(targets, sums):
            for total, span in zip(row_sums, spans):
                (target_row + column)[span] = total.value

    # One or two short tiles end the rows where that wastes less.
    rest = rows % TILE_ROWS
    short = select((rest == 0) | (rest == 5), 0, at_most(select(rest > 2, rest, rest + TILE_ROWS), rows))
    tall = rows - short if height == TILE_ROWS else rows
    early = select(depth < (height + 2) * _STRETCH, height, 0)  # the result's rows that are sent for at once
    for first in loop(first_row, tall, height):
        # Past the last row, the tile repeats it and stores the same values again, which needs no further code.
        numbers = [at_most(first + row, rows - 1) for row in range(height)]
        sources = Rows(left, left_stride, left_offsets).pointers(numbers)
        targets = Rows(out, out_stride, out_offsets).pointers(numbers)
        starts = Rows(initial, initial_stride, initial_offsets).pointers(numbers)
        for column, count in blocks(columns, width):
            panel, whole = (
                panels + column // width * panel_stride,
                [Span(n * lanes, lanes) for n in range(tile_vectors())],
            )
            with when(early > 0):
                for start in targets:
                    for offset in range(0, width, LINE_BYTES // element.size):
                        (start + (column + offset)).prefetch(2)
            for is_whole in branches(count == width):
                if is_whole:
                    tile(panel, column, whole)
                    continue
                for last in range(tile_vectors()):
                    with when((count - 1) // lanes == last):
                        tile(panel, column, [*whole[:last], Span(last * lanes, lanes, count - last * lanes)])
    if height == TILE_ROWS:
        with when(short > 0):
            _multiply(
                *(tall, rows, columns, depth, left, left_stride, left_offsets, left_step),
                *(panels, panel_row, panel_stride, out, out_stride, out_offsets, initial, initial_stride),
                *(initial_offsets, ahead),
                element=element,
                stored=stored,
                masks=masks,
                height=_SHORT_ROWS,
            )
