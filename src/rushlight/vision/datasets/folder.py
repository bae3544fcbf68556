"""Data sets with a folder to a class."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.vision.datasets.vision import Folder, Step, VisionDataset
from rushlight.vision.images import pil_loader

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
default_loader = pil_loader


def has_file_allowed_extension(filename: str, extensions: str | Sequence[str]) -> bool:
    """Whether the name ends in one of the lower-case extensions, in any case."""
    return filename.lower().endswith(extensions if isinstance(extensions, str) else tuple(extensions))


def is_image_file(filename: str) -> bool:
    """Whether the name is an image's."""
    return has_file_allowed_extension(filename, IMG_EXTENSIONS)


def find_classes(directory: Folder) -> tuple[list[str], dict[str, int]]:
    """The names of the folders in a folder, in order, and each one's number."""
    if not (classes := sorted(name for name in os.listdir(directory) if os.path.isdir(os.path.join(directory, name)))):
        raise FileNotFoundError(f"Couldn't find any class folder in {directory}: it needs one folder for each class")
    return classes, {name: index for index, name in enumerate(classes)}


def make_dataset(
    directory: Folder,
    class_to_idx: dict[str, int] | None = None,
    extensions: str | Sequence[str] | None = None,
    is_valid_file: Callable[[str], bool] | None = None,
    allow_empty: bool = False,
) -> list[tuple[str, int]]:
    """The path and class number of each file, at any depth, that has one of the `extensions` or `is_valid_file`."""
    if (extensions is None) == (is_valid_file is None):
        raise ValueError("make_dataset(): give extensions or is_valid_file, and not both")

    def has_extension(path: str) -> bool:
        # macOS leaves a "._name.jpg" of metadata beside each file that it copies or zips.
        return has_file_allowed_extension(path, extensions or ()) and not os.path.basename(path).startswith("._")

    directory, samples = os.path.expanduser(directory), []
    for name, number in sorted((find_classes(directory)[1] if class_to_idx is None else class_to_idx).items()):
        folders = sorted(os.walk(os.path.join(directory, name), followlinks=True))
        paths = [os.path.join(folder, file) for folder, _, files in folders for file in sorted(files)]
        found = [(path, number) for path in paths if (is_valid_file or has_extension)(path)]
        if not found and not allow_empty:
            wanted = "" if extensions is None else f". The extensions are {extensions}"
            raise FileNotFoundError(f"Found no valid file for the class {name} in {directory}{wanted}")
        samples += found
    return samples


class DatasetFolder(VisionDataset):
    """The files under `root/<class>/`, each read by `loader`. Override `find_classes` for another arrangement."""

    make_dataset = staticmethod(make_dataset)

    def __init__(
        self,
        root: Folder,
        loader: Callable[[str], Any],
        extensions: Sequence[str] | None = None,
        transform: Step = None,
        target_transform: Step = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(self.root, self.class_to_idx, extensions, is_valid_file, allow_empty)
        self.targets = [number for _, number in self.samples]

    def find_classes(self, directory: Folder) -> tuple[list[str], dict[str, int]]:
        """The classes' names, and each one's number."""
        return find_classes(directory)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._transformed(self.loader(path), target)


class ImageFolder(DatasetFolder):
    """The images under `root/<class>/`, in RGB."""

    def __init__(
        self,
        root: Folder,
        transform: Step = None,
        target_transform: Step = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = None if is_valid_file else IMG_EXTENSIONS
        super().__init__(root, loader, extensions, transform, target_transform, is_valid_file, allow_empty)
        self.imgs = self.samples
