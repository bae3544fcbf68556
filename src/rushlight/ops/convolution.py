"""Convolutions and transposed convolutions. The primitives are two-dimensional, and each other's gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Window
from rushlight.ops.base import Sizes, expand_setting, function, repeatable
from rushlight.ops.matmul import check_product_dtypes
from rushlight.ops.slicing import stack
from rushlight.ops.strides import view_as_complex
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, Shape

__all__ = ["conv1d", "conv2d", "conv3d", "conv_tbc", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]


def _result(shape: Shape, first: Layout, second: Layout) -> Layout:
    """Channels-last if either operand is."""
    return (second if second.prefers_channels_last else first).image_like(shape)


class _Bilinear(Primitive):
    def saves(self, needs: Sequence[bool]) -> list[int]:
        return [1 - number for number in (0, 1) if needs[number]]


class Convolution(_Bilinear):
    """The public functions have checked the operands, and worked out the `shape` of each primitive's result."""

    any_format, takes_epilogue = (0, 1), True

    def infer(self, input: Layout, weight: Layout, bias: Layout | None, *, window: Window, shape: Shape) -> Layout:
        return _result(shape, input, weight)

    def lower(
        self,
        kernels: Kernels,
        outputs: Sequence[Layout],
        *operands: Any,
        window: Window,
        shape: Shape,
        finishing: bool = False,
    ) -> Run:
        return kernels.convolution.plan_forward(outputs[0], *operands, window, finishing)

    def gradient(self, call: Call, grad: Tensor, *, window: Window, shape: Shape) -> Gradients:
        (input, weight, _), needs = call.operands, call.needs
        return (
            _input_gradient(grad, weight, None, window=window, shape=call.layouts[0].shape) if needs[0] else None,
            _weight_gradient(grad, input, window=window, shape=call.layouts[1].shape) if needs[1] else None,
            grad.sum((0, 2, 3)) if needs[2] else None,
        )


class InputGradient(_Bilinear):
    name = "conv_transpose"
    any_format, takes_epilogue = (0, 1), True

    def infer(self, grad: Layout, weight: Layout, bias: Layout | None, *, window: Window, shape: Shape) -> Layout:
        return _result(shape, grad, weight)

    def lower(
        self,
        kernels: Kernels,
        outputs: Sequence[Layout],
        *operands: Any,
        window: Window,
        shape: Shape,
        finishing: bool = False,
    ) -> Run:
        return kernels.convolution.plan_input_gradient(outputs[0], *operands, window, finishing)

    def gradient(self, call: Call, grad: Tensor, *, window: Window, shape: Shape) -> Gradients:
        (source, weight, _), needs = call.operands, call.needs
        return (
            _convolution(grad, weight, None, window=window, shape=call.layouts[0].shape) if needs[0] else None,
            _weight_gradient(source, grad, window=window, shape=call.layouts[1].shape) if needs[1] else None,
            grad.sum((0, 2, 3)) if needs[2] else None,
        )


class WeightGradient(_Bilinear):
    any_format = (1, 2)

    def infer(self, grad: Layout, input: Layout, *, window: Window, shape: Shape) -> Layout:
        return grad.new(shape)

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Any, window: Window, shape: Shape) -> Run:
        return kernels.convolution.plan_weight_gradient(outputs[0], *operands, window)

    def gradient(self, call: Call, grad: Tensor, *, window: Window, shape: Shape) -> Gradients:
        (source, input), needs = call.operands, call.needs
        return (
            _convolution(input, grad, None, window=window, shape=call.layouts[0].shape) if needs[0] else None,
            _input_gradient(source, grad, None, window=window, shape=call.layouts[1].shape) if needs[1] else None,
        )


_convolution, _input_gradient, _weight_gradient = Convolution(), InputGradient(), WeightGradient()


def _zero_padded(input: Tensor, before: Sequence[int], after: Sequence[int]) -> Tensor:
    sizes = input.shape[2:]
    padded = input.new_zeros(*input.shape[:2], *map(sum, zip(before, sizes, after)))
    padded[(..., *(slice(start, start + size) for start, size in zip(before, sizes)))] = input
    return padded


def _depth_taps(window: Window, taps: int, outputs: int) -> list[slice]:
    """The padded planes that each of a 3-D filter's planes meets."""
    starts = range(0, taps * window.dilation[0], window.dilation[0])
    return [slice(start, start + (outputs - 1) * window.stride[0] + 1, window.stride[0]) for start in starts]


def _planar(window: Window) -> Window:
    """The last two dimensions' window. A single one becomes the rows of an image one pixel wide."""
    stride, padding, dilation = (each[1:] or (*each, neutral) for each, neutral in zip(window[:3], (1, 0, 1)))
    return Window(stride, padding, dilation, window.groups)


def _forward(input: Tensor, weight: Tensor, bias: Tensor | None, window: Window, shape: Shape) -> Tensor:
    if len(shape) == 4:
        return _convolution(input, weight, bias, window=window, shape=shape)
    if len(shape) == 3:
        return (
            _forward(input.unsqueeze(3), weight.unsqueeze(3), bias, _planar(window), (*shape, 1))
            .squeeze(3)
            .contiguous()
        )
    # The planes that a filter spans become channels, and the output's planes become images.
    input = _zero_padded(input, (window.padding[0], 0, 0), (window.padding[0], 0, 0)) if window.padding[0] else input
    planes = stack([input[:, :, taps].transpose(1, 2) for taps in _depth_taps(window, weight.shape[2], shape[2])], 3)
    flat = (shape[0] * shape[2], shape[1], *shape[3:])
    result = _forward(planes.flatten(2, 3).flatten(0, 1), weight.flatten(1, 2), bias, _planar(window), flat)
    return result.reshape(shape[0], shape[2], *flat[1:]).transpose(1, 2).contiguous()


def _transposed(input: Tensor, weight: Tensor, bias: Tensor | None, window: Window, shape: Shape) -> Tensor:
    if len(shape) == 4:
        return _input_gradient(input, weight, bias, window=window, shape=shape)
    if len(shape) == 3:
        column = _transposed(input.unsqueeze(3), weight.unsqueeze(3), bias, _planar(window), (*shape, 1))
        return column.squeeze(3).contiguous()
    (images, _, depth), taps, margin = input.shape[:3], weight.shape[2], window.padding[0]
    flat = (images * depth, shape[1] * taps, *shape[3:])
    planes = _transposed(input.transpose(1, 2).flatten(0, 1), weight.flatten(1, 2), None, _planar(window), flat)
    result = input.new_zeros(*shape[:2], shape[2] + 2 * margin, *shape[3:])
    parts = planes.reshape(images, depth, shape[1], taps, *shape[3:]).transpose(1, 2).unbind(3)
    for place, part in zip(_depth_taps(window, taps, depth), parts):
        result[:, :, place].add_(part)
    result = result.narrow(2, margin, shape[2]).contiguous()
    return result if bias is None else result + bias.reshape(-1, 1, 1, 1)


def _apply(real: Callable[..., Tensor], input: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    if not input.dtype.is_complex:
        return real(input, weight, bias, *geometry)
    offsets = (None, None) if bias is None else (bias.real, bias.imag)
    first = real(input.real, weight.real, offsets[0], *geometry) - real(input.imag, weight.imag, None, *geometry)
    second = real(input.real, weight.imag, offsets[1], *geometry) + real(input.imag, weight.real, None, *geometry)
    return view_as_complex(stack([first, second], -1))


def _check(input: Tensor, weight: Tensor, bias: Tensor | None, window: Window, transposed: bool) -> int:
    """Check a batched call, and return the result's channels."""
    check_product_dtypes(input, weight, bias)
    shape, groups = weight._layout.shape, window.groups
    if len(shape) != input._layout.ndim or min(shape[2:]) < 1:
        raise RuntimeError(
            f"weight should have {input.ndim} dimensions and a kernel size above zero, got {list(shape)}"
        )
    if groups < 1 or min(window.stride) < 1 or min(window.dilation) < 1 or min(window.padding) < 0:
        raise RuntimeError(f"stride, dilation and groups must be positive and padding not negative, but got {window}")
    if shape[0] < groups or shape[0] % groups:
        raise RuntimeError(f"Given groups={groups}, expected the weight {list(shape)} to be divisible by it at dim 0")
    given, made = (shape[0], shape[1] * groups) if transposed else (shape[1] * groups, shape[0])
    if input._layout.shape[1] != given:
        raise RuntimeError(
            f"Given groups={groups}, weight of size {list(shape)}, expected input{list(input.shape)} to have {given} "
            f"channels, but got {input.shape[1]} channels instead"
        )
    if bias is not None and bias._layout.shape != (made,):
        raise RuntimeError(f"expected bias to be 1-dimensional with {made} elements, but got size {list(bias.shape)}")
    return made


def _is_batched(input: Tensor, rank: int) -> bool:
    if input._layout.ndim not in (rank + 1, rank + 2):
        raise RuntimeError(
            f"Expected {rank + 1}D (unbatched) or {rank + 2}D (batched) input, but got size {list(input.shape)}"
        )
    return input._layout.ndim == rank + 2


def _window(rank: int, stride: Sizes, padding: Sizes, dilation: Sizes, groups: int) -> Window:
    named = ("stride", stride), ("padding", padding), ("dilation", dilation)
    strides, paddings, dilations = (expand_setting(name, given, rank) for name, given in named)
    return Window(strides, paddings, dilations, groups.__index__())


def _convolve(
    rank: int, input: Tensor, weight: Tensor, bias: Any, stride: Sizes, padding: Any, dilation: Sizes, groups: int
) -> Tensor:
    if not _is_batched(input, rank):
        return _convolve(rank, input.unsqueeze(0), weight, bias, stride, padding, dilation, groups).squeeze(0)
    window = _window(rank, stride, 0 if isinstance(padding, str) else padding, dilation, groups)
    filters = _check(input, weight, bias, window, transposed=False)
    spans = [(size - 1) * step for size, step in zip(weight._layout.shape[2:], window.dilation)]
    if isinstance(padding, str) and padding != "valid":
        if padding != "same" or max(window.stride) > 1:
            raise RuntimeError(f"padding must be 'valid', or 'same' with stride 1, but got {padding!r} with {stride=}")
        if any(span % 2 for span in spans):
            input = _zero_padded(input, [0] * rank, [span % 2 for span in spans])
        window = window._replace(padding=tuple(span // 2 for span in spans))
    padded = [size + 2 * margin for size, margin in zip(input._layout.shape[2:], window.padding)]
    if any(size <= span for size, span in zip(padded, spans)):
        reach = [span + 1 for span in spans]
        raise RuntimeError(f"Kernel size {reach} can't be greater than the padded input size {padded}")
    sizes = [(size - span - 1) // step + 1 for size, span, step in zip(padded, spans, window.stride)]
    return _apply(_forward, input, weight, bias, window, (input._layout.shape[0], filters, *sizes))


def _convolve_transposed(rank: int, input: Tensor, weight: Tensor, bias: Any, extra: Sizes, window: Window) -> Tensor:
    if not _is_batched(input, rank):
        return _convolve_transposed(rank, input.unsqueeze(0), weight, bias, extra, window).squeeze(0)
    channels, extras = (
        _check(input, weight, bias, window, transposed=True),
        expand_setting("output_padding", extra, rank),
    )
    if any(not 0 <= more < max(pair) for more, *pair in zip(extras, window.stride, window.dilation)):
        raise RuntimeError(
            f"output padding {list(extras)} must be smaller than either stride or dilation, and not negative"
        )
    sizes = [
        (size - 1) * stride - 2 * margin + (taps - 1) * dilation + 1 + more
        for size, taps, more, stride, margin, dilation in zip(input.shape[2:], weight.shape[2:], extras, *window[:3])
    ]
    if min(*sizes, *input.shape[2:]) < 1:
        raise RuntimeError(f"Given input size {list(input.shape)}, the output size {sizes} is too small")
    return _apply(_transposed, input, weight, bias, window, (input.shape[0], channels, *sizes))


def _define_convolution(rank: int) -> Callable[..., Tensor]:
    def convolution(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Correlate `([batch,] channels, *size)` with filters `(out_channels, channels / groups, *kernel)`.

        `padding` is the zeros added on each side, or "valid" for none, or "same" to keep the size.
        """
        return _convolve(rank, input, weight, bias, stride, padding, dilation, groups)

    convolution.__name__ = f"conv{rank}d"
    return function(repeatable(convolution))


def _define_transposed(rank: int) -> Callable[..., Tensor]:
    def convolution(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor:
        """The transpose of a convolution, with filters `(channels, out_channels / groups, *kernel)`.

        `output_padding` picks among the input sizes that a strided convolution maps to the same output size.
        """
        return _convolve_transposed(
            rank, input, weight, bias, output_padding, _window(rank, stride, padding, dilation, groups)
        )

    convolution.__name__ = f"conv_transpose{rank}d"
    return function(repeatable(convolution))


conv1d, conv2d, conv3d = map(_define_convolution, (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_define_transposed, (1, 2, 3))


@function
def conv_tbc(input: Tensor, weight: Tensor, bias: Tensor, pad: int = 0) -> Tensor:
    """`conv1d` of [time, batch, channels] with a weight [width, channels, filters]."""
    return conv1d(input.permute(1, 2, 0), weight.permute(2, 1, 0), bias, 1, pad).permute(2, 0, 1).contiguous()
