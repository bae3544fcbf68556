"""Operators on images [height, width, channels], and on batches of them. A random one draws once for a whole batch."""

from rushlight.npx.image.colour import *
from rushlight.npx.image.geometry import *
