"""The register tile of convolution: a matrix product whose operands are found through tables of offsets.

So the windows of an image, in either memory format, are a matrix without being copied into one.
"""

from __future__ import annotations

from rushlight.codegen import (
    Field,
    Index,
    Operand,
    Pointer,
    Record,
    Span,
    Type,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    fma,
    index,
    int64,
    loop,
    repeat_while,
    select,
    subroutine,
    uint8,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.convolution.lanes import masked_unless
from rushlight.kernels.cpu.iteration import divide
from rushlight.kernels.cpu.tiles import LINE_BYTES, tile_vectors

_HEIGHTS = (6, 4, 2)


class Offsets(Record):
    """Four tables. The product's element `[r, c]` lies at `out_rows[r] + c`, and is the sum over `d` of
    `left[left_rows[r] + left_steps[d]] * right[right_steps[d] + c]`.
    """

    out_rows: Field
    left_rows: Field
    left_steps: Field
    right_steps: Field

    @classmethod
    def at(cls, address: Value) -> Offsets:
        record = cls()
        record.pointer = Pointer.at(address, int64)
        return record


def multiply(
    offsets: Offsets,
    out: Pointer,
    left: Pointer,
    right: Pointer,
    rows: Operand,
    columns: Operand,
    depth: Operand,
    *,
    adds: Operand = 0,
    row_bias: Pointer | None = None,
    column_bias: Pointer | None = None,
    ahead: tuple[Pointer, Operand] | None = None,
) -> None:
    """Store a product, plus `out` itself if it `adds`, or else plus a bias that is not null.

    `right` is read in whole vectors. `ahead` is a run of elements to fetch meanwhile, bit by bit.
    """
    null = Pointer.at(index(0), out.type)
    extras = adds, row_bias or null, column_bias or null, *(ahead or (right, 0))
    _multiply(offsets, out, left, right, rows, columns, depth, *extras, element=out.type)


def _next_block(remaining: Value, most: int, unit: int) -> Value:
    """A last block of one `unit` would leave the arithmetic waiting, so the one before it is shortened."""
    if most <= 2 * unit:
        return at_most(remaining, most)
    return select((remaining > most) & (remaining <= most + unit), most - unit, at_most(remaining, most))


@subroutine
def _multiply(
    offsets: Offsets,
    out: Pointer,
    left: Pointer,
    right: Pointer,
    rows: Index,
    columns: Index,
    depth: Index,
    adds: Index,
    row_bias: Pointer,
    column_bias: Pointer,
    ahead: Pointer,
    ahead_count: Index,
    *,
    element: Type,
) -> None:
    lanes, per_line = vector_lanes(element), max(1, LINE_BYTES // (vector_lanes(element) * element.size))
    out_rows, left_rows, left_steps, right_steps = (
        Pointer.at(getattr(offsets, name), int64) for name in Offsets.fields()
    )
    steps = at_least((rows + (_HEIGHTS[0] - 1)) // _HEIGHTS[0] * depth, 1)
    fetched, fetch_step = Variable(ahead.address), at_most(divide(ahead_count * element.size, steps)[0], LINE_BYTES)

    def tile(first: Value, height: int, column: Value, vectors: int, count: Value) -> None:
        # Past the last row, the tile repeats it and stores the same values again.
        numbers = [first + row for row in range(height - 1)] + [at_most(first + (height - 1), rows - 1)]
        sources = [left + left_rows[number] for number in numbers]
        whole = [Span(column + vector * lanes, lanes) for vector in range(vectors)]
        for number in numbers:
            for span in whole[::per_line]:
                (out + out_rows[number] + span.start).prefetch()
        sums = [[Variable(constant(0, element, lanes)) for _ in whole] for _ in numbers]
        for step in loop(depth):
            Pointer.at(fetched.value, uint8).prefetch(2)
            fetched.value += fetch_step
            factors, across = [(right + right_steps[step])[span] for span in whole], left_steps[step]
            for source, row_sums in zip(sources, sums):
                scalar = source[across].splat(lanes)
                for total, factor in zip(row_sums, factors):
                    total.value = fma(scalar, factor, total.value)
        targets, last = [out + out_rows[number] for number in numbers], count - (vectors - 1) * lanes
        with when((adds == 0) & (row_bias.address != 0)):
            for number, row_sums in zip(numbers, sums):
                for total in row_sums:
                    total.value += row_bias[number]
        for masked in masked_unless(last == lanes):
            spans = [*whole[:-1], Span(whole[-1].start, lanes, last if masked else None)]
            with when((adds != 0) | (column_bias.address != 0)):
                for target, row_sums in zip(targets, sums):
                    opening = Pointer.at(select(adds != 0, target.address, column_bias.address), element)
                    for total, span in zip(row_sums, spans):
                        total.value += opening[span]
            for target, row_sums in zip(targets, sums):
                for total, span in zip(row_sums, spans):
                    target[span] = total.value

    first = Variable(0)
    for _ in repeat_while(lambda: first.value < rows):
        even_rows, column = _next_block(rows - first.value, _HEIGHTS[0], 2) + 1 & -2, Variable(0)
        for _ in repeat_while(lambda: column.value < columns):  # noqa: B023
            count = _next_block(columns - column.value, tile_vectors() * lanes, lanes)
            shape = (count + (lanes - 1)) // lanes * 8 + even_rows
            for height in _HEIGHTS:
                for vectors in range(tile_vectors(), 0, -1):
                    with when(shape == vectors * 8 + height):
                        tile(first.value, height, column.value, vectors, count)
            column.value += count
        first.value += even_rows
