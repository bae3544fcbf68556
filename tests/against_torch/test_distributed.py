"""One script, unchanged, on PyTorch's gloo and on rushlight."""

import json
import sys

import jobs
import numpy as np

SCRIPT = """
import json, sys
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

def main(rank, meeting):
    dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    torch.manual_seed(0)
    dataset = TensorDataset(torch.rand(23, 3), torch.rand(23, 1))
    torch.manual_seed(rank)
    layers = nn.Sequential(nn.Linear(3, 5, bias=False), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, 1))
    layers[0].unused = nn.Linear(1, 1)
    model = nn.parallel.DistributedDataParallel(layers, find_unused_parameters=True)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, weight_decay=0.1)
    for inputs, targets in DataLoader(dataset, 6, sampler=DistributedSampler(dataset)):
        optimizer.zero_grad()
        with model.no_sync():
            model(inputs * 2).mean().backward()
        nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
    states = [None, None]
    dist.all_gather_object(states, model.state_dict())
    if rank == 0:
        print(json.dumps({name: [state[name].tolist() for state in states] for name in states[0]}))
    dist.destroy_process_group()

if __name__ == "__main__":
    torch.multiprocessing.spawn(main, (sys.argv[1],), nprocs=2)
"""


def test_each_rank_ends_with_the_same_weights_and_buffers(tmp_path):
    (script := tmp_path / "train.py").write_text(SCRIPT)
    theirs, ours = (
        json.loads(jobs.output(sys.executable, *runner, script, tmp_path / "meeting", GLOO_SOCKET_IFNAME="lo"))
        for runner in ([], ["-m", "rushlight"])
    )
    assert list(ours) == list(theirs)
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-4, atol=1e-5, err_msg=name)
