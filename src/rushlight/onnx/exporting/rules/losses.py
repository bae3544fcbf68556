"""Losses."""

from __future__ import annotations

from typing import Any

from rushlight import int64
from rushlight.nn._reduction import resolve_reduction
from rushlight.onnx.exporting.graphs import Wire, graph, where
from rushlight.onnx.exporting.rules.indexing import gather
from rushlight.onnx.exporting.rules.pointwise import clamp, exp, log, minimum, times_log
from rushlight.onnx.exporting.rules.reductions import vector_norm
from rushlight.onnx.exporting.rules.table import rule


def _reduced(losses: Wire, reduction: str, total_weight: Wire | None = None) -> Wire:
    if reduction == "none":
        return losses
    if reduction == "mean" and total_weight is not None:
        return _reduced(losses, "sum") / _reduced(total_weight, "sum")
    return losses.reduce("Mean" if reduction == "mean" else "Sum", range(losses.ndim))


def _weighted(losses: Wire, weight: Wire | None) -> Wire:
    return losses if weight is None else losses * weight


def _difference(input: Wire, target: Wire) -> Wire:
    return input.to(graph().result_dtype) - target


def _per_class(logs: Wire, weight: Wire | None) -> Wire:
    return logs if weight is None else logs * weight.reshape(weight.numel, *[1] * (logs.ndim - 2))


@rule("F.nll_loss")
def _class_loss(
    logs: Wire, target: Wire, weight: Any, average: Any, ignored: int, reduce: Any, reduction: str, smoothing: float = 0
) -> Wire:
    dim, counted = int(logs.ndim > 1), ~target.to(int64).equals(ignored)
    classes = where(counted, target, 0, int64)
    weights = counted.to(logs.dtype) if weight is None else where(counted, weight.take(0, classes), 0)
    losses = gather(logs, dim, classes.unsqueeze(dim)).squeeze(dim) * weights
    if smoothing:
        losses = losses * (1 - smoothing) + _per_class(logs, weight).mean(dim) * smoothing
    return _reduced(where(counted, -losses, 0), resolve_reduction(average, reduce, reduction), weights)


@rule("F.cross_entropy")
def _cross_entropy(
    input: Wire, target: Wire, weight: Any, average: Any, ignored: int, reduce: Any, reduction: str, smoothing: float
) -> Wire:
    dim = int(input.ndim > 1)
    logs = input.apply("LogSoftmax", axis=dim)
    if not target.dtype.is_floating_point:
        return _class_loss(logs, target, weight, average, ignored, reduce, reduction, smoothing)
    terms = _per_class(logs, weight) * (target * (1 - smoothing) + smoothing / input.shape[dim])
    return _reduced(-terms.sum(dim), resolve_reduction(average, reduce, reduction))


@rule("F.mse_loss")
def _squared(input: Wire, target: Wire, average: Any, reduce: Any, reduction: str, weight: Any) -> Wire:
    losses = _weighted(_difference(input, target) ** 2, weight)
    return _reduced(losses, resolve_reduction(average, reduce, reduction), weight)


@rule("F.l1_loss")
def _absolute(input: Wire, target: Wire, average: Any, reduce: Any, reduction: str, weight: Any = None) -> Wire:
    losses = _weighted(abs(_difference(input, target)), weight)
    return _reduced(losses, resolve_reduction(average, reduce, reduction), weight)


@rule("F.huber_loss")
def _huber(input: Wire, target: Wire, reduction: str, delta: float, weight: Any = None) -> Wire:
    distance = abs(_difference(input, target))
    losses = where(distance < delta, 0.5 * distance * distance, delta * (distance - 0.5 * delta))
    return _reduced(_weighted(losses, weight), reduction)


@rule("F.smooth_l1_loss")
def _smooth(input: Wire, target: Wire, average: Any, reduce: Any, reduction: str, beta: float) -> Wire:
    reduction = resolve_reduction(average, reduce, reduction)
    return _huber(input, target, reduction, beta) / beta if beta else _absolute(input, target, None, None, reduction)


@rule("F.binary_cross_entropy")
def _of_probabilities(input: Wire, target: Wire, weight: Any, average: Any, reduce: Any, reduction: str) -> Wire:
    # The logarithms stop at -100, and there the gradient must not be 0 / 0.
    hit, miss = (where(each > 0, clamp(log(where(each > 0, each, 1)), -100), -100) for each in (input, 1 - input))
    return _reduced(
        _weighted((target - 1) * miss - target * hit, weight), resolve_reduction(average, reduce, reduction)
    )


@rule("F.binary_cross_entropy_with_logits")
def _of_logits(
    input: Wire, target: Wire, weight: Any, average: Any, reduce: Any, reduction: str, positive: Any
) -> Wire:
    losses = input.apply("Softplus") * (1 - target) + (-input).apply("Softplus") * _weighted(target, positive)
    return _reduced(_weighted(losses, weight), resolve_reduction(average, reduce, reduction))


@rule("F.kl_div")
def _divergence(input: Wire, target: Wire, average: Any, reduce: Any, reduction: str, log_target: bool) -> Wire:
    losses = exp(target) * (target - input) if log_target else times_log(target, target) - target * input
    if reduction == "batchmean" and average is None and reduce is None:
        return _reduced(losses, "sum") / (input.shape[0] if input.ndim else 1)
    return _reduced(losses, resolve_reduction(average, reduce, reduction))


@rule("F.margin_ranking_loss")
def _ranking(first: Wire, second: Wire, target: Wire, margin: float, average: Any, reduce: Any, reduction: str) -> Wire:
    return _reduced(clamp((second - first) * target + margin, 0), resolve_reduction(average, reduce, reduction))


@rule("F.triplet_margin_loss")
def _triplet(
    anchor: Wire, near: Wire, far: Wire, margin: float, order: float, eps: float, swap: bool, *reduction: Any
) -> Wire:
    def distance(first: Wire, second: Wire) -> Wire:
        return vector_norm(first - second + eps, order, -1, False)

    apart = minimum(distance(anchor, far), distance(near, far)) if swap else distance(anchor, far)
    return _reduced(clamp(distance(anchor, near) - apart + margin, 0), resolve_reduction(*reduction))
