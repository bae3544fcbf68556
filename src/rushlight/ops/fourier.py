"""The Fourier transform as a primitive, and the short-time transform. The `fft` namespace is built on the former."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.base import operator
from rushlight.ops.padding import pad
from rushlight.ops.ranges import arange
from rushlight.ops.strides import view_as_real
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["istft", "stft"]


def resized(input: Tensor, dim: int, length: int) -> Tensor:
    """Cut to `length` along a dimension counted from the front, or filled up with zeros."""
    missing = length - input.shape[dim]
    if missing > 0:
        return pad(input, [0, 0] * (input.ndim - 1 - dim) + [0, missing])
    return input.narrow(dim, 0, length) if missing else input


class Fourier(Primitive):
    """The transform along `dims`, divided by each one's length to the `power` of 0, 0.5 or 1.

    A real input gives the non-negative frequencies of the last of `dims`. With `inverse` and a `real_length`, those
    give a real result back.
    """

    def infer(self, input: Layout, *, dims: tuple[int, ...], real_length: int = 0, **_: Any) -> Layout:
        if input.dtype.to_real() not in (dtypes.float32, dtypes.float64):
            raise RuntimeError(f"expected single or double precision, but got {input.dtype}")
        shape, last = list(input.shape), dims[-1]
        shape[last] = real_length or (shape[last] if input.dtype.is_complex else shape[last] // 2 + 1)
        return input.new(shape, input.dtype.to_real() if real_length else input.dtype.to_complex())

    def lower(
        self, kernels: Kernels, outputs: Sequence[Layout], input: Layout, *, real_length: int = 0, **options: Any
    ) -> Run:
        return kernels.fourier.plan(outputs[0], input, **options)

    def gradient(
        self, call: Call, grad: Tensor, *, dims: tuple[int, ...], inverse: bool, power: float, real_length: int = 0
    ) -> Gradients:
        input, last = call.layouts[0], dims[-1]
        result = self(
            grad if real_length else resized(grad, last, input.shape[last]), dims=dims, inverse=not inverse, power=power
        )
        if real_length:  # each frequency but the constant and the alternating one stands for its mirror image too
            result.narrow(last, 1, real_length - input.shape[last]).mul_(2)
        return (result if input.dtype.is_complex else result.real,)


fourier = Fourier("fft")


def _frame_settings(
    input: Tensor, n_fft: int, hop_length: int | None, win_length: int | None, window: Tensor | None
) -> tuple[int, int, Tensor]:
    """The hop, the window's own length, and the window in the middle of `n_fft` samples."""
    hop, length = n_fft // 4 if hop_length is None else hop_length, n_fft if win_length is None else win_length
    if hop <= 0 or not 0 < length <= n_fft:
        raise RuntimeError(f"expected hop_length > 0 and 0 < win_length <= n_fft, but got {hop}, {length} and {n_fft}")
    window = input.new_ones(length, dtype=input.dtype.to_real()) if window is None else window
    if window.shape != (length,):
        raise RuntimeError(f"expected a 1-D window of win_length={length}, but got shape {list(window.shape)}")
    return hop, length, pad(window, [(n_fft - length) // 2, (n_fft - length + 1) // 2])


@operator
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The transforms of overlapping, windowed frames of a signal or a batch of them, as [..., frequency, frame].

    With `center`, the signal is padded so that frame `t` is centred on sample `t * hop_length`. A real signal gives
    only the non-negative frequencies, unless `onesided` is False.
    """
    if input.ndim not in (1, 2) or input.dtype.kind < dtypes.FLOATING:
        raise RuntimeError(f"expected a 1-D or 2-D signal of floats, but got {input.dtype} of {list(input.shape)}")
    hop, length, window = _frame_settings(input, n_fft, hop_length, win_length, window)
    is_complex = input.is_complex() or window.is_complex()
    if return_complex is None and not is_complex:
        raise RuntimeError("a real input needs return_complex to be given: True is the usual choice")
    if is_complex and onesided:
        raise RuntimeError("cannot give a onesided result for a complex input or window")
    if center and align_to_window is not None:
        raise RuntimeError("align_to_window can only be set when center=False")
    if center:
        input = pad(input.unsqueeze(0), [n_fft // 2] * 2, pad_mode).squeeze(0)
    elif align_to_window:
        input = pad(input, [(n_fft - length) // 2, (n_fft - length + 1) // 2])
    if n_fft > input.shape[-1]:
        raise RuntimeError(f"n_fft={n_fft} is longer than the signal of {input.shape[-1]} samples")
    frames = input.unfold(-1, n_fft, hop) * window
    frames = frames.to(frames.dtype.to_complex()) if onesided is not None and not onesided else frames
    spectra = fourier(frames, dims=(input.ndim,), inverse=False, power=0.5 if normalized else 0).mT
    return spectra if return_complex is None or return_complex else view_as_real(spectra)


def _overlap_added(frames: Tensor, hop: int) -> Tensor:
    *batch, count, length = frames.shape
    total = length + hop * (count - 1)
    places = arange(total, device=frames.device).unfold(0, length, hop).flatten()
    return frames.new_zeros(*batch, total).index_add(-1, places, frames.flatten(-2))


@operator
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` with the same settings is closest to `input`, cut or zero-filled to any `length`."""
    if input.ndim not in (2, 3) or not input.is_complex() or not input.numel():
        raise RuntimeError(f"expected complex [..., frequency, frame], but got {input.dtype} of {list(input.shape)}")
    hop, own_length, window = _frame_settings(input, n_fft, hop_length, win_length, window)
    onesided, halved = input.shape[-2] != n_fft if onesided is None else onesided, n_fft // 2 + 1
    if input.shape[-2] != (halved if onesided else n_fft):
        raise RuntimeError(f"{input.shape[-2]} frequencies do not fit n_fft={n_fft} with onesided={onesided}")
    if hop > own_length:
        raise RuntimeError(f"hop_length={hop} must not exceed win_length={own_length}")
    if onesided if return_complex else window.is_complex():
        raise RuntimeError("return_complex=True needs a two-sided input, and a complex window needs it")
    spectra, real_length = (input.mT, 0) if return_complex else (input.mT[..., :halved], n_fft)
    frames = fourier(
        spectra, dims=(input.ndim - 1,), inverse=True, power=0.5 if normalized else 1, real_length=real_length
    )
    start = n_fft // 2 if center else 0
    kept = slice(start, (-start or None) if length is None else start + length)
    envelope = _overlap_added((window * window).expand(input.shape[-1], n_fft), hop)[kept]
    if not envelope.is_meta and (envelope.abs() < 1e-11).any():
        raise RuntimeError("the overlapping windows add up to zero somewhere, so the transform cannot be inverted")
    signal = _overlap_added(frames * window, hop)[..., kept] / envelope
    return signal if length is None else resized(signal, signal.ndim - 1, length)
