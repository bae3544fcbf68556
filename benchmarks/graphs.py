"""Message passing, forward plus backward, beside PyTorch's gather with `index_add_` and its sparse products."""

import argparse
import time
import tracemalloc
import warnings

import numpy as np
import torch

import rushlight
from rushlight import geometric
from rushlight.runtime import allocator


def milliseconds(function, rounds):
    """The best of some calls, after one that warms up."""
    times = []
    for _ in range(1 + rounds):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times[1:])


def edge_list(kind, nodes, edges, random):
    if kind == "uniform":
        return random.integers(nodes, size=(2, edges))
    # A power law, with a hundredth of the nodes as the destination of more than half of the edges.
    hubs = random.permutation(nodes)[(nodes * random.random(edges) ** 8).astype(np.int64)]
    return np.stack([random.integers(nodes, size=edges), hubs])


def gather_and_add(x, sources, targets):
    return x.new_zeros(x.shape).index_add_(0, targets, x.index_select(0, sources))


def pytorch_times(features, upstream, edges, rounds):
    x, upstream, (sources, targets) = (
        torch.tensor(features, requires_grad=True),
        torch.tensor(upstream),
        torch.tensor(edges),
    )

    def matrix(rows, columns):
        return torch.sparse_coo_tensor(
            torch.stack([rows, columns]), torch.ones(len(rows)), (len(x),) * 2
        ).to_sparse_csr()

    def gathered():
        torch.autograd.grad(gather_and_add(x, sources, targets), x, upstream)

    # Its quickest way: both matrices made beforehand, and the backward product written by hand.
    pairs = (matrix(targets, sources), x.detach()), (matrix(sources, targets), upstream)
    products = [lambda: [a @ b for a, b in pairs], lambda: [torch.sparse.mm(a, b, "sum") for a, b in pairs]]
    return milliseconds(gathered, 1), min(milliseconds(each, rounds) for each in products)


def extra_bytes(step, results):
    """The most memory in use during a call, beyond its results."""
    rushlight.backends.cpu.empty_cache()
    before = allocator._heap.live
    tracemalloc.start()
    step()
    python = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return allocator._heap.peak - before + python - sum(allocator.size_class(each.nbytes) for each in results)


def compare(kind, options):
    random = np.random.default_rng(0)
    edges = edge_list(kind, options.nodes, options.edges, random)
    features, upstream = random.standard_normal((2, options.nodes, options.features), np.float32)
    x, grad, own = rushlight.tensor(features, requires_grad=True), rushlight.tensor(upstream), rushlight.tensor(edges)
    shared, weight = rushlight.from_numpy(edges), rushlight.rand(options.edges, requires_grad=True)

    def step(edges, reduction="sum"):
        rushlight.autograd.grad(geometric.send_u_recv(x, edges[0], edges[1], reduction), x, grad)

    def sorting_step():
        own[0, 0] = own[0, 0]  # any write makes the next call sort
        step(own)

    def weighted_step():
        rushlight.autograd.grad(geometric.send_ue_recv(x, weight, own[0], own[1], "mul"), (x, weight), grad)

    idiom = rushlight.compile(gather_and_add)
    matrix = rushlight.sparse_coo_tensor(own.flip(0), rushlight.ones(options.edges), (len(x),) * 2).to_sparse_csr()
    cases = {
        "sum": lambda: step(own),
        "sum, NumPy edges": lambda: step(shared),
        "sum, sort included": sorting_step,
        "compiled idiom": lambda: rushlight.autograd.grad(idiom(x, own[0], own[1]), x, grad),
        "sparse.mm, CSR": lambda: rushlight.autograd.grad(rushlight.sparse.mm(matrix, x), x, grad),
    }
    others = {"mean": lambda: step(own, "mean"), "max": lambda: step(own, "max"), "learnt weights": weighted_step}
    times = {name: milliseconds(case, options.rounds) for name, case in (cases | others).items()}
    fresh = own.clone()
    memory = extra_bytes(lambda: step(fresh), [x, x]) / options.edges
    gather, product = pytorch_times(features, upstream, edges, options.rounds)
    print(f"{kind}: PyTorch takes {gather:.0f} ms to gather and add, and {product:.0f} ms for CSR products")
    print(f"{'':22}{'ms':>6}{'x gather':>10}{'x CSR':>7}")
    for name, taken in times.items():
        print(f"  {name:20}{taken:6.0f}" + (f"{gather / taken:10.1f}{product / taken:7.1f}" if name in cases else ""))
    print(f"  extra memory, sort included: {memory:.1f} bytes an edge")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"nodes": 170_000, "edges": 2_300_000, "features": 128, "rounds": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--kind", choices=["uniform", "skewed"])
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")
    for kind in [options.kind] if options.kind else ["uniform", "skewed"]:
        compare(kind, options)


if __name__ == "__main__":
    main()
