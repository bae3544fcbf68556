"""Convolution and pooling."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from rushlight import int64
from rushlight.core.trees import mapped
from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.graphs import Wire, emit_many, full, graph, positions, remainder, where
from rushlight.onnx.exporting.rules.indexing import numbered, scatter_elements, windows_along
from rushlight.onnx.exporting.rules.shapes import flatten, move, padded
from rushlight.onnx.exporting.rules.table import RULES, for_each, listed, rule


def _fixed(setting: Any, rank: int) -> list[int]:
    return list(map(operator.index, for_each(setting, rank)))


def _batched(rank: int, translate: Callable[..., Any]) -> Callable[..., Any]:
    """The rule for `rank` dimensions, which takes an input with no batch too."""

    def with_any_batch(input: Wire, *args: Any) -> Any:
        if input.ndim > rank + 1:
            return translate(input, *args)
        return mapped(lambda result: result.squeeze(0), translate(input.unsqueeze(0), *args))

    return with_any_batch


def _fitting(input: Wire, window: dict[str, Any], ceil_mode: bool = False) -> list[Any]:
    """How many windows each dimension has."""
    counts, rank = [], input.ndim - 2
    for axis, size in enumerate(input.shape[2:]):
        step, before, after = window["strides"][axis], window["pads"][axis], window["pads"][rank + axis]
        room = (
            size + before + after - (window["kernel_shape"][axis] - 1) * window.get("dilations", [1] * rank)[axis] - 1
        )
        count = (room + (step - 1) * ceil_mode) // step + 1
        counts.append(sizes.compute(min, count, (size + before - 1) // step + 1) if ceil_mode else count)
    return counts


def convolve(
    input: Wire, weight: Wire, bias: Wire | None, stride: Any, padding: Any, dilation: Any, groups: int
) -> Wire:
    """`padding` may also have the amounts before, and then those after."""
    rank = input.ndim - 2
    window = {"kernel_shape": weight.shape[2:], "strides": _fixed(stride, rank), "dilations": _fixed(dilation, rank)}
    if isinstance(padding, str):
        spans = [(taps - 1) * gap * (padding == "same") for taps, gap in zip(weight.shape[2:], window["dilations"])]
        padding = [span // 2 for span in spans] + [span - span // 2 for span in spans]
    window["pads"] = (_fixed(padding, rank) * 2)[: 2 * rank]
    shape = input.shape[0], weight.shape[0], *_fitting(input, window)
    sizes.unified(input.shape[1], weight.shape[1] * groups)
    if not all(isinstance(each, int) for each in weight.shape[2:]):
        del window["kernel_shape"]
    return input.apply("Conv", weight, bias, group=operator.index(groups), **window, shape=shape)


def convolve_transposed(
    input: Wire, weight: Wire, bias: Wire | None, stride: Any, padding: Any, extra: Any, groups: int, dilation: Any
) -> Wire:
    rank = input.ndim - 2
    settings = steps, margins, extras, gaps = [_fixed(each, rank) for each in (stride, padding, extra, dilation)]
    lengths = [
        (size - 1) * step - 2 * margin + (taps - 1) * gap + 1 + more
        for size, taps, step, margin, more, gap in zip(input.shape[2:], weight.shape[2:], *settings)
    ]
    window = {"strides": steps, "pads": margins * 2, "output_padding": extras, "dilations": gaps, "group": groups}
    return input.apply(
        "ConvTranspose", weight, bias, **window, shape=(input.shape[0], weight.shape[1] * groups, *lengths)
    )


def _window(input: Wire, kernel: Any, stride: Any, padding: Any) -> dict[str, Any]:
    rank = input.ndim - 2
    taps = _fixed(kernel, rank)
    return {"kernel_shape": taps, "strides": _fixed(stride, rank) or taps, "pads": _fixed(padding, rank) * 2}


def _covers(input: Wire, kernel: Any, padding: Any) -> bool:
    """Whether one window takes all of a plane, whose size may be dynamic."""
    return tuple(for_each(kernel, input.ndim - 2)) == input.shape[2:] and not any(for_each(padding, 1))


def _max_pool(
    input: Wire, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, *ignored: bool
) -> Any:
    if _covers(input, kernel, padding) and graph().result_count == 1 and not input.is_tracked:
        return input.reduce("Max", range(2, input.ndim), True)
    window = {**_window(input, kernel, stride, padding), "dilations": _fixed(dilation, input.ndim - 2)}
    shape = *input.shape[:2], *_fitting(input, window, ceil_mode)
    results = [(input.dtype, shape), (int64, shape)][: 2 if graph().trains else graph().result_count]
    values, *places = emit_many("MaxPool", [input], results, **window, ceil_mode=int(ceil_mode))
    return values if graph().result_count == 1 else (values, remainder(places[0], math.prod(input.shape[2:])))


def _average_pool(
    input: Wire, kernel: Any, stride: Any, padding: Any, ceil_mode: bool, counts_padding: bool, divisor: int | None
) -> Wire:
    if _covers(input, kernel, padding) and not divisor:
        return input.mean(*range(2, input.ndim), keepdim=True)
    window = _window(input, kernel, stride, padding)
    shape = *input.shape[:2], *_fitting(input, window, ceil_mode)
    if not (ceil_mode or divisor or input.is_tracked):
        return input.apply("AveragePool", **window, count_include_pad=int(counts_padding), shape=shape)
    # Runtimes disagree on windows that overhang, so the padding is written out, and the divisors are pooled from ones.
    taps, steps, margins = window["kernel_shape"], window["strides"], window["pads"][: input.ndim - 2]
    whole = [(count - 1) * step + size for count, step, size in zip(shape[2:], steps, taps)]

    def means(source: Wire, before: Sequence[int]) -> Wire:
        source = padded(source, before, [n - own - margin for n, own, margin in zip(whole, source.shape[2:], before)])
        return source.apply("AveragePool", kernel_shape=taps, strides=steps, shape=(*source.shape[:2], *shape[2:]))

    if divisor:
        return means(input, margins) * (math.prod(taps) / divisor)
    ones = full(
        [1, 1, *[n + 2 * margin * counts_padding for n, margin in zip(input.shape[2:], margins)]], 1, input.dtype
    )
    return means(input, margins) / means(ones, [margin * (not counts_padding) for margin in margins])


def adaptive_pool(kind: str, input: Wire, output_size: Any, return_indices: bool = False) -> Wire:
    own = input.shape[2:]
    given = output_size if isinstance(output_size, (tuple, list)) else [output_size] * len(own)
    counts = [size if count is None else count for count, size in zip(given, own)]
    if return_indices or graph().result_count > 1:
        raise OnnxExporterError("its indices have no translation to ONNX")
    if all(count == 1 for count in counts):
        if kind == "Mean" and not input.is_tracked:
            return input.apply("GlobalAveragePool", shape=(*input.shape[:2], *counts))
        return input.reduce(kind, range(2, input.ndim), True)
    if all(isinstance(n, int) and isinstance(count, int) and not n % count for n, count in zip(own, counts)):
        taps = [size // count for size, count in zip(own, counts)]
        if kind == "Max":
            return _max_pool(input, taps, taps, 0, 1, False)
        return _average_pool(input, taps, taps, 0, False, True, None) if max(taps) > 1 else input
    for axis, (size, count) in enumerate(zip(own, counts), 2):
        outputs, rows = positions(count).unsqueeze(1), move(input, axis, -1)
        starts, stops = outputs * size / count, ((outputs + 1) * size + (count - 1)) / count
        if kind == "Max":
            pooled = where((positions(size) >= starts) & (positions(size) < stops), rows.unsqueeze(-2), -math.inf)
            input = move(pooled.reduce(kind, [-1]), -1, axis)
        else:
            places = starts + positions((size + count - 1) // count + 1)  # no window is longer
            sums = where(places < stops, rows.take(-1, where(places < stops, places, 0)), 0).sum(-1)
            input = move(sums / (stops - starts).flatten(), -1, axis)
    return input


def _power_pool(input: Wire, order: float, kernel: Any, stride: Any, ceil_mode: bool) -> Wire:
    taps = math.prod(for_each(kernel, input.ndim - 2))
    return (_average_pool(input**order, kernel, stride, 0, ceil_mode, True, None) * taps) ** (1 / order)


def _unpool(input: Wire, indices: Wire, kernel: Any, stride: Any, padding: Any, output_size: Any) -> Wire:
    window, rank = _window(input, kernel, stride, padding), input.ndim - 2
    settings = zip(input.shape[2:], *[window[each] for each in ("strides", "pads", "kernel_shape")])
    plane = listed(output_size)[-rank:] or [(n - 1) * step - 2 * margin + taps for n, step, margin, taps in settings]
    zeros = full([*input.shape[:2], math.prod(plane)], 0, input.dtype)
    places = indices.reshape(*input.shape[:2], math.prod(input.shape[2:]))
    return scatter_elements(zeros, 2, places, flatten(input, 2)).reshape(*input.shape[:2], *plane)


for _rank in (1, 2, 3):
    _rules: dict[str, Callable[..., Any]] = {
        "conv{}d": convolve,
        "conv_transpose{}d": convolve_transposed,
        "max_pool{}d": _max_pool,
        "max_pool{}d_with_indices": _max_pool,
        "avg_pool{}d": _average_pool,
        "adaptive_avg_pool{}d": functools.partial(adaptive_pool, "Mean"),
        "adaptive_max_pool{}d": functools.partial(adaptive_pool, "Max"),
        "F.max_unpool{}d": _unpool,
        "F.lp_pool{}d": _power_pool,
    }
    RULES.update({name.format(_rank): _batched(_rank, translate) for name, translate in _rules.items()})


def _patches(images: Wire, kernel: Any, dilation: Any, stride: Any) -> Wire:
    """`([batch,] channels, height, width)` as `([batch,] channels * taps, windows)`."""
    for dim, taps, gap, step in zip((-2, -1), *[for_each(each, 2) for each in (kernel, dilation, stride)]):
        images = windows_along(images, dim, taps, step, gap)
    return flatten(flatten(move(images, (-4, -2), (-2, -1)), -2), -4, -2)


@rule("F.unfold")
def _unfold(input: Wire, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Wire:
    return _patches(padded(input, for_each(padding, 2), for_each(padding, 2)), kernel, dilation, stride)


@rule("F.fold")
def _fold(input: Wire, output_size: Any, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Wire:
    (height, width), (top, left) = for_each(output_size, 2), for_each(padding, 2)
    plane = height + 2 * top, width + 2 * left
    places = _patches(numbered([1, *plane]), kernel, dilation, stride)
    leading = *input.shape[:-2], input.shape[-2] // places.shape[0]
    zeros, values = full([*leading, math.prod(plane)], 0, input.dtype), input.reshape(*leading, places.numel)
    sums = scatter_elements(zeros, -1, places.flatten().expand(*values.shape), values, "add")
    return sums.reshape(*leading, *plane).narrow(-2, top, height).narrow(-1, left, width)
