"""Reductions, scans, softmax and sorting."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import float64, int64
from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.graphs import (
    Wire,
    concatenate,
    constant,
    emit_many,
    graph,
    positions,
    vector,
    where,
    widened,
)
from rushlight.onnx.exporting.rules.indexing import gather
from rushlight.onnx.exporting.rules.pointwise import clamp, sqrt
from rushlight.onnx.exporting.rules.shapes import move
from rushlight.onnx.exporting.rules.table import RULES, axes_of, number, rule


def _power_but_at(base: Wire, exponent: float, kink: float, value: float) -> Wire:
    """A power that is `value`, with a gradient of zero and not NaN, where the base is `kink`."""
    return where(base.equals(kink), value, where(base.equals(kink), 1, base) ** exponent)


def _reduction(kind: str) -> Callable[..., Wire]:
    def translate(input: Wire, dim: Any, keepdim: bool, *, dtype: Any = None) -> Wire:
        return _comparable(input.to(graph().result_dtype)).reduce(kind, axes_of(input, dim), keepdim)

    return translate


def _comparable(input: Wire) -> Wire:
    """Runtimes have no kernels that reduce or sort narrow integers."""
    return input.to(rushlight.int32) if input.dtype.itemsize < 4 and not input.dtype.is_floating_point else input


_KINDS = {"sum": "Sum", "mean": "Mean", "prod": "Prod", "amax": "Max", "amin": "Min", "logsumexp": "LogSumExp"}
RULES.update({name: _reduction(kind) for name, kind in _KINDS.items()})


@rule()
def count_nonzero(input: Wire, dim: Any, keepdim: bool = False) -> Wire:
    return input.to(rushlight.bool).to(int64).reduce("Sum", axes_of(input, dim), keepdim)


def _position(kind: str, input: Wire, dim: int | None, keepdim: bool) -> Wire:
    if dim is None or not input.ndim:
        return _position(kind, input.flatten(), 0, False).reshape(*[1] * (input.ndim * bool(keepdim)))
    shape = input.resized(dim, *[1] * bool(keepdim))
    return _comparable(input).apply(f"Arg{kind}", axis=input.axis(dim), keepdims=int(keepdim), dtype=int64, shape=shape)


def _extreme(kind: str) -> Callable[..., Any]:
    def translate(input: Wire, dim: Any, keepdim: bool, *, other: Any) -> Any:
        if isinstance(dim, Wire) or other is not None:
            return RULES[f"{kind.lower()}imum"](input, dim if other is None else other)
        values = _reduction(kind)(input, dim, keepdim)
        if dim is None:
            return values
        index = _position(kind, input, dim, True)
        if input.is_tracked:  # only the chosen element gets the gradient
            values = gather(input, dim, index).reshape(*values.shape)
        return values, index.reshape(*values.shape)

    return translate


def _spread(input: Wire, dim: Any, unbiased: Any, keepdim: bool, *, correction: Any) -> tuple[Wire, Wire]:
    """The variance and the mean."""
    dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
    axes, input = axes_of(input, dim), widened(input)
    lost = int(unbiased is None or bool(unbiased)) if correction is None else correction
    centred = input - input.mean(*axes, keepdim=True)
    freedom = sizes.compute(max, math.prod(input.shape[axis] for axis in axes) - lost, 0)
    return (centred * centred).sum(*axes, keepdim=keepdim) / freedom, input.mean(*axes, keepdim=keepdim)


@rule()
def std_mean(*args: Any, **kwargs: Any) -> tuple[Wire, Wire]:
    variance, mean = _spread(*args, **kwargs)
    return _power_but_at(variance, 0.5, 0, 0) if variance.is_tracked else sqrt(variance), mean


@rule("vector_norm", "norm")
def vector_norm(input: Wire, order: Any, dim: Any, keepdim: bool, dtype: Any = None) -> Wire:
    input, axes = widened(input.to(dtype or input.dtype)), axes_of(input, dim)
    if order == "nuc":
        raise OnnxExporterError("ONNX has no singular values")
    if order in (2, "fro", None):
        return input.reduce("L2", axes, keepdim)
    if order in (1, math.inf, -math.inf):
        return abs(input).reduce("Sum" if order == 1 else "Max" if order > 0 else "Min", axes, keepdim)
    if not order:
        return count_nonzero(input, dim, keepdim)
    if not input.is_tracked:
        return (abs(input) ** order).reduce("Sum", axes, keepdim) ** (1 / order)
    # As in eager mode, the gradient at a kink is zero, and the powers are in float64, where their slopes still fit.
    magnitudes, kink = abs(input).to(float64), 0 if order > 0 else math.inf
    total = _power_but_at(magnitudes, order, 0, kink).reduce("Sum", axes, keepdim)
    return _power_but_at(total, 1 / order, kink, 0).to(input.dtype)


@rule("linalg.norm")
def _linalg_norm(input: Wire, order: Any, dim: Any, keepdim: bool, *, dtype: Any) -> Wire:
    if order not in (None, "fro") and len(axes_of(input, dim)) > 1:
        raise OnnxExporterError("of the matrix norms, only Frobenius's has a translation to ONNX")
    return vector_norm(input, order, dim, keepdim, dtype)


@rule()
def normalize(input: Wire, order: Any, dim: Any, eps: float) -> Wire:
    return widened(input) / clamp(vector_norm(input, order, dim, True), eps)


@rule()
def cosine_similarity(first: Wire, second: Wire, dim: int, eps: float) -> Wire:
    shape = sizes.broadcast(first.shape, second.shape)
    first, second = (normalize(each.to(graph().result_dtype).expand(*shape), 2, dim, eps) for each in (first, second))
    return (first * second).sum(dim)


@rule()
def cumsum(input: Wire, dim: int, *, dtype: Any = None) -> Wire:
    return _comparable(input.to(graph().result_dtype)).apply("CumSum", constant(input.axis(dim), int64))


@rule()
def cumprod(input: Wire, dim: int, *, dtype: Any) -> Wire:
    """As a product over each prefix, which takes the square of the length."""
    rows, places = move(input.to(graph().result_dtype), dim, -1), positions(input.shape[dim])
    return move(where(places <= places.unsqueeze(1), rows.unsqueeze(-2), 1).reduce("Prod", [-1]), -1, dim)


@rule()
def diff(input: Wire, count: int, dim: int, prepend: Wire | None, append: Wire | None) -> Wire:
    input = concatenate([each.to(graph().result_dtype) for each in (prepend, input, append) if each is not None], dim)
    for _ in range(count):
        later, earlier = (
            _comparable(input).narrow(dim, start, sizes.compute(max, input.shape[dim] - 1, 0)) for start in (1, 0)
        )
        input = (later - earlier).to(input.dtype)
    return input


def _softmax(kind: str, sign: int = 1) -> Callable[..., Wire]:
    def translate(input: Wire, dim: int | None, *options: Any) -> Wire:
        input, dim = input.to(graph().result_dtype), int(input.ndim not in (0, 1, 3)) if dim is None else dim
        return (input if sign > 0 else -input).apply(kind, axis=input.axis(dim))

    return translate


@rule()
def topk(input: Wire, count: Any, dim: int, largest: bool, in_order: bool = True) -> list[Wire]:
    input, shape = _comparable(input), input.resized(dim, count := number(count))
    results = [(input.dtype, shape), (int64, shape)]
    return emit_many("TopK", [input, vector([count])], results, axis=input.axis(dim), largest=int(largest), sorted=1)


@rule()
def sort(input: Wire, dim: int, descending: bool, *, stable: bool = True) -> list[Wire]:
    """TopK is always stable."""
    return topk(input, input.shape[dim], dim, descending)


@rule()
def kthvalue(input: Wire, rank: Any, dim: int, keepdim: bool) -> list[Wire]:
    last = [each.take(dim, -1) for each in topk(input, rank, dim, False)]
    return [each.unsqueeze(dim) for each in last] if keepdim else last


@rule()
def median(input: Wire, dim: int | None, keepdim: bool) -> Any:
    if dim is None:
        return median(input.flatten(), 0, False)[0]
    return kthvalue(input, (input.shape[dim] + 1) // 2, dim, keepdim)


@rule()
def unique(input: Wire, in_order: bool, return_inverse: bool, return_counts: bool, dim: int | None) -> list[Wire]:
    source, axis = (input.flatten(), 0) if dim is None else (input, input.axis(dim))
    results = [
        (input.dtype, source.resized(axis, None)),
        (int64, [None]),
        (int64, [source.shape[axis]]),
        (int64, [None]),
    ]
    values, _, inverse, counts = emit_many("Unique", [source], results, axis=None if dim is None else axis)
    inverse = inverse.reshape(*input.shape) if dim is None else inverse
    return [values, *[inverse] * return_inverse, *[counts] * return_counts]


RULES.update(
    {
        **{home + "softmax": _softmax("Softmax") for home in ("", "F.")},
        **{home + "log_softmax": _softmax("LogSoftmax") for home in ("", "F.")},
        "F.softmin": _softmax("Softmax", -1),
        "all": lambda x, dim, keepdim: count_nonzero(~x.to(rushlight.bool), dim, keepdim).equals(0),
        "aminmax": lambda x, *, dim, keepdim: [_reduction(kind)(x, dim, keepdim) for kind in ("Min", "Max")],
        "any": lambda x, dim, keepdim: count_nonzero(x, dim, keepdim) > 0,
        "argmax": lambda *args: _position("Max", *args),
        "argmin": lambda *args: _position("Min", *args),
        "argsort": lambda *args, stable: sort(*args)[1],
        "cdist": lambda x, y, order, mode: vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), order, -1, False),
        "dist": lambda x, y, order: vector_norm(x - y, order, None, False),
        "max": _extreme("Max"),
        "min": _extreme("Min"),
        "msort": lambda x: sort(x, 0, False)[0],
        "nanmean": lambda x, *args, dtype: RULES["nansum"](x, *args, dtype=dtype) / count_nonzero(x.equals(x), *args),
        "nansum": lambda x, *args, dtype: _reduction("Sum")(where(x.equals(x), x, 0), *args),
        "pairwise_distance": lambda x, y, order, eps, keepdim: vector_norm(x - y + eps, order, -1, keepdim),
        "std": lambda *args, **kwargs: std_mean(*args, **kwargs)[0],
        "var": lambda *args, **kwargs: _spread(*args, **kwargs)[0],
        "var_mean": _spread,
    }
)
