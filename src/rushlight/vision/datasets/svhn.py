"""Street View House Numbers (Netzer et al., 2011)."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from rushlight.vision.datasets.utils import download_url, verify_str_arg
from rushlight.vision.datasets.vision import Folder, Step, VisionDataset, reading
from rushlight.vision.images import needed, pillow


class SVHN(VisionDataset):
    """Colour photos of digits, 32 by 32. The digit 0 has the label 0, where the files say 10. Reading needs SciPy."""

    split_list = {
        split: [f"http://ufldl.stanford.edu/housenumbers/{split}_32x32.mat", f"{split}_32x32.mat", md5]
        for split, md5 in {
            "train": "e26dedcc434d2e4c54c9b2d4a06d8373",
            "test": "eb5a983be6a315427106f1b164d9cef3",
            "extra": "a93ce644f1a588dc4d68dda5feec44a7",
        }.items()
    }

    def __init__(
        self,
        root: Folder,
        split: str = "train",
        transform: Step = None,
        target_transform: Step = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.split = verify_str_arg(split, "split", self.split_list)
        self.url, self.filename, self.file_md5 = self.split_list[split]
        matlab = needed("scipy.io.matlab", "scipy")
        if download:
            self.download()
        with reading(Path(self.root, self.filename)) as path:
            try:
                content = matlab.loadmat(path)
            except (matlab.MatReadError, IndexError, TypeError) as error:
                raise ValueError(error) from error
            self.data = content["X"].transpose(3, 2, 0, 1)
            self.labels = content["y"].reshape(len(self.data)).astype(np.int64) % 10

    def download(self) -> None:
        """Fetch this split's file, unless it is there."""
        download_url(self.url, self.root, self.filename, self.file_md5)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        return self._transformed(pillow().fromarray(self.data[index].transpose(1, 2, 0)), int(self.labels[index]))
