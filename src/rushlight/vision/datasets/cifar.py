"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009)."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from rushlight.vision.datasets.utils import download_and_extract_archive
from rushlight.vision.datasets.vision import Folder, Step, VisionDataset, reading
from rushlight.vision.images import pillow


class _ArraysOnly(pickle.Unpickler):
    """Reads a pickle of containers and NumPy arrays, and runs nothing else that it names."""

    _ALLOWED = {
        *[(f"numpy.{core}.multiarray", "_reconstruct") for core in ("core", "_core")],
        ("numpy", "ndarray"),
        ("numpy", "dtype"),
        ("_codecs", "encode"),
    }

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in self._ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def _unpickled(path: Path) -> Any:
    with path.open("rb") as file:
        return _ArraysOnly(file, encoding="latin1").load()


class CIFAR10(VisionDataset):
    """Colour photos of 32 by 32 in 10 classes. `data` has the shape (images, 32, 32, 3)."""

    base_folder = "cifar-10-batches-py"
    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    _files = {True: [f"data_batch_{number}" for number in range(1, 6)], False: ["test_batch"]}
    _names_file, _label = "batches.meta", "label"

    def __init__(
        self,
        root: Folder,
        train: bool = True,
        transform: Step = None,
        target_transform: Step = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train, folder = train, Path(self.root, self.base_folder)
        if download:
            self.download()
        images, self.targets = [], []
        for name in self._files[bool(train)]:
            with reading(folder / name) as path:
                batch = _unpickled(path)
                labels = batch[f"{self._label}s"]
                images.append(batch["data"].reshape(len(labels), 3, 32, 32))
                self.targets += labels
        self.data = np.concatenate(images).transpose(0, 2, 3, 1).copy()
        with reading(folder / self._names_file) as path:
            self.classes = _unpickled(path)[f"{self._label}_names"]
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}

    def download(self) -> None:
        """Fetch and unpack the archive, unless its files are there."""
        names = [*self._files[bool(self.train)], self._names_file]
        if not all(Path(self.root, self.base_folder, name).exists() for name in names):
            download_and_extract_archive(self.url, self.root, md5=self.tgz_md5)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        return self._transformed(pillow().fromarray(self.data[index]), self.targets[index])


class CIFAR100(CIFAR10):
    """Colour photos of 32 by 32 in 100 classes."""

    base_folder = "cifar-100-python"
    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    _files = {True: ["train"], False: ["test"]}
    _names_file, _label = "meta", "fine_label"
