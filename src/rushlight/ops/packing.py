"""Bringing operands into the form that the hand-written kernels take: packed, and of a dtype that they compute in."""

from __future__ import annotations

from typing import Any

from rushlight.core.primitive import Call
from rushlight.core.tensor import Tensor
from rushlight.ops.conversion import convert
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import Layout

_COMPUTED = {
    dtypes.float16: dtypes.float32,
    dtypes.bfloat16: dtypes.float32,
    dtypes.float32: dtypes.float32,
    dtypes.float64: dtypes.float64,
}


def computed_dtype(dtype: dtypes.dtype) -> dtypes.dtype:
    """The dtype that a floating-point dtype is computed in. Any other is refused."""
    if dtype not in _COMPUTED:
        raise NotImplementedError(f"not implemented for {dtype}: a floating-point dtype is needed")
    return _COMPUTED[dtype]


def packed(input: Tensor, dtype: dtypes.dtype | None = None) -> Tensor:
    """The tensor itself if it is contiguous and of that dtype, and otherwise a copy that is."""
    layout = input._layout
    if layout.contiguous and (dtype is None or dtype is layout.dtype):
        return input
    return convert(input, layout=layout.new(layout.shape, dtype))


def packed_image(input: Tensor) -> Tensor:
    """The tensor packed channels-last if it prefers that, and otherwise contiguous."""
    layout = input._layout
    if layout.contiguous:
        return input
    return packed_as(input, layout.image_like(layout.shape))


def formatted_as(result: Tensor, input: Tensor) -> Tensor:
    """A contiguous result, made channels-last if the input is."""
    layout = input._layout
    if layout.contiguous or not layout.prefers_channels_last:
        return result
    return packed_as(result, layout.image_like(result.shape, result.dtype))


def packed_as(input: Tensor, layout: Layout) -> Tensor:
    """The tensor with its elements where a packed layout of the same shape has them."""
    own = input._layout
    if own is layout or (own.dtype is layout.dtype and own.strides_for(own.shape) == layout.strides_for(own.shape)):
        return input
    return convert(input, layout=layout)


def saved_operands(call: Call) -> list[Any]:
    """A call's operands as its backward kernel expects them, although assigning to `.data` can change a layout."""
    operands = list(call.operands)
    for number, (operand, layout) in enumerate(zip(operands, call.layouts)):
        if isinstance(operand, Tensor) and operand._layout is not layout:
            if operand._layout.shape != layout.shape:
                raise RuntimeError(
                    f"a tensor saved for backward has changed shape from {list(layout.shape)} to {list(operand.shape)}"
                )
            operands[number] = packed_as(operand, layout)
    return operands
