"""On a GPU: memory-bound kernels beside a copy, training beside PyTorch eager, and message passing beside a gather."""

import argparse
import math
import sys

import gpu_models
from timing import best_times

import rushlight
from rushlight import geometric
from rushlight.nn import functional

_CALLS = 10  # between waits for the GPU, so that launches overlap its work as they do in a program


def timed(library, function):
    def calls():
        for _ in range(_CALLS):
            function()
        library.cuda.synchronize()

    return calls


def memory_bound(rows, columns, dtype):
    """By name: how many times a kernel moves a tensor of this size, and the call. The copy comes first."""
    x, y = (rushlight.randn(rows, columns, dtype=dtype, device="cuda") for _ in range(2))
    bias, order = x[0].clone(), rushlight.randperm(rows, device="cuda")
    return {
        "copy": (2, lambda: y.untyped_storage().clone()),
        "add": (3, lambda: x + y),
        "add a bias": (2, lambda: x + bias),
        "gelu": (2, lambda: functional.gelu(x)),
        "transpose": (2, lambda: x.t().contiguous()),
        "sum": (1, x.sum),
        "sum of rows": (1, lambda: x.sum(1)),
        "sum of columns": (1, lambda: x.sum(0)),
        "cumsum": (2, lambda: x.cumsum(1)),
        "softmax": (2, lambda: x.softmax(1)),
        "layer norm": (2, lambda: functional.layer_norm(x, (columns,), bias, bias)),
        "index_select": (2, lambda: x.index_select(0, order)),
    }


def step_of(library, build, compiled, **sizes):
    """A training step under bfloat16 autocast. It returns the loss, still on the GPU."""
    library.manual_seed(0)
    model, inputs, targets = (each.cuda() for each in build(library, **sizes))
    forward, optimizer = library.compile(model) if compiled else model, library.optim.AdamW(model.parameters(), 1e-4)

    def step():
        optimizer.zero_grad()
        with library.autocast("cuda", library.bfloat16):
            loss = library.nn.functional.cross_entropy(forward(inputs), targets)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def message_passing(library, nodes, edges, features):
    """The sum over each node's incoming edges: fused for rushlight, and a gather and `index_add_` for PyTorch."""
    library.manual_seed(0)
    x, (sources, targets) = library.randn(nodes, features).cuda(), library.randint(nodes, (2, edges)).cuda()
    if library is rushlight:
        return lambda: geometric.send_u_recv(x, sources, targets, "sum")
    return lambda: library.zeros_like(x).index_add_(0, targets, x[sources])


def main():
    import torch

    argparse.ArgumentParser(description=__doc__).parse_args()
    if not torch.cuda.is_available():
        sys.exit("this needs a GPU, and a PyTorch that can use it")
    print(rushlight.cuda.get_device_name())
    for dtype in (rushlight.float32, rushlight.bfloat16):
        kernels = memory_bound(1 << 16, 1 << 12, dtype)
        times = best_times(*(timed(rushlight, call) for _, call in kernels.values()))
        rates = [passes * dtype.itemsize * _CALLS * 2**28 / time for (passes, _), time in zip(kernels.values(), times)]
        for name, rate in zip(kernels, rates):
            print(f"{name:16}{dtype.name:10}{rate / 1e9:8.0f} GB/s {rate / rates[0]:6.0%} of a copy", flush=True)
    del kernels
    for build in (gpu_models.resnet50, gpu_models.gpt2):
        contenders = (rushlight, False), (rushlight, True), (torch, False)
        steps = [step_of(library, build, compiled) for library, compiled in contenders]
        *ours, theirs = [[step().item() for _ in range(4)] for step in steps]
        if not all(math.isclose(a, b, rel_tol=0.02) for losses in ours for a, b in zip(losses, theirs)):
            sys.exit(f"{build.__name__}: the losses {ours} differ from PyTorch's {theirs}")
        eager, compiled, peer = best_times(*(timed(each[0], step) for each, step in zip(contenders, steps)), rounds=3)
        print(
            f"{build.__name__:16}eager {peer / eager:.2f}x, compiled {peer / compiled:.2f}x PyTorch eager", flush=True
        )
        del steps
        rushlight.cuda.empty_cache()
        torch.cuda.empty_cache()
    fused, gathered = (message_passing(library, 200_000, 5_000_000, 128) for library in (rushlight, torch))
    torch.testing.assert_close(torch.from_dlpack(fused()), gathered(), atol=1e-3, rtol=1e-3)
    ours, theirs = best_times(timed(rushlight, fused), timed(torch, gathered))
    print(f"message passing {theirs / ours:.2f}x gather and index_add_")


if __name__ == "__main__":
    main()
