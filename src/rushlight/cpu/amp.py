"""The older spellings of `amp` for the CPU."""

from __future__ import annotations

from typing import Any

from rushlight.amp import autocast_mode, grad_scaler
from rushlight.runtime import dtypes


class autocast(autocast_mode.autocast):
    """`amp.autocast("cpu")`."""

    def __init__(self, enabled: bool = True, dtype: dtypes.dtype = dtypes.bfloat16, cache_enabled: bool = True) -> None:
        super().__init__("cpu", dtype, enabled, cache_enabled)


class GradScaler(grad_scaler.GradScaler):
    """`amp.GradScaler("cpu")`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cpu", *args, **kwargs)
