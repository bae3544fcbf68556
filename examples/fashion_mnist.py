"""Train a convolutional network on Fashion-MNIST (Zalando Research, MIT licence).

The folder holds the four IDX files, compressed or not. Debian's `dataset-fashion-mnist` package installs them in the
default one.
"""

import argparse
import gzip
import math
import struct
import sys
import zlib
from pathlib import Path

from tqdm import tqdm

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.utils.data import DataLoader, TensorDataset


def read_idx(folder, name, rank):
    path = next((path for path in (folder / f"{name}.gz", folder / name) if path.is_file()), None)
    if path is None:
        sys.exit(f"{folder} has no {name}.gz: install Debian's dataset-fashion-mnist, or name the folder that does")
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, *shape = struct.unpack_from(f">{1 + rank}I", content)
    except (OSError, EOFError, zlib.error, struct.error) as error:
        sys.exit(f"cannot read {path}: {error}")
    data = bytearray(content[4 + 4 * rank :])
    if magic != 0x800 + rank or len(data) != math.prod(shape):
        sys.exit(f"{path} is cut short, or is not an IDX file of bytes in {rank} dimensions")
    return torch.frombuffer(data, dtype=torch.uint8).view(shape)


def read_split(folder, split):
    images, labels = (
        read_idx(folder, f"{split}-images-idx3-ubyte", 3),
        read_idx(folder, f"{split}-labels-idx1-ubyte", 1),
    )
    return TensorDataset(images.unsqueeze(1) / 255, labels.long())


def stage(channels, filters):
    return nn.Sequential(
        nn.Conv2d(channels, filters, 3, padding=1, bias=False), nn.BatchNorm2d(filters), nn.ReLU(), nn.MaxPool2d(2)
    )


@torch.no_grad()
def accuracy(model, dataset):
    model.eval()
    return sum((model(images).argmax(1) == labels).sum().item() for images, labels in DataLoader(dataset, 250)) / len(
        dataset
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=2)
    options = parser.parse_args()
    torch.manual_seed(0)
    batches, test = (
        DataLoader(read_split(options.folder, "train"), 64, shuffle=True),
        read_split(options.folder, "t10k"),
    )
    model = nn.Sequential(
        stage(1, 32), stage(32, 64), nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)
    )
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=options.epochs * len(batches))
    for epoch in range(1, options.epochs + 1):
        model.train()
        for images, labels in tqdm(batches, desc=f"epoch {epoch}"):
            optimizer.zero_grad()
            F.cross_entropy(model(images), labels).backward()
            optimizer.step()
            schedule.step()
        print(f"test accuracy {accuracy(model, test):.2%}")


if __name__ == "__main__":
    main()
