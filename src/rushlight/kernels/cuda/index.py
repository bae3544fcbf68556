"""The generated kernels that read and write through tensors of indices. None follows an index that is out of range.

They walk the shape of the values, as on the CPU. A scatter keeps repeated indices in row-major order in the cheapest
of four ways: integers meet atomically; a thread takes all the entries that could meet, if they are few or threads are
many; the last entry claims a target that is assigned to; and otherwise the entries are sorted by their target.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.codegen import (
    Arguments,
    Index,
    Span,
    Type,
    Value,
    Variable,
    boolean,
    constant,
    int32,
    int64,
    loop,
    report,
    select,
    when,
)
from rushlight.codegen.gpu import atomic, gpu_kernel, grid_thread
from rushlight.kernels.cuda import copy, runs, sort
from rushlight.kernels.cuda.iteration import Axes, axes_words, blocks_for, by_alignment, widest_lanes
from rushlight.kernels.formulas import Described
from rushlight.kernels.indices import COMBINE, resolved
from rushlight.kernels.operands import Port, Stream, adapted, as_bits, divide
from rushlight.runtime import dtypes
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Axis, Layout, collapse, memory_order
from rushlight.runtime.storage import Storage

Extents = Sequence[tuple[int, int]]

SCATTER_CHECKS = False  # so that the host waits only for the check, and not for the scatter too
_ATOMIC = {"add": "add", "maximum": "max", "minimum": "min"}
_FEW_REPEATS, _MANY_THREADS = 32, 1 << 16
_ONE_BY_ONE = 1024  # repeats of an index that round as they do on the CPU. More are added up in groups
_MOST_CLAIMS = 8  # for each value, since all of them must be cleared


class _Operands:
    """The ports, of which the last `indices` are the indices, and the size and stride that each of those picks in."""

    def __init__(self, arguments: Arguments, streams: Sequence[Stream], indices: int, wraps: bool) -> None:
        self.extents, self.wraps = [(arguments.index(), arguments.index()) for _ in range(indices)], wraps
        self.ports = [Port(stream, arguments) for stream in streams]

    def located(self, offsets: Sequence[Value]) -> tuple[Value, Value]:
        """The offset that the indices select, and whether all are in range."""
        offset, valid = constant(0, int64), constant(True, boolean)
        for (size, stride), port, at in zip(self.extents[::-1], self.ports[::-1], offsets[::-1]):
            position, is_in_range = resolved(port.pointer[at], size, self.wraps)
            offset, valid = offset + position * stride, valid & is_in_range
        return offset, valid


@gpu_kernel
def gather(
    size: Index,
    arguments: Arguments,
    *,
    streams: tuple[Stream, ...],
    ranks: tuple[int],
    wraps: bool,
    reports: bool,
    lanes: int,
) -> None:
    axes, operands = Axes(arguments, ranks[0], len(streams)), _Operands(arguments, streams, len(streams) - 2, wraps)
    (values, indexed, *_), strides, span = operands.ports, axes.strides[0], Span(0, lanes)
    with when(grid_thread() * lanes < size):
        offsets = axes.offsets(grid_thread() * lanes)
        offset, valid = operands.located(offsets)
        found = Variable(constant(0, streams[0].type, lanes))
        with when(valid):
            found.value = indexed.load(offsets[1] + offset, strides[1], span)
        values.store(offsets[0], strides[0], span, found.value)
        if reports:
            report(~valid)


@gpu_kernel
def check(size: Index, arguments: Arguments, *, streams: tuple[Stream, ...], rank: int, wraps: bool) -> None:
    axes, operands = Axes(arguments, rank, len(streams)), _Operands(arguments, streams, len(streams), wraps)
    with when(grid_thread() < size):
        report(~operands.located(axes.offsets(grid_thread()))[1])


@gpu_kernel
def scatter(
    size: Index,
    repeats: Index,
    arguments: Arguments,
    *,
    streams: tuple[Stream, ...],
    ranks: tuple[int, int],
    wraps: bool,
    combine: Callable[[Value, Value], Value] | str,
    lanes: int,
) -> None:
    """A thread takes one step of the first loops, and all of the second. `combine` may name an atomic operation."""
    own, repeated = (Axes(arguments, rank, len(streams)) for rank in ranks)
    operands, strides, span = _Operands(arguments, streams, len(streams) - 2, wraps), own.strides[0], Span(0, lanes)
    indexed, values, *_ = operands.ports
    with when(grid_thread() * lanes < size):
        starts = own.offsets(grid_thread() * lanes)
        for number in loop(repeats):
            offsets = [a + b for a, b in zip(starts, repeated.offsets(number))]
            offset, valid = operands.located(offsets)
            with when(valid):
                place, new = offsets[0] + offset, values.load(offsets[1], strides[1], span)
                if isinstance(combine, str):
                    atomic(combine, indexed.pointer + place, new)
                else:
                    indexed.store(place, strides[0], span, combine(indexed.load(place, strides[0], span), new))


@gpu_kernel
def find_keys(
    size: Index,
    slots: Index,
    arguments: Arguments,
    *,
    streams: tuple[Stream, ...],
    rank: int,
    wraps: bool,
    claims: bool,
) -> None:
    """The first port takes each entry's slot; or, if entries make `claims`, the last entry of each slot."""
    axes, operands = Axes(arguments, rank, len(streams)), _Operands(arguments, streams, len(streams) - 1, wraps)
    with when(grid_thread() < size):
        offsets = axes.offsets(grid_thread())
        offset, valid = operands.located(offsets)
        if claims:
            with when(valid):
                atomic("max", operands.ports[0].pointer + (offsets[0] + offset), grid_thread())
        else:
            operands.ports[0].pointer[grid_thread()] = select(valid, offsets[0] + offset, slots)


@gpu_kernel
def assign_claimed(
    size: Index, width: Index, unit: Index, arguments: Arguments,
    *, streams: tuple[Stream, ...], ranks: tuple[int, int], wraps: bool, claim: Type, lanes: int,
) -> None:  # fmt: skip
    features, entries = (Axes(arguments, rank, len(streams)) for rank in ranks)
    operands, claims = _Operands(arguments, streams, len(streams) - 2, wraps), arguments.pointer(claim)
    (indexed, values, *_), strides, span = operands.ports, features.strides[0], Span(0, lanes)
    with when(grid_thread() * lanes < size):
        entry, column = divide(grid_thread() * lanes, width)
        offsets, (into, origin, *_) = entries.offsets(entry), features.offsets(column)
        offset, valid = operands.located(offsets)
        slot = offsets[0] + offset
        with when(valid & (claims.gather(slot, valid).to(int64) == entry)):
            indexed.store(slot * unit + into, strides[0], span, values.load(offsets[1] + origin, strides[1], span))


def _strides(shape: Sequence[int], operands: Sequence[Described]) -> list[Sequence[int]]:
    return [each.strides_for(shape) if isinstance(each, Layout) else (0,) * len(shape) for each in operands]


def _size(axes: Sequence[Axis]) -> int:
    return math.prod(each.size for each in axes)


def _words(loops: Sequence[Sequence[Axis]], extents: Extents) -> list[int]:
    return [*(word for each in loops for word in axes_words(each)), *(number for each in extents for number in each)]


def _index_streams(indices: Sequence[Described]) -> list[Stream]:
    """Indices are read one at a time, whatever their strides."""
    return [Stream(each.dtype.element, "broadcast") for each in indices if isinstance(each, Layout)]


def _plan_moves(
    kernel: Any, sizes: Sequence[int], operands: Sequence[Any], loops: Sequence[Sequence[Axis]], extents: Extents,
    jumps: Sequence[Axis] | None, **fixed: Any,
) -> Run:  # fmt: skip
    """A thread for each vector of the first size. `jumps` are all the steps between vectors, or None to use none."""
    inner, element = loops[0][0], operands[0].dtype.element
    streams = [Stream.of(each, inner, number, element) for number, each in enumerate(operands[:2])]
    streams += _index_streams(operands[2:])
    lanes = 1 if jumps is None or any(inner.strides[2:]) else widest_lanes(streams, jumps)
    fixed.update(streams=tuple(streams), ranks=tuple(map(len, loops)))

    def planner(lanes: int) -> Run:
        blocks = blocks_for(sizes[0] // lanes)
        run = prepare(kernel, operands[0].device, blocks, *sizes, *_words(loops, extents), **fixed, lanes=lanes)
        return adapted(run, [*streams, Stream(int64, "broadcast")])

    return by_alignment(planner, 1 if inner.size % lanes else lanes, streams)


def plan_gather(
    values: Layout, indexed: Layout, indices: Sequence[Layout], extents: Extents, wraps: bool, checked: bool
) -> Run:
    """All the layouts broadcast to the values' shape. `extents` gives the size and stride that each index addresses."""
    operands = [as_bits(values), as_bits(indexed), *indices]
    axes = collapse(values.shape, _strides(values.shape, operands), values.order())
    jumps = [*axes[1:], *(Axis(size, (0, stride)) for size, stride in extents)]
    return _plan_moves(gather, [values.numel], operands, [axes], extents, jumps, wraps=wraps, reports=not checked)


def plan_check(shape: Sequence[int], indices: Sequence[Layout], extents: Extents, wraps: bool) -> Run:
    """Only look for an index out of range."""
    strides = _strides(shape, indices)
    axes = collapse(shape, strides, [dim for dim in memory_order(shape, strides) if any(each[dim] for each in strides)])
    fixed: dict[str, Any] = {"streams": tuple(_index_streams(indices)), "rank": len(axes), "wraps": wraps}
    return prepare(check, indices[0].device, blocks_for(_size(axes)), _size(axes), *_words([axes], extents), **fixed)


def plan_scatter(
    shape: Sequence[int],
    indexed: Layout,
    values: Described,
    indices: Sequence[Layout],
    extents: Extents,
    wraps: bool,
    combine: str,
) -> Run:
    """Combine each value into the element it addresses. Repeats meet in row-major order, so the last one wins."""
    if combine == "assign" and isinstance(values, Layout):
        indexed, values = as_bits(indexed), as_bits(values)
    operands = [indexed, values, *indices]
    strides = _strides(shape, operands)
    order = memory_order(shape, [*strides[1:], strides[0]])
    is_atomic = combine in _ATOMIC and indexed.dtype.element in (int32, int64)
    repeated = [] if is_atomic else [dim for dim in range(len(shape)) if not strides[0][dim]]
    loops = [collapse(shape, strides, dims) for dims in ([dim for dim in order if dim not in repeated], repeated)]
    if _size(loops[1]) > _FEW_REPEATS and _size(loops[0]) < _MANY_THREADS:
        return _plan_by_target(shape, operands, extents, wraps, combine)
    jumps = [*loops[0][1:], *loops[1], *(Axis(size, (stride, 0)) for size, stride in extents)]
    return _plan_moves(
        scatter, [_size(each) for each in loops], operands, loops, extents, None if is_atomic else jumps, wraps=wraps,
        combine=_ATOMIC[combine] if is_atomic else COMBINE[combine],
    )  # fmt: skip


def _plan_by_target(shape: Sequence[int], operands: Sequence[Any], extents: Extents, wraps: bool, combine: str) -> Run:
    """An entry is a place among the indices, its features are the values that go with it, and a slot is its target."""
    (indexed, values, *indices), strides = operands, _strides(shape, operands)
    repeated = [dim for dim in range(len(shape)) if not strides[0][dim]]
    apart = [dim for dim in range(len(shape)) if strides[0][dim] and any(each[dim] for each in strides[2:])]
    features = collapse(shape, strides, [dim for dim in indexed.order() if dim not in repeated + apart])
    steps = [*((shape[dim], strides[0][dim]) for dim in apart), *extents]
    unit = math.gcd(*(stride for size, stride in steps if size > 1)) or _size(features)
    slots = 1 + sum(max(size - 1, 0) * stride for size, stride in steps) // unit
    entries = collapse(shape, [[stride // unit for stride in strides[0]], *strides[1:]], apart + repeated)
    extents, count = [(size, stride // unit) for size, stride in extents], _size(entries)
    if claims := combine == "assign" and slots <= _MOST_CLAIMS * math.prod(shape):
        keys = indexed.new((slots,), dtypes.int32 if count <= int32.highest else dtypes.int64)
    else:
        keys = sort.keys_below(slots, indexed, [math.prod(shape[dim] for dim in dims) for dims in (apart, repeated)])
    find = prepare(
        find_keys, indexed.device, blocks_for(count), count, slots,
        *_words([[Axis(size, (each[0], *each[2:])) for size, each in entries]], extents),
        streams=tuple(_index_streams([keys, *indices])), rank=len(entries), wraps=wraps, claims=claims,
    )  # fmt: skip
    if claims:
        jumps = [*features[1:], Axis(slots, (unit, 0)), *(Axis(size, (0, each[1])) for size, each in entries)]
        sizes, clear = (math.prod(shape), _size(features), unit), copy.plan(keys, int)
        assign = _plan_moves(
            assign_claimed, sizes, operands, [features, entries], extents, jumps, wraps=wraps, claim=keys.dtype.element
        )
    else:
        loops = [Axis(size, each[1:2]) for size, each in entries], [Axis(size, each[:2]) for size, each in features]
        fold = runs.plan(indexed, values, keys, *loops, slots, unit, combine, _ONE_BY_ONE)

    def run(target: int, values: Any, *indices: int) -> int | None:
        buffer = Storage.on(keys.device, keys.nbytes)
        if claims:
            clear(buffer.address, -1)
        find(buffer.address, *indices)
        return (
            assign(target, values, *indices, buffer.address) if claims else fold(target, values, 0, 0, buffer.address)
        )

    return run
