"""Normalization layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight.onnx.exporting.graphs import Wire, full, graph, widened
from rushlight.onnx.exporting.rules.indexing import windows_along
from rushlight.onnx.exporting.rules.pointwise import sqrt
from rushlight.onnx.exporting.rules.shapes import padded
from rushlight.onnx.exporting.rules.table import listed, rule


def _or_full(given: Wire | None, value: int, shape: Sequence[Any], like: Wire) -> Wire:
    return full(shape, value, like.dtype) if given is None else given.to(like.dtype)


def _affine(input: Wire, weight: Wire | None, bias: Wire | None, count: Any = None) -> list[Wire]:
    shape = [input.shape[1] if count is None else count]
    return [_or_full(weight, 1, shape, input), _or_full(bias, 0, shape, input)]


def _per_channel(values: Wire, like: Wire) -> Wire:
    return values.reshape(values.numel, *[1] * (like.ndim - 2))


def _scaled(normal: Wire, weight: Wire | None, bias: Wire | None) -> Wire:
    normal = normal if weight is None else normal * _per_channel(weight, normal)
    return normal if bias is None else normal + _per_channel(bias, normal)


def _standardized(input: Wire, axes: Sequence[int], eps: float) -> tuple[Wire, Wire, Wire]:
    """Also the mean and the variance."""
    input = widened(input)
    mean = input.mean(*axes, keepdim=True)
    variance = ((input - mean) * (input - mean)).mean(*axes, keepdim=True)
    return (input - mean) * sqrt(variance + eps).apply("Reciprocal"), mean, variance


@rule()
def layer_norm(input: Wire, shape: Any, weight: Wire | None, bias: Wire | None, eps: float, cudnn: bool) -> Wire:
    shape = listed(shape)
    operands = _or_full(weight, 1, shape, input), None if bias is None else bias.to(input.dtype)
    return input.apply("LayerNormalization", *operands, axis=-len(shape), epsilon=float(eps))


@rule()
def rms_norm(input: Wire, shape: Any, weight: Wire | None, eps: float | None) -> Wire:
    shape, wide = listed(shape), widened(input)
    eps = rushlight.finfo(wide.dtype).eps if eps is None else float(eps)
    if graph().opset >= 23:
        return input.apply("RMSNormalization", _or_full(weight, 1, shape, input), axis=-len(shape), epsilon=eps)
    normal = wide / sqrt((wide * wide).mean(*range(-len(shape), 0), keepdim=True) + eps)
    return normal if weight is None else normal * weight


def _measured(input: Wire, axes: Sequence[int], running: Sequence[Any], momentum: Any, eps: float) -> Wire:
    """Standardized by its own statistics, which the running ones then follow."""
    normal, mean, variance = _standardized(input, axes, eps)
    count = math.prod(input.shape[axis] for axis in axes)
    for old, new in zip(running, (mean, variance * (count / (count - 1)) if count != 1 else variance)):
        if old is not None:
            graph().write(old, old * (1 - momentum) + new.detach().mean(0).flatten() * momentum)
    return normal


@rule("F.batch_norm")
def _batch_norm(
    input: Wire, mean: Any, variance: Any, weight: Any, bias: Any, training: bool, momentum: Any, eps: float
) -> Wire:
    if training:
        return _scaled(_measured(input, [0, *range(2, input.ndim)], (mean, variance), momentum, eps), weight, bias)
    if graph().trains:
        return _scaled((input - _per_channel(mean, input)) / _per_channel(sqrt(variance + eps), input), weight, bias)
    statistics = mean.to(input.dtype), variance.to(input.dtype)
    return input.apply("BatchNormalization", *_affine(input, weight, bias), *statistics, epsilon=float(eps))


@rule("F.instance_norm")
def _instance_norm(
    input: Wire, mean: Any, variance: Any, weight: Any, bias: Any, measures: bool, momentum: Any, eps: float
) -> Wire:
    if not measures:
        return _batch_norm(input, mean, variance, weight, bias, False, momentum, eps)
    if graph().trains or mean is not None:
        return _scaled(_measured(input, range(2, input.ndim), (mean, variance), momentum, eps), weight, bias)
    return input.apply("InstanceNormalization", *_affine(input, weight, bias), epsilon=float(eps))


@rule()
def batch_norm(input: Wire, weight: Any, bias: Any, mean: Any, variance: Any, *settings: Any) -> Wire:
    return _batch_norm(input, mean, variance, weight, bias, *settings[:3])


@rule()
def instance_norm(input: Wire, weight: Any, bias: Any, mean: Any, variance: Any, *settings: Any) -> Wire:
    return _instance_norm(input, mean, variance, weight, bias, *settings[:3])


@rule("group_norm", "F.group_norm")
def _group_norm(input: Wire, groups: int, weight: Any, bias: Any, eps: float, cudnn: bool = True) -> Wire:
    if graph().opset >= 21:
        return input.apply("GroupNormalization", *_affine(input, weight, bias), num_groups=groups, epsilon=float(eps))
    grouped = input.reshape(input.shape[0], groups, math.prod(input.shape[1:]) // groups)
    normal = _instance_norm(grouped, None, None, None, None, True, 0, eps)
    return _scaled(normal.reshape(*input.shape), weight, bias)


@rule("F.local_response_norm")
def _local_response_norm(input: Wire, size: int, alpha: float, beta: float, k: float) -> Wire:
    if input.ndim == 4 and size % 2 and min(alpha, beta) > 0 and not graph().trains:
        return input.apply("LRN", size=size, alpha=float(alpha), beta=float(beta), bias=float(k))
    rest = [0] * (input.ndim - 2)
    squares = padded(input * input, [size // 2, *rest], [(size - 1) // 2, *rest])
    return input / (windows_along(squares, 1, size, 1).mean(2) * alpha + k) ** beta
