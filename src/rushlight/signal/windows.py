"""Window functions of `M` points. With `sym=False`, each is the symmetric one of one more point, less the last."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Unpack

from rushlight.core.tensor import Tensor
from rushlight.ops.base import function
from rushlight.ops.creation import Options
from rushlight.ops.formats import strided
from rushlight.ops.tapers import bartlett_window, kaiser_window, sampled_window
from rushlight.runtime import dtypes

__all__ = [
    "bartlett", "blackman", "cosine", "exponential", "gaussian", "general_cosine", "general_hamming", "hamming", "hann",
    "kaiser", "nuttall",
]  # fmt: skip


def _check(length: int, options: Options) -> None:
    if length < 0:
        raise ValueError(f"requires a non-negative window length, but got M={length}")
    if dtypes.resolve(options.get("dtype")) not in (dtypes.float32, dtypes.float64):
        raise ValueError(f"expects float32 or float64, but got {options.get('dtype')}")
    if options.get("layout") not in (None, strided):
        raise ValueError(f"windows are made only as strided tensors, but got {options.get('layout')}")


def _centred(shape: Callable[[Tensor], Tensor], length: int, sym: bool, options: Options) -> Tensor:
    """`shape` gives the height at a number of samples from the middle."""
    _check(length, options)
    return sampled_window(lambda x: shape(x * ((length - bool(sym)) / 2)), length, not sym, options)


@function
def general_cosine(M: int, *, a: Iterable[float], sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """The sum of `a[k] cos(k pi x)`, for x from -1 to 1."""
    _check(M, options)
    if not (weights := list(a)):
        raise ValueError("the coefficients cannot be empty")

    def height(x: Tensor) -> Tensor:
        return sum((weight * (k * math.pi * x).cos() for k, weight in enumerate(weights)), x * 0)

    return sampled_window(height, M, not sym, options)


@function
def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """`general_cosine` with the weights `alpha` and `1 - alpha`."""
    return general_cosine(M, a=(alpha, 1 - alpha), sym=sym, **options)


@function
def hamming(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """`general_hamming` with an `alpha` of 0.54."""
    return general_hamming(M, sym=sym, **options)


@function
def hann(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """`general_hamming` with an `alpha` of 0.5."""
    return general_hamming(M, alpha=0.5, sym=sym, **options)


@function
def blackman(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """`general_cosine` with the weights 0.42, 0.5 and 0.08."""
    return general_cosine(M, a=(0.42, 0.5, 0.08), sym=sym, **options)


@function
def nuttall(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Nuttall's four-term `general_cosine` with the lowest side lobes."""
    return general_cosine(M, a=(0.3635819, 0.4891775, 0.1365995, 0.0106411), sym=sym, **options)


@function
def bartlett(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A triangle with zeros at its ends."""
    _check(M, options)
    return bartlett_window(M, not sym, **options)


@function
def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """`I0(beta sqrt(1 - x²)) / I0(beta)`, for x from -1 to 1."""
    _check(M, options)
    if beta < 0:
        raise ValueError(f"beta must not be negative, but got {beta}")
    return kaiser_window(M, not sym, beta, **options)


@function
def cosine(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Half a period of a sine, sampled at the middles of equal steps."""
    return _centred(lambda n: (n * (math.pi / (M + (not sym)))).cos(), M, sym, options)


@function
def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A bell whose standard deviation is `std` samples."""
    if std <= 0:
        raise ValueError(f"the standard deviation must be positive, but got {std}")
    return _centred(lambda n: (-((n / std) ** 2) / 2).exp(), M, sym, options)


@function
def exponential(
    M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Unpack[Options]
) -> Tensor:
    """A peak at sample `center` (the middle by default) that falls by a factor of e every `tau` samples."""
    if tau <= 0 or (sym and center is not None):
        raise ValueError(f"expected a positive tau, and a center only with sym=False, but got {tau} and {center}")
    if M == 1 and center is not None:  # a lone sample is otherwise the peak
        return exponential(2, center=center, tau=tau, sym=False, **options)[:1]
    shift = 0 if center is None else M / 2 - center
    return _centred(lambda n: (-(n + shift).abs() / tau).exp(), M, sym, options)
