"""Many small matrix products between planes in scratch memory, where whole vectors may be read and written.

They are shallow, so what a tile does before and after its loop counts. This one has no masks, bias or offset tables.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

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
    at_most,
    constant,
    fma,
    index,
    int64,
    loop,
    select,
    subroutine,
    uint8,
    vector_lanes,
    when,
)
from rushlight.codegen.system import call_cell
from rushlight.kernels.cpu.convolution.geometry import Problem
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
    routines: Field  # for a tile of each count of vectors that occurs

    @staticmethod
    def of(terms: Sequence[Sequence[tuple[int, int]]], problem: Problem, transposed: bool, **fields: int) -> Products:
        """For blocks of `width` filters, which are panels unless the left operands lie `transposed`."""
        products, (lefts, rights) = Products(**fields), zip(*itertools.chain(*terms))
        products.bounds = Table(itertools.accumulate(map(len, terms), initial=0))
        products.lefts, products.rights, most = Table(lefts), Table(rights), tile_vectors()
        counts = map(problem.vectors, (min(products.width, problem.filters), problem.filters % products.width))
        lengths = {each for count in counts for each in (min(count, most), count % most)}
        fixed: dict[str, Any] = {"element": problem.element, "panel": None if transposed else products.width}
        products.routines = Table(
            _multiply.start(length=length, **fixed).cell if length in lengths else 0 for length in range(1, most + 1)
        )
        return products


def multiply(
    products: Products,
    first: Operand,
    last: Value,
    out: Pointer,
    left: Pointer,
    right: Pointer,
    rows: Value,
    columns: Value,
    depth: Value,
    adds: Value,
    ahead: tuple[Pointer, Value],
) -> None:
    """Store a range of the products, plus `out` itself if it `adds`. Meanwhile fetch a run of elements `ahead`."""
    lanes, most, routines = vector_lanes(out.type), tile_vectors(), Pointer.at(products.routines, int64)
    whole, rest = divide((columns + (lanes - 1)) // lanes, index(most))
    for start, strips, length in ((0, whole, most), (whole * (most * lanes), at_most(rest, 1), rest)):
        with when(strips > 0):
            operands = out + start, left, right + start
            call_cell(routines[length - 1], products.pointer, first, last, *operands, rows, strips, depth, adds, *ahead)


@subroutine
def _multiply(
    products: Products,
    first: Index,
    last: Index,
    out: Pointer,
    left: Pointer,
    right: Pointer,
    rows: Index,
    strips: Index,
    depth: Index,
    adds: Index,
    ahead: Pointer,
    ahead_count: Index,
    *,
    element: Type,
    length: int,
    panel: int | None,
) -> None:
    """Multiply `strips` of columns, each `length` vectors wide. A constant `panel` width keeps the addresses simple."""
    lanes = vector_lanes(element)
    spans = [Span(vector * lanes, lanes) for vector in range(length)]
    bounds, lefts, rights = (Pointer.at(each, int64) for each in (products.bounds, products.lefts, products.rights))
    left_row, left_step, width = (products.left_pitch, 1, panel) if panel else (1, products.left_pitch, products.width)
    # Tiles differ in height by one at most, so that none is left too short to keep the arithmetic busy.
    count = (rows + (TILE_ROWS - 1)) // TILE_ROWS
    short, taller = divide(rows, count)
    steps = count * strips * (bounds[last] - bounds[first]) * depth
    pace, fetched = at_most(divide(ahead_count * element.size, steps)[0], LINE_BYTES), Variable(ahead.address)

    def tile(product: Value, row: Value, column: Value, height: int) -> None:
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
            if length > 1 and height >= 4:  # other tiles are too rare to repay the longer compilation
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
        for strip in loop(strips):
            row = Variable(0)
            for number in loop(count):
                own = short + select(number < taller, 1, 0)
                for height in range(TILE_ROWS, 0, -1):
                    with when(own == height):
                        tile(product, row.value, strip * (length * lanes), height)
                row.value += own
