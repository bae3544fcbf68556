"""Discrete Fourier transforms.

`n` or `s` gives the signal's length along each transformed dimension: the input is cut or zero-filled to fit. `norm`
says which direction divides by that length: "backward" (the default), "forward", or "ortho" for its root in both.
"""

import sys as _sys
import types as _types

from rushlight.fft import paired as _paired
from rushlight.fft.frequencies import *
from rushlight.fft.transforms import *


class _Callable(_types.ModuleType):
    """Older programs call `fft(input, signal_ndim)`, from when that name was a function."""

    __call__ = staticmethod(_paired.fft)


_sys.modules[__name__].__class__ = _Callable
