"""The ways into a job, and out of it."""

import json
import os
import sys
from datetime import timedelta
from pathlib import Path

import jobs
import processes
import pytest

import rushlight as rl
import rushlight.distributed as dist
from rushlight import command
from rushlight.distributed.meeting import find_program
from rushlight.runtime.pool import available_cores

ROOT = Path(__file__).parents[2]
SHARE = max(1, available_cores() // 2)


def test_importing_starts_no_mpi():
    code = "import sys; print(rl.distributed.is_available(), 'mpi4py' in sys.modules)"
    assert processes.run(code) == "True False"
    assert processes.run("import sys; sys.modules['mpi4py'] = None; print(rl.distributed.is_available())") == "False"


@pytest.mark.parametrize(("method", "start"), [("env://", "spawn"), ("tcp://localhost:1", "fork"), ("file", "spawn")])
def test_spawned_processes_meet_twice_and_share_the_cores(tmp_path, method, start):
    code = """
        def main(rank, method):
            for given in (rank, 1 - rank):
                dist.init_process_group("gloo", method, rank=given, world_size=2)
                dist.broadcast(tensor := rl.tensor(rank), 0)
                assert (dist.get_rank(), tensor.item()) == (given, given != rank)
                dist.destroy_process_group()
            os.write(1, b"%d " % rl.get_num_threads())

        if __name__ == "__main__":
            rl.multiprocessing.spawn(main, (sys.argv[1],), 2, start_method=sys.argv[2])
    """
    arguments = jobs.script(tmp_path, code), method.replace("file", f"file://{tmp_path}/meeting"), start
    variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 2, "TORCHELASTIC_RUN_ID": tmp_path, "OMP_NUM_THREADS": None}
    assert jobs.output(sys.executable, *arguments, **variables).split() == [str(SHARE)] * 2


def test_plain_mpiexec_with_loader_workers_and_a_rank_that_stays_longer(tmp_path):
    code = """
        dist.init_process_group()
        loader = rl.utils.data.DataLoader(range(4), 4, num_workers=1, persistent_workers=True)
        dist.all_reduce(batch := next(iter(loader)))
        if os.environ["LOCAL_RANK"] == "0":
            time.sleep(0.5)
            print(batch.tolist(), rl.get_num_threads())
    """
    mpiexec = *jobs.isolated(), find_program("mpiexec"), "-n", 2, sys.executable
    assert jobs.output(*mpiexec, jobs.script(tmp_path, code), OMP_NUM_THREADS=None) == f"[0, 2, 4, 6] {SHARE}\n"


@pytest.mark.parametrize("hosts", [1, 2])
def test_the_launcher_sets_the_variables_and_passes_the_arguments(tmp_path, hosts):
    code = """
        import json, torch
        names = "RANK LOCAL_RANK GROUP_RANK WORLD_SIZE LOCAL_WORLD_SIZE MASTER_PORT OMP_NUM_THREADS".split()
        sys.stdout.write(json.dumps([*[int(os.environ[name]) for name in names], torch is rl, sys.argv[1:]]) + "\\n")
    """
    launcher = jobs.RUN if hosts == 1 else [*jobs.isolated(2), *jobs.RUN, "--hosts", jobs.HOSTS]
    arguments = ["-m", "a b", ":", "$x", "--hosts"]
    line = *launcher, "--nproc_per_node=2", "--master-port", 7, jobs.script(tmp_path, code), *arguments
    output = jobs.output(*line, **jobs.two_host_variables(tmp_path), OMP_NUM_THREADS=None)
    wanted = [[rank, rank % 2, rank // 2, 2 * hosts, 2, 7, SHARE, True, arguments] for rank in range(2 * hosts)]
    assert sorted(map(json.loads, output.splitlines())) == wanted


def test_the_older_launcher(tmp_path):
    line = sys.executable, "-m", "rushlight", "-m", "torch.distributed.launch", jobs.script(tmp_path, "print(sys.argv)")
    assert "'--local-rank=0']" in jobs.output(*line)


@pytest.mark.parametrize(
    ("way", "death", "message"),
    [
        ("launcher", "os.kill(os.getpid(), 9)", "rank 1 ended with signal SIGKILL"),
        ("two hosts", "os.kill(os.getpid(), 9)", "a rank failed"),
        ("mpiexec", "1 / 0", "ZeroDivisionError"),
        ("mpiexec", "sys.exit(3)", "barrier on rank 0: rank 1 has ended"),
        ("shell", "os.kill(os.getpid(), 9)", "barrier on rank 0: rank 1 has ended"),
    ],
)
def test_a_death_ends_the_job_with_a_message(tmp_path, way, death, message):
    code = f"dist.init_process_group('gloo')\nif dist.get_rank():\n    os.write(1, b'joined'); {death}\ndist.barrier()"
    apart = 'export WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=3; RANK=1 "$@" & RANK=0 "$@"'
    launcher = {
        "launcher": lambda: [*jobs.RUN, "--nproc-per-node", 2],
        "two hosts": lambda: [*jobs.isolated(2), *jobs.RUN, "--hosts", jobs.HOSTS],
        "mpiexec": lambda: [*jobs.isolated(), find_program("mpiexec"), "-n", 2, sys.executable],
        "shell": lambda: ["sh", "-c", apart, "sh", sys.executable],
    }[way]()
    variables = jobs.two_host_variables(tmp_path) if way == "two hosts" else {"TORCHELASTIC_RUN_ID": tmp_path}
    done = jobs.run(*launcher, jobs.script(tmp_path, code), **variables)
    assert done.returncode and "joined" in done.stdout and message in done.stderr


@pytest.mark.parametrize("signal", [2, 9, 15])
def test_no_rank_outlives_the_launcher(tmp_path, signal):
    code = f"if os.environ['RANK'] == '1':\n    os.kill(os.getppid(), {signal})\ntime.sleep(600)"
    assert jobs.run(*jobs.RUN, "--nproc-per-node", 2, jobs.script(tmp_path, code)).returncode


def test_the_example_resumes_to_the_same_weights(tmp_path):
    line = *jobs.RUN, "--nproc-per-node", 2, "--max-restarts", 1, ROOT / "examples/resuming.py"
    jobs.output(*line, tmp_path / "calm.pt", "--epochs", 3)
    assert "after epoch 1" in jobs.output(*line, tmp_path / "killed.pt", "--epochs", 3, "--kill-in-epoch", 2)
    calm, killed = (rl.load(tmp_path / name)["model"] for name in ("calm.pt", "killed.pt"))
    rl.testing.assert_close(killed, calm, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"backend": "nccl"}, "'nccl' is not available"),
        ({}, "RANK is not set"),
        ({"store": object()}, "a store needs 0 <= rank < world_size"),
        ({"init_method": "tcp://localhost"}, "is not env://"),
        ({"init_method": "tcp://localhost:4", "rank": 2, "world_size": 2}, "0 <= rank < world_size"),
        ({"init_method": "file:///nowhere/meeting", "rank": 0, "world_size": 2}, "does not exist"),
        ({"init_method": f"file:///{os.getpid()}", "rank": 0, "world_size": 3}, r"ranks \[1, 2\].*run --hosts"),
        ({"init_method": f"file:///{os.getpid()}", "rank": 1, "world_size": 3}, "waiting for rank 0.*run --hosts"),
    ],
)
def test_bad_ways_in(monkeypatch, arguments, message):
    monkeypatch.setattr(os, "environ", {})
    with pytest.raises((RuntimeError, ValueError), match=message):
        dist.init_process_group(timeout=timedelta(seconds=0.05), **arguments)
    assert not dist.is_initialized()


def test_a_rank_on_another_host_is_sent_to_the_launcher(tmp_path):
    path = jobs.script(tmp_path, "dist.init_process_group('gloo', 'tcp://10.0.0.2:5', rank=1, world_size=2)")
    assert "use `rushlight run --hosts`" in jobs.run(*jobs.isolated(2), sys.executable, path).stderr


@pytest.mark.parametrize(("arguments", "message"), [(["--nnodes=2", __file__], "--hosts"), (["gone.py"], "no script")])
def test_bad_command_lines(arguments, message):
    with pytest.raises(SystemExit, match=message):
        command.main(["run", *arguments])


def test_futures():
    first, second = rl.futures.Future(), rl.futures.Future()
    both, inverse = rl.futures.collect_all([first, second]), first.then(lambda done: 1 / done.value())
    second.set_result(1)
    assert not both.done()
    first.set_result(0)
    assert rl.futures.wait_all(both.wait()) == [0, 1]
    with pytest.raises(ZeroDivisionError):
        inverse.wait()
