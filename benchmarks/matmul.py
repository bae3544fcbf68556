"""float32 matrix products, as a share of the cores' measured FMA peak and beside PyTorch."""

from __future__ import annotations

import torch
from timing import best_times

import rushlight
from rushlight.codegen import Index, Pointer, Span, Variable, float32, fma, kernel, loop, vector_lanes
from rushlight.runtime.launch import prepare

CHAINS, STEPS, TASKS = 12, 20_000, 64
SIZES = [(1024, 1024, 1024), (333, 777, 555), (128, 128, 128), (2048, 2048, 2048), (97, 1500, 1001), (4000, 200, 300)]


@kernel
def multiply_add(steps: Index, memory: Pointer, *, element) -> None:
    lanes = vector_lanes(element)
    factor, *values = [memory[Span(number * lanes, lanes)] for number in range(CHAINS + 1)]
    chains = [Variable(value) for value in values]
    for _ in loop(steps):
        for chain in chains:
            chain.value = fma(factor, factor, chain.value)
    memory[Span((CHAINS + 1) * lanes, lanes)] = sum(chain.value for chain in chains)


def main():
    memory = rushlight.ones(1024)
    spin = prepare(multiply_add, TASKS, STEPS, memory.data_ptr(), element=float32)
    print(f"{'rows x depth x columns':24}{'GFLOP/s':>9}{'peak':>7}{'share':>7}{'PyTorch':>9}")
    for rows, depth, columns in SIZES:
        left, right = torch.randn(rows, depth), torch.randn(depth, columns)
        ours = rushlight.tensor(left.numpy()), rushlight.tensor(right.numpy())
        times = best_times(lambda: ours[0] @ ours[1], lambda: left @ right, spin)  # noqa: B023
        speed, rival = (2e-9 * rows * depth * columns / each for each in times[:2])
        peak = 2e-9 * CHAINS * STEPS * TASKS * vector_lanes(float32) / times[2]
        print(f"{f'{rows} x {depth} x {columns}':24}{speed:9.0f}{peak:7.0f}{speed / peak:7.0%}{rival:9.0f}")


if __name__ == "__main__":
    main()
