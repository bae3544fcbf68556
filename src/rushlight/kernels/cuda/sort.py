"""Stable ordering of contiguous rows.

A row that fits in shared memory goes through a bitonic network there. The first few ranks of a longer one come from
sorting its pieces like that, and then their winners. Anything else takes a radix sort, a byte of the keys at a time.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence

from rushlight.codegen import (
    Address,
    Field,
    Indices,
    Pointer,
    Record,
    Type,
    Value,
    Variable,
    at_most,
    constant,
    int32,
    int64,
    intrinsic,
    loop,
    repeat_while,
    select,
    uint32,
    when,
)
from rushlight.codegen.gpu import (
    THREADS,
    WARP,
    atomic,
    ballot,
    barrier,
    block,
    from_lane,
    gpu_kernel,
    shared_array,
    thread,
)
from rushlight.kernels.cuda import scan
from rushlight.kernels.cuda.iteration import power_of_two
from rushlight.kernels.cuda.prefixes import sums_before
from rushlight.kernels.formulas import SUM, Formula, unchanged
from rushlight.kernels.operands import ceiling, divide
from rushlight.kernels.ordering import key_bits, key_of, key_type
from rushlight.runtime import dtypes
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

_STEP = 8  # elements that a thread holds
_TILE = THREADS * _STEP
_DIGIT_BITS = 8  # so that a block has a thread for each digit


class Pass(Record):
    """Of each sorted tile or row, the ranks from `first` to before `stop` are kept. A row then has `kept` of them."""

    rows: Field
    length: Field
    tiles: Field  # in a row
    flip: Field  # all ones to reverse the order, or else zero
    row_step: Field  # what each row adds to its places, when they are first numbered
    first: Field
    stop: Field
    kept: Field
    shift: Field  # to the digit, or to the length of a network
    slots: Field  # that a block's networks have together


class _Lists:
    """A pass's keys and places. The old places are null at first, and the new keys may be at last."""

    def __init__(self, work: Pass, pointers: Sequence[Pointer]) -> None:
        self.work, (self.new_places, self.new_keys, self.places, self.source) = work, pointers
        self.type = key_type(self.source.type)

    def key(self, row: Value, position: Value) -> Value:
        """Past the end it is the highest, which a stable order leaves there."""
        exists = (position < self.work.length) & (row < self.work.rows)
        key = key_of(self.source.gather(row * self.work.length + position, exists), self.work.flip)
        return select(exists, key, self.type.highest)

    def move(self, row: Value, position: Value, key: Value, rank: Value, skipped: Value | int = 0) -> None:
        work = self.work
        with when((rank >= work.first) & (rank < work.stop)):
            to, is_first = row * work.kept + skipped + rank - work.first, self.places.address == 0
            place = self.places.gather(row * work.length + position, ~is_first)
            self.new_places[to] = select(is_first, row * work.row_step + position, place)
            self.new_keys.cast(self.type).scatter(to, key, self.new_keys.address != 0)


@gpu_kernel
def network(
    work: Pass, new_places: Indices, new_keys: Address, places: Indices, source: Pointer, *, element: Type
) -> None:
    lists, length = _Lists(work, (new_places, new_keys, places, source)), 1 << work.shift
    keys, origins = shared_array(lists.type, _TILE), shared_array(int32, _TILE)

    def located(slot: Value) -> tuple[Value, Value, Value]:
        return *divide(block() * work.slots + slot >> work.shift, work.tiles), slot & length - 1

    for slot in loop(thread(), work.slots, THREADS):
        row, tile, rank = located(slot)
        keys[slot], origins[slot] = lists.key(row, tile * length + rank), rank
    barrier()
    for level in loop(work.shift):
        reach = Variable(1 << level)
        for _ in repeat_while(lambda: reach.value > 0):  # noqa: B023
            # A level first compares mirrored slots, so that every run can rise.
            partner = select(reach.value == 1 << level, 2 * reach.value - 1, reach.value)
            for pair in loop(thread(), work.slots >> 1, THREADS):
                low = pair + (pair & -reach.value)
                high = low ^ partner
                a, b, a_origin, b_origin = keys[low], keys[high], origins[low], origins[high]
                with when((b < a) | ((b == a) & (b_origin < a_origin))):
                    keys[low], keys[high], origins[low], origins[high] = b, a, b_origin, a_origin
            barrier()
            reach.value >>= 1
    for slot in loop(thread(), work.slots, THREADS):
        row, tile, rank = located(slot)
        with when((row < work.rows) & (tile * length + rank < work.length)):
            lists.move(row, tile * length + origins[slot].to(int64), keys[slot], rank, tile * work.stop)


def _digit(key: Value, work: Pass) -> Value:
    return (key >> work.shift.to(key.type) & THREADS - 1).to(int64)


@gpu_kernel
def count_digits(work: Pass, counts: Indices, source: Pointer, *, element: Type) -> None:
    (row, tile), tally = divide(block(), work.tiles), shared_array(int32, THREADS)
    tally[thread()] = 0
    barrier()
    for position in loop(tile * _TILE + thread(), at_most((tile + 1) * _TILE, work.length), THREADS):
        atomic("add", tally + _digit(key_of(source[row * work.length + position], work.flip), work), 1)
    barrier()
    counts[block() * THREADS + thread()] = tally[thread()]


def _rank_in_warp(digit: Value, tally: Pointer) -> Value:
    """How many of the warp's earlier elements have this digit. The `tally` is the warp's own, so nothing competes."""
    peers = constant(uint32.highest, uint32)
    for bit in range(_DIGIT_BITS):
        is_set = digit >> bit & 1 != 0
        peers &= ballot(is_set) ^ select(is_set, peers.like(0), uint32.highest)
    lower = intrinsic("ctpop", peers & (1 << (thread() & WARP - 1).to(uint32)) - 1).to(int32)
    before = Variable(constant(0, int32))
    with when(lower == 0):
        before.value = atomic("add", tally + digit, intrinsic("ctpop", peers))
    return from_lane(before.value, intrinsic("ctpop", ~peers & peers - 1)) + lower


@gpu_kernel
def distribute(
    work: Pass,
    ends: Indices,
    new_places: Indices,
    new_keys: Address,
    places: Indices,
    source: Pointer,
    *,
    element: Type,
) -> None:
    """`ends` counts each digit up to the end of each tile. A tile is ordered first, so that writes coalesce."""
    lists, (row, tile) = _Lists(work, (new_places, new_keys, places, source)), divide(block(), work.tiles)
    keys, origins = shared_array(lists.type, _TILE), shared_array(int32, _TILE)
    tallies, distances = shared_array(int32, THREADS // WARP * THREADS), shared_array(int64, THREADS)
    cells = [tallies + (warp * THREADS + thread()) for warp in range(THREADS // WARP)]
    for cell in cells:
        cell[0] = 0
    barrier()
    tally = tallies + (thread() >> 5) * THREADS
    own = [(thread() & -WARP) * _STEP + number * WARP + (thread() & WARP - 1) for number in range(_STEP)]
    held = [lists.key(row, tile * _TILE + origin) for origin in own]
    ranks = [_rank_in_warp(_digit(key, work), tally) for key in held]
    barrier()
    counts, ends = [cell[0] for cell in cells], ends + (row * work.tiles * THREADS + thread())
    (in_tile, in_row), _ = sums_before([sum(counts[1:], counts[0]), ends[(work.tiles - 1) * THREADS]])
    distances[thread()] = in_row + ends.gather((tile - 1) * THREADS, tile > 0) - in_tile.to(int64)
    for cell, count in zip(cells, counts):
        cell[0] = in_tile
        in_tile += count
    barrier()
    for origin, key, rank in zip(own, held, ranks):
        slot = (tally[_digit(key, work)] + rank).to(int64)
        keys[slot], origins[slot] = key, origin
    barrier()
    for slot in loop(thread(), at_most(work.length - tile * _TILE, _TILE), THREADS):
        key = keys[slot]
        lists.move(row, tile * _TILE + origins[slot].to(int64), key, distances[_digit(key, work)] + slot)


def _plan_digit(counts: Layout, work: Pass, element: Type) -> Run:
    blocks = work.rows * work.tiles
    count, move = (prepare(each, counts.device, blocks, work, element=element) for each in (count_digits, distribute))
    add = scan.plan(Formula(unchanged, (int64,)), SUM, [counts], [counts], 1, reverse=False)

    def run(*lists: int) -> None:
        buffer = Storage.on(counts.device, 2 * counts.nbytes)
        ends = buffer.address + counts.nbytes
        count(buffer.address, lists[-1])
        add(ends, buffer.address)
        move(ends, *lists)

    return run


def _plan_passes(source: Layout, ranks: range, bits: range, flip: int, row_step: int) -> Run:
    """The run takes the places, the keys or null, and the source."""
    device, (rows, length), element = source.device, source.shape, source.dtype.element
    is_radix, passes = length > _TILE and ranks.stop > _TILE // 4, list[tuple[Run, int]]()
    for shift in itertools.count(bits.start, _DIGIT_BITS):
        tiles, padded = ceiling(length, _TILE), power_of_two(length, _TILE)
        if is_last := shift + _DIGIT_BITS >= bits.stop if is_radix else tiles <= 1:
            first, stop, kept = ranks.start, ranks.stop, len(ranks)
        elif is_radix:
            first, stop, kept = 0, length, length
        else:
            first, stop, kept = 0, ranks.stop, min(tiles * ranks.stop, length - (tiles - 1) * (_TILE - ranks.stop))
        work = Pass(
            rows=rows, length=length, tiles=tiles, flip=flip, row_step=row_step, first=first, stop=stop, kept=kept,
            shift=shift if is_radix else padded.bit_length() - 1, slots=max(padded, 2 * THREADS),
        )  # fmt: skip
        if is_radix:
            step = _plan_digit(source.new((rows, tiles, THREADS), dtypes.int64), work, element)
        else:
            step = prepare(network, device, ceiling(rows * tiles * padded, work.slots), work, element=element)
        if is_last:
            break
        passes.append((step, rows * kept))
        length, element, flip = kept, key_type(element), 0

    def run(places: int, keys: int, source: int) -> int | None:
        lists, buffers = (0, source), collections.deque[Storage](maxlen=2)
        for each, count in passes:
            buffers.append(Storage.on(device, count * (8 + element.size)))
            old, lists = lists, (buffers[-1].address, buffers[-1].address + 8 * count)
            each(*lists, *old)
        return step(places, keys, *lists)

    return run


def keys_below(bound: int, like: Layout, shape: Sequence[int]) -> Layout:
    """The layout for keys that go up to `bound`, itself included."""
    return like.new(shape, dtypes.uint32 if bound <= uint32.highest else dtypes.uint64)


def plan_keys(keys: Layout, bound: int) -> Run:
    """Sort the rows of `keys_below(bound)`. The run takes the places (over all rows), the result and the keys."""
    return _plan_passes(keys, range(keys.shape[1]), range(bound.bit_length()), 0, keys.shape[1])


def plan(indices: Layout, source: Layout, rank: int, descending: bool) -> Run:
    """The places, in order, of each row's elements up to `rank`, or of only the last if `indices` has one column."""
    rows, ranks = (
        source.new((source.numel // source.shape[-1], source.shape[-1])),
        range(rank + 1)[-indices.shape[-1] :],
    )
    run = _plan_passes(rows, ranks, key_bits(source.dtype.element), -descending, 0)
    return lambda indices, source: run(indices, 0, source)
