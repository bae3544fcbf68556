"""Listing where a contiguous mask is true: count each block's share, then let each block write its own."""

from __future__ import annotations

from rushlight.codegen import (
    Address,
    Arguments,
    Index,
    Indices,
    Span,
    Variable,
    at_most,
    int32,
    int64,
    lane_sum,
    loop,
    uint8,
    when,
)
from rushlight.codegen.gpu import THREADS, barrier, block, gpu_kernel, shared_array, thread
from rushlight.kernels.cuda import reduce
from rushlight.kernels.cuda.iteration import VECTOR_BYTES, Divisor, by_alignment, divisor_words
from rushlight.kernels.cuda.prefixes import sums_before
from rushlight.kernels.cuda.teams import team_sums
from rushlight.kernels.formulas import SUM, Formula, unchanged
from rushlight.kernels.operands import Stream, ceiling, even_block
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

_STEP = 8  # elements that a thread takes at a time
_TILE = THREADS * _STEP


@gpu_kernel
def count(size: Index, share: Index, mask: Address, counts: Indices, *, lanes: int) -> None:
    total, stop = Variable(0), at_most((block() + 1) * share, size)
    for start in loop(block() * share + thread() * lanes, stop & -lanes, THREADS * lanes):
        total.value += lane_sum((mask[Span(start, lanes)] != 0).to(int32)).to(int64)
    last = (stop & -lanes) + thread()
    total.value += (mask.gather(last, last < stop) != 0).to(int64)
    (whole,) = team_sums([total.value], THREADS)
    with when(thread() == 0):
        counts[block()] = whole


@gpu_kernel
def locate(size: Index, share: Index, room: Index, arguments: Arguments, *, rank: int) -> None:
    sizes = [Divisor(arguments) for _ in range(1, rank)]
    found, mask, counts = (arguments.pointer(type) for type in (int64, uint8, int64))
    written, kept = Variable(0), shared_array(int32, _TILE)
    for earlier in loop(thread(), block(), THREADS):
        written.value += counts[earlier]
    (written.value,) = team_sums([written.value], THREADS)
    for start in loop(block() * share, at_most((block() + 1) * share, size), _TILE):
        places = [thread() * _STEP + number for number in range(_STEP)]
        flags = [(mask.gather(start + place, start + place < size) != 0).to(int32) for place in places]
        (slot,), (total,) = sums_before([sum(flags[1:], flags[0])])
        for place, flag in zip(places, flags):
            kept.scatter(slot.to(int64), place, flag != 0)
            slot += flag
        barrier()
        for number in loop(thread(), at_most(total.to(int64), room - written.value), THREADS):
            rest, row = start + kept[number].to(int64), found + (written.value + number)
            for dim in reversed(range(1, rank)):
                rest, row[dim * room] = sizes[dim - 1].divide(rest)
            row[0] = rest
        written.value += total.to(int64)


def _cut(mask: Layout, counts: Layout) -> tuple[int, int]:
    """The number of blocks, and the elements of each."""
    share = even_block(mask.numel, max(4 * _TILE, ceiling(mask.numel, counts.numel)), _TILE)
    return max(1, ceiling(mask.numel, share)), share


def plan_count(counts: Layout, mask: Layout) -> Run:
    """The run takes `counts` (which only `plan_locate` reads), the total, and the mask."""
    blocks, share = _cut(mask, counts)
    first = by_alignment(
        lambda lanes: prepare(count, mask.device, blocks, mask.numel, share, lanes=lanes),
        VECTOR_BYTES,
        [Stream(uint8, "contiguous")],
    )
    if blocks == 1:
        return lambda counts, total, mask: first(mask, total)
    second = reduce.plan(Formula(unchanged, (int64,)), SUM, [counts.new((1,))], [counts.new((blocks,))], (blocks,), [0])
    return lambda counts, total, mask: first(mask, counts) or second(total, counts)


def plan_locate(found: Layout, mask: Layout, counts: Layout) -> Run:
    """`found` lies a column at a time. Coordinates that it has no room for are left out."""
    (blocks, share), sizes = _cut(mask, counts), [word for size in mask.shape[1:] for word in divisor_words(size)]
    return prepare(locate, mask.device, blocks, mask.numel, share, found.shape[0], *sizes, rank=mask.ndim)
