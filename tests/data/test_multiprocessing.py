import os
import pickle
import signal
import subprocess
import sys
import time
from multiprocessing.reduction import ForkingPickler

import pytest
from processes import run

import rushlight as rl
from rushlight import multiprocessing, nn

HOGWILD = """
import sys
import torch
import torch.multiprocessing as mp

def train(rank, model):
    assert torch.__name__ == "rushlight"
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for _ in range(200):
        inputs = torch.randn(16, 2)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), inputs @ torch.tensor([[2.0], [-3.0]])).backward()
        optimizer.step()

if __name__ == "__main__":
    model = torch.nn.Linear(2, 1).share_memory()
    mp.spawn(train, (model,), 2, start_method=sys.argv[1])
    print(model.weight.round(decimals=2).tolist())
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_hogwild_under_the_alias(tmp_path, method):
    (tmp_path / "train.py").write_text(HOGWILD)
    command = [sys.executable, "-m", "rushlight", tmp_path / "train.py", method]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert (done.stdout, done.stderr) == ("[[2.0, -3.0]]\n", "")


def test_a_queue_shares_what_it_carries():
    context = multiprocessing.get_context("fork")
    there, back, whole = context.Queue(), context.Queue(), rl.zeros(2, 3)

    def answer():
        column = there.get()
        back.put((column.add_(5), nn.Parameter(rl.ones(2)), rl.empty(0), rl.empty(3, device="meta")))
        there.get()

    child = context.Process(target=answer, daemon=True)
    child.start()
    there.put(whole[:, 1])
    column, parameter, empty, meta = back.get(timeout=400)
    there.put(None)
    child.join()
    assert whole.is_shared() and whole.tolist() == [[0, 5, 0]] * 2 and column.is_set_to(whole[:, 1])
    assert (type(parameter), parameter.requires_grad, parameter.tolist()) == (nn.Parameter, True, [1, 1])
    assert (empty.shape, meta.is_meta) == ((0,), True)


def test_a_mapped_file_stays_shared(tmp_path):
    mapped = rl.from_file(str(tmp_path / "file"), shared=True, size=2, dtype=rl.uint8)
    pickle.loads(ForkingPickler.dumps(mapped)).fill_(7)
    assert (tmp_path / "file").read_bytes() == b"\7\7"


def test_plain_pickling_still_copies():
    shared = rl.zeros(2).share_memory_()
    pickle.loads(pickle.dumps(shared)).fill_(1)
    assert shared.tolist() == [0, 0]


def test_history_cannot_be_sent():
    with pytest.raises(RuntimeError, match="detach"):
        ForkingPickler.dumps(rl.ones(1, requires_grad=True) * 2)


def test_a_sender_that_has_gone_is_named_as_the_cause():
    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    multiprocessing.spawn(lambda _: queue.put(rl.ones(1)), start_method="fork")
    with pytest.raises(RuntimeError, match="sender must keep running"):
        queue.get()


def test_descriptors_are_one_a_storage_and_their_limit_can_be_lifted():
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 256))
        for _ in range(3):
            kept = None
            kept = [rl.zeros(1).share_memory_() for _ in range(50)]
        try:
            [rl.zeros(1).share_memory_() for _ in range(50)]
        except RuntimeError as error:
            print(error)
        rl.multiprocessing.set_sharing_strategy("file_system")
        print(len([rl.zeros(1).share_memory_() for _ in range(50)]), rl.multiprocessing.get_sharing_strategy())
    """
    assert run(code).endswith("cannot share 4 bytes between processes: Too many open files\n50 file_system")
    with pytest.raises(ValueError, match="file_descriptor"):
        multiprocessing.set_sharing_strategy("disk")


@pytest.mark.parametrize(
    ("end", "kind", "cause"),
    [
        (lambda: 1 / 0, multiprocessing.ProcessRaisedException, "(?s)process 1 .*ZeroDivisionError"),
        (lambda: sys.exit(4), multiprocessing.ProcessExitedException, "process 1 .* exit code 4"),
        (lambda: signal.raise_signal(9), multiprocessing.ProcessExitedException, "process 1 .* signal SIGKILL"),
    ],
)
def test_one_failure_stops_the_rest(end, kind, cause):
    with pytest.raises(kind, match=cause) as caught:
        multiprocessing.spawn(lambda rank: end() if rank == 1 else time.sleep(999), nprocs=3, start_method="fork")
    assert not multiprocessing.active_children()
    assert vars(pickle.loads(pickle.dumps(caught.value))) == vars(caught.value) and caught.value.error_index == 1


def test_joining_later():
    release, pids = multiprocessing.get_context("fork").Event(), rl.zeros(2, dtype=rl.int64).share_memory_()
    context = multiprocessing.spawn(
        lambda rank: release.wait() and pids[rank].fill_(os.getpid()), nprocs=2, join=False, start_method="fork"
    )
    assert not context.join(timeout=0.01)
    release.set()
    while not context.join():
        pass
    assert context.pids() == pids.tolist() and context.join()


def test_collating_into_new_shared_memory():
    row = rl.arange(3.0)
    batch = row.new(row.untyped_storage()._new_shared(24)).resize_(2, 3)
    assert rl.stack([row, -row], out=batch).tolist() == [[0, 1, 2], [0, -1, -2]] and batch.is_shared()
    assert len(row.storage()._new_shared(5)) == 5
