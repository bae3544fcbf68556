"""Saving and loading a 1 GB state dict beside PyTorch: python benchmarks/checkpoints.py [FOLDER]

Each figure is the best of two fresh processes, with the file in the page cache. A plain save also computes
checksums and waits for the disk, and a plain load checks the sums; PyTorch does only the first of those three.
"""

import subprocess
import sys
import tempfile

MEASURE = """
import os, resource, subprocess, sys, time
TOUCH = "import mmap; m = mmap.mmap(-1, 2 << 30, mmap.MAP_PRIVATE); "
TOUCH += "m.madvise(mmap.MADV_HUGEPAGE); m[::4096] = bytes(1 << 19)"
library, action, path, *without = sys.argv[1:]
torch = __import__(library)
torch.serialization.set_crc32_options("checksums" not in without)
if "flushing" in without:
    os.fsync = lambda descriptor: None
if action == "save":
    shapes = [(1024, 1024)] * 4 + [(4096, 1024)] * 2 + [(1024,)] * 6
    state = {f"{layer}.{n}": torch.ones(shape) for layer in range(20) for n, shape in enumerate(shapes)}
    if os.path.exists(path):
        os.remove(path)
if "idle memory" in without:  # a virtual machine's host takes that back, and is slow to provide it again
    subprocess.check_call([sys.executable, "-c", TOUCH])
before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
result = torch.save(state, path) if action == "save" else torch.load(path, mmap=action == "map")
print(time.perf_counter() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)
"""
CASES = [
    ("save",), ("save", "flushing"), ("load",), ("load", "idle memory"), ("map",),
    ("save", "flushing", "checksums"), ("load", "checksums"), ("load", "checksums", "idle memory"),
]  # fmt: skip


def measure(library, action, path, without):
    output = subprocess.check_output([sys.executable, "-c", MEASURE, library, action, path, *without])
    return [float(each) for each in output.split()]


def main(parent=None):
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        for action, *without in CASES:
            rounds = [
                [measure(name, action, f"{folder}/{name}.pt", without) for name in ("rushlight", "torch")]
                for _ in range(2)
            ]
            (ours, our_memory), (theirs, their_memory) = map(min, zip(*rounds))
            title = action + f" without {' or '.join(without)}" * bool(without)
            memory = f"peak memory +{our_memory:.0f} MiB, PyTorch +{their_memory:.0f}"
            print(f"{title}: {ours:.3f} s, PyTorch {theirs:.3f} s, {theirs / ours:.2f}x; {memory}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
