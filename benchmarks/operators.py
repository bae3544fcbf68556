"""Sixty much-used operators beside PyTorch: at a small and a large size, contiguous and transposed.

Each figure is PyTorch's time over rushlight's.
"""

import argparse
import re
import statistics

import torch
from timing import best_times

import rushlight

# `a` and `b` are positive square matrices, `mask` is boolean, and `rows` holds row numbers.
EXPRESSIONS = """
a + b; a - b; a * b; a / b; a * 2.5; a ** 2; -a; a.abs(); a.exp(); a.log(); a.sqrt(); a.rsqrt(); a.sin(); a.cos()
a.tanh(); a.sigmoid(); a.relu(); F.gelu(a); F.silu(a); a.clamp(0.2, 0.8); a == b; a > 0.5; lib.where(mask, a, b)
a.masked_fill(mask, 0); lib.maximum(a, b); b.add_(1); b.copy_(a); b.fill_(1); a.clone(); a.double(); a.long()
a.sum(); a.sum(0); a.mean(1); a.std(1); a.max(1); a.argmax(1); a.norm(); mask.any(); a.cumsum(1); a.softmax(1)
a.log_softmax(1); a.topk(3); a @ b; F.layer_norm(a, a.shape[1:]); F.dropout(a, 0.1); lib.cat([a, b])
lib.stack([a, b]); a.reshape(-1); a.transpose(0, 1); a.unsqueeze(0); a[1:3]; a[rows]; a.index_select(0, rows)
a.gather(1, rows[:, None]); a.repeat(2, 1); F.pad(a, (1, 1))
lib.zeros_like(a); lib.randn(a.shape); lib.arange(a.numel())
"""


def namespace(lib, size, transposed):
    a, b, chances = (lib.rand(size, size).t() if transposed else lib.rand(size, size) for _ in range(3))
    return {"lib": lib, "F": lib.nn.functional, "a": a, "b": b, "mask": chances > 0.5, "rows": lib.randperm(size)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("expressions", nargs="*", default=re.split(r"; |\n", EXPRESSIONS.strip()))
    parser.add_argument("--threads", type=int, help="on a busy machine, only 1 gives steady figures")
    options = parser.parse_args()
    for lib in (rushlight, torch) if options.threads else ():
        lib.set_num_threads(options.threads)
    cases, ratios = [(size, transposed) for size in (4, 1000) for transposed in (False, True)], []
    print(f"{'':30}", *(f"{f'{size}x{size}' + '.t' * transposed:>12}" for size, transposed in cases))
    for expression in options.expressions:
        ratios.append([])
        for case in cases:
            calls = [eval(f"lambda: {expression}", namespace(lib, *case)) for lib in (rushlight, torch)]
            ours, theirs = best_times(*calls, rounds=3, seconds=0.01, rest=0.01)
            ratios[-1].append(theirs / ours)
        print(f"{expression:30}", *(f"{ratio:12.2f}" for ratio in ratios[-1]), flush=True)
    for name, summary in (("geometric mean", statistics.geometric_mean), ("least", min)):
        print(
            f"{name:30}",
            *(f"{summary(column):12.2f}" for column in zip(*ratios)),
            f"  all {summary(sum(ratios, [])):.2f}",
        )


if __name__ == "__main__":
    main()
