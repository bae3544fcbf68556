"""New tensors, random numbers and dropout."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy

import rushlight
from rushlight import float32, float64
from rushlight.core.trees import leaves
from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.graphs import Wire, as_wire, concatenate, constant, drawn, full, graph, positions
from rushlight.onnx.exporting.rules.table import RULES, listed, number, rule
from rushlight.onnx.exporting.sizes import Expression
from rushlight.ops.dropout import drop

# Of a factory's options, only the dtype means anything in ONNX, and the result's dtype tells that.


def _filled(shape: Sequence[Any], value: Any) -> Wire:
    return full(shape, value, graph().result_dtype)


def _factories(name: str, make: Callable[[Sequence[Any], Any], Wire]) -> None:
    def translate(*shape: Any, size: Any = None, generator: Any = None, **options: Any) -> Wire:
        return make(listed(*shape, size), generator)

    RULES[name] = translate
    RULES[f"{name}_like"] = lambda input, **options: translate(input.shape, **options)
    RULES[f"new_{name}"] = lambda input, *shape, **options: translate(*shape, **options)


def random(name: str, shape: Sequence[Any], generator: Any = None) -> Wire:
    """As `rand` or `randn` gives. An exported model's numbers come from the runtime's own generator."""
    dtype = graph().result_dtype if graph().result_dtype.is_floating_point else float64
    if generator is not None:
        raise OnnxExporterError("an ONNX graph cannot draw from a given generator")
    if graph().trains:
        return drawn(shape, dtype, lambda size: getattr(rushlight, name)(size, dtype=dtype))
    kind = "RandomUniformLike" if name == "rand" else "RandomNormalLike"
    return full(shape, 0, float64 if dtype is float64 else float32).apply(kind).to(dtype)


_factories("zeros", lambda shape, _: _filled(shape, 0))
_factories("empty", lambda shape, _: _filled(shape, 0))
_factories("ones", lambda shape, _: _filled(shape, 1))
_factories("rand", lambda shape, generator: random("rand", shape, generator))
_factories("randn", lambda shape, generator: random("randn", shape, generator))
RULES.update(
    full=lambda size, value, **options: _filled(listed(size), value),
    full_like=lambda input, value, **options: _filled(input.shape, value),
    new_full=lambda input, size, value, **options: _filled(listed(size), value),
    scalar_tensor=lambda value, **options: _filled([], value),
    new_tensor=lambda input, data, **options: from_data(data, graph().result_dtype).detach(),
    tensor=lambda data, **options: from_data(data, graph().result_dtype).detach(),
    as_tensor=lambda data, dtype, device: from_data(data, graph().result_dtype),
    bernoulli=lambda x, p=None, *, generator=None: random("rand", x.shape, generator) < (x if p is None else p),
)


def from_data(data: Any, dtype: Any) -> Wire:
    """Nested sequences of numbers, expressions and wires."""
    if not any(isinstance(each, (Wire, Expression)) for each in leaves(data)):
        return constant(numpy.asarray(data).tolist(), dtype)
    if not isinstance(data, (tuple, list)):
        return as_wire(data, dtype)
    rows = [from_data(each, dtype) for each in data]
    return concatenate([row.reshape(1) if isinstance(x, Wire) else row.unsqueeze(0) for x, row in zip(data, rows)])


@rule()
def normal(mean: Any, std: Any, size: Any, *, generator: Any, **options: Any) -> Wire:
    shapes = [each.shape for each in (mean, std) if isinstance(each, Wire)] if size is None else [tuple(listed(size))]
    return (random("randn", sizes.broadcast(*shapes), generator) * std + mean).detach()


@rule("Tensor.normal_")
def _fill_normal(input: Wire, mean: Any, std: Any, *, generator: Any) -> Wire:
    return normal(mean, std, input.shape, generator=generator)


@rule()
def uniform(input: Wire, low: Any, high: Any, *, generator: Any, **bound: Any) -> Wire:
    low = bound.get("from", low)
    return random("rand", input.shape, generator) * (high - low) + low


@rule()
def arange(start: Any, end: Any, step: Any, **options: Any) -> Wire:
    start, end, step = map(number, (0, start, step) if end is None else (start, end, step))
    if all(sizes.kind_of(each) is int for each in (start, end)) and isinstance(step, int):
        count, values = ((end - start) * (1 if step > 0 else -1) + abs(step) - 1) // abs(step), rushlight.int64
    else:
        count, values = sizes.compute(math.ceil, (end - start) / step), float64
    result = positions(sizes.compute(max, count, 0)).to(values)
    result = result if step == 1 else result * step
    return result if start == 0 else result + start


@rule()
def linspace(start: Any, end: Any, steps: Any, **options: Any) -> Wire:
    start, end, steps = as_wire(start, float64), as_wire(end, float64), number(steps)
    return positions(steps).to(float64) * (end - start) / sizes.compute(max, steps - 1, 1) + start


@rule()
def eye(rows: Any, columns: Any, **options: Any) -> Wire:
    return positions(rows).unsqueeze(1).equals(positions(rows if columns is None else columns))


@rule("dropout", "F.dropout")
def dropout(input: Wire, p: float, training: bool) -> Wire:
    if not (training and p):
        return input
    dtype = input.dtype
    if graph().trains:
        return input * drawn(input.shape, dtype, lambda size: drop(rushlight.ones(size, dtype=dtype), p, True))
    return input * 0 if p == 1 else input.apply("Dropout", constant(p, float32), constant(True, rushlight.bool))


def _channel_dropout(batched_rank: int | None) -> Callable[[Wire, float, bool], Wire]:
    def translate(input: Wire, p: float, training: bool) -> Wire:
        leading = 2 if batched_rank in (None, input.ndim) else 1
        mask = full([*input.shape[:leading], *[1] * (input.ndim - leading)], 1, input.dtype)
        return input * dropout(mask, p, training) if training and p else input

    return translate


@rule("alpha_dropout", "feature_alpha_dropout", "F.alpha_dropout", "F.feature_alpha_dropout")
def _alpha_dropout(input: Wire, p: float, training: bool) -> Wire:
    if training and p:
        raise OnnxExporterError("in training it has no translation to ONNX")
    return input


_CHANNEL_DROPOUTS = {"feature_dropout": None, "F.dropout1d": 3, "F.dropout2d": None, "F.dropout3d": 5}
RULES.update({name: _channel_dropout(rank) for name, rank in _CHANNEL_DROPOUTS.items()})
