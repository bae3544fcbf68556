"""What a pooling operator tells the kernels of any device about one dimension."""

from __future__ import annotations

from typing import NamedTuple


class Window(NamedTuple):
    """How `size` inputs become `outputs` outputs.

    An `adaptive` window stretches so that the outputs cover the input evenly, and has no other settings.
    """

    size: int
    outputs: int
    taps: int = 1
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    adaptive: bool = False
