"""Quantized operators. Integer products are computed in float64, which holds them exactly."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.onnx.importing.operators.elementwise import converted
from rushlight.onnx.importing.operators.windows import convolution
from rushlight.onnx.importing.rules import rule
from rushlight.onnx.importing.values import dtype_of


def _along(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Scales or zero points, which may be one for all, one for each slice of `axis`, or one for each block of it."""
    if block_size:
        return values.repeat_interleave(block_size, axis).narrow(axis, 0, x.shape[axis])
    if values.numel() == 1:
        return values.reshape(())
    return values.view(-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if values.ndim == 1 else values


def _centred(x: Tensor, zero: Tensor | None, axis: int, block_size: int = 0, dtype: Any = rushlight.float64) -> Tensor:
    return x.to(dtype) if zero is None else x.to(dtype) - _along(zero.to(dtype), x, axis, block_size)


@rule("QuantizeLinear")
def quantize(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0,
    saturate: int = 1, precision: int = 0,
) -> Tensor:  # fmt: skip
    dtype = dtype_of(output_dtype) if output_dtype else rushlight.uint8 if zero is None else zero.dtype
    working = dtype_of(precision) if precision else rushlight.promote_types(x.dtype, scale.dtype)
    levels = (x.to(working) / _along(scale.to(working), x, axis, block_size)).double()
    shift = 0 if zero is None else _along(zero.double(), x, axis, block_size)
    if dtype.is_floating_point:
        return converted(levels + shift, dtype, saturate)
    return (levels.round() + shift).clamp(rushlight.iinfo(dtype).min, rushlight.iinfo(dtype).max).to(dtype)


@rule("DequantizeLinear")
def dequantize(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Tensor:
    values = _centred(x, zero, axis, block_size, rushlight.float32) * _along(scale.float(), x, axis, block_size)
    return values.to(dtype_of(output_dtype) if output_dtype else scale.dtype)


@rule("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor) -> tuple[Tensor, ...]:
    least, most = x.min().clamp(max=0), x.max().clamp(min=0)
    scale = ((most - least) / 255).where(most > least, 1)
    zero = (-least / scale).round().clamp(0, 255).byte()
    return quantize(x, scale, zero), scale, zero


@rule("MatMulInteger")
def integer_product(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Tensor:
    return (_centred(a, a_zero, -2) @ _centred(b, b_zero, -1)).long().int()


@rule("QLinearMatMul")
def quantized_product(
    a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor, scale: Tensor, zero: Tensor
) -> Tensor:
    step = _along(a_scale.double(), a, -2) * _along(b_scale.double(), b, -1)
    return quantize((_centred(a, a_zero, -2) @ _centred(b, b_zero, -1)) * step, scale.double(), zero, axis=-2)


@rule("ConvInteger")
def integer_convolution(
    x: Tensor, w: Tensor, x_zero: Any = None, w_zero: Any = None, *, auto_pad: str, group: int,
    kernel_shape: Any = None, strides: Any = None, dilations: Any = None, pads: Any = None,
) -> Tensor:  # fmt: skip
    window = {"kernel_shape": kernel_shape, "strides": strides, "dilations": dilations, "pads": pads}
    sums = convolution(_centred(x, x_zero, 1), _centred(w, w_zero, 0), auto_pad=auto_pad, group=group, **window)
    return sums.round().long().int()


@rule("QLinearConv")
def quantized_convolution(
    x: Tensor, x_scale: Tensor, x_zero: Tensor, w: Tensor, w_scale: Tensor, w_zero: Tensor, scale: Tensor, zero: Tensor,
    bias: Tensor | None = None, *, auto_pad: str, group: int, kernel_shape: Any = None, strides: Any = None,
    dilations: Any = None, pads: Any = None,
) -> Tensor:  # fmt: skip
    window = {"kernel_shape": kernel_shape, "strides": strides, "dilations": dilations, "pads": pads}
    sums = integer_convolution(x, w, x_zero, w_zero, auto_pad=auto_pad, group=group, **window)
    sums = sums if bias is None else sums + _along(bias, sums, 1)
    return quantize(sums.double() * (x_scale.double() * _along(w_scale.double(), sums, 1)), scale.double(), zero)
