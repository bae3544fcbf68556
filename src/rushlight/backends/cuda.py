"""Switches of a GPU's matrix products and attention."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rushlight.runtime.settings import switches


def _switch(name: str, doc: str) -> Any:
    return property(lambda _: getattr(switches, name), lambda _, value: setattr(switches, name, bool(value)), doc=doc)


class _Matmul:
    """How exact a GPU's matrix products must be."""

    allow_fp16_reduced_precision_reduction = _switch("float16_partial_sums", "Whether partial sums may be float16.")
    allow_bf16_reduced_precision_reduction = _switch("bfloat16_partial_sums", "Whether partial sums may be bfloat16.")
    _exact_name = "none"

    @property
    def allow_tf32(self) -> bool:
        """Whether float32 operands may be rounded to TF32. It is `set_float32_matmul_precision` by another name."""
        return switches.matmul_precision != "highest"

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        switches.matmul_precision = "high" if allowed else "highest"

    @property
    def fp32_precision(self) -> str:
        """`allow_tf32` as "tf32", and otherwise "ieee" or "none"."""
        return "tf32" if self.allow_tf32 else self._exact_name

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        if precision not in ("ieee", "tf32", "none"):
            raise RuntimeError(f'fp32_precision must be "ieee", "tf32" or "none", but got {precision!r}')
        self.allow_tf32, self._exact_name = precision == "tf32", "none" if precision == "none" else "ieee"


matmul = _Matmul()

_attention_kernels = dict.fromkeys(["flash", "mem_efficient", "math", "cudnn"], True)


def _enable(name: str, enabled: bool) -> None:
    """cuDNN's kernel stands for all three fused ones, and the unfused way serves wherever that does not."""
    _attention_kernels[name] = enabled
    switches.fused_attention = any(_attention_kernels[each] for each in ("flash", "mem_efficient", "cudnn"))


def _setter_and_getter(name: str) -> tuple[Callable[[bool], None], Callable[[], bool]]:
    def enable(enabled: bool) -> None:
        _enable(name, enabled)

    def is_enabled() -> bool:
        return _attention_kernels[name]

    enable.__doc__ = f'Allow or forbid "{name}" attention. A GPU uses its fused kernel if any but "math" is allowed.'
    is_enabled.__doc__ = f'Whether "{name}" attention is allowed.'
    return enable, is_enabled


enable_flash_sdp, flash_sdp_enabled = _setter_and_getter("flash")
enable_mem_efficient_sdp, mem_efficient_sdp_enabled = _setter_and_getter("mem_efficient")
enable_math_sdp, math_sdp_enabled = _setter_and_getter("math")
enable_cudnn_sdp, cudnn_sdp_enabled = _setter_and_getter("cudnn")


@contextmanager
def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True, enable_cudnn: bool = True
) -> Iterator[None]:
    """Say which attention kernels a GPU may use in this block. With only `enable_math`, it uses no fused one."""
    outer = dict(_attention_kernels)
    for name, enabled in zip(outer, (enable_flash, enable_mem_efficient, enable_math, enable_cudnn)):
        _enable(name, enabled)
    try:
        yield
    finally:
        for name, enabled in outer.items():
            _enable(name, enabled)


def is_built() -> bool:
    """Whether CuPy is installed, with which a GPU can be used."""
    return importlib.util.find_spec("cupy") is not None
