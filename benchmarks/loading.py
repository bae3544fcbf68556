"""Images a second from a loader with two workers, beside PyTorch's. Both run the same dataset code."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import rushlight


class Folder:
    """Decodes, crops and normalises, as a classifier's training does."""

    def __init__(self, library, paths, size):
        self.library, self.paths, self.size = library, paths, size
        self.mean = library.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        left = self.library.randint(8, ()).item()
        with Image.open(self.paths[index]) as image:
            pixels = np.array(image.convert("RGB").crop((left, 0, left + self.size, self.size)))
        scaled = self.library.from_numpy(pixels).permute(2, 0, 1).contiguous().float().div(255)
        return (scaled - self.mean) / 0.25, index % 10


def write_images(folder, count, size):
    generator = np.random.default_rng(0)
    paths = [Path(folder, f"{number}.jpg") for number in range(count)]
    for path in paths:
        Image.fromarray(generator.integers(0, 256, (12, 12, 3), np.uint8)).resize((size + 8, size + 8)).save(path)
    return paths


def rate(loader):
    start = time.perf_counter()
    for images, _ in loader:
        images.sum()  # memory that is never read would look free
    return len(loader.dataset) / (time.perf_counter() - start)


def main():
    for size, count in ((224, 1024), (32, 8192)):
        with tempfile.TemporaryDirectory() as folder:
            paths = write_images(folder, 64, size) * (count // 64)
            loaders = [
                library.utils.data.DataLoader(Folder(library, paths, size), 64, shuffle=True, num_workers=2)
                for library in (rushlight, torch)
            ]
            ours, theirs = map(max, zip(*([rate(each) for each in loaders] for _ in range(4))))
        print(f"{size}x{size} JPEG: {ours:.0f} images/s, PyTorch {theirs:.0f}, {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
