"""Noise in the shape of a data set."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight.vision.datasets.vision import Step, VisionDataset
from rushlight.vision.transforms.functional import to_pil_image


class FakeData(VisionDataset):
    """Random images and labels. Each item depends only on its index plus `random_offset`."""

    def __init__(
        self,
        size: int = 1000,
        image_size: Sequence[int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Step = None,
        target_transform: Step = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size, self.image_size, self.num_classes, self.random_offset = size, image_size, num_classes, random_offset

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        source = rushlight.Generator().manual_seed(range(self.size)[index] + self.random_offset)
        noise = rushlight.randn(*self.image_size, generator=source, device="cpu")
        label = int(rushlight.randint(self.num_classes, (1,), generator=source, device="cpu"))
        return self._transformed(to_pil_image((noise * 255).int().byte()), label)
