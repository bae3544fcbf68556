"""Checkpoints in PyTorch's formats, read without running their code and written atomically."""

from rushlight.serialization.checkpoints import (
    DEFAULT_PROTOCOL,
    default_restore_location,
    get_unsafe_globals_in_checkpoint,
    load,
    save,
)
from rushlight.serialization.container import get_crc32_options, set_crc32_options
from rushlight.serialization.files import BadFileError
from rushlight.serialization.names import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals

__all__ = [
    "DEFAULT_PROTOCOL", "BadFileError", "add_safe_globals", "clear_safe_globals", "default_restore_location",
    "get_crc32_options", "get_safe_globals", "get_unsafe_globals_in_checkpoint", "load", "safe_globals", "save",
    "set_crc32_options",
]  # fmt: skip
