"""Discrete Fourier transforms.

`n` or `s` gives the signal's length along each transformed dimension: the input is cut or zero-filled to fit. `norm`
says which direction divides by that length: "backward" (the default), "forward", or "ortho" for its root in both.
"""

import sys as _sys
import types as _types

from rushlight.core.tensor import Tensor as _Tensor
from rushlight.fft import paired as _paired
from rushlight.fft.frequencies import *
from rushlight.fft.transforms import *


class _Callable(_types.ModuleType):
    """Older programs call `fft(input, signal_ndim)`, from when that name was a function."""

    def __call__(self, input: _Tensor, signal_ndim: int, normalized: bool = False) -> _Tensor:
        return _paired.fft(input, signal_ndim, normalized)


_sys.modules[__name__].__class__ = _Callable
