"""`comm`, `DataParallel` and the nccl backend. This file is also the script that each rank runs."""

import copy
import sys

import jobs
import pytest

import rushlight as rl
import rushlight.distributed as dist
from rushlight import nn
from rushlight.cuda import comm

pytestmark = pytest.mark.skipif(rl.cuda.device_count() < 2, reason="needs two GPUs")


def test_comm():
    x = rl.arange(6.0, device="cuda:0")
    copies, parts = comm.broadcast(x, [0, 1]), comm.scatter(x, [1, 0], [2, 4])
    assert [each.get_device() for each in (*copies, *parts)] == [0, 1, 1, 0]
    assert comm.gather(parts, destination=-1).tolist() == x.tolist()
    assert comm.reduce_add(copies, 1).tolist() == (2 * x).tolist()
    tensors = [x, x.long(), x.view(2, 3).t(), x[:2], x.sum()]
    for size in (1, 1 << 20):
        here, there = comm.broadcast_coalesced(tensors, [0, 1], size)
        assert all(a is b for a, b in zip(here, tensors))
        rl.testing.assert_close(there, [each.cuda(1) for each in tensors])


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 2))

    def forward(self, x, *, scale):
        y = self.layers(x) * scale
        return {"y": y, "more": (y.sum(), None)}


@pytest.mark.parametrize("batch", [1, 5])
def test_data_parallel_gives_the_plain_gradients(batch):
    plain, x = Nested(), rl.randn(batch, 4)
    spread = nn.DataParallel(copy.deepcopy(plain).cuda(), [0, 1])
    found, expected = spread(x, scale=3), plain(x, scale=3)
    assert found["more"][0].shape == (min(batch, 2),)
    for each in (found, expected):
        each["y"].square().sum().backward()
    rl.testing.assert_close(found["y"].cpu(), expected["y"])
    rl.testing.assert_close(
        [each.grad.cpu() for each in spread.parameters()], [each.grad for each in plain.parameters()]
    )
    with pytest.raises(RuntimeError, match="must have its parameters and buffers on device cuda:0"):
        nn.DataParallel(plain, [0, 1])(x, scale=1)


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_two_ranks(backend):
    assert jobs.output(*jobs.RUN, "--nproc-per-node", 2, __file__, backend).count("checked") == 2


def check_collectives(rank):
    def own(dtype=rl.float32):
        return rl.arange(4, device="cuda").to(dtype) + 4 * rank

    for dtype, op, expected in (
        (rl.float32, dist.ReduceOp.AVG, [2, 3, 4, 5]),
        (rl.int64, dist.ReduceOp.MAX, [4, 5, 6, 7]),
        (rl.int16, dist.ReduceOp.SUM, [4, 6, 8, 10]),
    ):
        work = dist.all_reduce(x := own(dtype).view(2, 2).t(), op, async_op=True)
        work.wait()
        assert x.t().flatten().tolist() == expected
    dist.broadcast(x := own(), 1)
    dist.all_gather_into_tensor(joined := rl.empty(8, device="cuda"), own())
    dist.reduce_scatter_tensor(part := rl.empty(2, device="cuda"), own())
    assert (x.tolist(), joined.tolist(), part.tolist()) == ([4, 5, 6, 7], [*range(8)], [4 + 4 * rank, 6 + 4 * rank])
    dist.send(own(), 0) if rank else dist.recv(part := own(), 1)
    assert rank or part.tolist() == [4, 5, 6, 7]


def check_training(rank):
    rl.manual_seed(0)
    plain, x = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Linear(6, 2)), rl.randn(3, 8, 4)
    model = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(plain)).cuda()
    spread = nn.parallel.DistributedDataParallel(model, device_ids=[rank])
    for network, batches in ((plain, x), (spread, x.chunk(2, 1)[rank])):
        optimizer = rl.optim.SGD(network.parameters(), 0.1)
        for batch in batches:
            optimizer.zero_grad()
            network(batch).square().mean().backward()
            optimizer.step()
    rl.testing.assert_close(model.state_dict(), plain.state_dict(), check_device=False)


if __name__ == "__main__":
    dist.init_process_group(sys.argv[1])
    rl.cuda.set_device(dist.get_rank())
    check_collectives(dist.get_rank())
    check_training(dist.get_rank())
    dist.barrier()
    dist.destroy_process_group()
    sys.stdout.write("checked\n")
