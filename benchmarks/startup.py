"""Import time beside PyTorch's, and a ResNet-18's first training step with an empty and a filled kernel cache."""

import os
import subprocess
import sys
import tempfile

IMPORT = "import time; start = time.perf_counter(); import {0}, {0}.nn; print(time.perf_counter() - start)"
STEPS = """
import time
import rushlight as torch
from rushlight import nn

def layer(channels, filters, size, stride):
    return nn.Sequential(nn.Conv2d(channels, filters, size, stride, size // 2, bias=False), nn.BatchNorm2d(filters))

class Block(nn.Module):
    def __init__(self, channels, filters):
        super().__init__()
        stride = filters // channels
        self.path = nn.Sequential(layer(channels, filters, 3, stride), nn.ReLU(), layer(filters, filters, 3, 1))
        self.shortcut = layer(channels, filters, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.path(x) + self.shortcut(x)).relu()

widths = [64 << (number // 2) for number in range(8)]
blocks = map(Block, [64, *widths], widths)
model = nn.Sequential(layer(3, 64, 3, 1), nn.ReLU(), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
images, labels = torch.randn(32, 3, 32, 32), torch.randint(10, (32,))
for _ in range(4):
    start = time.perf_counter()
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
    print(time.perf_counter() - start)
"""


def seconds(code, **environment):
    output = subprocess.check_output([sys.executable, "-c", code], env={**os.environ, **environment})
    return [float(line) for line in output.split()]


def main():
    rounds = [[seconds(IMPORT.format(name))[0] for name in ("rushlight", "torch")] for _ in range(4)]
    ours, theirs = map(min, zip(*rounds))
    print(f"import: {ours:.2f} s, PyTorch {theirs:.2f} s, {theirs / ours:.1f}x")
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "filled", "filled"):
            first, *later = seconds(STEPS, RUSHLIGHT_CACHE_DIR=cache)
            print(f"ResNet-18, {state} cache: first step {first:.2f} s, later steps {sorted(later)[1]:.2f} s")


if __name__ == "__main__":
    main()
