"""The primitives behind pooling. Inputs are contiguous or channels-last, and results follow them."""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight.core.modes import thread
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.windows import Window
from rushlight.ops.packing import computed_dtype, packed_as
from rushlight.ops.taps import index_dtype
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, Shape


def check_pooled(input: Layout, dims: int) -> None:
    if input.ndim not in (dims + 1, dims + 2) or not all(input.shape[-dims - 1 :]):
        raise RuntimeError(
            f"Expected {dims + 1}D or {dims + 2}D (batch mode) input, of which only the batch may be empty, but got "
            f"shape {list(input.shape)}"
        )


class Sliding(NamedTuple):
    """Windows of one size at even steps, with a setting for each pooled dimension."""

    taps: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    ceil_mode: bool

    def windows(self, input: Layout) -> list[Window]:
        dims, windows = len(self.taps), []
        for name, values in (("kernel_size", self.taps), ("stride", self.stride), ("dilation", self.dilation)):
            if min(values) <= 0:
                raise RuntimeError(f"{name} should be greater than zero, but got {list(values)}")
        check_pooled(input, dims)
        for size, taps, stride, padding, dilation in zip(input.shape[-dims:], *self[:4]):
            if not 0 <= padding <= taps // 2:
                raise RuntimeError(f"pad should be from 0 to half of kernel size {taps}, but got {padding}")
            if max(stride, taps * dilation) >= 1 << 31:
                raise RuntimeError("the stride and the window must be smaller than 2**31")
            room = size + 2 * padding - (taps - 1) * dilation - 1
            outputs = (room + (stride - 1 if self.ceil_mode else 0)) // stride + 1
            if self.ceil_mode and (outputs - 1) * stride >= size + padding:  # no window starts in the padding
                outputs -= 1
            if outputs < 1:
                raise RuntimeError(
                    f"Output size is too small: a window of {list(self.taps)} does not fit an input of shape "
                    f"{list(input.shape)}"
                )
            windows.append(Window(size, outputs, taps, stride, padding, dilation))
        return windows


class Adaptive(NamedTuple):
    """Windows that give an output of this shape."""

    outputs: Shape

    def windows(self, input: Layout) -> list[Window]:
        dims = len(self.outputs)
        if input.ndim not in (dims + 1, dims + 2) or not all(input.shape[-dims:]):
            check_pooled(input, dims)
        if min(self.outputs) < 0:
            raise RuntimeError(f"elements of output_size must not be negative, but got {list(self.outputs)}")
        pairs = list(zip(input.shape[-dims:], self.outputs))
        if all(outputs and not size % outputs for size, outputs in pairs):
            return [Window(size, outputs, size // outputs, size // outputs) for size, outputs in pairs]
        return [Window(size, outputs, adaptive=True) for size, outputs in pairs]


def _gradient_dtype(input: Layout, pooling: Sliding | Adaptive) -> dtypes.dtype:
    """Only where windows overlap do gradients add up, and so need more bits than a narrow input has."""
    is_apart = isinstance(pooling, Sliding) and all(
        (taps - 1) * dilation < stride for taps, stride, dilation in zip(pooling.taps, pooling.stride, pooling.dilation)
    )
    return input.dtype if is_apart else computed_dtype(input.dtype)


def _pooled(input: Layout, pooling: Sliding | Adaptive, dtype: dtypes.dtype | None = None) -> Layout:
    windows = pooling.windows(input)
    shape = (*input.shape[: -len(windows)], *(each.outputs for each in windows))
    return input.new(shape, dtype) if input.contiguous else input.image_like(shape, dtype)


class MaxPool(Primitive):
    """`(input, pooling=, indices=)` gives the maxima and, unless that dtype is None, their positions in a plane."""

    one_format = True
    saved = (-1,)

    def infer(self, input: Layout, *, pooling: Sliding | Adaptive, indices: dtypes.dtype | None) -> Any:
        if input.dtype.kind != dtypes.INTEGER:
            computed_dtype(input.dtype)
        return _pooled(input, pooling), indices and _pooled(input, pooling, indices)

    def lower(self, kernels: Kernels, outputs: Any, input: Layout, *, pooling: Sliding | Adaptive, indices: Any) -> Run:
        return kernels.pooling.plan_max(input, pooling.windows(input), outputs[1])

    def gradient(self, call: Call, grad: Tensor, *, pooling: Sliding | Adaptive, indices: Any) -> Gradients:
        (input,), positions = call.layouts, call.results[1]
        dtype = _gradient_dtype(input, pooling)
        grad = packed_as(grad, positions._layout.like(dtype))
        return (_max_pool_backward(grad, positions, input=input.like(dtype), pooling=pooling),)


class MaxPoolBackward(Primitive):
    """`(grad, positions, input=, pooling=)` adds each gradient at its position, in a tensor of the layout `input`."""

    one_format = True
    saved = (1,)

    def infer(self, grad: Layout, positions: Layout, *, input: Layout, pooling: Sliding | Adaptive) -> Layout:
        dims = len(pooling[0])
        if not positions.dense or positions.shape != grad.shape or grad.shape[:-dims] != input.shape[:-dims]:
            raise RuntimeError(f"indices of shape {list(positions.shape)} do not suit an input of {list(input.shape)}")
        return input

    def lower(
        self, kernels: Kernels, outputs: Any, grad: Layout, positions: Layout, *, input: Layout, pooling: Any
    ) -> Run:
        return kernels.pooling.plan_max_backward(input, pooling.windows(input), positions)

    def gradient(self, call: Call, grad: Tensor, *, input: Layout, pooling: Sliding | Adaptive) -> Gradients:
        positions, dims = call.operands[1], len(pooling[0])
        flat = positions.flatten(-dims).long()
        return (grad.flatten(-dims).gather(-1, flat.clamp(min=0)).masked_fill(flat < 0, 0).reshape(positions.shape),)


class AveragePool(Primitive):
    """`(input, pooling=, counts_padding=, override=)`. An `override` other than zero replaces the divisor."""

    one_format = True

    def infer(self, input: Layout, *, pooling: Sliding | Adaptive, **_: Any) -> Layout:
        if input.dtype is not dtypes.int64 or isinstance(pooling, Adaptive):
            computed_dtype(input.dtype)
        return _pooled(input, pooling)

    def lower(self, kernels: Kernels, outputs: Any, input: Layout, *, pooling: Sliding | Adaptive, **rest: Any) -> Run:
        return kernels.pooling.plan_average(input, pooling.windows(input), backward=False, **rest)

    def gradient(self, call: Call, grad: Tensor, **attributes: Any) -> Gradients:
        input = call.layouts[0].like(_gradient_dtype(call.layouts[0], attributes["pooling"]))
        if not grad._layout.numel:
            return (grad.new_zeros(input.shape),)
        shape = grad._layout.shape
        grad = packed_as(grad, input.new(shape) if input.contiguous else input.image_like(shape))
        return (_average_pool_backward(grad, input=input, **attributes),)


class AveragePoolBackward(Primitive):
    """The transpose of `AveragePool` for an input of the layout `input`."""

    one_format = True

    def infer(self, grad: Layout, *, input: Layout, **_: Any) -> Layout:
        return input

    def lower(self, kernels: Kernels, outputs: Any, grad: Layout, *, input: Layout, pooling: Any, **rest: Any) -> Run:
        return kernels.pooling.plan_average(input, pooling.windows(input), backward=True, **rest)

    def gradient(self, call: Call, grad: Tensor, *, input: Layout, **attributes: Any) -> Gradients:
        return (average_pool(packed_as(grad, input), **attributes),)


_max_pool, _max_pool_backward = MaxPool("max_pool"), MaxPoolBackward()
average_pool, _average_pool_backward = AveragePool("avg_pool"), AveragePoolBackward()


def packed_planes(input: Tensor, dims: int) -> Tensor:
    """The input as the primitives take it. Only a batch can be channels-last."""
    layout = input._layout
    if layout.contiguous:
        return input
    return packed_as(input, layout.image_like(layout.shape) if layout.ndim == dims + 2 else layout.new(layout.shape))


def max_pool(input: Tensor, pooling: Sliding | Adaptive, return_indices: bool) -> Any:
    """The maxima, and their positions if asked. Positions that only backward reads take half the room."""
    dims, indices = len(pooling[0]), None
    if return_indices:
        indices = dtypes.int64
    elif thread.records_gradients and input.requires_grad:
        indices = index_dtype(*input._layout.shape[-dims:])
    results = _max_pool(packed_planes(input, dims), pooling=pooling, indices=indices)
    return results if return_indices else results[0]
