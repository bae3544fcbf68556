"""The Photo Tourism patches (Winder and Brown, 2007)."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import rushlight
from rushlight.vision.datasets.utils import download_and_extract_archive, verify_str_arg
from rushlight.vision.datasets.vision import Folder, Step, VisionDataset, reading
from rushlight.vision.images import pillow

_SIDE = 64


class PhotoTour(VisionDataset):
    """Grey patches of 64 by 64, as uint8 tensors, whose `labels` say which point of a landmark each one shows.

    With `train` an item is a patch. Without, it is two patches and whether they show the same point.
    """

    urls = {
        **{
            f"{name}_harris": [f"http://matthewalunbrown.com/patchdata/{name}_harris.zip", f"{name}_harris.zip", md5]
            for name, md5 in {
                "notredame": "69f8c90f78e171349abdf0307afefe4d",
                "yosemite": "a73253d1c6fbd3ba2613c45065c00d46",
                "liberty": "c731fcfb3abb4091110d0ae8c7ba182c",
            }.items()
        },
        **{
            name: [f"http://icvl.ee.ic.ac.uk/vbalnt/{name}.zip", f"{name}.zip", md5]
            for name, md5 in {
                "notredame": "509eda8535847b8c0a90bbb210c83484",
                "yosemite": "533b2e8eb7ede31be40abc317b2fd4f0",
                "liberty": "fdd9152f138ea5ef2091746689176414",
            }.items()
        },
    }
    matches_files = "m50_100000_100000_0.txt"

    def __init__(
        self, root: Folder, name: str, train: bool = True, transform: Step = None, download: bool = False
    ) -> None:
        super().__init__(root, transform=transform)
        self.name, self.train = verify_str_arg(name, "name", self.urls), train
        self.data_dir = folder = Path(self.root, name)
        if download:
            self.download()
        with reading(folder / "info.txt") as path:
            self.labels = rushlight.tensor(np.loadtxt(path, np.int64, usecols=0, ndmin=1))
        with reading(folder / self.matches_files) as path:
            first, its_point, second, other_point = np.loadtxt(path, np.int64, usecols=(0, 1, 3, 4), ndmin=2).T
        self.matches = rushlight.tensor(np.stack([first, second, its_point == other_point], 1))
        patches = [patch for sheet in sorted(folder.glob("[!.]*.bmp")) for patch in self._patches(sheet)]
        if len(patches) < len(self.labels):
            raise RuntimeError(f"{folder} has {len(patches)} patches, but its info.txt lists {len(self.labels)}")
        self.data = rushlight.from_numpy(np.stack(patches[: len(self.labels)]))  # the last sheet is partly blank

    @staticmethod
    def _patches(sheet: Path) -> np.ndarray:
        with reading(sheet), pillow().open(sheet) as picture:
            rows = np.asarray(picture.convert("L")).reshape(-1, _SIDE, picture.width // _SIDE, _SIDE)
        return rows.swapaxes(1, 2).reshape(-1, _SIDE, _SIDE)

    def download(self) -> None:
        """Fetch and unpack the archive, unless its files are there."""
        if not (self.data_dir / "info.txt").exists():
            url, name, md5 = self.urls[self.name]
            download_and_extract_archive(url, self.root, self.data_dir, name, md5, remove_finished=True)

    def __len__(self) -> int:
        return len(self.data if self.train else self.matches)

    def __getitem__(self, index: Any) -> Any:
        change = self.transform or (lambda patch: patch)
        if self.train:
            return change(self.data[index])
        first, second, is_same = self.matches[index]
        return change(self.data[first]), change(self.data[second]), is_same
