"""Operators that read or write at given indices, which may count from the end."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.onnx.importing.rules import Number, Operand, chosen, rule

_COMBINATIONS = {"none": None, "add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def _wrapped(indices: Tensor, size: Any) -> Tensor:
    return rushlight.where(indices < 0, indices + size, indices).long()


@rule("Gather")
def gather(data: Tensor, indices: Operand, *, axis: int) -> Tensor:
    if not isinstance(indices, Tensor):
        return data.select(axis, indices)
    axis = range(data.ndim)[axis]
    picked = data.index_select(axis, _wrapped(indices, data.shape[axis]).flatten())
    return picked.reshape([*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :]])


@rule("GatherElements")
def gather_elements(data: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return data.gather(axis, _wrapped(indices, data.shape[axis]))


@rule("GatherND")
def gather_nd(data: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    batches = [
        rushlight.arange(data.shape[axis]).view(-1, *[1] * (indices.ndim - 2 - axis)) for axis in range(batch_dims)
    ]
    return data[(*batches, *indices.long().unbind(-1))]


@rule("Scatter", "ScatterElements")
def scatter_elements(data: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none") -> Tensor:
    places, combine = _wrapped(indices, data.shape[axis]), chosen(_COMBINATIONS, reduction, "reduction")
    return data.scatter_reduce(axis, places, updates, combine) if combine else data.scatter(axis, places, updates)


@rule("ScatterND")
def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    places, depth = indices.long().unbind(-1), indices.shape[-1]
    if reduction in ("none", "add"):
        return data.index_put(places, updates, accumulate=reduction == "add")
    rows = data.flatten(0, depth - 1)
    numbers = rushlight.arange(len(rows)).view(data.shape[:depth])[places].view(-1, *[1] * (rows.ndim - 1))
    given = updates.reshape(len(numbers), *rows.shape[1:])
    return scatter_elements(rows, numbers.expand_as(given), given, axis=0, reduction=reduction).view(data.shape)


@rule("TensorScatter")
def tensor_scatter(cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int, mode: str) -> Tensor:
    places = rushlight.arange(update.shape[axis]).view(-1, *[1] * (update.ndim - 1 - axis % update.ndim))
    if starts is not None:
        places = places + starts.view(-1, *[1] * (update.ndim - 1))
    if chosen({"linear": False, "circular": True}, mode, "mode"):
        places = places % cache.shape[axis]
    return cache.scatter(axis, places.expand_as(update), update)


@rule("Compress")
def compress(input: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    return (input.flatten() if axis is None else input).index_select(axis or 0, condition.nonzero()[:, 0])


@rule("OneHot")
def one_hot(indices: Tensor, depth: Number, values: Tensor, *, axis: int) -> Tensor:
    is_hot = _wrapped(indices.long(), int(depth))[..., None] == rushlight.arange(int(depth))
    return rushlight.where(is_hot, values[1], values[0]).movedim(-1, axis)


@rule("ReverseSequence")
def reverse_sequence(input: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    steps = input.movedim((time_axis, batch_axis), (0, 1))
    times = rushlight.arange(steps.shape[0])[:, None]
    sources = rushlight.where(times < lengths, lengths - 1 - times, times)
    return steps[sources, rushlight.arange(steps.shape[1])].movedim((0, 1), (time_axis, batch_axis))


rule("NonZero")(lambda x: x.nonzero().T)
