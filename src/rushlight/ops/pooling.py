"""Maximum and average pooling in one to three dimensions, of inputs [batch, channels, ...] or [channels, ...]."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.base import Sizes, as_sizes, expand_setting, function
from rushlight.ops.base.definition import Operator
from rushlight.ops.packing import packed
from rushlight.ops.poolers import Adaptive, Sliding, average_pool, max_pool, packed_planes

__all__ = [
    "adaptive_avg_pool1d", "adaptive_max_pool1d", "avg_pool1d", "max_pool1d", "max_pool1d_with_indices", "max_pool2d",
    "max_pool3d",
]  # fmt: skip


def published(definition: Callable[..., Any], name: str) -> Operator[..., Any]:
    """A public function for one member of a family."""
    definition.__name__ = name
    return function(definition)


def sliding(
    dims: int, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes = 1, ceil_mode: bool = False
) -> Sliding:
    """The settings of a pooling. The stride defaults to the window's size."""
    taps = expand_setting("kernel_size", kernel_size, dims)
    steps = taps if stride is None or stride in ((), []) else expand_setting("stride", stride, dims)
    spacing = expand_setting("dilation", dilation, dims)
    return Sliding(taps, steps, expand_setting("padding", padding, dims), spacing, bool(ceil_mode))


def _adaptive(dims: int, input: Tensor, output_size: int | Sequence[int | None]) -> Adaptive:
    sizes = output_size if isinstance(output_size, (tuple, list)) else [output_size] * dims
    if len(sizes) != dims:
        raise RuntimeError(f"output_size must have {dims} elements, but got {list(sizes)}")
    if input.ndim <= dims:
        error = ValueError if dims > 1 and sizes is output_size else RuntimeError
        raise error(f"Input dimension should be at least {dims + 1}, but got shape {list(input.shape)}")
    return Adaptive(as_sizes([[own if size is None else size for size, own in zip(sizes, input.shape[-dims:])]]))


def _prepared(input: Tensor, dims: int) -> Tensor:
    """In three dimensions, only plain maximum pooling keeps channels last in PyTorch."""
    return packed(input) if dims == 3 else packed_planes(input, dims)


def _max_pool(dims: int, with_indices: bool = False) -> Operator[..., Any]:
    def pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The maximum of each window, which is NaN if any element is; with indices, also its position in the plane."""
        pooling = sliding(dims, kernel_size, stride, padding, dilation, ceil_mode)
        return max_pool(input, pooling, with_indices or return_indices)

    return published(pool, f"max_pool{dims}d{'_with_indices' * with_indices}")


def _adaptive_max_pool(dims: int, with_indices: bool = False) -> Operator[..., Any]:
    def pool(input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False) -> Any:
        """Maximum pooling with windows that give `output_size`, in which None keeps the input's size."""
        return max_pool(_prepared(input, dims), _adaptive(dims, input, output_size), with_indices or return_indices)

    return published(pool, f"adaptive_max_pool{dims}d{'_with_indices' * with_indices}")


def _avg_pool(dims: int) -> Operator[..., Tensor]:
    def pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window, with zeros as padding; or its sum over `divisor_override`."""
        if divisor_override == 0:
            raise RuntimeError("divisor must be not zero")
        pooling = sliding(dims, kernel_size, stride, padding, 1, ceil_mode)
        (override,) = as_sizes([divisor_override or 0])
        input = _prepared(input, dims)
        return average_pool(input, pooling=pooling, counts_padding=bool(count_include_pad), override=override)

    return published(pool, f"avg_pool{dims}d")


def _adaptive_avg_pool(dims: int) -> Operator[..., Tensor]:
    def pool(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
        """Average pooling with windows that give `output_size`, in which None keeps the input's size."""
        pooling = _adaptive(dims, input, output_size)
        if pooling.outputs == (1,) * dims and input.ndim <= dims + 2:
            return input.mean(tuple(range(-dims, 0)), keepdim=True)
        return average_pool(_prepared(input, dims), pooling=pooling, counts_padding=False, override=0)

    return published(pool, f"adaptive_avg_pool{dims}d")


_DIMS = (1, 2, 3)
max_pool1d, max_pool2d, max_pool3d = map(_max_pool, _DIMS)
max_pool1d_with_indices, max_pool2d_with_indices, max_pool3d_with_indices = (_max_pool(dims, True) for dims in _DIMS)
avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, _DIMS)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, _DIMS)
adaptive_max_pools = [_adaptive_max_pool(dims) for dims in _DIMS]
adaptive_max_pools_with_indices = [_adaptive_max_pool(dims, True) for dims in _DIMS]
adaptive_max_pool1d = adaptive_max_pools_with_indices[0]  # at the top level it always gives the indices
