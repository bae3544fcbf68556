"""LSUN's scenes (Yu et al., 2015), read from their LMDB databases."""

from __future__ import annotations

import bisect
import functools
import io
import itertools
import os
from collections.abc import Sequence
from typing import Any

from rushlight.vision.datasets.utils import verify_str_arg
from rushlight.vision.datasets.vision import Folder, Step, VisionDataset
from rushlight.vision.images import needed, pil_loader

_SCENES = (
    "bedroom", "bridge", "church_outdoor", "classroom", "conference_room", "dining_room", "kitchen", "living_room",
    "restaurant", "tower",
)  # fmt: skip


@functools.cache
def _database(path: str) -> Any:
    """LMDB lets a process open each database once. Without locks, a forked worker can go on reading it."""
    return needed("lmdb", "lmdb").open(path, readonly=True, lock=False, readahead=False)


class LSUNClass(VisionDataset):
    """The images of one database. Their target is None."""

    def __init__(self, root: Folder, transform: Step = None, target_transform: Step = None) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self._path = os.path.realpath(self.root, strict=True)
        with _database(self._path).begin() as transaction:
            self.keys = list(transaction.cursor().iternext(values=False))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        with _database(self._path).begin() as transaction:
            content = transaction.get(self.keys[index])
        return self._transformed(pil_loader(io.BytesIO(content)), None)


class LSUN(VisionDataset):
    """The databases `root/<class>_lmdb`. `classes` is "train", "val", "test", or a list such as ["bedroom_train"]."""

    def __init__(
        self,
        root: Folder,
        classes: str | Sequence[str] = "train",
        transform: Step = None,
        target_transform: Step = None,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        if isinstance(classes, str):
            split = verify_str_arg(classes, "classes", ("train", "val", "test"))
            classes = [split] if split == "test" else [f"{scene}_{split}" for scene in _SCENES]
        self.classes = list(classes)
        self.dbs = [LSUNClass(os.path.join(self.root, f"{name}_lmdb")) for name in classes]
        self._starts = [0, *itertools.accumulate(map(len, self.dbs))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        index = range(len(self))[index]
        target = bisect.bisect(self._starts, index) - 1
        return self._transformed(self.dbs[target][index - self._starts[target]][0], target)
