"""Data-parallel training that survives the death of a rank.

    rushlight run --nproc-per-node 2 --max-restarts 1 examples/resuming.py checkpoint.pt --kill-in-epoch 3

The launcher stops the other ranks and starts them all again. They go on from the last epoch that was saved, and end
with the weights of a run that nothing disturbed.
"""

import argparse
import os
import signal
from pathlib import Path

import rushlight as rl
import rushlight.distributed as dist
from rushlight import nn
from rushlight.utils.data import DataLoader, DistributedSampler, TensorDataset


def main():
    parser = argparse.ArgumentParser(description="Learn which points lie inside a circle, resuming from a checkpoint.")
    parser.add_argument("checkpoint", type=Path, help="on a disk that every rank can read")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--kill-in-epoch", type=int, help="the last rank kills itself then, on the first attempt")
    options = parser.parse_args()

    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    is_doomed = rank == size - 1 and os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") == "0"

    rl.manual_seed(0)
    points = rl.randn(2048, 2)
    dataset = TensorDataset(points, (points.norm(dim=1) < 1).long())
    sampler = DistributedSampler(dataset)
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 2))
    optimizer, finished = rl.optim.Adam(model.parameters(), 0.01), 0
    if options.checkpoint.exists():
        saved = rl.load(options.checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        finished = saved["epoch"]
        if rank == 0:
            print(f"resuming after epoch {finished}")
    parallel = nn.parallel.DistributedDataParallel(model)

    for epoch in range(finished + 1, options.epochs + 1):
        sampler.set_epoch(epoch)
        total = rl.zeros(())
        for inputs, labels in DataLoader(dataset, 64, sampler=sampler):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(parallel(inputs), labels)
            loss.backward()
            optimizer.step()
            total += loss.detach() * len(labels) / len(sampler)
            if is_doomed and epoch == options.kill_in_epoch:
                os.kill(os.getpid(), signal.SIGKILL)
        dist.all_reduce(total, dist.ReduceOp.AVG)
        if rank == 0:
            # `save` replaces the file in one step, so dying here leaves the last checkpoint whole.
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
            rl.save(state, options.checkpoint)
            print(f"epoch {epoch}: loss {total.item():.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
