"""The constants that name layouts and memory formats."""

from __future__ import annotations

from rushlight.runtime import devices, dtypes
from rushlight.runtime.layouts import Layout, channels_last_order, dense_strides

__all__ = [
    "channels_last", "channels_last_3d", "contiguous_format", "layout", "legacy_contiguous_format", "memory_format",
    "preserve_format", "sparse_bsc", "sparse_bsr", "sparse_coo", "sparse_csc", "sparse_csr", "strided",
]  # fmt: skip


class _Constant:
    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    def __reduce__(self) -> str:
        return self.name


class layout(_Constant):
    """How a tensor stores its elements."""


class memory_format(_Constant):
    """The order of a strided tensor's dimensions in memory."""


strided = layout("strided")
sparse_coo, sparse_csr, sparse_csc = layout("sparse_coo"), layout("sparse_csr"), layout("sparse_csc")
# No tensor has these layouts, but programs compare with them.
sparse_bsr, sparse_bsc = layout("sparse_bsr"), layout("sparse_bsc")
contiguous_format = legacy_contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last, channels_last_3d = memory_format("channels_last"), memory_format("channels_last_3d")


def format_order(format: memory_format, ndim: int) -> list[int]:
    """The dimensions, outermost first, in a format other than `preserve_format`."""
    if format is contiguous_format:
        return list(range(ndim))
    if format is not channels_last and format is not channels_last_3d:
        raise (RuntimeError if format is preserve_format else TypeError)(
            f"{format!r} is not a memory format to use here"
        )
    rank = 4 if format is channels_last else 5
    if ndim != rank:
        raise RuntimeError(f"required rank {rank} tensor to use {format.name} format, but got rank {ndim}")
    return channels_last_order(ndim)


def formatted(source: Layout, format: memory_format | None, dtype: dtypes.dtype, device: devices.device) -> Layout:
    """A packed layout of the source's shape in the given format; by default in the source's own order."""
    if format is None or format is preserve_format:
        return (
            source if source.dense and dtype is source.dtype and device is source.device else source.like(dtype, device)
        )
    return Layout(source.shape, dense_strides(source.shape, format_order(format, source.ndim)), dtype, device)
