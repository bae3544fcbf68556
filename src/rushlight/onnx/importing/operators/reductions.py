"""Operators that reduce, scan or sort along axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import rushlight
from rushlight import Tensor
from rushlight.onnx.importing.rules import Number, Numbers, rule


def _extreme(data: Tensor, axes: list[int], keepdims: bool, *, is_largest: bool) -> Tensor:
    if data.numel():
        return data.amax(axes, keepdims) if is_largest else data.amin(axes, keepdims)
    limits = (-math.inf, math.inf) if data.is_floating_point() else (False, True)
    if not data.is_floating_point() and data.dtype != rushlight.bool:
        limits = rushlight.iinfo(data.dtype).min, rushlight.iinfo(data.dtype).max
    return data.new_full(data.sum(axes, keepdims).shape, limits[not is_largest])


def _product(data: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    for axis in sorted(axes, reverse=True):
        data = data.prod(axis, keepdims)
    return data


def _real(data: Tensor) -> Tensor:
    return data if data.is_floating_point() else data.double()


_REDUCTIONS: dict[str, Callable[[Tensor, list[int], bool], Tensor]] = {
    "ReduceSum": rushlight.sum,
    "ReduceMean": lambda data, *how: _real(data).mean(*how),
    "ReduceMax": functools.partial(_extreme, is_largest=True),
    "ReduceMin": functools.partial(_extreme, is_largest=False),
    "ReduceProd": _product,
    "ReduceL1": lambda data, *how: data.abs().sum(*how),
    "ReduceL2": lambda data, *how: rushlight.linalg.vector_norm(_real(data), 2, *how),
    "ReduceSumSquare": lambda data, *how: data.square().sum(*how),
    "ReduceLogSum": lambda data, *how: _real(data).sum(*how).log(),
    "ReduceLogSumExp": lambda data, *how: _real(data).logsumexp(*how),
}


def _reduction(reduce: Callable[[Tensor, list[int], bool], Tensor]) -> Callable[..., Tensor]:
    def compute(data: Tensor, axes: Numbers = None, *, keepdims: int, noop_with_empty_axes: int = 0) -> Tensor:
        if not axes and (noop_with_empty_axes or not data.ndim):  # the steps around the reduction still apply
            return reduce(data[None], [0], False).to(data.dtype)
        dims = [range(data.ndim)[axis] for axis in axes or range(data.ndim)]
        return reduce(data, dims, bool(keepdims)).to(data.dtype)

    return compute


def _search(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def compute(data: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            return data.shape[axis] - 1 - find(data.flip(axis), axis, bool(keepdims))
        return find(data, axis, bool(keepdims))

    return compute


def _scan(accumulate: Callable[..., Tensor], neutral: int) -> Callable[..., Tensor]:
    def compute(x: Tensor, axis: Number, *, exclusive: int, reverse: int) -> Tensor:
        terms = x.flip(axis) if reverse else x
        if exclusive and x.numel():
            first = rushlight.full_like(terms.narrow(axis, 0, 1), neutral)
            terms = rushlight.cat([first, terms.narrow(axis, 0, x.shape[axis] - 1)], axis)
        totals = accumulate(terms, axis).to(x.dtype)
        return totals.flip(axis) if reverse else totals

    return compute


def _normalizer(normalize: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def compute(input: Tensor, *, axis: int, opset: int) -> Tensor:
        if opset >= 13 or axis in (-1, input.ndim - 1):
            return normalize(input, axis)
        return normalize(input.flatten(axis), -1).reshape(input.shape)  # it used to take all the later axes too

    return compute


def _hardmax(input: Tensor, axis: int) -> Tensor:
    return rushlight.zeros_like(input).scatter(axis, input.argmax(axis, keepdim=True), 1)


for _operator, _reduce in _REDUCTIONS.items():
    rule(_operator)(_reduction(_reduce))
rule("ArgMax")(_search(rushlight.argmax))
rule("ArgMin")(_search(rushlight.argmin))
rule("CumSum")(_scan(rushlight.cumsum, 0))
rule("CumProd")(_scan(rushlight.cumprod, 1))
rule("Softmax")(_normalizer(rushlight.softmax))
rule("LogSoftmax")(_normalizer(rushlight.log_softmax))
rule("Hardmax")(_normalizer(_hardmax))


@rule("TopK")
def top_k(x: Tensor, k: Number, *, axis: int, largest: int = 1, sorted: int = 1) -> tuple[Tensor, ...]:
    """Ties must go to the lower index, which takes a stable sort. Without `sorted`, any order is allowed."""
    return tuple(each.narrow(axis, 0, k) for each in x.sort(dim=axis, descending=bool(largest), stable=True))


@rule("Unique")
def unique(x: Tensor, *, sorted: int, axis: int | None = None) -> tuple[Tensor, ...]:
    values, inverse, counts = (x.flatten() if axis is None else x).unique(
        return_inverse=True, return_counts=True, dim=axis
    )
    firsts = rushlight.zeros_like(counts).scatter_reduce(
        0, inverse, rushlight.arange(len(inverse)), "amin", include_self=False
    )
    if sorted:
        return values, firsts, inverse, counts
    order = firsts.argsort()
    return values.index_select(axis or 0, order), firsts[order], order.argsort()[inverse], counts[order]
