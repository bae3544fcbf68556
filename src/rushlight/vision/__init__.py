"""Image data sets, transforms and models, with torchvision's API. `compat` offers this package as `torchvision`."""

from rushlight.version import vision as __version__
from rushlight.vision import datasets, io, models, ops, transforms, utils
from rushlight.vision.images import get_image_backend, set_image_backend
