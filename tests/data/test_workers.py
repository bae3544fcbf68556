import functools
import gc
import multiprocessing
import os
import random
import resource
import signal
import sys
import time

import numpy as np
import pytest
from processes import start

import rushlight as rl
from rushlight.utils import data

# A forked worker needs no pickle of its dataset, which can then be a lambda.
forking = functools.partial(data.DataLoader, multiprocessing_context="fork")


class Calling:
    """A dataset whose samples are a function of their index."""

    def __init__(self, function, length=8):
        self.function, self.length = function, length

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.length


class Shards(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        assert info.dataset is self
        return iter(range(100 * info.id, 100 * info.id + (5, 0, 2)[info.id]))


def loading(function, length=8, **options):
    return forking(Calling(function, length), **{"batch_size": None, "num_workers": 2, **options})


def listed(loader):
    return [batch.tolist() for batch in loader]


@pytest.fixture(autouse=True)
def no_process_is_left():
    yield
    gc.collect()
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("persistent", [False, True])
def test_workers_give_the_same_batches(method, persistent):
    dataset = data.TensorDataset(rl.arange(46.0).view(23, 2), rl.arange(23))
    loader = data.DataLoader(dataset, 4, num_workers=2, multiprocessing_context=method, persistent_workers=persistent)
    expected = [listed(batch) for batch in data.DataLoader(dataset, 4)]
    assert [[listed(batch) for batch in loader] for _ in range(2)] == [expected] * 2
    assert len(iter(loader)) == 6


def test_a_batch_keeps_its_structure_and_outlives_the_mailbox():
    whole = rl.arange(600.0).view(100, 2, 3)

    def sample(n):
        own = rl.full((n * 1000,), n, dtype=rl.bfloat16)
        return {"row": whole[n].t(), "own": own, "view": own[1:], "array": np.arange(n), "text": str(n)}

    for n, found in enumerate(list(loading(sample, collate_fn=lambda each: each))):
        assert found["row"].equal(whole[n].t()) and found["row"].untyped_storage().nbytes() == 24
        assert found["view"].untyped_storage().data_ptr() == found["own"].untyped_storage().data_ptr()
        assert (found["own"].dtype, found["own"].tolist()) == (rl.bfloat16, [n] * (n * 1000))
        assert (found["array"].tolist(), found["array"].flags.writeable, found["text"]) == ([*range(n)], True, str(n))


def test_kept_batches_and_finished_passes_hold_no_descriptors():
    loader = loading(lambda n: rl.tensor([n]), 50)
    kept, before = list(loader), len(os.listdir("/dev/fd"))
    kept += [*loader, *loader]
    assert len(os.listdir("/dev/fd")) <= before and len(kept) == 150


@pytest.mark.parametrize("persistent", [False, True])
def test_streams_take_turns_until_each_ends(persistent):
    loader = forking(Shards(), 2, num_workers=3, persistent_workers=persistent)
    assert [listed(loader), listed(loader)] == [[[0, 1], [200, 201], [2, 3], [4]]] * 2
    assert listed(forking(Shards(), 3, num_workers=3, drop_last=True)) == [[0, 1, 2]]
    assert data.get_worker_info() is None


def test_persistent_workers_start_once_and_forget_an_abandoned_pass():
    calls = []
    loader = loading(lambda n: (n, os.getpid(), *calls), persistent_workers=True, worker_init_fn=calls.append)
    first = list(loader)
    next(iter(loader))
    assert list(loader) == first and [(n, *ids) for n, _, *ids in first] == [(n, n % 2) for n in range(8)]
    os.kill(first[0][1], signal.SIGKILL)
    while len(multiprocessing.active_children()) == 2:
        time.sleep(0.01)
    assert [each[0] for each in loader] == list(range(8))


def test_prefetch_factor_bounds_what_is_asked_for():
    indices = iter(range(99))
    next(iter(loading(int, sampler=indices, prefetch_factor=3)))
    assert next(indices) == 7


def test_without_order_a_slow_batch_is_overtaken():
    release = multiprocessing.get_context("fork").Event()
    batches = iter(loading(lambda n: n if n or not release.wait() else 0, in_order=False))
    early = [next(batches) for _ in range(6)]
    release.set()
    assert (early, list(batches)) == ([1, 3, 4, 5, 6, 7], [0, 2])


@pytest.mark.parametrize("persistent", [False, True])
def test_random_streams_differ_by_worker_and_pass_and_repeat_with_the_seed(persistent):
    def draws():
        rl.manual_seed(3)
        loader = loading(
            lambda n: (random.random(), np.random.rand(), rl.rand(()).item()),
            num_workers=4,
            persistent_workers=persistent,
        )
        return [number for _ in range(2) for sample in loader for number in sample]

    assert len(set(first := draws())) == 48 and draws() == first


def test_an_exception_keeps_its_type_and_spoils_one_batch():
    class Local(KeyError):
        pass

    def sample(n):
        if n == 1:
            raise Local("no such image")
        return {2: lambda: 0, 3: rl.ones(1, requires_grad=True) * 2}.get(n, n)

    batches = iter(loading(sample))
    assert next(batches) == 0
    with pytest.raises(KeyError, match="(?s)Local in DataLoader worker process 1:\n.*in sample.*no such image"):
        next(batches)
    with pytest.raises(Exception, match="local object"):
        next(batches)
    with pytest.raises(RuntimeError, match="non-leaf"):
        next(batches)
    assert list(batches) == [4, 5, 6, 7]
    with pytest.raises(ZeroDivisionError, match="worker process 0"):
        list(loading(int, worker_init_fn=lambda number: 1 / number))


@pytest.mark.parametrize(
    ("end", "cause"),
    [(os._exit, "exit code 3"), (sys.exit, "exit code 3"), (lambda _: os.kill(os.getpid(), 9), "signal SIGKILL")],
)
@pytest.mark.parametrize("others", [0, 999])
def test_a_lost_worker_is_reported_even_while_another_is_awaited(end, cause, others):
    batches = iter(loading(lambda n: end(3) if n == 3 else time.sleep(others) if n == 0 else n))
    with pytest.raises(RuntimeError, match=f"worker 1 .* exited unexpectedly with {cause}"):
        list(batches)
    assert not multiprocessing.active_children()
    with pytest.raises(RuntimeError, match="stopped before the end"):
        next(batches)


def test_a_timeout_stops_the_workers():
    with pytest.raises(RuntimeError, match="timed out after 0.2 seconds"):
        list(loading(lambda n: time.sleep(999), timeout=0.2))


def test_breaking_stops_even_a_stuck_worker():
    for _ in loading(lambda n: time.sleep(999 * n)):
        break
    assert not multiprocessing.active_children()


def test_a_batch_that_outgrows_shared_memory_says_so():
    def limit(number):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))

    with pytest.raises(RuntimeError, match="does not fit in shared memory"):
        list(loading(lambda n: rl.zeros(1 << 16), worker_init_fn=limit))


def test_a_program_ends_quietly_with_a_pass_unfinished():
    code = """
        batches = iter(rl.utils.data.DataLoader(range(99), num_workers=2, persistent_workers=True))
        print(next(batches).item(), sum(rl.utils.data.DataLoader(range(4), num_workers=2)).item(), next(batches).item())
    """
    assert start(code).communicate(timeout=400) == ("0 6 1\n", "")


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_workers_end_when_the_main_process_is_killed(method):
    process = start(f"""
        import os, time
        batches = iter(rl.utils.data.DataLoader([0, 999, 999], None, num_workers=2, collate_fn=time.sleep,
                                                multiprocessing_context={method!r}))
        next(batches)
        os.kill(os.getpid(), 9)
    """)
    process.communicate(timeout=400)  # which waits for every process that holds the output open
    assert process.returncode == -signal.SIGKILL
