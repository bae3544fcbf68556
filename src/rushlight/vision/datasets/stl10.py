"""STL-10 (Coates, Lee and Ng, 2011)."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from rushlight.vision.datasets.utils import download_and_extract_archive, verify_str_arg
from rushlight.vision.datasets.vision import Folder, Step, VisionDataset, reading
from rushlight.vision.images import pillow


class STL10(VisionDataset):
    """Colour photos of 96 by 96 in 10 classes. Those with no label have -1. `folds` picks one of ten training sets."""

    base_folder = "stl10_binary"
    url = "http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz"
    tgz_md5 = "91f7769df0f17e558f3565bffb0c7dfb"
    splits = ("train", "train+unlabeled", "unlabeled", "test")

    def __init__(
        self,
        root: Folder,
        split: str = "train",
        folds: int | None = None,
        transform: Step = None,
        target_transform: Step = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        if folds is not None and folds not in range(10):
            raise ValueError(f"STL10: folds must be from 0 to 9, or None, not {folds}")
        self.split, self.folds = verify_str_arg(split, "split", self.splits), folds
        self._folder = Path(self.root, self.base_folder)
        if download:
            self.download()
        images, labels = zip(*map(self._read, split.split("+")))
        self.data, self.labels = np.concatenate(images) if images[1:] else images[0], np.concatenate(labels)
        with reading(self._folder / "class_names.txt") as path:
            self.classes = path.read_text(encoding="utf-8").split()

    def _read(self, part: str) -> tuple[np.ndarray, np.ndarray]:
        with reading(self._folder / f"{part}_X.bin") as path:
            images = np.fromfile(path, np.uint8).reshape(-1, 3, 96, 96).swapaxes(2, 3)  # stored a column at a time
        if part == "unlabeled":
            return images, np.full(len(images), -1)
        with reading(self._folder / f"{part}_y.bin") as path:
            labels = np.fromfile(path, np.uint8).reshape(len(images)).astype(np.int64) - 1
        if part == "test" or self.folds is None:
            return images, labels
        with reading(self._folder / "fold_indices.txt") as path:
            chosen = [int(each) for each in path.read_text(encoding="utf-8").splitlines()[self.folds].split()]
        return images[chosen], labels[chosen]

    def download(self) -> None:
        """Fetch and unpack the archive, unless its files are there."""
        if not all((self._folder / f"{part}_X.bin").exists() for part in self.split.split("+")):
            download_and_extract_archive(self.url, self.root, md5=self.tgz_md5)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        return self._transformed(pillow().fromarray(self.data[index].transpose(1, 2, 0)), int(self.labels[index]))
