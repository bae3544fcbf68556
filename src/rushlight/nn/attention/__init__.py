"""PyTorch's names for choosing an implementation of `scaled_dot_product_attention`."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from contextlib import contextmanager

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
    """Name the implementations that this block may use. There is one here, which stands for every one of them."""
    if not all(isinstance(each, SDPBackend) for each in (backends if isinstance(backends, list) else [backends])):
        raise AssertionError(f"sdpa_kernel takes an SDPBackend or a list of them, but got {backends!r}")
    yield
