"""The transforms as functions. An image is a Pillow image, or a tensor of shape (..., channels, height, width)."""

from rushlight.vision.transforms.functional.base import (
    InterpolationMode,
    get_dimensions,
    get_image_num_channels,
    get_image_size,
)
from rushlight.vision.transforms.functional.colours import *
from rushlight.vision.transforms.functional.conversions import *
from rushlight.vision.transforms.functional.crops import *
from rushlight.vision.transforms.functional.warps import *
