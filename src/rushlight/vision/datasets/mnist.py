"""MNIST, and the data sets that share its IDX format."""

from __future__ import annotations

import gzip
import string
import struct
import urllib.error
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import rushlight
from rushlight import Tensor
from rushlight.vision.datasets.utils import download_and_extract_archive, download_url, verify_str_arg
from rushlight.vision.datasets.vision import Folder, Step, VisionDataset, reading
from rushlight.vision.images import pillow

_FILES = [f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]


def _read_idx(path: Path, rank: int) -> Tensor:
    with reading(path):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, *shape = struct.unpack_from(f">{1 + rank}I", content)
        if magic != 0x800 + rank:
            raise ValueError(f"it does not start as an IDX file of bytes in {rank} dimensions does")
        return rushlight.tensor(np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape), device="cpu")


class MNIST(VisionDataset):
    """Handwritten digits of 28 by 28 (LeCun, Cortes and Burges). The files, compressed or not, are in `raw_folder`."""

    mirrors = ["https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"]
    resources: Sequence[tuple[str, str | None]] = list(
        zip(
            _FILES,
            [
                "f68b3c2dcbeaaa9fbdd348bbdeb94873",
                "d53e105ee54ea40749a09fcbcd1e9432",
                "9fb629c4189551a2d022fa330f9573f3",
                "ec29112dd5afa0611ce80d1b7f02629c",
            ],
        )
    )
    classes = [
        f"{digit} - {word}"
        for digit, word in enumerate(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])
    ]

    def __init__(
        self,
        root: Folder,
        train: bool = True,
        transform: Step = None,
        target_transform: Step = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        images, labels = self._paths()
        self.data, self.targets = _read_idx(images, 3), _read_idx(labels, 1).long()
        if len(self.data) != len(self.targets):
            raise RuntimeError(f"{images} has {len(self.data)} images, but {labels} has {len(self.targets)} labels")

    @property
    def raw_folder(self) -> str:
        """The folder that holds the files."""
        return str(Path(self.root, type(self).__name__, "raw"))

    @property
    def class_to_idx(self) -> dict[str, int]:
        """Each class's label, by its name."""
        return {name: index for index, name in enumerate(self.classes)}

    train_data = test_data = property(lambda self: self.data, doc="An older name for `data`.")
    train_labels = test_labels = property(lambda self: self.targets, doc="An older name for `targets`.")

    def _prefix(self) -> str:
        return "train" if self.train else "t10k"

    def _paths(self) -> list[Path]:
        plain = [Path(self.raw_folder, f"{self._prefix()}-{kind}-ubyte") for kind in ("images-idx3", "labels-idx1")]
        return [path if path.exists() else self._compressed(path) for path in plain]

    def _compressed(self, path: Path) -> Path:
        return path.with_suffix(".gz")

    def download(self) -> None:
        """Fetch the files of both splits, unless this one's are there."""
        if all(path.exists() for path in self._paths()):
            return
        for name, md5 in self.resources:
            failures = []
            for mirror in self.mirrors:
                try:
                    download_url(mirror + name, self.raw_folder, name, md5)
                    break
                except (urllib.error.URLError, ConnectionError, TimeoutError, RuntimeError) as error:
                    failures.append(f"{mirror}: {error}")
            else:
                raise RuntimeError("\n".join([f"Error downloading {name}:", *failures]))

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        return self._transformed(pillow().fromarray(self.data[index].numpy()), int(self.targets[index]))


class FashionMNIST(MNIST):
    """Clothes in MNIST's form (Zalando Research)."""

    mirrors = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources = list(
        zip(
            _FILES,
            [
                "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
                "25c81989df183df01b3e8a0aad5dffbe",
                "bef4ecab320f06d8554ea6380940ec79",
                "bb300cfdad3c16e7a12a480ee83cd310",
            ],
        )
    )
    classes = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]


class KMNIST(MNIST):
    """Cursive hiragana in MNIST's form (Center for Open Data in the Humanities)."""

    mirrors = ["http://codh.rois.ac.jp/kmnist/dataset/kmnist/"]
    resources = list(
        zip(
            _FILES,
            [
                "bdb82020997e1d708af4cf47b453dcf7",
                "e144d726b3acfaa3e44228e80efcd344",
                "5c965bf0a639b31b8f53240b1b52f4d7",
                "7320c461ea6c1c855c0b718fb2a4b134",
            ],
        )
    )
    classes = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]


class EMNIST(MNIST):
    """Handwritten letters and digits (Cohen et al., 2017). As in their files, the images are transposed."""

    url = "https://biometrics.nist.gov/cs_links/EMNIST/gzip.zip"
    md5 = "58c8d27c78d21e728a6bc7b3cc06412e"
    _merged = [*string.digits, *string.ascii_uppercase, *"abdefghnqrt"]  # the small letters unlike their capitals
    classes_split_dict = {
        "byclass": [*string.digits, *string.ascii_uppercase, *string.ascii_lowercase],
        "bymerge": _merged,
        "balanced": _merged,
        "letters": ["N/A", *string.ascii_lowercase],
        "digits": list(string.digits),
        "mnist": list(string.digits),
    }
    splits = tuple(classes_split_dict)

    def __init__(self, root: Folder, split: str, **kwargs: Any) -> None:
        self.split = verify_str_arg(split, "split", self.splits)
        self.classes = self.classes_split_dict[split]
        super().__init__(root, **kwargs)

    def _prefix(self) -> str:
        return f"emnist-{self.split}-{'train' if self.train else 'test'}"

    def _compressed(self, path: Path) -> Path:
        return path.parent / "gzip" / f"{path.name}.gz"

    def download(self) -> None:
        """Fetch the archive of every split, unless this one's files are there."""
        if not all(path.exists() for path in self._paths()):
            download_and_extract_archive(self.url, self.raw_folder, md5=self.md5, remove_finished=True)
