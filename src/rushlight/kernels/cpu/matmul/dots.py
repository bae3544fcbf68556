"""Products with few rows, whose operands both lie along the depth.

Each element of the large operand is used so few times that packing it would be most of the cost. So vectors run along
the depth, both operands are read in place in their own type, and each sum ends by adding up its lanes.
"""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.codegen import (
    Address,
    Arguments,
    Pointer,
    Span,
    Type,
    Value,
    Variable,
    at_most,
    blocks,
    constant,
    fma,
    int64,
    kernel,
    loop,
    shuffle,
    spans,
    target,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.iteration import ceiling, even_block
from rushlight.kernels.cpu.matmul.shares import Product, shares
from rushlight.runtime.launch import Run

_COLUMNS = 4
# A lane's running sum stays accurate for this long, and a few such rows stay in the cache.
_LONGEST_PART = 1 << 14


def lane_sums(vectors: Sequence[Value]) -> Value:
    """A vector of the vectors' sums. Adding them in pairs needs far fewer shuffles than one at a time."""
    vectors, run = list(vectors), vectors[0].lanes
    while run > 1 or len(vectors) > 1:
        lanes, half = vectors[0].lanes * min(2, len(vectors)), max(run // 2, 1)
        pairs = list(zip(vectors[::2], vectors[1::2])) or [(vectors[0], vectors[0])]
        if run == 1:
            vectors = [shuffle(*pair, range(lanes)) for pair in pairs]
            continue
        low = [lane for lane in range(lanes) if lane % run < half]
        vectors, run = [shuffle(*pair, low) + shuffle(*pair, [lane + half for lane in low]) for pair in pairs], half
    return vectors[0]


@kernel
def dots(
    work: Product,
    out: Address,
    left: Pointer,
    right: Pointer,
    addend: Pointer,
    more: Arguments,
    *,
    element: Type,
    result: Type,
    height: int,
    finishing: bool,
) -> None:
    lanes, epilogue = vector_lanes(element.computed), more.pointer(int64) if finishing else None
    for share in shares(work, out.cast(result), left, right, addend):
        # While some columns meet all the rows, the next ones are fetched at an even pace.
        ahead, strips = _COLUMNS * work.right_column, (share.rows + (height - 1)) // height
        pace = (strips + (lanes - 1)) // strips
        for column, count in blocks(share.columns, _COLUMNS):
            # Past its last row or column, a tile repeats that one.
            rights = [share.right + at_most(column + n, share.columns - 1) * work.right_column for n in range(_COLUMNS)]
            fetched = Variable(ahead)
            for first in loop(0, share.rows, height):
                numbers = [at_most(first + row, share.rows - 1) for row in range(height)]
                lefts = [share.left + number * work.left_row for number in numbers]
                sums = [[Variable(constant(0, element, lanes)) for _ in rights] for _ in lefts]
                for span in spans(share.depth, lanes):
                    for each in rights:
                        (each + fetched.value).prefetch(2)
                    fetched.value += pace
                    # Only the shorter side of the tile stays in registers.
                    held, passing, grid = (lefts, rights, zip(*sums)) if height < _COLUMNS else (rights, lefts, sums)
                    vectors = [each[span] for each in held]
                    for source, line in zip(passing, grid):
                        factor = source[span]
                        for total, vector in zip(line, vectors):
                            total.value = fma(factor, vector, total.value)
                place = Span(column, _COLUMNS, count)
                totals = [Variable(lane_sums([total.value for total in row_sums])) for row_sums in sums]
                with when(share.addend.start.address != 0):
                    for number, total in zip(numbers, totals):
                        total.value += (share.addend.start + number * share.addend.stride)[place]
                for number, total in zip(numbers, totals):
                    (share.out.start + number * share.out.stride)[place] = total.value
        if epilogue is not None:
            share.finish(epilogue, 0, 0, share.rows, share.columns)


def split_depth(work: Product) -> None:
    tiles = work.batch_count * ceiling(work.rows, 6) * ceiling(work.columns, _COLUMNS)
    work.split_depth(max(ceiling(work.depth, _LONGEST_PART), min(work.depth // 4096, 16 // tiles)))


def plan(work: Product, element: Type, result: Type, finishing: bool) -> Run:
    heights = (1, 2, 4, 6) if target().registers >= 32 else (1, 2, 3)
    height = min(heights, key=lambda height: ceiling(work.rows, height) * (height + 1))
    tasks = ceiling(4 * work.threads(), work.parts * work.batch_count) if work.threads() > 1 else 1
    work.cut(work.rows, even_block(work.columns, ceiling(work.columns, tasks), 4 * _COLUMNS))
    return work.prepare(dots, element=element, result=result, height=height, finishing=finishing)
