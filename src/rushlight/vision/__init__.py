"""Image data sets, transforms and models, with torchvision's API. `compat` offers this package as `torchvision`."""

import importlib as _importlib
import typing as _typing

from rushlight.version import vision as __version__
from rushlight.vision import io, ops, transforms, utils
from rushlight.vision.images import get_image_backend, set_image_backend

__all__ = ["datasets", "get_image_backend", "io", "models", "ops", "set_image_backend", "transforms", "utils"]

if _typing.TYPE_CHECKING:
    from rushlight.vision import datasets, models
else:

    def __getattr__(name):  # libraries import this package at start-up for its transforms alone
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _importlib.import_module(f"{__name__}.{name}")

    def __dir__():
        return sorted({*globals(), *__all__})
