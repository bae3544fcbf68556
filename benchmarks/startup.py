"""Import time beside PyTorch's, and a ResNet-18's first training step with an empty and a filled kernel cache."""

import os
import subprocess
import sys
import tempfile

IMPORT = "import time; start = time.perf_counter(); import {0}, {0}.nn; print(time.perf_counter() - start)"
STEPS = """
import time
import rushlight as torch
from common_models import resnet18

model, inputs, loss_of = resnet18(torch)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
for _ in range(4):
    start = time.perf_counter()
    optimizer.zero_grad()
    loss_of(model(*inputs)).backward()
    optimizer.step()
    print(time.perf_counter() - start)
"""


def seconds(code, **environment):
    command, folder = [sys.executable, "-c", code], os.path.dirname(os.path.abspath(__file__))
    output = subprocess.check_output(command, env={**os.environ, **environment}, cwd=folder)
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
