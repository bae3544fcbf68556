"""Helpers around training. Each submodule is imported on first use."""

import importlib as _importlib
import importlib.util as _util
import typing as _typing

if _typing.TYPE_CHECKING:
    from rushlight.utils import checkpoint, cpp_extension, data, ffi, hooks, model_zoo
else:

    def __getattr__(name):
        if not name.isidentifier() or _util.find_spec(f"{__name__}.{name}") is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _importlib.import_module(f"{__name__}.{name}")
