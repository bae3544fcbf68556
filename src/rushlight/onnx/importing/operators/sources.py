"""Operators that make tensors from sizes and settings."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.core.modes import thread
from rushlight.nn import functional as F
from rushlight.onnx.importing.rules import Number, Numbers, Unread, rule
from rushlight.onnx.importing.values import Known, dtype_of


@rule("ConstantOfShape")
def constant_of_shape(input: Numbers, *, value: Any = None) -> Tensor:
    fill = rushlight.zeros(1, dtype=rushlight.float32) if value is None else value
    return rushlight.full(input, (fill.array if type(fill) is Known else fill).item(), dtype=fill.dtype)


@rule("Range")
def range_(start: Unread, limit: Number, delta: Number, *, stash_type: int = 1) -> Tensor:
    """Floats are computed in float64, which is at least what `stash_type` asks for."""
    first = start.array.item() if type(start) is Known else start.item()
    if type(limit) in (int, float) and type(first) in (int, float) and (limit - first) * delta <= 0 and delta:
        return rushlight.empty(0, dtype=start.dtype)
    return rushlight.arange(first, limit, delta, dtype=start.dtype)


@rule("EyeLike")
def eye_like(input: Tensor, *, k: int, dtype: int | None = None) -> Tensor:
    return rushlight.ones(input.shape, dtype=dtype_of(dtype) if dtype else input.dtype).triu(k).tril(k)


def generator(seed: float | None, device: Any) -> Any:
    """A node with a seed draws the same numbers on every call. Without one, its result must not be kept."""
    thread.has_read_data |= seed is None
    return None if seed is None else rushlight.Generator(device).manual_seed(hash(seed))


@rule("RandomNormal", "RandomNormalLike")
def random_normal(
    like: Any = None, *, mean: float, scale: float, shape: Any = None, dtype: int = 0, seed: float | None = None
) -> Tensor:
    result = _unset(like, shape, dtype)
    return result.normal_(mean, scale, generator=generator(seed, result.device))


@rule("RandomUniform", "RandomUniformLike")
def random_uniform(
    like: Any = None, *, low: float, high: float, shape: Any = None, dtype: int = 0, seed: float | None = None
) -> Tensor:
    result = _unset(like, shape, dtype)
    return result.uniform_(low, high, generator=generator(seed, result.device))


def _unset(like: Any, shape: Any, dtype: int) -> Tensor:
    if like is None:
        return rushlight.empty(shape, dtype=dtype_of(dtype))
    return like.new_empty(like.shape, dtype=dtype_of(dtype) if dtype else like.dtype)


@rule("Bernoulli")
def bernoulli(input: Tensor, *, dtype: int = 0, seed: float | None = None) -> Tensor:
    return input.bernoulli(generator=generator(seed, input.device)).to(dtype_of(dtype) if dtype else input.dtype)


@rule("Multinomial")
def multinomial(input: Tensor, *, dtype: int, sample_size: int, seed: float | None = None) -> Tensor:
    drawn = input.softmax(-1).multinomial(sample_size, True, generator=generator(seed, input.device))
    return drawn.to(dtype_of(dtype))


@rule("Dropout")
def dropout(
    data: Tensor, ratio: Number = None, training: Number = None, *, outputs: int, seed: Any = None, is_test: int = 1
) -> Any:
    ratio = 0.5 if ratio is None else ratio
    if not ratio or (is_test and not training):
        return data if outputs == 1 else (data, rushlight.ones_like(data, dtype=rushlight.bool))
    source = generator(seed, data.device)
    if outputs == 1 and source is None:
        return F.dropout(data, ratio)
    kept = rushlight.rand(data.shape, generator=source, device=data.device) >= ratio
    return data * kept / (1 - ratio), kept
