"""PyTorch's names for choosing an implementation of `scaled_dot_product_attention`."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from contextlib import contextmanager

from rushlight.backends.cuda import sdp_kernel

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    """The implementations that PyTorch chooses among."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextmanager
def sdpa_kernel(backends: list[SDPBackend] | SDPBackend, set_priority: bool = False) -> Iterator[None]:
    """Name the implementations that this block may use. With only `MATH`, a GPU uses no fused kernel."""
    allowed = backends if isinstance(backends, list) else [backends]
    if not all(isinstance(each, SDPBackend) for each in allowed):
        raise AssertionError(f"sdpa_kernel takes an SDPBackend or a list of them, but got {backends!r}")
    kinds = SDPBackend.FLASH_ATTENTION, SDPBackend.MATH, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION
    with sdp_kernel(*(each in allowed for each in kinds)):
        yield
