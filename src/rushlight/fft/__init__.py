"""Discrete Fourier transforms.

`n` or `s` gives the signal's length along each transformed dimension: the input is cut or zero-filled to fit. `norm`
says which direction divides by that length: "backward" (the default), "forward", or "ortho" for its root in both.
"""

from rushlight.fft.frequencies import *
from rushlight.fft.transforms import *
