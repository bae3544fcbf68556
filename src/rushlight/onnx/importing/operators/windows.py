"""Convolution and pooling."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.onnx.importing.operators.shapes import padded
from rushlight.onnx.importing.rules import Numbers, chosen, rule


class _Window(NamedTuple):
    kernel: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: list[tuple[Any, Any]]

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * gap + 1 for size, gap in zip(self.kernel, self.dilations)]

    @property
    def even_pads(self) -> list[int] | None:
        return [before for before, _ in self.pads] if all(before == after for before, after in self.pads) else None


def _halves(total: Any, is_upper: bool) -> tuple[Any, Any]:
    return (total // 2, total - total // 2) if is_upper else (total - total // 2, total // 2)


def _window(x: Tensor, kernel: Sequence[int], strides: Any, dilations: Any, pads: Any, auto_pad: str) -> _Window:
    rank = len(kernel)
    if x.ndim != rank + 2:
        raise ValueError(f"a window of {rank} dimensions does not suit an input of shape {list(x.shape)}")
    pairs = list(zip(pads[:rank], pads[rank:], strict=True)) if pads and auto_pad == "NOTSET" else [(0, 0)] * rank
    window = _Window(kernel, strides or [1] * rank, dilations or [1] * rank, pairs)
    if not chosen({"NOTSET": False, "VALID": False, "SAME_UPPER": True, "SAME_LOWER": True}, auto_pad, "auto_pad"):
        return window
    totals = [
        span - 1 if stride == 1 else max(span - 1 - (size - 1) % stride, 0)
        for size, stride, span in zip(x.shape[2:], window.strides, window.spans)
    ]
    return window._replace(pads=[_halves(total, auto_pad == "SAME_UPPER") for total in totals])


def _of_rank(name: str, window: _Window) -> Callable[..., Any]:
    if len(window.kernel) > 3:
        raise NotImplementedError("convolutions of more than 3 dimensions are not supported")
    return getattr(F, f"{name}{len(window.kernel)}d")


@rule("Conv")
def convolution(
    x: Tensor, w: Tensor, b: Tensor | None = None, *, auto_pad: str, group: int, kernel_shape: Any = None,
    strides: Any = None, dilations: Any = None, pads: Any = None,
) -> Tensor:  # fmt: skip
    window = _window(x, kernel_shape or w.shape[2:], strides, dilations, pads, auto_pad)
    source = x if window.even_pads else padded(x, window.pads)
    return _of_rank("conv", window)(source, w, b, window.strides, window.even_pads or 0, window.dilations, group)


@rule("ConvTranspose")
def transposed_convolution(
    x: Tensor, w: Tensor, b: Tensor | None = None, *, auto_pad: str, group: int, kernel_shape: Any = None,
    strides: Any = None, dilations: Any = None, pads: Any = None, output_padding: Any = None, output_shape: Any = None,
) -> Tensor:  # fmt: skip
    is_same = auto_pad.startswith("SAME")
    window = _window(x, kernel_shape or w.shape[2:], strides, dilations, pads, "VALID" if is_same else auto_pad)
    rank, convolve = len(window.kernel), _of_rank("conv_transpose", window)
    extras = output_padding or [0] * rank
    if output_shape or is_same:
        wanted = (
            output_shape[-rank:] if output_shape else [size * step for size, step in zip(x.shape[2:], window.strides)]
        )
        whole = [(size - 1) * step + span for size, step, span in zip(x.shape[2:], window.strides, window.spans)]
        totals = [size + extra - target for size, extra, target in zip(whole, extras, wanted)]
        window = window._replace(
            pads=[_halves(total, auto_pad == "SAME_UPPER") if total > 0 else (0, total) for total in totals]
        )
    if window.even_pads and all(extra < step for extra, step in zip(extras, window.strides)):
        return convolve(x, w, b, window.strides, window.even_pads, extras, group, window.dilations)
    full = convolve(x, w, None, window.strides, 0, 0, group, window.dilations)
    result = padded(full, [(-before, extra - after) for (before, after), extra in zip(window.pads, extras)])
    return result if b is None else result + b.view(-1, *[1] * rank)


def _patches(x: Tensor, window: _Window, ceil_mode: int, padding: Any, beyond: Any) -> Tensor:
    """Each window's elements along a new last axis. With `ceil_mode`, the last window may reach beyond the padding."""
    overhangs = []
    for size, stride, span, (before, after) in zip(x.shape[2:], window.strides, window.spans, window.pads):
        overhang = -(size + before + after - span) % stride if ceil_mode else 0
        overhangs.append((0, overhang if after + overhang < span else 0))
    patches = padded(padded(x, window.pads, padding), overhangs, beyond)
    for axis, (stride, span, gap) in enumerate(zip(window.strides, window.spans, window.dilations), 2):
        patches = patches.unfold(axis, span, stride)[..., ::gap]
    return patches.flatten(x.ndim)


def _has_kernel(x: Tensor, window: _Window) -> bool:
    """Whether the pooling layers of `nn` take this window."""
    pads = window.even_pads
    return (
        x.is_floating_point()
        and x.ndim <= 5
        and bool(pads)
        and all(2 * a <= b for a, b in zip(pads or (), window.kernel))
    )


@rule("MaxPool")
def max_pool(
    x: Tensor, *, kernel_shape: Sequence[int], auto_pad: str, outputs: int, strides: Any = None, dilations: Any = None,
    pads: Any = None, ceil_mode: int = 0, storage_order: int = 0,
) -> Any:  # fmt: skip
    window, rounds_up = _window(x, kernel_shape, strides, dilations, pads, auto_pad), bool(ceil_mode)
    if outputs == 1 and _has_kernel(x, window):
        return _of_rank("max_pool", window)(
            x, kernel_shape, window.strides, window.even_pads, window.dilations, rounds_up
        )
    least = -math.inf if x.is_floating_point() else rushlight.iinfo(x.dtype).min
    maxima, choices = _patches(x, window, ceil_mode, least, least).max(-1)
    order = [0, 1, *(range(x.ndim - 1, 1, -1) if storage_order else range(2, x.ndim))]
    numbers = rushlight.arange(x.numel()).view(x.permute(order).shape).permute(order)
    return maxima, _patches(numbers, window, ceil_mode, -1, -1).gather(-1, choices[..., None])[..., 0]


@rule("AveragePool")
def average_pool(
    x: Tensor, *, kernel_shape: Sequence[int], auto_pad: str, strides: Any = None, dilations: Any = None,
    pads: Any = None, ceil_mode: int = 0, count_include_pad: int = 0,
) -> Tensor:  # fmt: skip
    window = _window(x, kernel_shape, strides, dilations, pads, auto_pad)
    if _has_kernel(x, window) and set(window.dilations) == {1}:
        pool = _of_rank("avg_pool", window)
        return pool(x, kernel_shape, window.strides, window.even_pads, bool(ceil_mode), bool(count_include_pad))
    counts = _patches(rushlight.ones_like(x[:1, :1]), window, ceil_mode, count_include_pad, 0).sum(-1)
    return _patches(x, window, ceil_mode, 0, 0).sum(-1) / counts


@rule("LpPool")
def lp_pool(
    x: Tensor, *, kernel_shape: Sequence[int], auto_pad: str, p: float, strides: Any = None, dilations: Any = None,
    pads: Any = None, ceil_mode: int = 0,
) -> Tensor:  # fmt: skip
    window = _window(x, kernel_shape, strides, dilations, pads, auto_pad)
    return rushlight.linalg.vector_norm(_patches(x, window, ceil_mode, 0, 0), p, -1)


rule("GlobalAveragePool")(lambda x: x.mean(list(range(2, x.ndim)), keepdim=True) if x.ndim > 2 else x)
rule("GlobalMaxPool")(lambda x: x.amax(list(range(2, x.ndim)), keepdim=True) if x.ndim > 2 else x)
rule("GlobalLpPool")(
    lambda x, *, p: rushlight.linalg.vector_norm(x, p, list(range(2, x.ndim)), True) if x.ndim > 2 else x.abs()
)


@rule("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    shape: Numbers = None,
    *,
    kernel_shape: Sequence[int],
    strides: Any = None,
    pads: Any = None,
) -> Tensor:
    window = _window(x, kernel_shape, strides, None, pads, "NOTSET")
    sides = zip(x.shape[2:], window.strides, window.spans, window.pads)
    sizes = [*x.shape[:2], *((size - 1) * stride + span - sum(pair) for size, stride, span, pair in sides)]
    sizes = shape or sizes
    return x.new_zeros(math.prod(sizes)).scatter(0, indices.flatten(), x.flatten()).view(sizes)


@rule("Col2Im")
def columns_to_image(
    input: Tensor,
    image_shape: Numbers,
    block_shape: Numbers,
    *,
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
) -> Tensor:
    count = math.prod(image_shape)
    numbers = rushlight.arange(count).view(1, 1, *image_shape)
    places = _patches(numbers, _window(numbers, block_shape, strides, dilations, pads, "NOTSET"), 0, count, count)
    blocks = input.unflatten(1, (-1, math.prod(block_shape))).mT.flatten(2)
    sums = input.new_zeros(*blocks.shape[:2], count + 1).index_add(2, places.flatten(), blocks)  # the last is padding
    return sums[..., :count].unflatten(2, image_shape)
