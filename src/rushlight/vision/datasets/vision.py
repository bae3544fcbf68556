"""The base of the image data sets."""

from __future__ import annotations

import contextlib
import os
import pickle
import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from rushlight.utils.data import Dataset

Folder: TypeAlias = str | os.PathLike[str]
Step: TypeAlias = Callable[..., Any] | None


class VisionDataset(Dataset[Any]):
    """A data set under `root`. `transform` changes an image, `target_transform` its target, `transforms` the two."""

    def __init__(
        self, root: Folder | None = None, transforms: Step = None, transform: Step = None, target_transform: Step = None
    ) -> None:
        if transforms is not None and (transform is not None or target_transform is not None):
            raise ValueError(f"{type(self).__name__}: give transforms, or transform and target_transform, not both")
        self.root: Any = None if root is None else os.path.expanduser(root)
        self.transform, self.target_transform, self.transforms = transform, target_transform, transforms
        if transform is not None or target_transform is not None:
            self.transforms = self._transformed

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )

    def __len__(self) -> int:
        raise NotImplementedError

    def __repr__(self) -> str:
        shown = {
            name: getattr(self, name, None) for name in ("root", "train", "split", "transform", "target_transform")
        }
        facts = [f"{name}: {value}".replace("\n", "\n    ") for name, value in shown.items() if value is not None]
        return "\n    ".join([f"Dataset {type(self).__name__}", f"Number of datapoints: {len(self)}", *facts])


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Put a file's name on whatever goes wrong while it is read."""
    if not path.exists():
        raise RuntimeError(f"Dataset not found: there is no {path}. You can use download=True to download it")
    try:
        yield path
    except (OSError, EOFError, ValueError, KeyError, struct.error, zlib.error, pickle.UnpicklingError) as error:
        raise RuntimeError(f"{path} is damaged, or is not this data set's file: {error!r}") from error
