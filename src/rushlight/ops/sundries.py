"""Rarely used functions that are another operator under a second name or signature."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Unpack

from rushlight.core.tensor import Tensor
from rushlight.ops.base import Dims, Sizes, as_sizes, function, method, operator, wrap_dims
from rushlight.ops.convolution import conv1d
from rushlight.ops.creation import Options, empty_strided
from rushlight.ops.norms import norm
from rushlight.runtime.layouts import dense_strides

__all__ = [
    "addmv_", "conv_tbc", "detach_", "empty_permuted", "frobenius_norm", "get_device", "is_inference", "nuclear_norm",
    "sym_float", "sym_int", "sym_ite", "sym_max", "sym_min", "sym_not", "sym_sqrt", "sym_sum", "unsafe_chunk",
    "unsafe_split", "unsafe_split_with_sizes",
]  # fmt: skip

addmv_, detach_, get_device, is_inference = Tensor.addmv_, Tensor.detach_, Tensor.get_device, Tensor.is_inference


@operator
def unsafe_chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`chunk`, whose pieces are always safe to write to."""
    return input.chunk(chunks, dim)


@operator
def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`split`, whose pieces are always safe to write to."""
    return input.split(split_size, dim)


@operator
def unsafe_split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """`split_with_sizes`, whose pieces are always safe to write to."""
    return input.split_with_sizes(split_sizes, dim)


@method
def resize(input: Tensor, *sizes: Sizes) -> Tensor:
    """An old name for `reshape`."""
    return input.reshape(*sizes)


@method
def resize_as(input: Tensor, tensor: Tensor) -> Tensor:
    """An old name for `reshape_as`."""
    return input.reshape(tensor.shape)


@function
def empty_permuted(size: Sequence[int], physical_layout: Sequence[int], **options: Unpack[Options]) -> Tensor:
    """`empty`, with the dimensions in memory in the given order, outermost first."""
    size, order = as_sizes([size]), as_sizes([physical_layout])
    if sorted(order) != list(range(len(size))):
        raise RuntimeError(f"the layout must name each of the {len(size)} dimensions once, but got {list(order)}")
    return empty_strided(size, dense_strides(size, order), **options)


@function
def frobenius_norm(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """The root of the sum of squares over one or two dimensions."""
    if dim is not None and len(as_sizes([dim])) > 2:
        raise RuntimeError(f"expected at most 2 dimensions, but got {dim}")
    return norm(input, 2, wrap_dims(dim, input.ndim), keepdim)


@function
def nuclear_norm(input: Tensor, dim: Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """The sum of the singular values of a matrix, or of those in two dimensions."""
    return norm(input, "nuc", dim, keepdim)


@function
def conv_tbc(input: Tensor, weight: Tensor, bias: Tensor, pad: int = 0) -> Tensor:
    """`conv1d` of [time, batch, channels] with a weight [width, channels, filters]."""
    return conv1d(input.permute(1, 2, 0), weight.permute(2, 1, 0), bias, 1, pad).permute(2, 0, 1).contiguous()


# Arithmetic on sizes, which libraries spell this way so that it also suits symbolic ones.
sym_float, sym_int, sym_sqrt, sym_sum = float, math.trunc, math.sqrt, sum


def sym_max(a: Any, b: Any) -> Any:
    """The larger number, as a float if either is one."""
    return float(max(a, b)) if isinstance(a, float) or isinstance(b, float) else max(a, b)


def sym_min(a: Any, b: Any) -> Any:
    """The smaller number, as a float if either is one."""
    return -sym_max(-a, -b)


def sym_not(a: Any) -> Any:
    """`not a`."""
    return not a


def sym_ite(b: Any, t: Any, f: Any) -> Any:
    """`t if b else f`."""
    return t if b else f
