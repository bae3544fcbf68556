"""Data sets in the format of COCO (Lin et al., 2014)."""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import Any

from rushlight.vision.datasets.vision import Folder, Step, VisionDataset, reading
from rushlight.vision.images import Picture, needed, pil_loader


class CocoDetection(VisionDataset):
    """The images in `root`, each with the list of its annotations from the JSON file `annFile`."""

    def __init__(
        self,
        root: Folder,
        annFile: Folder,
        transform: Step = None,
        target_transform: Step = None,
        transforms: Step = None,
    ) -> None:
        super().__init__(root, transforms, transform, target_transform)
        self._path = Path(annFile).expanduser().resolve(strict=True)
        with reading(self._path):
            content = json.loads(self._path.read_bytes())
            if not isinstance(content, dict):
                raise ValueError("it holds a list, as a file of results does, and no table of images")
            self._files = {image["id"]: image["file_name"] for image in content["images"]}
            self._annotations: dict[Any, list[Any]] = {}
            for annotation in content.get("annotations", ()):
                self._annotations.setdefault(annotation["image_id"], []).append(annotation)
        self.ids = sorted(self._files)

    @functools.cached_property
    def coco(self) -> Any:
        """The annotations as pycocotools reads them. Only this needs that package."""
        return needed("pycocotools.coco", "pycocotools").COCO(str(self._path))

    def _load_image(self, id: int) -> Picture:
        return pil_loader(Path(self.root, self._files[id]))

    def _load_target(self, id: int) -> list[Any]:
        return list(self._annotations.get(id, ()))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        item = self._load_image(self.ids[index]), self._load_target(self.ids[index])
        return (self.transforms or self._transformed)(*item)


class CocoCaptions(CocoDetection):
    """The images in `root`, each with the list of its captions."""

    def _load_target(self, id: int) -> list[str]:
        return [annotation["caption"] for annotation in super()._load_target(id)]
