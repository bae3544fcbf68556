"""The window functions of signal processing. A `periodic` one is the symmetric one of one more point, less the last."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Unpack

from rushlight.core.tensor import Tensor
from rushlight.ops.base import function
from rushlight.ops.creation import Options, make
from rushlight.ops.ranges import linspace
from rushlight.runtime import dtypes

__all__ = ["bartlett_window", "blackman_window", "hamming_window", "hann_window", "kaiser_window"]


def sampled_window(shape: Callable[[Tensor], Tensor], length: int, periodic: bool, options: Options) -> Tensor:
    """`shape` gives the height at places from -1 to 1."""
    result = make([length], 1, **options)
    if not result.is_floating_point():
        raise RuntimeError(f"expects a floating point dtype, but got {result.dtype}")
    if length > 1:
        places = linspace(-1, 1, length + bool(periodic), dtype=dtypes.float64, device=result.device)
        result.data.copy_(shape(places[:length]))
    return result


@function
def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **options: Unpack[Options]
) -> Tensor:
    """`alpha + beta cos(pi x)`, for x from -1 to 1."""
    return sampled_window(lambda x: alpha + beta * (math.pi * x).cos(), window_length, periodic, options)


@function
def hann_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """`(1 + cos(pi x)) / 2`, for x from -1 to 1."""
    return hamming_window(window_length, periodic, 0.5, 0.5, **options)


@function
def blackman_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """`0.42 + 0.5 cos(pi x) + 0.08 cos(2 pi x)`, for x from -1 to 1."""
    return sampled_window(
        lambda x: 0.42 + 0.5 * (math.pi * x).cos() + 0.08 * (math.tau * x).cos(), window_length, periodic, options
    )


@function
def bartlett_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """`1 - |x|`, for x from -1 to 1."""
    return sampled_window(lambda x: 1 - x.abs(), window_length, periodic, options)


@function
def kaiser_window(window_length: int, periodic: bool = True, beta: float = 12.0, **options: Unpack[Options]) -> Tensor:
    """`I0(beta sqrt(1 - x²)) / I0(beta)`, for x from -1 to 1."""
    return sampled_window(
        lambda x: (beta * (1 - x * x).sqrt()).i0() / x.new_full((), beta).i0(), window_length, periodic, options
    )
