"""Stable ordering of contiguous rows, on NumPy's vectorised sort of plain integers.

Each element becomes an unsigned key. As much of the key as fits is packed above the element's place in one 64-bit
word, so that sorting the words is stable. A wider key takes several passes, lowest digit first. The first
few ranks, and so the whole of a short row, are found by insertion.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any

from rushlight.codegen import (
    Address,
    Field,
    Index,
    Indices,
    Pointer,
    Record,
    Span,
    Type,
    Value,
    Variable,
    any_lane,
    at_least,
    at_most,
    blocks,
    constant,
    int32,
    int64,
    kernel,
    lane_sum,
    local_array,
    loop,
    repeat_while,
    report,
    select,
    spans,
    task,
    uint64,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.iteration import GRAIN, ceiling, even_block
from rushlight.kernels.ordering import key_of, key_type
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

_MOST_LISTED = 64


class Rows(Record):
    """`count` elements are chosen from each row of `length`, the last of which has the given `rank`."""

    rows: Field
    block: Field
    length: Field
    count: Field
    rank: Field
    flip: Field  # all ones to reverse the order, or else zero


def _rows(work: Rows) -> Iterator[Value]:
    return loop(task() * work.block, at_most((task() + 1) * work.block, work.rows))


@kernel
def pack(
    work: Rows, bits: Index, shift: Index, words: Indices, source: Pointer, order: Indices, *, element: Type
) -> None:
    """Pack the elements in `order`, or as they lie if that is null. Reports whether some row's digits differ."""

    def digit(x: Value) -> Value:
        return (key_of(x, work.flip).to(uint64) >> shift.to(uint64)).view(int64) << bits

    for row in _rows(work):
        elements, start = source + row * work.length, row * work.count
        first = digit(elements[0])
        for span in spans(work.count, vector_lanes(int64)):
            x = Variable(elements[span])
            with when(order.address != 0):
                x.value = elements.gather((order + start)[span], span.mask)
            digits = digit(x.value)
            (words + start)[span] = digits | span.positions
            report(digits != first)


@kernel
def unpack(work: Rows, bits: Index, reordered: Indices, words: Indices, order: Indices) -> None:
    for row in _rows(work):
        start = row * work.count
        for span in spans(work.count, vector_lanes(int64)):
            places = Variable((words + start)[span] & ((1 << bits) - 1))
            with when(order.address != 0):
                places.value = (order + start).gather(places.value, span.mask)
            (reordered + start)[span] = places.value


@kernel
def encode(work: Rows, keys: Address, source: Pointer, *, element: Type) -> None:
    for row in _rows(work):
        start = row * work.length
        for span in spans(work.length, vector_lanes(key_type(element))):
            (keys.cast(key_type(element)) + start)[span] = key_of((source + start)[span], work.flip)


@kernel
def choose(work: Rows, chosen: Indices, keys: Address, source: Pointer, *, element: Type) -> None:
    """List, as they lie, the element of the wanted rank and (if `count` is more than one) all that precede it.

    `keys` have been partitioned at that rank.
    """
    type = key_type(element)
    lanes = vector_lanes(type)
    for row in _rows(work):
        elements, partitioned = source + row * work.length, keys.cast(type) + row * work.length
        places, bound = chosen + row * work.count, partitioned[work.rank]
        ties, written, lowest = Variable(1), Variable(0), select(work.count > 1, bound.like(0), bound)
        for span in spans(work.rank, lanes):
            ties.value += lane_sum(span.keep((partitioned[span] == bound).to(int32))).to(int64)
        for span in spans(work.count, vector_lanes(int64)):  # another thread's write must not leave a place unset
            places[span] = 0
        for span in spans(work.length, lanes):
            found = key_of(elements[span], work.flip)
            with when(any_lane((found <= bound) & (found >= lowest))):
                for place in loop(span.start, at_most(span.start + lanes, work.length)):
                    key = key_of(elements[place], work.flip)
                    tied = (key == bound) & (ties.value > 0)
                    with when(tied | ((key < bound) & (key >= lowest))):
                        places[at_most(written.value, work.count - 1)] = place
                        written.value += 1
                        ties.value -= tied.to(int64)


@kernel
def insert(work: Rows, chosen: Indices, source: Pointer, *, element: Type) -> None:
    """Keep the elements up to a low rank in a sorted list. Most vectors hold none that beats its last."""
    type, rank = key_type(element), work.rank
    keys, places, lanes = local_array(type, _MOST_LISTED), local_array(int64, _MOST_LISTED), vector_lanes(type)

    def put(key: Value, place: Value) -> None:
        slot = Variable(at_most(place, rank))
        for _ in repeat_while(lambda: (slot.value > 0) & (keys[at_least(slot.value - 1, 0)] > key)):
            keys[slot.value], places[slot.value] = keys[slot.value - 1], places[slot.value - 1]
            slot.value -= 1
        keys[slot.value], places[slot.value] = key, place

    for row in _rows(work):
        elements, bound = source + row * work.length, Variable(constant(0, type))
        for start, length in blocks(work.length, lanes):
            found = key_of(elements[Span(start, lanes, length)], work.flip)
            with when((start <= rank) | any_lane(found < bound.value)):
                for place in loop(start, start + length):
                    key = key_of(elements[place], work.flip)
                    with when((place <= rank) | (key < bound.value)):
                        put(key, place)
                        bound.value = keys[at_most(place, rank)]
        for number in loop(work.count):
            chosen[row * work.count + number] = places[rank + 1 - work.count + number]


def _array(storage: Storage, type: Type, rows: int) -> Any:
    import numpy

    return numpy.frombuffer(storage.memory(), type.name).reshape(rows, -1)


def plan(indices: Layout, source: Layout, rank: int, descending: bool) -> Run:
    """The places, in order, of each row's elements up to `rank`, or of only the last if `indices` has one column."""
    length, count, element = source.shape[-1], indices.shape[-1], source.dtype.element
    rows, type, bits = source.numel // length, key_type(element), (count - 1).bit_length()
    block = even_block(rows, GRAIN // length)
    work = Rows(rows=rows, block=block, length=length, count=count, rank=rank, flip=-descending).table()
    tasks = ceiling(rows, block)
    if rank < min(max(16, length // 256), _MOST_LISTED):
        return prepare(insert, tasks, work, element=element)
    packer, unpacker = prepare(pack, tasks, work, bits, element=element), prepare(unpack, tasks, work, bits)

    def sort(output: int, source: int, order: int = 0) -> None:
        """`order` is null, or else is `output`."""
        for shift in range(0, type.bits, 64 - bits):
            words = Storage(indices.nbytes)
            if packer(shift, words.address, source, order) or not order:
                _array(words, uint64, rows).sort()
                # The old order is still being read, so the new one first replaces the words.
                unpacker(words.address if order else output, words.address, order)
                if order:
                    ctypes.memmove(output, words.address, indices.nbytes)
                order = output

    if count == length:
        return sort
    encoder, chooser = (prepare(each, tasks, work, element=element) for each in (encode, choose))

    def select_then_sort(output: int, source: int) -> None:
        keys = Storage(rows * length * type.size)
        encoder(keys.address, source)
        _array(keys, type, rows).partition(rank)
        chooser(output, keys.address, source)
        if count > 1:
            sort(output, source, output)

    return select_then_sort
