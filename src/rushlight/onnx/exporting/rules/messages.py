"""Graph message passing, as gathers and scatters."""

from __future__ import annotations

import functools
from typing import Any

from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.graphs import Wire, full, pointwise
from rushlight.onnx.exporting.rules.indexing import scatter_reduce, spread
from rushlight.onnx.exporting.rules.pointwise import exp
from rushlight.onnx.exporting.rules.table import RULES, number, rule


def _folded(messages: Wire, targets: Wire, fold: str, rows: Any) -> Wire:
    zeros, reduce = full(messages.resized(0, rows), 0, messages.dtype), {"max": "amax", "min": "amin"}.get(fold, fold)
    return scatter_reduce(zeros, 0, spread(zeros, 0, targets), messages, reduce, include_self=fold == "sum")


def _rows(given: Any, otherwise: Any) -> Any:
    """`out_size` counts only if it is positive."""
    if given is None or sizes.bounds(size := number(given))[1] <= 0:
        return otherwise
    return size + sizes.compute(min, sizes.compute(max, 1 - size, 0), 1) * (otherwise - size)


def _combined(operation: str, first: Wire, second: Wire) -> Wire:
    rank = max(2, first.ndim, second.ndim)
    aligned = [each.reshape(*each.resized(0, each.shape[0], *[1] * (rank - each.ndim))) for each in (first, second)]
    return pointwise(operation.capitalize(), *aligned)


@rule("geometric.send_u_recv", "geometric.graph_send_recv")
def _send(x: Wire, sources: Wire, targets: Wire, fold: str, out_size: Any, name: Any) -> Wire:
    return _folded(x.take(0, sources.flatten()), targets, fold, _rows(out_size, x.shape[0]))


@rule("geometric.send_ue_recv")
def _send_with_edges(
    x: Wire, y: Wire, sources: Wire, targets: Wire, operation: str, fold: str, out_size: Any, name: Any
) -> Wire:
    return _folded(_combined(operation, x.take(0, sources.flatten()), y), targets, fold, _rows(out_size, x.shape[0]))


@rule("geometric.send_uv")
def _send_both(x: Wire, y: Wire, sources: Wire, targets: Wire, operation: str, name: Any) -> Wire:
    return _combined(operation, x.take(0, sources.flatten()), y.take(0, targets.flatten()))


def _segments(fold: str, data: Wire, ids: Wire, name: Any = None) -> Wire:
    return _folded(data, ids, fold, number(ids.flatten().reduce("Max", [0]) + 1))


@rule("geometric.edge_softmax")
def _edge_softmax(scores: Wire, targets: Wire, out_size: Any) -> Wire:
    """`out_size` only spares finding the largest target."""
    weights = exp(scores - _segments("max", scores.detach(), targets).take(0, targets.flatten()))
    return weights / _segments("sum", weights, targets).take(0, targets.flatten())


RULES.update(
    {f"geometric.segment_{fold}": functools.partial(_segments, fold) for fold in ("sum", "mean", "max", "min")}
)
