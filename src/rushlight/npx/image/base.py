"""What the image operators share."""

from __future__ import annotations

from rushlight.core.tensor import Tensor
from rushlight.ops.creation import empty
from rushlight.runtime import dtypes


def image_shape(data: Tensor) -> tuple[int, ...]:
    """The height, width and channels."""
    if data.ndim not in (3, 4):
        raise ValueError(f"expected an image [height, width, channels] or a batch, but got shape {list(data.shape)}")
    return data.shape[-3:]


def draw_between(low: float, high: float) -> float:
    if not low <= high:
        raise ValueError(f"a range must not end before it starts, but got {low} to {high}")
    return empty((), dtype=dtypes.float64, device="cpu").uniform_(low, high).item()
