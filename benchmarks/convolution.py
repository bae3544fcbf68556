"""float32 convolutions beside PyTorch: the forward pass and each gradient, in milliseconds."""

import sys

import torch
from timing import best_times

import rushlight

# Batch, channels, size, filters, kernel, stride, groups.
LAYERS = [
    (32, 64, 32, 64, 3, 1, 1),
    (32, 128, 16, 128, 3, 1, 1),
    (32, 256, 8, 256, 3, 1, 1),
    (32, 512, 4, 512, 3, 1, 1),
    (64, 32, 26, 64, 3, 1, 1),
    (5, 72, 45, 100, 3, 1, 1),
    (1, 128, 28, 128, 3, 1, 1),
    (1, 512, 7, 512, 3, 1, 1),
    (32, 64, 32, 128, 3, 2, 1),
    (32, 256, 8, 512, 3, 2, 1),
    (22, 56, 13, 112, 4, 2, 1),
    (8, 32, 30, 48, 5, 1, 1),
    (32, 128, 16, 256, 1, 2, 1),
    (16, 96, 28, 40, 1, 1, 1),
    (32, 3, 32, 64, 3, 1, 1),
    (4, 3, 224, 64, 7, 2, 1),
    (16, 144, 28, 144, 3, 1, 144),
    (12, 104, 26, 104, 5, 2, 104),
    (4, 128, 27, 128, 3, 1, 32),
]


def passes(library, images, channels, size, filters, kernel, stride, groups):
    input = library.ones(images, channels, size, size).requires_grad_()
    weight = library.ones(filters, channels // groups, kernel, kernel).requires_grad_()

    def forward():
        return library.conv2d(input, weight, None, stride, kernel // 2, 1, groups)

    result = forward()
    grad = library.ones_like(result)
    return forward, *(lambda x=x: library.autograd.grad(result, x, grad, retain_graph=True) for x in (input, weight))


def main():
    print(f"{'rushlight / PyTorch':34}{'forward':>16}{'input gradient':>16}{'weight gradient':>16}")
    for layer in [LAYERS[int(number)] for number in sys.argv[1:]] or LAYERS:
        pairs = [best_times(*pair, rounds=3) for pair in zip(passes(rushlight, *layer), passes(torch, *layer))]
        print(f"{layer!s:34}" + "".join(f"{f'{ours * 1e3:.2f} / {theirs * 1e3:.2f}':>16}" for ours, theirs in pairs))


if __name__ == "__main__":
    main()
