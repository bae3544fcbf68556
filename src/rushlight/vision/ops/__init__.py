"""Operators on boxes, and the layers that image models share."""

from rushlight.vision.ops.boxes import *
from rushlight.vision.ops.misc import *
