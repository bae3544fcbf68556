"""Many small matrix products between planes in scratch memory, where whole vectors may be read and written.

They are shallow, so what a tile does before and after its loop counts. This one has no masks, bias or offset tables.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from rushlight.codegen import (
    Field,
    Index,
    Operand,
    Pointer,
    Record,
    Span,
    Table,
    Type,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    fma,
    int64,
    loop,
    select,
    subroutine,
    uint8,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.iteration import divide
from rushlight.kernels.cpu.tiles import LINE_BYTES, TILE_ROWS, tile_vectors

_UNROLL = 2


class Products(Record):
    """Product `p` is the sum of the terms from `bounds[p]` to `bounds[p + 1]`, whose operands start at their `lefts`
    and `rights`. The rows of the right operands and of the results are `width` apart.
    """

    bounds: Field
    lefts: Field
    rights: Field
    left_pitch: Field
    width: Field
    out_plane: Field

    @staticmethod
    def of(terms: Sequence[Sequence[tuple[int, int]]], **fields: int) -> Products:
        lefts, rights = zip(*itertools.chain(*terms))
        bounds = Table(itertools.accumulate(map(len, terms), initial=0))
        return Products(bounds=bounds, lefts=Table(lefts), rights=Table(rights), **fields)


@subroutine
def multiply(
    products: Products,
    first: Index,
    last: Index,
    out: Pointer,
    left: Pointer,
    right: Pointer,
    rows: Index,
    columns: Index,
    depth: Index,
    adds: Index,
    ahead: Pointer,
    ahead_count: Index,
    *,
    element: Type,
    panel: int | None,
) -> None:
    """Store a range of the products, plus `out` itself if it `adds`. Meanwhile fetch a run of elements from `ahead`.

    `panel` is the width, if one tile spans it. Otherwise the left operands lie transposed.
    """
    lanes, most = vector_lanes(element), tile_vectors()
    bounds, lefts, rights = (Pointer.at(each, int64) for each in (products.bounds, products.lefts, products.rights))
    left_row, left_step, width = (products.left_pitch, 1, panel) if panel else (1, products.left_pitch, products.width)
    most = min(most, panel // lanes) if panel else most
    # Tiles differ in height by one at most, so that none is left too short to keep the arithmetic busy.
    count, vectors = (rows + (TILE_ROWS - 1)) // TILE_ROWS, (columns + (lanes - 1)) // lanes
    short, taller = divide(rows, count)
    steps = count * ((vectors + (most - 1)) // most) * (bounds[last] - bounds[first]) * depth
    pace = at_most(divide(ahead_count * element.size, at_least(steps, 1))[0], LINE_BYTES)
    fetched = Variable(ahead.address)

    def tile(product: Value, row: Value, column: Value, height: int, length: int) -> None:
        spans = [Span(vector * lanes, lanes) for vector in range(length)]
        target = out + (product * products.out_plane + row * width + column)
        for number in range(height):
            for span in spans[:: max(1, LINE_BYTES // (lanes * element.size))]:
                (target + (number * width + span.start)).prefetch()
        sums = [[Variable(constant(0, element, lanes)) for _ in spans] for _ in range(height)]

        def advance(source: Pointer, factors: Pointer, start: Operand, stop: Value, unroll: int) -> None:
            for position in loop(start, stop, unroll):
                for offset in range(unroll):
                    (Pointer.at(fetched.value, uint8) + offset * LINE_BYTES).prefetch(2)
                    loaded = [(factors + (position + offset) * width)[span] for span in spans]
                    for number, row_sums in enumerate(sums):
                        scalar = (source + number * left_row)[(position + offset) * left_step].splat(lanes)
                        for total, factor in zip(row_sums, loaded):
                            total.value = fma(scalar, factor, total.value)
                fetched.value += unroll * pace

        for term in loop(bounds[product], bounds[product + 1]):
            operands = left + (lefts[term] + row * left_row), right + (rights[term] + column)
            if length == most and height >= 4:  # other tiles are too rare to repay the longer compilation
                advance(*operands, 0, depth & -_UNROLL, _UNROLL)
                advance(*operands, depth & -_UNROLL, depth, 1)
            else:
                advance(*operands, 0, depth, 1)
        with when(adds != 0):
            for number, row_sums in enumerate(sums):
                for total, span in zip(row_sums, spans):
                    total.value += (target + number * width)[span]
        for number, row_sums in enumerate(sums):
            for total, span in zip(row_sums, spans):
                (target + number * width)[span] = total.value

    for product in loop(first, last):
        for vector in loop(0, vectors, most):
            row = Variable(0)
            for number in loop(count):
                own = short + select(number < taller, 1, 0)
                shape = at_most(vectors - vector, most) * 8 + own
                for length, height in itertools.product(range(most, 0, -1), range(TILE_ROWS, 0, -1)):
                    with when(shape == length * 8 + height):
                        tile(product, row.value, vector * lanes, height, length)
                row.value += own
