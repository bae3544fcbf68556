"""Steps that prepare and augment images. Most take a Pillow image or a tensor, and return the same kind."""

from rushlight.vision.transforms import functional, v2
from rushlight.vision.transforms.colours import *
from rushlight.vision.transforms.composition import *
from rushlight.vision.transforms.conversions import *
from rushlight.vision.transforms.crops import *
from rushlight.vision.transforms.functional import InterpolationMode
from rushlight.vision.transforms.warps import *
