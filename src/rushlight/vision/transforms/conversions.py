"""Transforms that change an image's type or the range of its values."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.vision.images import Picture
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms.base import Transform

__all__ = ["ConvertImageDtype", "LinearTransformation", "Normalize", "PILToTensor", "ToPILImage", "ToTensor"]


class _Plain:
    """Not a `Module`, since programs subclass these without calling their constructors."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class ToTensor(_Plain):
    """A Pillow image or a (height, width, channels) array, with channels first. Bytes are scaled to [0, 1]."""

    def __call__(self, pic: Any) -> Tensor:
        return F.to_tensor(pic)


class PILToTensor(_Plain):
    """A Pillow image's pixels, unscaled, with channels first."""

    def __call__(self, pic: Picture) -> Tensor:
        return F.pil_to_tensor(pic)


class ToPILImage(_Plain):
    """A Pillow image, from a tensor with channels first or an array with them last. Floats run from 0 to 1."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Any) -> Picture:
        return F.to_pil_image(pic, self.mode)


class ConvertImageDtype(Transform):
    """Changes a tensor's dtype, and scales its values so that white stays white."""

    def __init__(self, dtype: rushlight.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, image: Tensor) -> Tensor:
        return F.convert_image_dtype(image, self.dtype)


class Normalize(Transform):
    """`(image - mean) / std`, with one mean and deviation, or one for each channel."""

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: Tensor) -> Tensor:
        return F.normalize(tensor, self.mean, self.std, self.inplace)


class LinearTransformation(Transform):
    """Flattens each image, subtracts `mean_vector` and multiplies by a square matrix, as whitening does."""

    def __init__(self, transformation_matrix: Tensor, mean_vector: Tensor | None = None) -> None:
        super().__init__()
        mean = transformation_matrix.new_zeros(len(transformation_matrix)) if mean_vector is None else mean_vector
        if transformation_matrix.shape != (len(mean), len(mean)):
            raise ValueError(
                f"LinearTransformation needs a square matrix as wide as the mean, but their shapes are "
                f"{list(transformation_matrix.shape)} and {list(mean.shape)}"
            )
        self.transformation_matrix, self.mean_vector = transformation_matrix, mean

    def forward(self, tensor: Tensor) -> Tensor:
        if tensor.shape[-3:].numel() != len(self.mean_vector):
            raise ValueError(f"LinearTransformation is for {len(self.mean_vector)} values, not {list(tensor.shape)}")
        centred = tensor.flatten(-3) - self.mean_vector
        return (centred @ self.transformation_matrix.to(centred.dtype)).view(tensor.shape)
