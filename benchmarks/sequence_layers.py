"""Skinny products, attention, recurrent layers, norms and scatters, beside PyTorch. Arguments pick cases by name."""

import statistics
import sys

import torch
from timing import best_times

import rushlight


def linear(lib, rows, inputs, outputs):
    return lib.nn.Linear(inputs, outputs), [lib.randn(rows, inputs)]


def product(lib, rows, depth, columns):
    return lib.matmul, [lib.randn(rows, depth), lib.randn(depth, columns)]


def attention(lib, heads, queries, keys, width, causal):
    def attend(*operands):
        return lib.nn.functional.scaled_dot_product_attention(*operands, is_causal=causal)

    return attend, [lib.randn(1, heads, length, width) for length in (queries, keys, keys)]


def recurrent(lib, kind, steps, batch, size):
    layer = getattr(lib.nn, kind)(size, size)
    return lambda x: layer(x)[0], [lib.randn(steps, batch, size)]


def norm(lib, kind, rows, width):
    return getattr(lib.nn, kind)(width), [lib.randn(rows, width)]


def index_add(lib, rows, entries, width):
    total, index = lib.zeros(rows, width), lib.randint(rows, (entries,))
    return lambda x: total.index_add(0, index, x), [lib.randn(entries, width)]


CASES = [
    *[(linear, *sizes) for sizes in [(1, 770, 3001), (5, 770, 3001), (23, 770, 3001), (3001, 770, 3)]],
    *[(product, *sizes) for sizes in [(1, 770, 3001), (3001, 770, 1)]],
    *[(attention, *sizes) for sizes in [(25, 93, 93, 44, True), (12, 197, 197, 64, False), (2, 999, 999, 80, True)]],
    (attention, 12, 1, 701, 64, False),
    *[(recurrent, kind, *sizes) for kind in ("LSTM", "GRU") for sizes in [(47, 19, 150), (99, 1, 130), (21, 30, 410)]],
    *[(norm, kind, *sizes) for kind in ("LayerNorm", "RMSNorm") for sizes in [(465, 220), (1001, 770)]],
    *[(index_add, *sizes) for sizes in [(1001, 100_000, 60), (20_011, 30_000, 250)]],
]


def passes(lib, build, *settings):
    """Inference, and a forward and backward pass."""
    function, operands = build(lib, *settings)
    upstream = function(*[each.requires_grad_() for each in operands]).detach().clone()

    def infer():
        with lib.no_grad():
            function(*operands)

    def train():
        for each in operands:
            each.grad = None
        function(*operands).backward(upstream)

    return infer, train


def main():
    print(f"{'times as fast as PyTorch':44}{'inference':>10}{'training':>10}")
    ratios = []
    for build, *settings in CASES:
        if build.__name__ in sys.argv[1:] or not sys.argv[1:]:
            pairs = zip(*(passes(lib, build, *settings) for lib in (rushlight, torch)))
            ratios.append([theirs / ours for ours, theirs in (best_times(*pair, rounds=3) for pair in pairs)])
            print(f"{f'{build.__name__} {settings}':44}{ratios[-1][0]:10.2f}{ratios[-1][1]:10.2f}", flush=True)
    print(f"{'geometric mean':44}", *(f"{statistics.geometric_mean(each):10.2f}" for each in zip(*ratios)), sep="")


if __name__ == "__main__":
    main()
