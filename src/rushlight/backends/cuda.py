"""CUDA is not used. Programs may set its switches, which concern only a GPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

matmul = SimpleNamespace(
    allow_tf32=False,
    allow_fp16_reduced_precision_reduction=True,
    allow_bf16_reduced_precision_reduction=True,
    fp32_precision="none",
)


_attention_kernels = dict.fromkeys(["flash", "mem_efficient", "math", "cudnn"], True)

enable_flash_sdp, enable_mem_efficient_sdp, enable_math_sdp, enable_cudnn_sdp = (
    partial(_attention_kernels.__setitem__, name) for name in _attention_kernels
)
flash_sdp_enabled, mem_efficient_sdp_enabled, math_sdp_enabled, cudnn_sdp_enabled = (
    partial(_attention_kernels.__getitem__, name) for name in _attention_kernels
)


@contextmanager
def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True, enable_cudnn: bool = True
) -> Iterator[None]:
    """Say which attention kernels a GPU may use in this block."""
    outer = dict(_attention_kernels)
    _attention_kernels.update(
        flash=enable_flash, math=enable_math, mem_efficient=enable_mem_efficient, cudnn=enable_cudnn
    )
    try:
        yield
    finally:
        _attention_kernels.update(outer)


def is_built() -> bool:
    """False."""
    return False
