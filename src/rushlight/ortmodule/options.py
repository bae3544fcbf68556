"""`DebugOptions`, and the settings that come from the environment."""

from __future__ import annotations

import enum
import os
import sys
import warnings
from pathlib import Path
from typing import Any

_USUAL_FALLBACKS = [f"FALLBACK_UNSUPPORTED_{each}" for each in ("DEVICE", "DATA", "TORCH_MODEL", "ONNX_MODEL")]
_FLAGS = [
    *_USUAL_FALLBACKS,
    *(f"FALLBACK_{each}" for each in ("BAD_INITIALIZATION", "FORCE_TORCH_FORWARD", "FORCE_TORCH_BACKWARD", "DISABLE")),
]
# Each with the value that asks for what happens anyway.
_UNREAD_VARIABLES = {
    "ORTMODULE_CACHE_DIR": "",
    "ORTMODULE_MEMORY_OPT_LEVEL": "0",
    "ORTMODULE_ENABLE_CUSTOM_AUTOGRAD": "1",
}


class LogLevel(enum.IntEnum):
    """`INFO` and below print what is built and run. `ERROR` and above silence the warning of a fallback."""

    VERBOSE, DEVINFO, INFO, WARNING, ERROR, FATAL = range(6)


class DebugOptions:
    """With `save_onnx`, the graphs are written to `save_path`, or the working directory, as `onnx_prefix_*.onnx`.

    `ORTMODULE_LOG_LEVEL` and `ORTMODULE_SAVE_ONNX_PATH` override the arguments.
    """

    def __init__(
        self,
        log_level: LogLevel = LogLevel.WARNING,
        save_onnx: bool = False,
        onnx_prefix: str = "",
        save_path: Any = "",
        config: None = None,
    ) -> None:
        if not isinstance(log_level, LogLevel):
            raise TypeError(f"DebugOptions(): log_level must be a LogLevel, but got {type(log_level).__name__}")
        if config is not None:
            raise NotImplementedError("DebugOptions(): config is not supported")
        level = os.environ.get("ORTMODULE_LOG_LEVEL") or log_level.name
        if level not in LogLevel.__members__:
            raise ValueError(f"ORTMODULE_LOG_LEVEL must be one of {', '.join(LogLevel.__members__)}, but is {level!r}")
        self.log_level, self.save_onnx, self.onnx_prefix = LogLevel[level], bool(save_onnx), onnx_prefix
        self.save_path = Path(os.environ.get("ORTMODULE_SAVE_ONNX_PATH") or save_path).absolute()
        if not save_onnx:
            return
        if not isinstance(onnx_prefix, str):
            raise TypeError(f"DebugOptions(): onnx_prefix must be a string, but got {type(onnx_prefix).__name__}")
        if not onnx_prefix:
            raise ValueError("DebugOptions(): save_onnx needs an onnx_prefix")
        if not (self.save_path.is_dir() and os.access(self.save_path, os.W_OK)):
            raise OSError(f"DebugOptions(): {self.save_path} is not a directory that can be written to")

    def _inform(self, message: str) -> None:
        if self.log_level <= LogLevel.INFO:
            print(f"ORTModule: {message}", file=sys.stderr)

    def _warn(self, message: str) -> None:
        if self.log_level <= LogLevel.WARNING:
            warnings.warn(f"ORTModule: {message}", stacklevel=2)


def fallback_policy(options: DebugOptions) -> set[str]:
    """The flags that are on. It also warns of the variables that have no effect."""
    for name, harmless in _UNREAD_VARIABLES.items():
        if os.environ.get(name, harmless) != harmless:
            options._warn(f"{name} is not supported, and has no effect")
    flags = {each.strip() for each in os.environ.get("ORTMODULE_FALLBACK_POLICY", "").split("|")} - {""}
    if unknown := sorted(flags - {*_FLAGS}):
        raise ValueError(f"ORTMODULE_FALLBACK_POLICY has {unknown[0]!r}, but its flags are {', '.join(_FLAGS)}")
    return set() if "FALLBACK_DISABLE" in flags else flags or {*_USUAL_FALLBACKS}
