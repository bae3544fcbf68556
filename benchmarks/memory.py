"""Resident memory during 10,000 training steps, and during 1,000 steps of distinct shapes, eager and compiled."""

import mmap
import random
import subprocess
import sys
from pathlib import Path

import rushlight
from rushlight import nn

STEPS = {"one shape": 10_000, "distinct shapes": 1_000}


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6


def measure(case, mode):
    model = nn.Sequential(nn.Conv1d(5, 24, 3), nn.GroupNorm(2, 24), nn.GELU(), nn.Conv1d(24, 5, 1), nn.Softmax(-1))
    forward = rushlight.compile(model, options={"always_record": True}, disable=mode == "eager")
    optimizer = rushlight.optim.AdamW(model.parameters())
    shapes = [(batch, 5, length) for batch in range(2, 22) for length in range(50, 400, 7)]
    random.Random(0).shuffle(shapes)
    readings = []
    for step in range(STEPS[case]):
        optimizer.zero_grad()
        forward(rushlight.randn(shapes[0 if case == "one shape" else step])).square().mean().backward()
        optimizer.step()
        readings.append(resident_megabytes())
    fifth = len(readings) // 5
    peaks = [max(readings[start : start + fifth]) for start in range(0, len(readings), fifth)]
    print(f"{STEPS[case]:6} steps, {case:16}{mode:9}", *(f"{each:6.0f}" for each in peaks))


def main():
    print("peak MB in each fifth of the run")
    for case in STEPS:
        for mode in ("eager", "compiled"):
            subprocess.run([sys.executable, __file__, case, mode], check=True)


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
