"""Subscripts, gathering and scattering."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy

import rushlight
from rushlight import int64
from rushlight.core.trees import leaves
from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.graphs import Wire, as_wire, constant, full, graph, needs_opset, positions, where
from rushlight.onnx.exporting.rules.creation import from_data
from rushlight.onnx.exporting.rules.shapes import move, sliced
from rushlight.onnx.exporting.rules.table import RULES, number, promoted, rule

_MASKS = (rushlight.bool, rushlight.uint8)
_REDUCTIONS = {
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "mul",
    "prod": "mul",
    "amax": "max",
    "amin": "min",
}


def numbered(shape: Sequence[Any]) -> Wire:
    """Each element's position. Any view or subscript of it tells which elements that picks."""
    return positions(math.prod(shape)).reshape(*shape)


def scatter_elements(input: Wire, dim: int, index: Wire, source: Any, reduction: str = "none") -> Wire:
    source = as_wire(source, input.dtype)
    if reduction in ("max", "min"):
        needs_opset(18, "scattering the largest or smallest value")
    for axis, size in enumerate(index.shape if source.ndim else ()):
        source = source.narrow(axis, 0, size)
    operands = index.to(int64), source.expand(*index.shape)
    return input.apply("ScatterElements", *operands, axis=input.axis(dim), reduction=reduction)


def scattered(input: Wire, places: Wire, values: Any, reduction: str = "none") -> Wire:
    """`input` with values at the places that `numbered` gives."""
    values = as_wire(values, input.dtype)
    values = values.reshape(*values.shape[max(values.ndim - places.ndim, 0) :]).expand(*places.shape)
    return scatter_elements(input.flatten(), 0, places.flatten(), values.flatten(), reduction).reshape(*input.shape)


@rule("nonzero", "argwhere")
def nonzero(input: Wire, *, as_tuple: bool = False) -> Any:
    mask = (input if input.ndim else input.reshape(1)).to(rushlight.bool)
    found = mask.apply("NonZero", dtype=int64, shape=[mask.ndim, None])
    return [found.take(0, axis) for axis in range(mask.ndim)] if as_tuple else found.transpose()


def _is_mask(entry: Any) -> bool:
    return isinstance(entry, Wire) and entry.dtype in _MASKS


def _entries(subscript: Any) -> list[Any]:
    nested = (slice, Wire, list, tuple, type(None), type(...))
    is_many = isinstance(subscript, list) and len(subscript) < 32 and any(isinstance(x, nested) for x in subscript)
    entries = []
    for entry in subscript if isinstance(subscript, tuple) or is_many else [subscript]:
        entry = entry.tolist() if isinstance(entry, (numpy.ndarray, numpy.generic)) else entry
        if isinstance(entry, (list, tuple, range)):
            is_mask = bool(entry) and all(isinstance(each, bool) for each in leaves(entry))
            entry = from_data(list(entry), rushlight.bool if is_mask else int64)
        if isinstance(entry, bool) or (_is_mask(entry) and not entry.ndim):
            raise OnnxExporterError("a single bool as a subscript has no translation to ONNX")
        entries.append(entry)
    return entries


def _wrapped(index: Wire, size: Any) -> Wire:
    """Counted from the front. One that is out of range is sent far out, so that it cannot land in another row."""
    return where((index >= size) | (index < -size), 1 << 40, where(index < 0, index + size, index))


@rule("__getitem__")
def subscripted(input: Wire, subscript: Any) -> Wire:
    entries = _entries(subscript)
    spare = input.ndim - sum(each.ndim if _is_mask(each) else each is not None and each is not ... for each in entries)
    dim, indices = 0, dict[int, Wire]()
    for entry in entries:
        if entry is ...:
            dim, spare = dim + spare, 0
        elif entry is None or isinstance(entry, slice):
            input, dim = input.unsqueeze(dim) if entry is None else sliced(input, dim, entry), dim + 1
        elif isinstance(entry, Wire) and entry.ndim:
            for index in nonzero(entry, as_tuple=True) if _is_mask(entry) else [entry.to(int64)]:
                indices[dim], dim = index, dim + 1
        else:
            input = input.take(dim, entry)
    if len(indices) < 2:
        return input.take(*indices.popitem()) if indices else input
    (first, flat), *others = [(dim, _wrapped(index, input.shape[dim])) for dim, index in indices.items()]
    for dim, index in others:
        flat = flat * input.shape[dim] + index
    start = first if others[-1][0] - first == len(others) else 0
    moved = move(input, list(indices), range(start, start + len(indices)))
    shape, stop = moved.shape, start + len(indices)
    return moved.reshape(*shape[:start], math.prod(shape[start:stop]), *shape[stop:]).take(start, flat)


@rule("__setitem__")
def _assigned(input: Wire, subscript: Any, value: Any) -> Wire:
    if isinstance(value, (list, tuple, numpy.ndarray)):
        value = from_data(value, input.dtype)
    if _is_mask(subscript) and not (isinstance(value, Wire) and value.ndim):
        return where(
            subscript.reshape(*subscript.shape, *[1] * (input.ndim - subscript.ndim)), value, input, input.dtype
        )
    return scattered(input, subscripted(numbered(input.shape), subscript), value)


@rule()
def index_put(input: Wire, indices: Sequence[Any], values: Wire, accumulate: bool) -> Wire:
    places = subscripted(numbered(input.shape), tuple(slice(None) if each is None else each for each in indices))
    return scattered(input, places, values, "add" if accumulate else "none")


@rule("copy", "fill", "zero")
def _overwritten(input: Wire, source: Any = 0, non_blocking: bool = False) -> Wire:
    source = as_wire(source, input.dtype)
    return source.reshape(*source.shape[max(source.ndim - input.ndim, 0) :]).expand(*input.shape)


@rule()
def gather(input: Wire, dim: int, index: Wire, *, sparse_grad: bool = False) -> Wire:
    return input.apply("GatherElements", index.to(int64), axis=input.axis(dim), shape=index.shape)


@rule()
def take_along_dim(input: Wire, index: Wire, dim: int | None) -> Wire:
    if dim is None:
        return input.flatten().take(0, index.flatten())
    shape, axis = list(sizes.broadcast(input.resized(dim, 1), index.resized(dim, 1))), input.axis(dim)
    input, index = (each.expand(*shape[:axis], each.shape[axis], *shape[axis + 1 :]) for each in (input, index))
    return gather(input, dim, index)


@rule()
def scatter(input: Wire, dim: int, index: Wire, source: Any, *, value: Any, reduce: str | None) -> Wire:
    return scatter_elements(
        input, dim, index, value if source is None else source, _REDUCTIONS.get(reduce or "", "none")
    )


@rule()
def scatter_reduce(input: Wire, dim: int, index: Wire, source: Wire, reduce: str, *, include_self: bool) -> Wire:
    if not include_self:
        limits: Any = (rushlight.finfo if input.dtype.is_floating_point else rushlight.iinfo)(input.dtype)
        lowest, highest = (-math.inf, math.inf) if input.dtype.is_floating_point else (limits.min, limits.max)
        input = scatter_elements(input, dim, index, {"prod": 1, "amax": lowest, "amin": highest}.get(reduce, 0))
    total = scatter_elements(input, dim, index, source, _REDUCTIONS[reduce])
    if reduce != "mean":
        return total
    counts = scatter_elements(full(input.shape, int(include_self), input.dtype), dim, index, 1, "add")
    return RULES["true_divide" if input.dtype.is_floating_point else "floor_divide"](
        total, where(counts > 0, counts, 1)
    )


def spread(input: Wire, dim: int, index: Wire) -> Wire:
    """An index of slices, as one of elements."""
    count = index.numel
    return index.reshape(count, *[1] * (input.ndim - 1 - input.axis(dim))).expand(*input.resized(dim, count))


@rule()
def index_add(input: Wire, dim: int, index: Wire, source: Wire, *, alpha: Any = 1) -> Wire:
    return scatter_elements(input, dim, spread(input, dim, index), source if alpha == 1 else source * alpha, "add")


@rule("index_copy", "index_fill")
def _index_copy(input: Wire, dim: int, index: Wire, source: Any) -> Wire:
    return scatter_elements(input, dim, spread(input, dim, index), source)


@rule()
def masked_select(input: Wire, mask: Wire) -> Wire:
    shape = sizes.broadcast(input.shape, mask.shape)
    return subscripted(input.expand(*shape).flatten(), mask.expand(*shape).flatten())


@rule()
def masked_scatter(input: Wire, mask: Wire, source: Wire) -> Wire:
    input = input.expand(*sizes.broadcast(input.shape, mask.shape))
    places = masked_select(numbered(input.shape), mask)
    return scattered(input, places, source.flatten().narrow(0, 0, places.numel))


@rule("F.embedding")
def look_up(
    input: Wire, weight: Wire, padding: int | None, max_norm: Any, norm_type: float, by_frequency: bool, sparse: bool
) -> Wire:
    if max_norm is not None:
        raise OnnxExporterError("max_norm rewrites the table on each call, which an ONNX graph cannot")
    if weight.is_tracked and (by_frequency or sparse):
        raise OnnxExporterError("sparse and frequency-scaled gradients have no translation to ONNX")
    rows = weight.take(0, input)
    if padding is None or not weight.is_tracked:
        return rows
    return where(input.to(int64).equals(padding % weight.shape[0]).unsqueeze(-1), rows.detach(), rows)


@rule()
def embedding(weight: Wire, indices: Wire, padding: int, by_frequency: bool, sparse: bool) -> Wire:
    return look_up(indices, weight, None if padding < 0 else padding, None, 2, by_frequency, sparse)


@rule("F.embedding_bag")
def _embedding_bag(
    input: Wire,
    weight: Wire,
    offsets: Wire | None,
    max_norm: Any,
    norm_type: float,
    by_frequency: bool,
    mode: str,
    sparse: bool,
    scales: Wire | None,
    include_last_offset: bool,
    padding: int | None,
) -> Wire:
    rows = look_up(input, weight, None, max_norm, norm_type, by_frequency, sparse)
    rows = rows if scales is None else rows * scales.unsqueeze(-1)
    counted = (~input.to(int64).equals(-1 if padding is None else padding % weight.shape[0])).unsqueeze(-1)
    rows = rows if padding is None else where(counted, rows, -math.inf if mode == "max" else 0)
    if offsets is None:
        total, counts = rows.reduce("Max" if mode == "max" else "Sum", [1]), counted.to(rows.dtype).sum(1)
    else:
        zeros = full([input.numel + 1], 0, int64)
        bags = scatter_elements(zeros, 0, offsets, 1, "add").apply("CumSum", constant(0, int64)) - 1
        bags, count = bags.narrow(0, 0, input.numel), offsets.numel
        start = full([count, weight.shape[1]], -math.inf if mode == "max" else 0, rows.dtype)
        total = scatter_elements(start, 0, spread(start, 0, bags), rows, "max" if mode == "max" else "add")
        counts = index_add(full([count, 1], 0, rows.dtype), 0, bags, counted)
        total, counts = (each.narrow(0, 0, count - include_last_offset) for each in (total, counts))
    if mode == "sum":
        return total
    return where(counts > 0, total, 0) if mode == "max" else total / where(counts > 0, counts, 1)


@rule()
def one_hot(input: Wire, classes: Any) -> Wire:
    count = input.reduce("Max", range(input.ndim)) + 1 if classes == -1 else classes
    return input.unsqueeze(-1).equals(positions(number(count)))


@rule("diagonal", "linalg.diagonal")
def diagonal(input: Wire, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Wire:
    input = move(input, (dim1, dim2), (-2, -1))
    *batch, rows, columns = input.shape
    count = sizes.compute(max, sizes.compute(min, rows - max(-offset, 0), columns - max(offset, 0)), 0)
    places = positions(count) * (columns + 1) + (offset if offset >= 0 else -offset * columns)
    return input.reshape(*batch, rows * columns).take(-1, places)


@rule()
def diag_embed(input: Wire, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Wire:
    side = input.shape[-1] + abs(offset)
    zeros = full([*input.shape[:-1], side, side], 0, input.dtype)
    return move(scattered(zeros, diagonal(numbered(zeros.shape), offset, -2, -1), input), (-2, -1), (dim1, dim2))


@rule()
def fill_diagonal(input: Wire, value: Any, wrap: bool) -> Wire:
    if wrap or input.ndim != 2:
        raise OnnxExporterError("only a matrix's own diagonal has a translation to ONNX")
    return scattered(input, diagonal(numbered(input.shape)), value)


def triangle(input: Wire, offset: Any, upper: bool) -> Wire:
    if input.dtype.itemsize < 4:  # which runtimes have no kernel for
        return triangle(input.to(rushlight.float32), offset, upper).to(input.dtype)
    return input.apply("Trilu", as_wire(offset, int64), upper=int(upper))


def windows_along(input: Wire, dim: int, size: Any, step: Any, dilation: int = 1) -> Wire:
    """The dimension becomes two: the windows, and the elements of each."""
    count = (input.shape[dim] - (size - 1) * dilation - 1) // step + 1
    return input.take(dim, positions(count).unsqueeze(1) * step + positions(size) * dilation)


@rule()
def searchsorted(
    boundaries: Wire, input: Any, *, out_int32: bool, right: bool, side: Any = None, sorter: Any = None
) -> Wire:
    dtype = promoted(boundaries, input)
    edges = (boundaries if sorter is None else gather(boundaries, -1, sorter)).to(dtype)
    edges, values = edges.unsqueeze(-2) if edges.ndim > 1 else edges, as_wire(input, dtype).unsqueeze(-1)
    return (~(edges > values if right or side == "right" else edges >= values)).to(int64).sum(-1)


@rule()
def isin(elements: Any, tests: Any, *, assume_unique: bool, invert: bool) -> Wire:
    dtype = promoted(elements, tests)
    counts = as_wire(elements, dtype).unsqueeze(-1).equals(as_wire(tests, dtype).flatten()).to(int64).sum(-1)
    return counts.equals(0) if invert else counts > 0


RULES.update(
    {
        "bucketize": lambda x, boundaries, **options: searchsorted(boundaries, x, **options),
        "diag": lambda x, offset: diag_embed(x, offset) if x.ndim == 1 else diagonal(x, offset),
        "index_reduce": lambda x, dim, index, *rest, **options: scatter_reduce(
            x, dim, spread(x, dim, index), *rest, **options
        ),
        "index_select": lambda x, dim, index: x.take(dim, index.flatten()),
        "select_scatter": lambda x, source, dim, index: scattered(x, numbered(x.shape).take(dim, index), source),
        "slice_scatter": lambda x, source, dim, *part: scattered(
            x, sliced(numbered(x.shape), dim, slice(*part)), source
        ),
        "scatter_add": lambda x, dim, index, source: scatter_elements(x, dim, index, source, "add"),
        "take": lambda x, index: x.flatten().take(0, index),
        "trace": lambda x: diagonal(x).to(graph().result_dtype).sum(0),
        "tril": lambda x, offset: triangle(x, offset, False),
        "triu": lambda x, offset: triangle(x, offset, True),
        "unfold": lambda x, dim, size, step: move(windows_along(x, dim, size, step), x.axis(dim) + 1, -1),
    }
)
