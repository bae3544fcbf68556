"""What checkpointing each layer of a 24-layer transformer saves and costs. Each way runs in a process of its own."""

import hashlib
import json
import resource
import subprocess
import sys
import time

import rushlight as rl
from rushlight.utils.checkpoint import checkpoint

LAYERS, WIDTH, BATCH, LENGTH = 24, 256, 8, 256


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(way):
    rl.manual_seed(0)
    layers = rl.nn.Sequential(
        *(rl.nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0.1, batch_first=True) for _ in range(LAYERS))
    )

    def step(x):
        layers.zero_grad(set_to_none=False)
        for layer in layers:
            x = checkpoint(layer, x, use_reentrant=False) if way == "checkpointed" else layer(x)
        x.sin().mean().backward()

    step(rl.randn(1, 8, WIDTH))  # the gradients and most kernels are now part of the baseline
    before, inputs = peak_megabytes(), rl.randn(BATCH, LENGTH, WIDTH)
    step(inputs)
    start = time.perf_counter()
    step(inputs)
    seconds, megabytes = time.perf_counter() - start, peak_megabytes() - before
    digest = hashlib.sha256(b"".join(each.grad.numpy().tobytes() for each in layers.parameters())).hexdigest()
    print(json.dumps([megabytes, seconds, digest]))


def main():
    plain, saving = (
        json.loads(subprocess.check_output([sys.executable, __file__, way])) for way in ("plain", "checkpointed")
    )
    print(
        f"peak memory of a step: {plain[0]:.0f} MB, checkpointed {saving[0]:.0f} MB, {plain[0] / saving[0]:.1f}x less"
    )
    print(f"time: {plain[1]:.2f} s, checkpointed {saving[1]:.2f} s")
    print(f"the same gradients, bit for bit: {plain[2] == saving[2]}")


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
