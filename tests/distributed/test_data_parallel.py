"""Training on several ranks gives what one process does. This file is also the script that each rank runs."""

import contextlib
import copy

import jobs
import pytest

import rushlight as rl
import rushlight.distributed as dist
from rushlight import nn
from rushlight.nn.parallel import DistributedDataParallel
from rushlight.testing import assert_close
from rushlight.utils.checkpoint import checkpoint


@pytest.mark.parametrize("ranks", [2, 4])
def test_on_one_host(ranks):
    assert jobs.output(*jobs.RUN, "--nproc-per-node", ranks, __file__).count("checked") == ranks


@pytest.mark.parametrize("ranks", [2, 4])
def test_on_two_hosts(tmp_path, ranks):
    then_count = ["sh", "-c", '"$@" && grep wire /proc/net/dev', "sh"]
    command = *jobs.isolated(2), *then_count, *jobs.RUN, "--nproc-per-node", ranks // 2, "--hosts", jobs.HOSTS, __file__
    output = jobs.output(*command, **jobs.two_host_variables(tmp_path))
    assert output.count("checked") == ranks
    assert int(output.partition("wire:")[2].split()[0]) > 1_000_000  # bytes received from the second host


def convnet(seed):
    rl.manual_seed(seed)
    layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 300), nn.Tanh()
    return nn.Sequential(*layers, nn.Linear(300, 3)).double().to(memory_format=rl.channels_last)


def train(model, share=slice(None), parts=1, call=None):
    generator, optimizer = rl.Generator().manual_seed(0), rl.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for step in range(3):
        optimizer.zero_grad(set_to_none=step != 1)
        for part in range(parts):
            images = rl.randn(8, 2, 8, 8, dtype=rl.float64, generator=generator)
            with getattr(model, "no_sync", contextlib.nullcontext)() if part + 1 < parts else contextlib.nullcontext():
                (call or model)(images[share]).square().mean().backward()
        optimizer.step()
    return getattr(model, "module", model).state_dict()


def average(state, bucket):
    return dist.all_reduce(bucket.buffer(), async_op=True).get_future().then(lambda done: done.value()[0] / state)


def check_the_weights_are_those_of_one_process(rank, size):
    def wrapped(**options):
        return DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(convnet(rank)), **options)

    share, wanted = slice(rank, None, size), train(convnet(0))
    for options in ({}, {"bucket_cap_mb": 0.001, "gradient_as_bucket_view": True}, {"static_graph": True}):
        assert_close(train(wrapped(**options), share), wanted)
        assert_close(train(wrapped(**options), share, parts=2), train(convnet(0), parts=2))
    assert_close(train(copy.deepcopy(wrapped()), share), wanted)
    model = wrapped(bucket_cap_mb=0.001)
    assert_close(train(model, share, call=rl.compile(model)), wanted)
    (model := wrapped()).register_comm_hook(size, average)
    assert_close(train(model, share), wanted)


def check_buckets_leave_while_backward_runs_and_none_under_no_sync(rank, size):
    model, events = DistributedDataParallel(convnet(0), bucket_cap_mb=0.1), []
    model.register_comm_hook(size, lambda state, bucket: events.append("sent") or average(state, bucket))
    model.module[0].weight.register_hook(lambda gradient: events.append("first layer"))
    train(model, parts=2)
    assert events == ["first layer", "sent", "first layer", "sent"] * 3


class Branches(nn.ModuleList):
    def __init__(self):
        super().__init__(nn.Linear(1, 1, bias=False) for _ in range(3))

    def forward(self, x, numbers):
        return {"sum": sum((self[number](x) for number in numbers), x * 0)}


def check_unused_parameters(rank, size):
    model, x = DistributedDataParallel(Branches(), find_unused_parameters=True), rl.ones(1, requires_grad=True)
    for number in (0, 1):
        model.zero_grad()
        model(x, [number] if rank == 1 else [])["sum"].backward()
        wanted = [1 / size if each == number else None for each in range(3)]
        assert [each.grad and each.grad.item() for each in model.parameters()] == wanted
    with pytest.raises(RuntimeError, match=r"no gradient to 1.weight, 2.weight.*find_unused_parameters"):
        DistributedDataParallel(Branches())(x, [0])["sum"].backward()


def check_two_forward_passes_and_then_two_backward(rank, size):
    model = DistributedDataParallel(nn.Linear(1, 1))
    for output in [model(rl.full((1,), float(rank))) for _ in range(2)]:
        output.backward()
    assert model.module.weight.grad.item() == size - 1


def check_hooks_change_a_gradient_before_it_is_sent(rank, size):
    model = DistributedDataParallel(nn.Linear(1, 1, bias=False))
    model.module.weight.register_post_accumulate_grad_hook(lambda weight: weight.grad.clamp_(max=1) and None)
    model(rl.full((1,), 5.0 * rank + 2)).backward()
    assert model.module.weight.grad.item() == 1


class Repeated(nn.Linear):
    def forward(self, x, use_reentrant):
        for _ in range(2):
            x = checkpoint(super().forward, x, use_reentrant=use_reentrant)
        return x.sum()


def check_checkpoints_that_share_parameters(rank, size):
    inputs = rl.arange(2.0 * size).view(size, 2).requires_grad_()
    for use_reentrant in (False, True):
        model = DistributedDataParallel(Repeated(2, 2), static_graph=use_reentrant)
        alone = copy.deepcopy(model.module)
        for _ in range(2):
            model(inputs[rank], use_reentrant).backward()
            (alone(inputs, False) / size).backward()
            assert_close(model.module.weight.grad, alone.weight.grad)
    with pytest.raises(RuntimeError, match="changed after it was sent"):
        DistributedDataParallel(Repeated(2, 2))(inputs, True).backward()


def check_sparse_gradients(rank, size):
    model = DistributedDataParallel(nn.Sequential(nn.Embedding(size + 1, 1, sparse=True)))
    model(rl.tensor([rank, size])).sum().backward()
    assert model.module[0].weight.grad.to_dense().view(-1).tolist() == [1 / size] * size + [1]


def check_buffers_come_from_rank_0(rank, size):
    model = DistributedDataParallel(nn.BatchNorm1d(1))
    model(rl.tensor([[rank], [rank + 2.0]])).sum().backward()
    model.eval()(rl.ones(1, 1))
    assert model.module.running_mean.item() == pytest.approx(0.1)


def check_models_that_differ(rank, size):
    with pytest.raises(RuntimeError, match=r"same model on every rank, but weight is"):
        DistributedDataParallel(nn.Linear(2, 2 + rank))


def check_batch_norm_of_uneven_batches_far_from_zero(rank, size):
    generator, share = rl.Generator().manual_seed(0), slice(sum(range(rank)), sum(range(rank + 1)))
    whole, weights = rl.randn(2, sum(range(size)), 3, 5, dtype=rl.float64, generator=generator)
    whole = (whole + 1e6).requires_grad_()
    alone, shared = (kind(3, momentum=None).double() for kind in (nn.BatchNorm1d, nn.SyncBatchNorm))
    part = whole.detach()[share].requires_grad_()
    wanted, found = alone(whole), shared(part)
    wanted.backward(weights)
    found.backward(weights[share])
    dist.all_reduce(shared.weight.grad)
    assert_close((found, part.grad, shared.weight.grad), (wanted[share], whole.grad[share], alone.weight.grad))
    assert_close(shared.state_dict(), alone.state_dict())


def check_batch_norm_of_narrow_floats_without_parameters(rank, size):
    whole = rl.randn(2 * size, 3, generator=rl.Generator().manual_seed(0)).bfloat16().requires_grad_()
    part, share = whole.detach()[rank::size].requires_grad_(), slice(rank, None, size)
    wanted, found = nn.BatchNorm1d(3, affine=False)(whole), nn.SyncBatchNorm(3, affine=False)(part)
    wanted.sin().sum().backward()
    found.sin().sum().backward()
    assert_close((found, part.grad), (wanted[share], whole.grad[share]), rtol=0.02, atol=0.02)


class Uneven(nn.Sequential):
    def __init__(self, *layers):
        super().__init__(*layers)
        self.register_buffer("calls", rl.zeros(()))

    def forward(self):
        self.calls += 1
        return self[0](rl.tensor(0)).sum() + self[1](rl.ones(1)).sum()


def check_ranks_that_run_out_of_inputs(rank, size):
    """Rank `r` takes `r` steps, each with the gradient 1 for the one weight of each layer."""
    for options in ({}, {"find_unused_parameters": True, "gradient_as_bucket_view": True}, {"static_graph": True}):
        for divides_by_all in (True, False):
            table, scale = nn.Embedding(1, 1, sparse=True), nn.Linear(1, 1, bias=False)
            model = DistributedDataParallel(Uneven(table, scale), **options)
            before, optimizer = [each.item() for each in model.parameters()], rl.optim.SGD(model.parameters(), 1)
            for _ in range(2):
                with model.join(divide_by_initial_world_size=divides_by_all):
                    for _ in range(rank):
                        optimizer.zero_grad()
                        with model.no_sync():
                            (model() / 2).backward()
                        (model() / 2).backward()
                        optimizer.step()
            moved = 2 * (sum(range(size)) / size if divides_by_all else size - 1)
            assert [each.item() + moved for each in model.parameters()] == pytest.approx(before, abs=1e-5)
            assert model.module.calls.item() == 4 * (size - 1)
            assert rank != 1 or scale.weight.grad.item() == pytest.approx(1 - divides_by_all / size)
            model.zero_grad()
            (model() * rank).backward()
            assert scale.weight.grad.item() == (size - 1) / 2
    with pytest.raises(RuntimeError, match="exhausted its inputs"), model.join(throw_on_early_termination=True):
        for _ in range(rank + 1):
            model().backward()


def check_the_sampler_asks_the_group(rank, size):
    assert list(rl.utils.data.DistributedSampler(range(8), shuffle=False)) == list(range(rank, 8, size))


if __name__ == "__main__":
    jobs.run_checks(globals())
