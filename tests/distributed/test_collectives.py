"""Collectives and messages, against NumPy. This file is also the script that each rank runs."""

import time
from datetime import timedelta
from pathlib import Path

import jobs
import numpy as np
import pytest

import rushlight as rl
import rushlight.distributed as dist
from rushlight.distributed import ReduceOp
from rushlight.runtime.allocator import PHYSICAL_BYTES


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_every_check(ranks):
    assert jobs.output(*jobs.RUN, "--nproc-per-node", ranks, __file__).count("checked") == ranks


@pytest.mark.skipif(PHYSICAL_BYTES < 12 << 30, reason="two ranks hold 2 GB each")
def test_messages_past_two_gigabytes(tmp_path):
    code = """
        dist.init_process_group()
        rank, tensor = dist.get_rank(), rl.ones((1 << 31) + 5, dtype=rl.uint8)
        tensor[-3:] = 7 * rank
        dist.send(tensor, 0) if rank else dist.recv(tensor, 1)
        dist.all_reduce(tensor)
        assert tensor[-4:].tolist() == [2, 14, 14, 14] and tensor[:-3].min() == tensor[:-3].max() == 2
    """
    jobs.output(*jobs.RUN, "--nproc-per-node", 2, jobs.script(tmp_path, code))


def values(rank, length, dtype=np.int64):
    return np.random.default_rng(rank).integers(-4, 5, length).astype(dtype)


def check_reductions(rank, size):
    references = {
        ReduceOp.SUM: np.add, ReduceOp.PRODUCT: np.multiply, ReduceOp.MIN: np.minimum, ReduceOp.MAX: np.maximum,
        ReduceOp.BAND: np.bitwise_and, ReduceOp.BOR: np.bitwise_or, ReduceOp.BXOR: np.bitwise_xor,
    }  # fmt: skip
    for length in (0, 1, 37, 1_700_001):
        for op, reference in references.items():
            wanted = reference.reduce([values(each, length) for each in range(size)])
            dist.all_reduce(tensor := rl.tensor(values(rank, length)), op)
            np.testing.assert_array_equal(tensor, wanted)
            dist.reduce(tensor := rl.tensor(values(rank, length)), size - 1, op)
            np.testing.assert_array_equal(tensor, wanted if rank == size - 1 else values(rank, length))


def check_dtypes(rank, size):
    for dtype in (np.float16, np.float32, np.complex64, np.int8, np.bool_):
        dist.all_reduce(tensor := rl.tensor(values(rank, 37, dtype)))
        np.testing.assert_array_equal(tensor, np.sum([values(each, 37, dtype) for each in range(size)], 0, dtype))
    dist.all_reduce(tensor := rl.tensor(60000, dtype=rl.float16), ReduceOp.AVG)
    assert tensor.item() == 60000
    dist.all_reduce(tensor := rl.tensor([rl.nan if rank == size - 1 else 0.0, rank]), ReduceOp.MAX)
    np.testing.assert_array_equal(tensor, [np.nan, size - 1])


def check_sums_follow_the_order_of_the_ranks(rank, size):
    terms = [np.random.default_rng(each).standard_normal(100_001, np.float32) for each in range(size)]
    dist.all_reduce(tensor := rl.tensor(terms[rank]))
    np.testing.assert_array_equal(tensor, sum(terms))


def check_views_and_parameters(rank, size):
    whole = rl.full((4, 6), float(rank), requires_grad=True)
    dist.broadcast(whole.t()[1::2], size - 1)
    assert whole.tolist() == [[rank, size - 1] * 3] * 4


def check_a_packed_weight_notices_a_broadcast(rank, size):
    weight, input = rl.full((64, 64), float(rank)), rl.ones(64, 64)
    for _ in range(3):
        input @ weight
    dist.broadcast(weight, size - 1)
    assert (input @ weight).eq(64 * (size - 1)).all()


def check_gathering_and_scattering(rank, size):
    uneven = [[each] * each for each in range(size)]
    own, parts = rl.full((rank,), rank), [rl.full((each,), -1) for each in range(size)]
    dist.all_gather(parts, own)
    assert [each.tolist() for each in parts] == uneven
    dist.scatter(own.zero_(), parts if rank == 0 else None)
    assert own.tolist() == uneven[rank]
    dist.gather(own, [each.zero_() for each in parts] if rank == size - 1 else None, size - 1)
    assert rank < size - 1 or [each.tolist() for each in parts] == uneven
    dist.all_gather_into_tensor(whole := rl.zeros(size, 2), rl.full((2,), float(rank)))
    assert whole.tolist() == [[each, each] for each in range(size)]


def check_reduce_scatter(rank, size):
    length = 600_001
    wanted = sum(values(each, size * length) for each in range(size)).reshape(size, -1)[rank]
    whole = rl.tensor(values(rank, size * length))
    dist.reduce_scatter(part := rl.empty(length, dtype=rl.int64), list(whole.chunk(size)))
    np.testing.assert_array_equal(part, wanted)
    dist.reduce_scatter_tensor(part := whole[:length], whole)
    np.testing.assert_array_equal(part, wanted)


def check_all_to_all(rank, size):
    received = [rl.tensor(0) for _ in range(size)]
    dist.all_to_all(received, [rl.tensor(10 * rank + each) for each in range(size)])
    assert [each.item() for each in received] == [10 * each + rank for each in range(size)]
    sent, output = rl.full((sum(range(size)), 2), rank), rl.full((rank * size, 2), -1)
    dist.all_to_all_single(output, sent, [rank] * size, list(range(size)))
    assert output.tolist() == [[each, each] for each in range(size) for _ in range(rank)]


def check_sparse_sums(rank, size):
    dist.all_reduce(tensor := rl.sparse_coo_tensor([[0, rank + 1]], [1.0, 2.0], (size + 1,)))
    assert tensor.to_dense().tolist() == [size] + [2] * size


def check_objects(rank, size):
    dist.all_gather_object(gathered := [None] * size, {"rank": "x" * rank, "tensor": rl.tensor(rank)})
    assert [(len(each["rank"]), each["tensor"].item()) for each in gathered] == [(each, each) for each in range(size)]
    dist.gather_object(rank, gathered if rank == 0 else None)
    assert rank or gathered == list(range(size))
    dist.scatter_object_list(own := [None], ["y" * each for each in range(size)], size - 1)
    assert own == ["y" * rank]
    dist.broadcast_object_list(objects := [rank, "z" * rank], size - 1)
    assert objects == [size - 1, "z" * (size - 1)]


def check_messages(rank, size):
    after, before, received = (rank + 1) % size, (rank - 1) % size, rl.zeros(300_000, 2)
    operations = [dist.P2POp(dist.isend, rl.full((300_000,), rank + 1.0), after, tag=5)]
    for work in dist.batch_isend_irecv([*operations, dist.P2POp(dist.irecv, received[:, 1], before, tag=5)]):
        assert work.wait() and work.is_completed()
    assert received.unique(dim=0).tolist() == [[0, before + 1]]
    if rank:
        dist.send(rl.tensor(rank), 0, tag=7)
        dist.send_object_list([rank, "z" * rank], 0)
    for _ in range(0 if rank else size - 1):
        assert dist.recv(tensor := rl.tensor(0), tag=7) == tensor.item()
        sender = dist.recv_object_list(objects := [None, None])
        assert objects == [sender, "z" * sender]


def check_operations_go_on_unattended(rank, size):
    tensors = [rl.full((500_000,), float(each)) for each in range(3)]
    futures = [dist.all_reduce(each, async_op=True).get_future().then(lambda done: done.value()[0]) for each in tensors]
    while not futures[-1].done():
        time.sleep(0.01)
    assert [each.unique().item() for each in rl.futures.wait_all(futures)] == [0, size, 2 * size]


def check_inside_a_compiled_function(rank, size):
    @rl.compile
    def function(x):
        doubled = x * 2
        before = doubled + 1
        dist.all_reduce(doubled)
        return doubled - before

    for value in range(3):
        assert function(rl.full((9,), float(value))).tolist() == [2 * value * (size - 1) - 1] * 9


def check_groups(rank, size):
    group, tensor = dist.new_group(range(size - 1, -1, -2)), rl.tensor(rank)
    members = list(range((size - 1) % 2, size, 2))
    if rank in members:
        assert (dist.get_rank(group), dist.get_process_group_ranks(group)) == (members.index(rank), members)
        dist.broadcast(tensor, size - 1, group)
        assert tensor.item() == dist.get_global_rank(group, len(members) - 1) == size - 1
        dist.destroy_process_group(group)
        with pytest.raises(ValueError, match="destroyed"):
            dist.barrier(group)
    else:
        assert dist.get_rank(group) == -1
        with pytest.warns(UserWarning, match="not in the group"):
            dist.all_reduce(tensor, group=group)
    assert dist.get_process_group_ranks(dist.new_subgroups(1)[0]) == [rank]


def check_bad_arguments(rank, size):
    for call, message in [
        (lambda: dist.all_reduce([1]), "expected a Tensor"),
        (lambda: dist.all_reduce(rl.ones(1).expand(3)), "share memory"),
        (lambda: dist.all_reduce(rl.ones(1), ReduceOp.BOR), "cannot use"),
        (lambda: dist.all_reduce(rl.ones(1, device="meta")), "on the CPU"),
        (lambda: dist.broadcast(rl.ones(1), size), "not among"),
        (lambda: dist.all_gather([], rl.ones(1)), "one for each rank"),
        (lambda: dist.all_gather_into_tensor(rl.ones(size).long(), rl.ones(1)), "one dtype"),
        (lambda: dist.send(rl.ones(1), rank), "wait for itself"),
        (lambda: dist.new_group([0, 0]), "must differ"),
        (lambda: dist.init_process_group(), "already"),
    ]:
        with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
            call()


def check_ranks_that_disagree(rank, size):
    for tensor in (rl.ones(3 + rank), rl.ones(3, dtype=rl.int32 if rank else rl.float32)) if size > 1 else ():
        group = dist.new_group()
        with pytest.raises(dist.DistBackendError, match="did not make the same call"):
            dist.all_reduce(tensor, group=group)
        with pytest.raises(dist.DistBackendError, match="unusable"):
            dist.barrier(group)


def check_no_shared_memory_would_outlive_a_kill(rank, size):
    mapped = [line for line in Path("/proc/self/maps").read_text().splitlines() if "/dev/shm/" in line]
    assert all(line.endswith("(deleted)") for line in mapped) and (mapped or size == 1)


def check_timeouts(rank, size):
    group = dist.new_group(timeout=timedelta(seconds=0.2))
    if rank == 1:
        with pytest.raises(dist.DistBackendError, match=r"timed out after 0.2 s waiting for ranks \[(2, )?0(, 2)?\]"):
            dist.barrier(group)


if __name__ == "__main__":
    jobs.run_checks(globals())
