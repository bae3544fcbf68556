"""Hand-written layers, forward and backward, eager and compiled, beside PyTorch (which needs a C++ compiler)."""

import time

import torch
from timing import best_times

import rushlight


def rms_norm(library, x, weight):
    return x * library.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight


def rotary(library, x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + library.cat([-second, first], -1) * sin


def masked_softmax(library, scores, bias):
    return (scores * 0.125 + bias).masked_fill(bias < -1, float("-inf")).softmax(-1)


def tanh_gelu(library, x):
    return 0.5 * x * (1 + library.tanh(0.7978845608 * (x + 0.044715 * x**3)))


LAYERS = {
    rms_norm: [(12, 300, 720), (720,)],
    rotary: [(12, 9, 300, 80), (300, 80), (300, 80)],
    masked_softmax: [(4, 9, 300, 300), (300, 300)],
    tanh_gelu: [(12, 300, 720)],
}


def training_step(library, layer, compiled):
    first, *others = map(library.randn, LAYERS[layer])
    function, weights = library.compile(layer) if compiled else layer, library.randn_like(first)
    return lambda: library.autograd.grad(function(library, first.requires_grad_(), *others), first, weights)


def first_seconds(step):
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def main():
    print(
        f"{'ms':16}{'rushlight':>10}{'compiled':>10}{'PyTorch':>10}{'compiled':>10}{'ratio':>8}   first compiled call"
    )
    for layer in LAYERS:
        steps = [training_step(library, layer, compiled) for library in (rushlight, torch) for compiled in (0, 1)]
        starts = " / ".join(f"{first_seconds(step):.2f} s" for step in steps[1::2])
        times = best_times(*steps, rounds=3)
        columns = "".join(f"{each * 1e3:10.2f}" for each in times)
        print(f"{layer.__name__:16}{columns}{min(times[2:]) / times[1]:7.2f}x   {starts}", flush=True)


if __name__ == "__main__":
    main()
