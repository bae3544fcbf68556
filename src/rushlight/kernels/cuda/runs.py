"""Combining entries that are sorted by their target into that target, a run of equal keys at a time.

A thread takes one column of a chunk of entries. It folds the runs that start there, in order, to a fixed reach past
the chunk. What a long run has beyond that is folded a chunk at a time into a shorter list, which the next launch takes
in the same way. So no thread has much to do, however the keys fall.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.codegen import (
    Arguments,
    Index,
    Span,
    Type,
    Value,
    Variable,
    at_least,
    at_most,
    branches,
    int64,
    loop,
    repeat_while,
    select,
    when,
)
from rushlight.codegen.gpu import gpu_kernel, grid_thread
from rushlight.kernels.cuda import sort
from rushlight.kernels.cuda.iteration import Axes, axes_words, blocks_for, by_alignment, widest_lanes
from rushlight.kernels.formulas import Described
from rushlight.kernels.indices import COMBINE
from rushlight.kernels.operands import Port, Stream, adapted, ceiling, divide
from rushlight.runtime import dtypes
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Axis, Layout
from rushlight.runtime.storage import Storage

CHUNK = 32
_AT_ONCE = 4  # loads that a thread has under way


def fold_into(
    total: Variable, combine: Callable[[Value, Value], Value], load: Callable[[Value], Value], start: Value, stop: Value
) -> None:
    """Combine the values at a range of positions, in order."""
    whole = start + (at_least(stop - start, 0) & -_AT_ONCE)
    for position in loop(start, whole, _AT_ONCE):
        total.value = functools.reduce(combine, [load(position + step) for step in range(_AT_ONCE)], total.value)
    for position in loop(whole, stop):
        total.value = combine(total.value, load(position))


@gpu_kernel
def fold_runs(
    entries: Index,
    width: Index,
    slots: Index,
    unit: Index,
    reach: Index,
    arguments: Arguments,
    *,
    combine: Callable[[Value, Value], Value],
    streams: tuple[Stream, ...],
    key: Type,
    ranks: tuple[int, int],
    ordered: bool,
    chosen: bool,
    weighted: bool,
    lanes: int,
) -> None:
    entry_axes, features = Axes(arguments, ranks[0], 1), Axes(arguments, ranks[1], 2)
    target, values = (Port(stream, arguments) for stream in streams)
    order, sources, weights, keys, rest_keys, rest = (
        arguments.pointer(type) for type in (int64, int64, streams[1].type, key, key, streams[0].type.computed)
    )
    chunk, column = divide(grid_thread() * lanes, width)
    start, span, (into, origin), strides = chunk * CHUNK, Span(0, lanes), features.offsets(column), features.strides[0]

    def key_at(position: Value, exists: Value) -> Value:
        return select(exists, keys.gather(position, exists).to(int64), slots)

    def value_at(position: Value) -> Value:
        entry = order[position] if ordered else position
        value = values.load(origin + entry_axes.offsets(sources[entry] if chosen else entry)[0], strides[1], span)
        return value * weights[entry] if weighted else value

    with when(start < entries):
        begin, stop, first = Variable(start), at_most(start + CHUNK, entries), keys[start].to(int64)
        continues, is_far = (key_at(start - back, start >= back) == first for back in (1, reach + 1))
        rest_keys.scatter(chunk, select(is_far, first, slots), (column == 0) & (entries > CHUNK + reach))
        for _ in repeat_while(lambda: begin.value < stop):
            own, is_head, end = (
                keys[begin.value].to(int64),
                (begin.value > start) | ~continues,
                Variable(begin.value + 1),
            )
            limit = select(is_head, at_most(start + CHUNK + reach, entries), stop)
            for _ in repeat_while(lambda: (end.value < limit) & (key_at(end.value, end.value < limit) == own)):  # noqa: B023
                end.value += 1
            with when((own != slots) & (is_head | is_far)):
                place, total = own * unit + into, Variable(value_at(begin.value))
                with when(is_head):
                    total.value = combine(target.load(place, strides[0], span), total.value)
                fold_into(total, combine, value_at, begin.value + 1, end.value)
                for is_stored in branches(is_head):
                    if is_stored:
                        target.store(place, strides[0], span, total.value)
                    else:
                        rest[Span(chunk * width + column, lanes)] = total.value
            begin.value = end.value


def _plan_level(
    target: Layout, values: Described, keys: Layout, entries: Sequence[Axis], features: Sequence[Axis], slots: int,
    unit: int, combine: str, reach: int, **flags: bool,
) -> Run:  # fmt: skip
    """The run takes the target, values, order, sources, weights and keys."""
    element, width, chunks = (
        target.dtype.element,
        math.prod(each.size for each in features),
        ceiling(keys.numel, CHUNK),
    )
    streams = [Stream.of(each, features[0], number, element) for number, each in enumerate((target, values))]
    others = [*features[1:], Axis(slots, (unit, 0)), *(Axis(each.size, (0, *each.strides)) for each in entries)]
    words = keys.numel, width, slots, unit, reach, *axes_words(entries), *axes_words(features)
    fixed: dict[str, Any] = {
        "combine": COMBINE[combine],
        "streams": tuple(streams),
        "key": keys.dtype.element,
        "ranks": (len(entries), len(features)),
        **flags,
    }

    def planner(lanes: int) -> Run:
        run = prepare(fold_runs, target.device, blocks_for(chunks * width // lanes), *words, lanes=lanes, **fixed)
        return adapted(run, [*streams, *[Stream(int64, "broadcast")] * 6])

    lanes = widest_lanes(streams, others)
    first = by_alignment(planner, 1 if features[0].size % lanes else lanes, streams)
    if keys.numel <= CHUNK + reach:
        return lambda *arguments: first(*arguments, 0, 0)
    rest, rest_keys = target.new((chunks, width), dtypes.BY_NAME[element.computed.name]), keys.new((chunks,))
    steps = itertools.accumulate((each.size for each in features), operator.mul, initial=1)
    packed = [Axis(each.size, (each.strides[0], step)) for each, step in zip(features, steps)]
    second = _plan_level(
        target,
        rest,
        rest_keys,
        [Axis(chunks, (width,))],
        packed,
        slots,
        unit,
        combine,
        CHUNK,
        **dict.fromkeys(flags, False),
    )

    def run(target: int, *arguments: Any) -> int | None:
        buffers = [Storage.on(each.device, each.nbytes) for each in (rest_keys, rest)]
        first(target, *arguments, buffers[0].address, buffers[1].address)
        return second(target, buffers[1].address, 0, 0, 0, buffers[0].address)

    return run


def plan(
    target: Layout, values: Described, keys: Layout, entries: Sequence[Axis], features: Sequence[Axis], slots: int,
    unit: int, combine: str, reach: int, chosen: bool = False, weighted: bool = False,
) -> Run:  # fmt: skip
    """Combine each entry's values into the target at `key * unit`, unless its key is `slots`.

    `keys` is from `sort.keys_below(slots)`, and its rows have no targets in common. `entries` has the values' strides,
    and `features` the target's and the values'. An entry's values are those of its source if they are `chosen`. Up to
    `reach` entries of a target, a multiple of `CHUNK`, meet one by one. The run takes the target, values, sources,
    weights and keys.
    """
    order = sort.plan_keys(keys, slots)
    fold = _plan_level(
        target,
        values,
        keys,
        entries,
        features,
        slots,
        unit,
        combine,
        reach,
        ordered=True,
        chosen=chosen,
        weighted=weighted,
    )

    def run(target: int, values: Any, sources: int | None, weights: int | None, unsorted: int) -> int | None:
        buffer = Storage.on(keys.device, 8 * keys.numel + keys.nbytes)
        places, in_order = buffer.address, buffer.address + 8 * keys.numel
        return order(places, in_order, unsorted) or fold(target, values, places, sources, weights, in_order)

    return run
