"""Which frequency is where in a transform."""

from __future__ import annotations

from typing import Unpack

from rushlight.core.tensor import Tensor
from rushlight.ops.base import Dims, as_sizes, function
from rushlight.ops.creation import Options, empty
from rushlight.ops.ranges import arange
from rushlight.runtime import dtypes

__all__ = ["fftfreq", "fftshift", "ifftshift", "rfftfreq"]


def _frequencies(count: int, n: int, d: float, wraps: bool, options: Options) -> Tensor:
    result = empty(count, **options)
    if result.dtype.kind < dtypes.FLOATING:
        raise RuntimeError(f"the dtype must be floating point or complex, but got {result.dtype}")
    cycles = arange(count, dtype=dtypes.float64, device=result.device)
    result.data.copy_((cycles.where(cycles < n / 2, cycles - n) if wraps else cycles) / (n * d))
    return result


@function
def fftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each element of the `fft` of `n` samples that are `d` apart. The negative ones come last."""
    return _frequencies(n, n, d, True, options)


@function
def rfftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each element of the `rfft` of `n` samples that are `d` apart."""
    return _frequencies(n // 2 + 1, n, d, False, options)


def _shifted(input: Tensor, dim: Dims, direction: int) -> Tensor:
    dims = tuple(range(input.ndim)) if dim is None else as_sizes([dim])
    return input.roll([direction * (input.size(each) // 2) for each in dims], dims) if dims else input.clone()


@function
def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Put a transform's frequencies in rising order along the given dimensions, or along all."""
    return _shifted(input, dim, 1)


@function
def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(input, dim, -1)
