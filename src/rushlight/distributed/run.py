"""`rushlight run`, which stands in for `torchrun`: it starts a script once for each rank, and ends them together."""

from __future__ import annotations

import argparse
import ctypes
import itertools
import json
import os
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress

from rushlight.distributed.errors import DistError
from rushlight.distributed.meeting import find_program
from rushlight.distributed.ranks import variables_of
from rushlight.multiprocessing.lifetimes import describe_end
from rushlight.runtime.pool import available_cores

SUMMARY = "run a script once for each rank of a distributed job, as torchrun does"
_TERMINATION_SECONDS = 10
_SET_PARENT_DEATH_SIGNAL = 1


def _count(text: str) -> int:
    if text in ("auto", "cpu"):
        return available_cores()
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive number, 'auto' or 'cpu', but got {text!r}")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    """Every option may also be spelt with underscores."""
    parser = argparse.ArgumentParser("rushlight run", description=SUMMARY)

    def option(name: str, help: str, **settings: object) -> None:
        spellings = dict.fromkeys([f"--{name}", f"--{name.replace('-', '_')}"])
        parser.add_argument(*spellings, help=help, **settings)  # type: ignore[arg-type]

    option("nproc-per-node", "ranks on each host, or 'auto' for one a core", type=_count, default=1, metavar="N")
    option("hosts", "hosts to run on, which mpiexec reaches by ssh", type=lambda text: text.split(","), metavar="A,B")
    option("max-restarts", "how often to start again after a rank fails", type=int, default=0, metavar="N")
    option("master-addr", "sets MASTER_ADDR", metavar="HOST")
    option("master-port", "sets MASTER_PORT, which only names the job", type=int, default=29500, metavar="PORT")
    option("rdzv-endpoint", "sets both", metavar="HOST:PORT")
    option("rdzv-id", "sets TORCHELASTIC_RUN_ID", default=uuid.uuid4().hex, metavar="ID")
    option("rdzv-backend", "for torchrun's command lines: either way, MPI joins the ranks", choices=["static", "c10d"])
    option("nnodes", "for torchrun's command lines: must be the number of hosts", metavar="N")
    option("node-rank", "for torchrun's command lines: must be 0", default="0", metavar="0")
    option("standalone", "for torchrun's command lines: one host, which is the default", action="store_true")
    option("no-python", "the script is a program of its own", action="store_true")
    parser.add_argument("-m", "--module", action="store_true", help="the script is a module's name")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    return parser


def _start(command: Sequence[str], variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """In a process group of its own, so that its workers can be stopped too. It dies if the launcher is killed."""
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(
        command,
        env={**os.environ, **variables},
        start_new_session=True,
        preexec_fn=lambda: prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL),
    )


def _stop(processes: Sequence[subprocess.Popen[bytes]], first_signal: int) -> None:
    deadline = time.monotonic() + _TERMINATION_SECONDS
    for number in (first_signal, signal.SIGKILL):
        for process in processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(None if number == signal.SIGKILL else deadline - time.monotonic())


def _supervise(commands: Mapping[str, tuple[Sequence[str], Mapping[str, str]]]) -> str | None:
    """Run named commands until all have ended or one fails, and say how that one did."""
    processes, stopping = {}, signal.SIGTERM
    try:
        for name, command in commands.items():
            processes[name] = _start(*command)
        while True:
            codes = {name: process.poll() for name, process in processes.items()}
            if failures := [f"{name} ended with {describe_end(code)}" for name, code in codes.items() if code]:
                return ", and ".join(failures)
            if None not in codes.values():
                return None
            time.sleep(0.02)
    except KeyboardInterrupt:
        stopping = signal.SIGINT
        sys.exit(128 + signal.SIGINT)
    finally:
        _stop(list(processes.values()), stopping)


def _attempt(options: argparse.Namespace, restarts: int, passes_local_rank: bool) -> str | None:
    each_host, hosts = options.nproc_per_node, options.hosts or ["127.0.0.1"]
    address, _, port = (options.rdzv_endpoint or "").partition(":")
    shared = {
        "MASTER_ADDR": address or options.master_addr or hosts[0], "MASTER_PORT": port or options.master_port,
        "WORLD_SIZE": each_host * len(hosts), "LOCAL_WORLD_SIZE": each_host, "GROUP_WORLD_SIZE": len(hosts),
        "ROLE_WORLD_SIZE": each_host * len(hosts), "ROLE_NAME": "default", "TORCHELASTIC_RUN_ID": options.rdzv_id,
        "TORCHELASTIC_RESTART_COUNT": restarts, "TORCHELASTIC_MAX_RESTARTS": options.max_restarts,
    }  # fmt: skip
    variables = {name: str(value) for name, value in shared.items()}
    python = [] if options.no_python else [sys.executable, "-u", "-m", "rushlight", *["-m"] * options.module]
    program = [*python, options.script]
    if options.hosts:
        mpiexec = [find_program("mpiexec"), "-hosts", ",".join(hosts), "-ppn", str(each_host)]
        become_rank = ["-n", variables["WORLD_SIZE"], sys.executable, "-m", "rushlight.distributed.ranks"]
        variables["RUSHLIGHT_COMMAND"] = json.dumps([*program, *options.arguments])  # mpiexec would split it at a ":"
        return _supervise({"a rank failed, and mpiexec": ([*mpiexec, *become_rank], variables)})
    return _supervise(
        {
            f"rank {rank}": (
                [*program, *[f"--local-rank={rank}"] * passes_local_rank, *options.arguments],
                {**variables, **variables_of(rank, each_host)},
            )
            for rank in range(each_host)
        }
    )


def launch(options: argparse.Namespace, passes_local_rank: bool = False) -> None:
    """Run the job, and exit with a message if it fails more often than `--max-restarts` allows."""
    if sys.platform != "linux":
        sys.exit("rushlight run needs Linux")
    hosts = len(options.hosts or [None])
    if options.node_rank != "0" or set((options.nnodes or str(hosts)).split(":")) != {str(hosts)}:
        sys.exit("rushlight run: for several hosts, run one launcher and name them all with --hosts")
    if options.hosts and (options.standalone or passes_local_rank or len(set(options.hosts) - {""}) != hosts):
        sys.exit("rushlight run: --hosts takes different names, and goes with neither --standalone nor --local-rank")
    if not (options.module or options.no_python or os.path.exists(options.script)):
        sys.exit(f"rushlight run: there is no script {options.script!r}")
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    for restarts in itertools.count():
        try:
            failure = _attempt(options, restarts, passes_local_rank)
        except (DistError, OSError) as error:
            sys.exit(f"rushlight run: {error}")
        if failure is None:
            return
        if restarts >= options.max_restarts:
            sys.exit(f"rushlight run: {failure}, so the job was stopped")
        print(f"rushlight run: {failure}. Restart {restarts + 1} of {options.max_restarts}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the job that a command line describes."""
    launch(make_parser().parse_args(arguments))


if __name__ == "__main__":
    main()
