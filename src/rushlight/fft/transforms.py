"""The transforms of complex, real and Hermitian signals along one, two or any dimensions."""

from __future__ import annotations

from typing import Literal

from rushlight.core.tensor import Tensor
from rushlight.ops.base import Dims, as_sizes, function, repeatable, wrap_dim
from rushlight.ops.fourier import fourier, resized
from rushlight.runtime import dtypes

__all__ = [
    "fft", "fft2", "fftn", "hfft", "hfft2", "hfftn", "ifft", "ifft2", "ifftn", "ihfft", "ihfft2", "ihfftn", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftn",
]  # fmt: skip

_FORWARD_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}


def _extent(input: Tensor, s: Dims, dim: Dims, halved: bool) -> tuple[tuple[int, ...], list[int]]:
    """The dimensions to transform, and the signal's length along each. The input may hold `halved` of the last."""
    sizes = None if s is None else as_sizes([s])
    if dim is None and sizes is not None and len(sizes) > input.ndim:
        raise RuntimeError(f"got {len(sizes)} lengths for an input of {input.ndim} dimensions")
    listed = range(-(input.ndim if sizes is None else len(sizes)), 0) if dim is None else as_sizes([dim])
    if listed and not input.ndim:
        raise IndexError("a dimension was given, but the input has none")
    dims = tuple(wrap_dim(each, input.ndim) for each in listed)
    if len(set(dims)) != len(dims) or (sizes is not None and len(sizes) != len(dims)):
        raise RuntimeError(f"expected distinct dimensions and one length for each, but got dim={dim} and s={s}")
    natural = [2 * (input.shape[each] - 1) if halved and each == dims[-1] else input.shape[each] for each in dims]
    lengths = [own if size == -1 else size for own, size in zip(natural, sizes or natural)]
    if min(lengths, default=1) < 1:
        raise RuntimeError(f"Invalid number of data points ({min(lengths)}) specified")
    return dims, lengths


def _transform(
    input: Tensor, s: Dims, dim: Dims, norm: str | None, inverse: bool, real: Literal["input", "result"] | None = None
) -> Tensor:
    if norm not in _FORWARD_POWERS:
        raise RuntimeError(f"norm must be 'backward', 'forward' or 'ortho', but got {norm!r}")
    if real == "input" and input.is_complex():
        raise RuntimeError(f"expected a real input, but got {input.dtype}")
    dims, lengths = _extent(input, s, dim, halved=real == "result")
    dtype = input.dtype if input.dtype.kind >= dtypes.FLOATING else dtypes.get_default_dtype()
    if dtype.to_real().itemsize < 4 or (real and not dims):
        raise RuntimeError(f"expected single or double precision and some dimensions, but got {dtype} and {list(dims)}")
    input = input.to(dtype if real == "input" else dtype.to_complex(), copy=not dims)
    for each, length in zip(dims, lengths):
        input = resized(input, each, length // 2 + 1 if real == "result" and each == dims[-1] else length)
    power = 1 - _FORWARD_POWERS[norm] if inverse else _FORWARD_POWERS[norm]
    # A real input is only ever transformed forward and a real result backward: conjugating turns the direction.
    if real == "input":
        result = fourier(input, dims=dims, inverse=False, power=power)
        return result.conj() if inverse else result
    if real == "result":
        return fourier(
            input if inverse else input.conj(), dims=dims, inverse=True, power=power, real_length=lengths[-1]
        )
    return fourier(input, dims=dims, inverse=inverse, power=power) if dims else input


@function
@repeatable
def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The Fourier transform along one dimension."""
    return _transform(input, n, dim, norm, inverse=False)


@function
@repeatable
def fft2(input: Tensor, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """`fft` along two dimensions."""
    return _transform(input, s, dim, norm, inverse=False)


@function
@repeatable
def fftn(input: Tensor, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """`fft` along the given dimensions, or along all."""
    return _transform(input, s, dim, norm, inverse=False)


@function
@repeatable
def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    return _transform(input, n, dim, norm, inverse=True)


@function
@repeatable
def ifft2(input: Tensor, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """`ifft` along two dimensions."""
    return _transform(input, s, dim, norm, inverse=True)


@function
@repeatable
def ifftn(input: Tensor, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """`ifft` along the given dimensions, or along all."""
    return _transform(input, s, dim, norm, inverse=True)


@function
@repeatable
def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The non-negative frequencies of the `fft` of a real signal."""
    return _transform(input, n, dim, norm, inverse=False, real="input")


@function
@repeatable
def rfft2(input: Tensor, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """`rfft` along two dimensions. Only the last is halved."""
    return _transform(input, s, dim, norm, inverse=False, real="input")


@function
@repeatable
def rfftn(input: Tensor, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """`rfft` along the given dimensions, or along all. Only the last is halved."""
    return _transform(input, s, dim, norm, inverse=False, real="input")


@function
@repeatable
def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `rfft`. An odd length must be given as `n`."""
    return _transform(input, n, dim, norm, inverse=True, real="result")


@function
@repeatable
def irfft2(input: Tensor, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """`irfft` along two dimensions. Only the last is halved."""
    return _transform(input, s, dim, norm, inverse=True, real="result")


@function
@repeatable
def irfftn(input: Tensor, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """`irfft` along the given dimensions, or along all. Only the last is halved."""
    return _transform(input, s, dim, norm, inverse=True, real="result")


@function
def hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The real `fft` of a Hermitian signal, given its first half. An odd length must be given as `n`."""
    return _transform(input, n, dim, norm, inverse=False, real="result")


@function
def hfft2(input: Tensor, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """`hfft` along two dimensions. Only the last is halved."""
    return _transform(input, s, dim, norm, inverse=False, real="result")


@function
def hfftn(input: Tensor, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """`hfft` along the given dimensions, or along all. Only the last is halved."""
    return _transform(input, s, dim, norm, inverse=False, real="result")


@function
def ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `hfft`."""
    return _transform(input, n, dim, norm, inverse=True, real="input")


@function
def ihfft2(input: Tensor, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
    """`ihfft` along two dimensions. Only the last is halved."""
    return _transform(input, s, dim, norm, inverse=True, real="input")


@function
def ihfftn(input: Tensor, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """`ihfft` along the given dimensions, or along all. Only the last is halved."""
    return _transform(input, s, dim, norm, inverse=True, real="input")
