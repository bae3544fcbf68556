"""Two one-thread ranks on one host, beside PyTorch's gloo: all-reduce, and a convnet's training against one rank's."""

import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

SIZES = {"4 bytes": 1, "1 MB": 1 << 18, "64 MB": 1 << 24}
BATCH, ROUNDS = 64, 8


def median_seconds(function, calls):
    times = []
    for _ in range(calls + 2):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def training_step(library, wrap):
    nn = library.nn
    model = wrap(nn.Sequential(
        nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, 10),
    ))  # fmt: skip
    optimizer = library.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    images, labels = library.randn(BATCH, 1, 28, 28), library.randint(10, (BATCH,))

    def step():
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    return step


def measure(name, rank, meeting):
    library, dist = importlib.import_module(name), importlib.import_module(f"{name}.distributed")
    dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    seconds = {}
    for label, length in SIZES.items():
        tensor = library.zeros(length)
        seconds[label] = median_seconds(lambda: dist.all_reduce(tensor), 15 if length > 1 << 20 else 200)  # noqa: B023
    alone, parallel = (
        training_step(library, wrap) for wrap in (lambda model: model, library.nn.parallel.DistributedDataParallel)
    )
    rounds = []
    for _ in range(ROUNDS):
        one = median_seconds(alone, 5) if rank == 0 else None  # while the other rank is idle
        dist.barrier()
        rounds.append((one, median_seconds(parallel, 5)))
    if rank == 0:
        seconds["one"], seconds["two"] = map(min, zip(*rounds))
        print(json.dumps(seconds))
    dist.destroy_process_group()


def run_ranks(name):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    with tempfile.TemporaryDirectory() as folder:
        commands = [[sys.executable, __file__, name, str(rank), f"{folder}/meeting"] for rank in range(2)]
        ranks = [subprocess.Popen(each, env=environment, stdout=subprocess.PIPE) for each in commands]
        return json.loads(b"".join(each.communicate()[0] for each in ranks))


def main():
    ours, theirs = run_ranks("rushlight"), run_ranks("torch")
    for label in SIZES:
        ratio = theirs[label] / ours[label]
        print(f"all-reduce of {label}: {ours[label] * 1e3:.3f} ms, gloo {theirs[label] * 1e3:.3f} ms, {ratio:.2f}x")
    for name, seconds in (("rushlight", ours), ("PyTorch", theirs)):
        one, two = BATCH / seconds["one"], 2 * BATCH / seconds["two"]
        print(f"convnet, {name}: one rank {one:.0f} images/s, two {two:.0f}, {two / one:.2f}x")


if __name__ == "__main__":
    measure(sys.argv[1], int(sys.argv[2]), sys.argv[3]) if sys.argv[1:] else main()
