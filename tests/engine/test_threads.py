import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import run

import rushlight as rl
from rushlight.nn import functional as F
from rushlight.runtime import pool


@pytest.fixture
def restore_threads():
    threads = rl.get_num_threads()
    yield
    rl.set_num_threads(threads)


def training_bits():
    rl.manual_seed(0)
    shapes = [(6, 32, 20, 20), (48, 32, 3, 3), (56, 48, 3, 3), (444, 56)]
    images, first, second, weight = leaves = [rl.randn(shape, requires_grad=True) for shape in shapes]
    hidden = F.batch_norm(F.conv2d(images, first, padding=1), None, None, training=True).relu()
    tokens = F.layer_norm(F.conv2d(hidden, second, stride=2).flatten(2).mT, (56,))
    scores = F.linear(F.scaled_dot_product_attention(tokens, tokens, tokens), weight).flatten(0, 1)
    loss = F.cross_entropy(scores, rl.randint(444, (len(scores),))) + scores.sum() * 1e-3
    return [each.detach().numpy().tobytes() for each in (loss, *rl.autograd.grad(loss, leaves))]


def test_the_same_bits_at_any_thread_count(restore_threads):
    found = []
    for threads in (1, 2, 6):
        rl.set_num_threads(threads)
        found.append(training_bits())
    assert found[0] == found[1] == found[2]


def test_python_threads_compile_and_run_one_new_kernel():
    def work(number):
        values = rl.full((300_000,), number, dtype=rl.int16)
        return {(values * values).sum().item() for _ in range(30)}

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(work, range(8))) == [{300_000 * number**2} for number in range(8)]


def test_fork_after_threads_and_during_a_compile(tmp_path):
    code = """
        import os, threading
        total = lambda: (rl.ones(1 << 20) + 1).sum().item()
        total()
        compiling = threading.Thread(target=lambda: [rl.ones(9, dtype=each).cumsum(0) for each in (int, float)])
        compiling.start()
        for _ in range(3):
            if not (child := os.fork()):
                before = len(os.listdir("/proc/self/task"))  # an emulator has threads of its own
                right = total() == 1 << 21
                workers = len(os.listdir("/proc/self/task")) - before  # before compiling, which starts a thread too
                os._exit(1 if workers != 2 else 0 if right and (rl.ones(()) - 4).item() == -3 else 2)
            print(os.waitpid(child, 0)[1])
        compiling.join()
    """
    if not os.path.isdir("/proc/self/task"):
        pytest.skip("counts threads through /proc")
    assert run(code, OMP_NUM_THREADS=3, RUSHLIGHT_CACHE_DIR=tmp_path).split() == ["0"] * 3


def test_the_default_count_follows_the_environment_and_affinity(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5,2")
    assert pool._default_threads() == 5
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {3}, raising=False)
    assert pool._default_threads() == 1
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(64)))
    monkeypatch.setattr(pool, "_quota", lambda: 2.5)
    assert pool._default_threads() == 3


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 1.5),
        ({"cpu.max": "max 100000\n"}, rl.inf),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, rl.inf),
    ],
)
def test_a_containers_quota(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert pool._quota(tmp_path) == cores


def test_a_bad_count_is_refused():
    with pytest.raises(RuntimeError, match="positive integer"):
        rl.set_num_threads(0)
