"""How processes that were started separately on one host become an MPI job.

MPI takes its ranks only from a process manager. So rank 0 starts one on placeholders, and each rank takes over a
placeholder's line to it. They meet at a Unix socket without a file, so no port is opened and nothing is left behind.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import sysconfig
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rushlight.distributed.errors import INSTALL, ONE_HOST, DistError

_LONGEST_MESSAGE = 1 << 16
_PATIENCE_SECONDS = 20


def find_program(name: str) -> str:
    """One of MPICH's programs: the one that pip put beside this Python, or else the one on the path."""
    path = shutil.which(name, path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if path is None:
        raise DistError(f"cannot find MPICH's {name}: {INSTALL}")
    return path


def port_place(host: str, port: int | str) -> str:
    """The name of the meeting that an address stands for."""
    try:
        family, *_, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as probe:
            probe.bind(address)
    except OSError as error:
        raise DistError(f"init_process_group: {host!r} is not this host ({error.strerror}). {ONE_HOST}") from None
    return f"port {port}"


def file_place(path: str) -> str:
    """The name of the meeting that a file stands for. Nothing is written to it."""
    if not os.path.isdir(os.path.dirname(path)):
        raise DistError(f"init_process_group: the folder of {path!r} does not exist")
    return f"file {os.path.realpath(path)}"


@contextmanager
def meet(place: str, rank: int, size: int, seconds: float) -> Iterator[None]:
    """Wait for the other ranks. Inside the block, the environment tells MPI that this process is that rank."""
    identity = f"{os.getuid()} {os.environ.get('TORCHELASTIC_RUN_ID')} {place}"
    name, deadline = f"rushlight-{hashlib.sha256(os.fsencode(identity)).hexdigest()}", time.monotonic() + seconds
    with ExitStack() as cleanup:
        # A rank on another host may look just like one that is late.
        reminder = threading.Timer(_PATIENCE_SECONDS, warnings.warn, [f"rank {rank} is waiting at {place}. {ONE_HOST}"])
        reminder.start()
        try:
            variables, line = _host(name, size, deadline, cleanup) if rank == 0 else _visit(name, rank, size, deadline)
        except (OSError, DistError) as error:
            raise DistError(f"init_process_group: rank {rank} cannot meet the others at {place}: {error}") from None
        finally:
            reminder.cancel()
        os.set_inheritable(line, False)
        os.environ.update(variables, PMI_FD=str(line))
        try:
            yield
        finally:
            for each in variables:
                del os.environ[each]


def _new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _listen(name: str, backlog: int) -> socket.socket:
    listener = _new_socket()
    try:
        listener.bind("\0" + name)
    except OSError:
        listener.close()
        raise DistError("another job is meeting there, or another process has rank 0") from None
    listener.listen(backlog)
    return listener


def _until(deadline: float, line: socket.socket) -> socket.socket:
    line.settimeout(max(deadline - time.monotonic(), 0.001))
    return line


def _receive(line: socket.socket) -> tuple[Any, list[int]]:
    credentials = line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    if struct.unpack("iII", credentials)[1] != os.geteuid():
        raise DistError("a process of another user is there")
    message, descriptors, *_ = socket.recv_fds(line, _LONGEST_MESSAGE, 1)
    if not message:
        raise DistError("another rank gave up or ended")
    return json.loads(message), descriptors


def _visit(name: str, rank: int, size: int, deadline: float) -> tuple[dict[str, str], int]:
    with _new_socket() as line:
        while line.connect_ex("\0" + name):
            if time.monotonic() > deadline:
                raise DistError(f"timed out waiting for rank 0. {ONE_HOST}")
            time.sleep(0.02)
        line.send(json.dumps([rank, size]).encode())
        variables, descriptors = _receive(_until(deadline, line))
    return variables, descriptors[0]


def _gather_guests(name: str, size: int, deadline: float, cleanup: ExitStack) -> dict[int, socket.socket]:
    guests: dict[int, socket.socket] = {}
    with _listen(name, size) as listener:
        while len(guests) < size - 1:
            try:
                line = cleanup.enter_context(_until(deadline, listener).accept()[0])
            except TimeoutError:
                missing = sorted(set(range(1, size)) - set(guests))
                raise DistError(f"timed out waiting for ranks {missing}. {ONE_HOST}") from None
            (rank, their_size), _ = _receive(_until(deadline, line))
            if their_size != size:
                raise DistError(f"its world_size is {size}, but that of rank {rank} is {their_size}")
            if guests.setdefault(rank, line) is not line:
                raise DistError(f"two processes have rank {rank}")
    return guests


def _host(name: str, size: int, deadline: float, cleanup: ExitStack) -> tuple[dict[str, str], int]:
    guests, name = _gather_guests(name, size, deadline, cleanup), f"{name}-{os.getpid()}"
    placeholder = [sys.executable, "-I", "-S", str(Path(__file__).with_name("placeholder.py")), name]
    with _listen(name, size) as listener:
        command = [find_program("mpiexec.gforker"), "-n", str(size), *placeholder]
        manager = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        cleanup.callback(manager.wait)
        cleanup.callback(manager.kill)  # MPI needs it only to start. The placeholders end when their lines close.
        for _ in range(size):
            line = cleanup.enter_context(_until(deadline, listener).accept()[0])
            variables, descriptors = _receive(_until(deadline, line))
            if rank := int(variables["PMI_RANK"]):
                socket.send_fds(guests[rank], [json.dumps(variables).encode()], descriptors)
                os.close(descriptors[0])
            else:
                own = variables, descriptors[0]
    return own
