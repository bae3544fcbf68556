"""Convolution by Winograd's algorithm: a 3x3 filter takes 36 multiplications for a 4x4 tile, in place of 144.

Tiles are transformed, multiplied as many small matrices, and transformed back, a band at a time in the cache. A kernel
reports any result that is not finite.
"""

from rushlight.kernels.cpu.convolution.winograd.forward import plan, with_fallback
from rushlight.kernels.cpu.convolution.winograd.gradient import plan as plan_weight_gradient
from rushlight.kernels.cpu.convolution.winograd.tiling import Tile, tiles_for

__all__ = ["Tile", "plan", "plan_weight_gradient", "tiles_for", "with_fallback"]
