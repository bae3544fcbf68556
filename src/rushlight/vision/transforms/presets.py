"""The preparation that published weights expect."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight import Tensor
from rushlight.vision.images import Image
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms.base import Transform
from rushlight.vision.transforms.functional.base import Interpolation, InterpolationMode, is_tensor

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ImageClassification(Transform):
    """Resizes the shorter edge, crops the middle, scales to [0, 1] and normalises."""

    def __init__(
        self,
        *,
        crop_size: int,
        resize_size: int = 256,
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_DEVIATION,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self.crop_size, self.resize_size, self.mean, self.std = [crop_size], [resize_size], list(mean), list(std)
        self.interpolation, self.antialias = InterpolationMode(interpolation), antialias

    def forward(self, img: Image) -> Tensor:
        middle = F.center_crop(
            F.resize(img, self.resize_size, self.interpolation, None, self.antialias), self.crop_size
        )
        image = F.convert_image_dtype(middle if is_tensor(middle) else F.pil_to_tensor(middle))
        return F.normalize(image, self.mean, self.std)
