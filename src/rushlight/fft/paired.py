"""The transforms from before complex dtypes, where a last dimension of size 2 holds the real and imaginary parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.fft.transforms import fftn, ifftn, irfftn, rfftn
from rushlight.ops.base import function


def _complex(pairs: Tensor) -> Tensor:
    if pairs.shape[-1:] != (2,):
        raise RuntimeError(f"the last dimension must hold a real and an imaginary part, but got {list(pairs.shape)}")
    return ops.complex(*pairs.unbind(-1))


def _options(signal_ndim: int, normalized: bool) -> dict[str, Any]:
    if signal_ndim not in (1, 2, 3):
        raise RuntimeError(f"signal_ndim must be 1, 2 or 3, but is {signal_ndim}")
    return {"dim": tuple(range(-signal_ndim, 0)), "norm": "ortho" if normalized else "backward"}


@function
def fft(input: Tensor, signal_ndim: int, normalized: bool = False) -> Tensor:
    """The transform of pairs, over the `signal_ndim` dimensions before the last."""
    return ops.view_as_real(fftn(_complex(input), **_options(signal_ndim, normalized)))


@function
def ifft(input: Tensor, signal_ndim: int, normalized: bool = False) -> Tensor:
    """The inverse of `fft`."""
    return ops.view_as_real(ifftn(_complex(input), **_options(signal_ndim, normalized)))


@function
def rfft(input: Tensor, signal_ndim: int, normalized: bool = False, onesided: bool = True) -> Tensor:
    """The transform of a real signal, as pairs. `onesided` leaves out the half that mirrors the other."""
    return ops.view_as_real((rfftn if onesided else fftn)(input, **_options(signal_ndim, normalized)))


@function
def irfft(
    input: Tensor, signal_ndim: int, normalized: bool = False, onesided: bool = True, signal_sizes: Sequence[int] = ()
) -> Tensor:
    """The inverse of `rfft`. A one-sided signal of odd length needs `signal_sizes`."""
    spectrum, options = _complex(input), _options(signal_ndim, normalized)
    stored = spectrum.shape[-signal_ndim:]
    sizes = list(signal_sizes or (*stored[:-1], 2 * (stored[-1] - 1) if onesided else stored[-1]))
    if (*sizes[:-1], sizes[-1] // 2 + 1 if onesided else sizes[-1]) != stored:
        raise RuntimeError(f"a signal of sizes {sizes} does not have a spectrum of sizes {list(stored)}")
    return irfftn(spectrum, sizes, **options)
