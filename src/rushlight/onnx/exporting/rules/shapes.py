"""Views, joining and splitting, repeating and padding."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import int64
from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.graphs import (
    Wire,
    as_wire,
    concatenate,
    emit_many,
    graph,
    positions,
    remainder,
    vector,
)
from rushlight.onnx.exporting.rules.table import RULES, listed, number, rule

_END = (1 << 63) - 1


def _resolved(own: Sequence[Any], wanted: Sequence[Any]) -> list[Any]:
    """Sizes with the product of `own`, and none of them -1."""
    left, known = list(own), []
    for size in wanted:
        if size in left and size != 0:
            left.remove(size)
        elif size != -1:
            known.append(size)
    total, part = math.prod(left), math.prod(known)
    if -1 not in wanted:
        sizes.unified(total, part)
    return [total // part if size == -1 else size for size in wanted]


@rule("reshape", "view", "view_copy")
def _reshape(input: Wire, *shape: Any, **named: Any) -> Wire:
    if named.get("dtype") or any(isinstance(each, rushlight.dtype) for each in shape):
        raise OnnxExporterError("ONNX cannot read the same bytes as another dtype")
    return input.reshape(*_resolved(input.shape, listed(*shape, *named.values())))


@rule()
def flatten(input: Wire, start: int = 0, end: int = -1) -> Wire:
    start, stop = input.axis(start), input.axis(end) + 1
    return input.reshape(*input.shape[:start], math.prod(input.shape[start:stop]), *input.shape[stop:])


@rule()
def unflatten(input: Wire, dim: int, shape: Any) -> Wire:
    return input.reshape(*input.resized(dim, *_resolved([input.shape[dim]], listed(shape))))


@rule()
def squeeze(input: Wire, *dims: Any, dim: Any) -> Wire:
    chosen = [input.axis(each) for each in listed(*dims, dim)] or range(input.ndim)
    kept = []
    for axis, size in enumerate(input.shape):
        if axis not in chosen or not graph().branch(sizes.compute(operator.eq, size, 1)):
            kept.append(size)
    return input.reshape(*kept)


@rule("movedim")
def move(input: Wire, source: Any, destination: Any) -> Wire:
    placed = {input.axis(place): input.axis(dim) for dim, place in zip(listed(source), listed(destination))}
    others = (dim for dim in range(input.ndim) if dim not in placed.values())
    return input.permute(*[placed[dim] if dim in placed else next(others) for dim in range(input.ndim)])


@rule("expand", "broadcast_to")
def _expand(input: Wire, *shape: Any, size: Any = None) -> Wire:
    wanted = listed(*shape, size)
    return input.expand(*[input.shape[axis] if n == -1 else n for axis, n in enumerate(wanted, -len(wanted))])


@rule()
def broadcast_tensors(*tensors: Any) -> list[Wire]:
    wires = _wires(tensors)
    return [each.expand(*sizes.broadcast(*[each.shape for each in wires])) for each in wires]


def _wires(given: Sequence[Any]) -> Sequence[Wire]:
    return given[0] if isinstance(given[0], (tuple, list)) else given


def _at_least(rank: int, *tensors: Any) -> list[Wire]:
    results = []
    for wire in _wires(tensors):
        for dim in (0, 0, 2)[wire.ndim : rank]:
            wire = wire.unsqueeze(dim)
        results.append(wire)
    return results


@rule()
def cat(tensors: Sequence[Wire], dim: int) -> Wire:
    kept = [each for each in tensors if each.shape != (0,)] or tensors
    return concatenate([each.to(graph().result_dtype) for each in kept], dim)


@rule()
def narrow(input: Wire, dim: int, start: Any, length: Any) -> Wire:
    start = number(start)
    return input.narrow(dim, start if sizes.bounds(start)[0] >= 0 else start % input.shape[dim], number(length))


def sliced(input: Wire, dim: int, part: slice) -> Wire:
    size, step = input.shape[dim], 1 if part.step is None else operator.index(number(part.step))
    given = [0 if part.start is None else number(part.start), _END if part.stop is None else number(part.stop)]
    ends: list[Any] = []
    for end in given:
        low, high = sizes.bounds(end)
        if end == _END or low >= 0:
            ends.append(size if end == _END else sizes.compute(min, end, size))
        else:
            ends.append(sizes.compute(max, size + end, 0) if high < 0 else None)
    length = None if None in ends else (sizes.compute(max, ends[1] - ends[0], 0) + step - 1) // step
    if length == size and step == 1:
        return input
    bounds = [vector([each]) for each in (*given, input.axis(dim), step)]
    notes = (input.axis(dim), ends[0]) if step == 1 and length is not None else None
    return input.apply("Slice", *bounds, shape=input.resized(dim, length), notes=notes)


def pieces(input: Wire, lengths: Sequence[Any], dim: int) -> list[Wire]:
    sizes.unified(sum(lengths), input.shape[dim])
    if len(lengths) == 1:
        return [input]
    results = [(input.dtype, input.resized(dim, each)) for each in lengths]
    return emit_many("Split", [input, vector(lengths)], results, axis=input.axis(dim))


@rule("split", "split_with_sizes", "unsafe_split")
def split(input: Wire, length: Any, dim: int) -> list[Wire]:
    if isinstance(length, (tuple, list)):
        return pieces(input, listed(length), dim)
    size, length, count = input.shape[dim], number(length), graph().result_count
    if isinstance(length, int):
        operator.index(size)  # the number of pieces follows it
    graph().require(sizes.compute(operator.eq, (size + length - 1) // length if size != 0 else count, count))
    return pieces(input, [length] * (count - 1) + [size - length * (count - 1)], dim)


@rule("chunk", "unsafe_chunk")
def chunk(input: Wire, chunks: int, dim: int) -> list[Wire]:
    return split(input, (input.shape[dim] + chunks - 1) // chunks, dim)


@rule()
def unbind(input: Wire, dim: int) -> list[Wire]:
    return [each.squeeze(dim) for each in pieces(input, [1] * operator.index(input.shape[dim]), dim)]


@rule()
def tensor_split(input: Wire, cuts: Any, dim: int, *, sections: Any = None, indices: Any = None) -> list[Wire]:
    cuts = next(each for each in (cuts, sections, indices) if each is not None)
    if not isinstance(cuts, (tuple, list, range)):
        size, count = input.shape[dim], operator.index(number(cuts))
        cuts = [n * (size // count) + sizes.compute(min, n, size % count) for n in range(1, count)]
    return [sliced(input, dim, slice(*ends)) for ends in itertools.pairwise([None, *cuts, None])]


@rule()
def flip(input: Wire, *axes: Any, dims: Any = None) -> Wire:
    chosen = [input.axis(each) for each in listed(*axes, dims)]
    if not (chosen and input.ndim):
        return input
    starts, ends = [-1] * len(chosen), [-_END] * len(chosen)
    return input.apply("Slice", *map(vector, (starts, ends, chosen, starts)))


@rule()
def rot90(input: Wire, turns: int, dims: Any) -> Wire:
    if turns % 2:
        return flip(input, dims[1 if turns % 4 == 1 else 0]).transpose(*dims)
    return flip(input, dims) if turns % 4 else input


@rule()
def roll(input: Wire, shifts: Any, dims: Any) -> Wire:
    if not listed(dims):
        return roll(input.flatten(), shifts, 0).reshape(*input.shape)
    for shift, dim in zip(listed(shifts), listed(dims)):
        size = input.shape[dim]
        input = concatenate(pieces(input, [size - shift % size, shift % size], dim)[::-1], dim)
    return input


@rule("repeat", "tile")
def _repeat(input: Wire, *counts: Any, **named: Any) -> Wire:
    given = listed(*counts, *named.values())
    given = [1] * (input.ndim - len(given)) + given
    input = input.reshape(*[1] * (len(given) - input.ndim), *input.shape)
    return input.apply("Tile", vector(given), shape=map(operator.mul, input.shape, given)) if given else input


@rule()
def repeat_interleave(input: Wire, repeats: Any, dim: int | None, *, output_size: Any = None) -> Wire:
    if repeats is None:
        input, repeats = positions(input.numel), input
    input, axis = (input.flatten(), 0) if dim is None else (input, input.axis(dim))
    size = input.shape[axis]
    if isinstance(repeats, Wire) and repeats.numel != 1:
        ends = repeats.to(int64).apply("CumSum", as_wire(0, int64))
        places = positions(number(ends.take(0, -1)) if output_size is None else output_size)
        return input.take(axis, (places.unsqueeze(1) >= ends).to(int64).sum(1))
    count = number(repeats)
    return (
        input.unsqueeze(axis + 1).expand(*input.resized(axis, size, count)).reshape(*input.resized(axis, size * count))
    )


def padded(input: Wire, before: Sequence[Any], after: Sequence[Any], value: Any = 0, mode: str = "constant") -> Wire:
    """The amounts are for the last dimensions."""
    if all(each == 0 for each in (*before, *after)):
        return input
    before, after = ([0] * (input.ndim - len(each)) + list(each) for each in (before, after))
    filler = [as_wire(value, input.dtype).reshape()] if mode == "constant" else []
    shape = map(sum, zip(before, input.shape, after))
    notes = (before, after) if filler else None
    return input.apply("Pad", vector([*before, *after]), *filler, mode=mode, shape=shape, notes=notes)


@rule()
def pad(input: Wire, amounts: Any, mode: str, value: Any) -> Wire:
    before, after = (listed(amounts)[side::2][::-1] for side in (0, 1))
    if mode != "constant" and any(isinstance(each, int) and each < 0 for each in (*before, *after)):
        raise OnnxExporterError(f"ONNX does not agree on negative amounts in {mode} mode")
    if mode != "circular":
        return padded(input, before, after, 0 if value is None else value, {"replicate": "edge"}.get(mode, mode))
    for dim, (first, last) in enumerate(zip(before, after), -len(before)):
        input = input.take(dim, remainder(positions(first + input.shape[dim] + last) - first, input.shape[dim]))
    return input


@rule()
def pixel_shuffle(input: Wire, factor: int) -> Wire:
    *batch, channels, height, width = input.shape
    parts = input.reshape(math.prod(batch), channels // factor**2, factor, factor, height, width)
    return parts.permute(0, 1, 4, 2, 5, 3).reshape(*batch, channels // factor**2, height * factor, width * factor)


@rule()
def pixel_unshuffle(input: Wire, factor: int) -> Wire:
    *batch, channels, height, width = input.shape
    parts = input.reshape(math.prod(batch), channels, height // factor, factor, width // factor, factor)
    return parts.permute(0, 1, 3, 5, 2, 4).reshape(*batch, channels * factor**2, height // factor, width // factor)


@rule()
def meshgrid(*tensors: Any, indexing: str | None) -> list[Wire]:
    wires = _wires(tensors)
    axes = [1, 0, *range(2, len(wires))] if indexing == "xy" and len(wires) > 1 else range(len(wires))
    shape = [wires[axis].numel for axis in axes]
    return [each.reshape(each.numel, *[1] * (len(axes) - 1 - axis)).expand(*shape) for each, axis in zip(wires, axes)]


RULES.update(
    {
        "adjoint": Wire.transpose,
        "atleast_1d": lambda *tensors: _at_least(1, *tensors),
        "atleast_2d": lambda *tensors: _at_least(2, *tensors),
        "atleast_3d": lambda *tensors: _at_least(3, *tensors),
        "channel_shuffle": lambda x, groups: unflatten(x, 1, (groups, -1)).transpose(1, 2).reshape(*x.shape),
        "column_stack": lambda tensors: cat([x.reshape(x.numel, 1) if x.ndim < 2 else x for x in tensors], 1),
        "constant_pad_nd": lambda x, amounts, value: pad(x, amounts, "constant", value),
        "dsplit": lambda x, cuts: tensor_split(x, cuts, 2),
        "dstack": lambda tensors: cat(_at_least(3, tensors), 2),
        "expand_as": lambda x, other: x.expand(*other.shape),
        "fliplr": lambda x: flip(x, 1),
        "flipud": lambda x: flip(x, 0),
        "hsplit": lambda x, cuts: tensor_split(x, cuts, int(x.ndim > 1)),
        "hstack": lambda tensors: cat(_at_least(1, tensors), int(tensors[0].ndim > 1)),
        "permute": lambda x, *order, dims: x.permute(*listed(*order, dims)),
        "ravel": Wire.flatten,
        "reshape_as": lambda x, other: _reshape(x, other.shape),
        "select": Wire.take,
        "stack": lambda tensors, dim: cat([each.unsqueeze(dim) for each in tensors], dim),
        "swapaxes": Wire.transpose,
        "t": lambda x: x.transpose(0, -1),
        "transpose": Wire.transpose,
        "unsqueeze": Wire.unsqueeze,
        "view_as": lambda x, other: _reshape(x, other.shape),
        "vsplit": lambda x, cuts: tensor_split(x, cuts, 0),
        "vstack": lambda tensors: cat(_at_least(2, tensors), 0),
    }
)
