"""Image data sets, transforms and models, with torchvision's API. `compat` offers this package as `torchvision`."""

from rushlight.version import Version as _Version
from rushlight.vision import datasets, io, models, ops, transforms, utils
from rushlight.vision.images import get_image_backend, set_image_backend

__version__ = _Version("0.28.0")  # the release of torchvision whose API this follows
