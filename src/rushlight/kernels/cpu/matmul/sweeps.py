"""A row times a matrix that is stored by rows, which takes its time from reading the matrix.

A few of its rows at a time are read from end to end, which the hardware can follow, and added into the result.
"""

from __future__ import annotations

from rushlight.codegen import (
    Address,
    Arguments,
    Pointer,
    Type,
    Value,
    fma,
    int64,
    kernel,
    loop,
    spans,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.iteration import ceiling, even_block
from rushlight.kernels.cpu.matmul.shares import Product, Share, shares
from rushlight.kernels.cpu.packing import fill
from rushlight.runtime.launch import Run

_ROWS, _LONGEST_PART = 8, 1 << 12
# A block of the result stays in the first-level cache.
_MOST_BYTES = 16 << 10


def _sweep(work: Product, share: Share, first: Value, count: int) -> None:
    factors = [share.left[(first + number) * work.left_depth] for number in range(count)]
    rows = [share.right + (first + number) * work.right_depth for number in range(count)]
    for span in spans(share.columns, vector_lanes(share.left.type)):
        total = rows[0][span] * factors[0]
        for factor, row in zip(factors[1:], rows[1:]):
            total = fma(row[span], factor, total)
        share.out.start[span] += total


@kernel
def sweeps(
    work: Product,
    out: Pointer,
    left: Pointer,
    right: Address,
    addend: Pointer,
    more: Arguments,
    *,
    element: Type,
    stored: Type,
    finishing: bool,
) -> None:
    epilogue = more.pointer(int64) if finishing else None
    for share in shares(work, out, left, right.cast(stored), addend):
        fill(share.out.start, share.columns)
        for first in loop(0, share.depth & -_ROWS, _ROWS):
            _sweep(work, share, first, _ROWS)
        for first in loop(share.depth & -_ROWS, share.depth):
            _sweep(work, share, first, 1)
        with when(share.addend.start.address != 0):
            for span in spans(share.columns, vector_lanes(element)):
                share.out.start[span] += share.addend.start[span]
        if epilogue is not None:
            share.finish(epilogue, 0, 0, 1, share.columns)


def suits(work: Product) -> bool:
    return work.rows == work.right_column == 1 and work.columns >= 128


def split_depth(work: Product) -> None:
    """Threads that share the depth read whole rows, where threads that share the columns would read pieces."""
    shared = min(work.depth // 128, 16 // work.batch_count, work.depth * work.columns >> 17)
    work.split_depth(max(ceiling(work.depth, _LONGEST_PART), shared))


def plan(work: Product, stored: Type, element: Type, finishing: bool) -> Run:
    tasks = ceiling(work.threads(), work.parts * work.batch_count)
    work.cut(1, even_block(work.columns, min(ceiling(work.columns, tasks), _MOST_BYTES // element.size), 64))
    return work.prepare(sweeps, element=element, stored=stored, finishing=finishing)
