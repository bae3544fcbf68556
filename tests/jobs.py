"""Starting distributed jobs, each of which must end in time and leave no process behind."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
RUN = [sys.executable, "-c", "from rushlight.command import main; main()", "run"]

# `mpiexec` listens on every interface, so it gets a network of its own, which goes when the command ends.
_UNSHARE = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-ec"]
_ONE_HOST = "ip link set lo up"
_TWO_HOSTS = """
ip link set lo up
mount -t sysfs none /sys
mount -t tmpfs none /run
ip netns add second
ip link add wire type veth peer name wire netns second
ip address add 10.0.0.1/24 dev wire
ip link set wire up
ip -n second address add 10.0.0.2/24 dev wire
ip -n second link set wire up
ip -n second link set lo up
for _ in $(seq 200); do  # a link is usable only a moment after it is set up
    ip link show wire | grep -q "state UP" && ip -n second link show wire | grep -q "state UP" && break
    sleep 0.05
done"""
HOSTS = "10.0.0.1,10.0.0.2"


def isolated(hosts=1):
    """The prefix of a command that runs on the first of some new hosts."""
    prefix = [*_UNSHARE, f'{_ONE_HOST if hosts == 1 else _TWO_HOSTS}\nexec "$@"', "sh"]
    if subprocess.run(["env", *prefix, "true"], capture_output=True).returncode:
        pytest.skip("network namespaces are not available")
    return prefix


def two_host_variables(folder):
    """In place of `ssh -x HOST COMMAND`, enter the second namespace. Shared memory between the two is ruled out."""
    remote = folder / "remote"
    remote.write_text('#!/bin/sh\nshift 2\nexec ip netns exec second sh -c "$*"\n')
    remote.chmod(0o755)
    transport = {"UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "wire"}
    return {"HYDRA_LAUNCHER": "ssh", "HYDRA_LAUNCHER_EXEC": remote, "HYDRA_IFACE": "wire", **transport}


def _marked(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            found += [int(path.parent.name)] * (mark.encode() in path.read_bytes())
    return found


def run(*command, **variables):
    mark = uuid.uuid4().hex
    search_path = os.pathsep.join([str(TESTS), *filter(None, [os.environ.get("PYTHONPATH")])])
    variables = {**os.environ, "PYTHONPATH": search_path, "TEST_JOB": mark, **variables}
    environment = {name: str(value) for name, value in variables.items() if value is not None}
    try:
        options = {"env": environment, "capture_output": True, "text": True, "timeout": 400}
        # A shell starts its background jobs with interrupts ignored, which the command would inherit.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        done = subprocess.run([*map(str, command)], **options)
        deadline = time.monotonic() + 10
        while _marked(mark) and time.monotonic() < deadline:
            time.sleep(0.05)
    finally:
        for pid in (left := _marked(mark)):
            os.kill(pid, signal.SIGKILL)
    assert not left
    return done


def output(*command, **variables):
    done = run(*command, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def script(folder, code):
    path = folder / "script.py"
    imports = "import os, sys, time\nimport rushlight as rl\nimport rushlight.distributed as dist\n"
    path.write_text(imports + textwrap.dedent(code))
    return path


def run_checks(namespace):
    """On each rank: call every `check_` function with the rank and the world size."""
    import rushlight.distributed as dist

    dist.init_process_group("gloo")
    for name, function in list(namespace.items()):
        if name.startswith("check_"):
            function(dist.get_rank(), dist.get_world_size())
    dist.barrier()
    dist.destroy_process_group()
    sys.stdout.write("checked\n")
