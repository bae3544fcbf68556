"""Matrix products and convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.npx.arguments import check_shape, per_dimension, warn_unused
from rushlight.npx.base import operator
from rushlight.npx.shapes import batch_flatten
from rushlight.npx.windows import channel_axis
from rushlight.ops.base import Sizes, as_sizes
from rushlight.ops.convolution import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d
from rushlight.ops.matmul import linear

__all__ = ["batch_dot", "convolution", "deconvolution", "fully_connected"]


def _used_bias(bias: Tensor | None, no_bias: bool, size: int) -> Tensor | None:
    if no_bias:
        if bias is not None:
            warn_unused("the bias", "no_bias=False")
        return None
    if bias is None:
        raise ValueError("no bias was given: pass one, or no_bias=True")
    check_shape("bias", bias, size)
    return bias


@operator
def batch_dot(
    a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False, forward_stype: str = "default"
) -> Tensor:
    """The products of the matrices on the last two axes. The axes before those must be equal."""
    if a.ndim < 3 or a.shape[:-2] != b.shape[:-2]:
        raise ValueError(f"expected equal batches of matrices, but got shapes {list(a.shape)} and {list(b.shape)}")
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)


@operator
def fully_connected(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    num_hidden: int | None = None,
    no_bias: bool = True,
    flatten: bool = True,
) -> Tensor:
    """`x @ weight.T`, plus `bias` only if `no_bias` is false. `flatten` first makes `x` a matrix of samples."""
    check_shape("weight", weight, num_hidden or "num_hidden", "features")
    return linear(batch_flatten(x) if flatten else x, weight, _used_bias(bias, no_bias, len(weight)))


def _channels_first(data: Tensor, weight: Tensor, kernel: Any, layout: str | None) -> tuple[Tensor, Tensor, int]:
    """The operands with their channels on axis 1, and the axis that those came from."""
    axis = channel_axis(data, layout)
    if weight.ndim != data.ndim:
        raise ValueError(f"weight must have {data.ndim} dimensions as data does, but has shape {list(weight.shape)}")
    if axis != 1:
        data, weight = data.movedim(axis, 1), weight.movedim(axis, 1)
    if kernel is not None and as_sizes([kernel]) != weight.shape[2:]:
        raise ValueError(f"kernel is {kernel}, but the weight's is {tuple(weight.shape[2:])}")
    return data, weight, axis


def _check_filters(num_filter: int, found: int) -> None:
    if num_filter != found:
        raise ValueError(f"num_filter is {num_filter}, but the weight has {found} filters")


@operator
def convolution(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    kernel: Sizes | None = None,
    stride: Sizes | None = None,
    dilate: Sizes | None = None,
    pad: Sizes | None = None,
    num_filter: int = 1,
    num_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    cudnn_tune: str | None = None,
    cudnn_off: bool = False,
    layout: str | None = None,
) -> Tensor:
    """A convolution in 1 to 3 dimensions, with a weight [num_filter, channels / num_group, *kernel].

    In a `layout` such as "NHWC", the channels of the weight come last too.
    """
    data, weight, axis = _channels_first(data, weight, kernel, layout)
    _check_filters(num_filter, len(weight))
    dims = data.ndim - 2
    result = (conv1d, conv2d, conv3d)[dims - 1](
        data,
        weight,
        _used_bias(bias, no_bias, num_filter),
        per_dimension("stride", stride, dims, 1),
        per_dimension("pad", pad, dims, 0),
        per_dimension("dilate", dilate, dims, 1),
        num_group,
    )
    return result if axis == 1 else result.movedim(1, axis)


def _surplus(data: Tensor, weight: Tensor, target: Sequence[int], *spacings: Sequence[int]) -> list[int]:
    """By how much a transposed convolution with no padding exceeds a target shape."""
    dims = zip(data.shape[2:], weight.shape[2:], *spacings)
    whole = [(size - 1) * stride + (taps - 1) * dilation + 1 for size, taps, stride, dilation in dims]
    if not all(0 < wanted <= size for wanted, size in zip(target, whole)):
        raise ValueError(f"target_shape must be positive and at most {whole}, but got {list(target)}")
    return [size - wanted for size, wanted in zip(whole, target)]


@operator
def deconvolution(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    kernel: Sizes | None = None,
    stride: Sizes | None = None,
    dilate: Sizes | None = None,
    pad: Sizes | None = None,
    adj: Sizes | None = None,
    target_shape: Sizes | None = None,
    num_filter: int = 1,
    num_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    cudnn_tune: str | None = None,
    cudnn_off: bool = False,
    layout: str | None = None,
) -> Tensor:
    """The transpose of `convolution`, with a weight [channels, num_filter / num_group, *kernel].

    `adj` lengthens the result at its far end. `target_shape` gives the result's size, and then `pad` and `adj` follow.
    """
    data, weight, axis = _channels_first(data, weight, kernel, layout)
    _check_filters(num_filter, weight.shape[1] * num_group)
    dims, bias = data.ndim - 2, _used_bias(bias, no_bias, num_filter)
    strides, dilations = per_dimension("stride", stride, dims, 1), per_dimension("dilate", dilate, dims, 1)
    transposed = (conv_transpose1d, conv_transpose2d, conv_transpose3d)[dims - 1]
    if any(target := per_dimension("target_shape", target_shape, dims, 0)):
        surplus = _surplus(data, weight, target, strides, dilations)
        result = transposed(data, weight, bias, strides, [each // 2 for each in surplus], 0, num_group, dilations)
        result = result[(..., *(slice(each % 2, None) for each in surplus))]
    else:
        margins = per_dimension("pad", pad, dims, 0), per_dimension("adj", adj, dims, 0)
        result = transposed(data, weight, bias, strides, *margins, num_group, dilations)
    return result if axis == 1 else result.movedim(1, axis)
