"""Joining a job: finding the other ranks, and making the default group of them."""

from __future__ import annotations

import os
import secrets
import socket
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from rushlight.distributed import job, meeting
from rushlight.distributed.backends import Backend, backend_name, is_available
from rushlight.distributed.errors import INSTALL, ONE_HOST, DistError
from rushlight.distributed.groups import GroupMember, is_initialized, refuse_options, timeout_seconds
from rushlight.distributed.process_group import ProcessGroup
from rushlight.distributed.stores import Store

__all__ = ["get_node_local_rank", "init_process_group", "is_torchelastic_launched"]


def is_torchelastic_launched() -> bool:
    """Whether `rushlight run` or `torchrun` started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's number among the ranks of its host."""
    if (rank := os.environ.get("LOCAL_RANK", fallback_rank)) is None:
        raise RuntimeError("get_node_local_rank: LOCAL_RANK is not set, and there is no fallback_rank")
    return int(rank)


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise ValueError(f"init_process_group: the environment variable {name} is not set. `rushlight run` sets it")
    return os.environ[name]


def _read_method(init_method: str, rank: int, size: int) -> tuple[str, int, int]:
    """The meeting place, the rank and the world size."""
    url = urlsplit(init_method)
    given = {"rank": rank, "world_size": size, **dict(parse_qsl(url.query))}
    if url.scheme == "env":
        given = {name: _variable(name.upper()) if value == -1 else value for name, value in given.items()}
        place = meeting.port_place(_variable("MASTER_ADDR"), _variable("MASTER_PORT"))
    elif url.scheme == "tcp" and url.hostname and url.port is not None:
        place = meeting.port_place(url.hostname, url.port)
    elif url.scheme == "file" and url.path:
        place = meeting.file_place(unquote(url.path))
    else:
        raise ValueError(f"init_process_group: {init_method!r} is not env://, tcp://HOST:PORT or file:///PATH")
    rank, size = int(str(given["rank"])), int(str(given["world_size"]))
    if not 0 <= rank < size:
        raise ValueError(f"init_process_group: needs 0 <= rank < world_size, but got {rank} and {size}")
    if int(os.environ.get("LOCAL_WORLD_SIZE", size)) < size and int(os.environ.get("GROUP_WORLD_SIZE", 2)) > 1:
        raise DistError(f"init_process_group: LOCAL_WORLD_SIZE says that some ranks are on other hosts. {ONE_HOST}")
    return place, rank, size


def _read_store(store: Store, init_method: str | None, rank: int, size: int) -> str:
    """The meeting place, which the first rank to come makes up."""
    if init_method is not None or not 0 <= rank < size:
        raise ValueError("init_process_group: a store needs 0 <= rank < world_size, and no init_method")
    offer = f"{socket.gethostname()} {secrets.token_hex()}"
    host, _, name = store.compare_set("meeting", "", offer).decode().partition(" ")
    if host != socket.gethostname():
        raise DistError(f"init_process_group: the store says that another rank is on {host}. {ONE_HOST}")
    return f"store {name}"


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Store | None = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
) -> None:
    """Wait for the other ranks, and make the default group of them all.

    Under `mpiexec`, the ranks know each other already. Otherwise they share a host, and `init_method` names their
    meeting: `env://` (the default), `tcp://HOST:PORT` or `file:///PATH`, or a `store` does. `timeout` bounds that
    and every later wait.
    """
    if is_initialized():
        raise ValueError("init_process_group: the default group is initialized already")
    if not is_available():
        raise DistError(f"init_process_group needs Linux and mpi4py: {INSTALL}")
    name, seconds = backend_name("init_process_group", backend), timeout_seconds("init_process_group", timeout)
    refuse_options("init_process_group", pg_options=pg_options)
    joined, place = job.current(), None
    if job.managed_size() is None and store is not None:
        place = _read_store(store, init_method, rank, world_size)
    elif job.managed_size() is None and (name != Backend.MPI or init_method or rank >= 0 or "RANK" in os.environ):
        place, rank, world_size = _read_method(init_method or "env://", rank, world_size)
    expected = joined.size if joined else job.managed_size()
    if expected is not None and world_size not in (-1, expected):
        raise DistError(
            f"init_process_group: world_size is {world_size}, but this process is in an MPI job of {expected}, which "
            "cannot change. Use new_group for fewer ranks, and `rushlight run` to start more"
        )
    joined = joined or job.start(place, rank, world_size, seconds)
    ranks = joined.world.allgather(joined.rank if rank == -1 else rank)
    if sorted(ranks) != list(range(joined.size)):
        raise DistError(f"init_process_group: each rank must be given once, but the processes gave {ranks}")
    line, members = joined.world.Split(0, ranks[joined.rank]), [ranks.index(each) for each in sorted(ranks)]
    GroupMember.WORLD = ProcessGroup(line, sorted(ranks), members, name, seconds, group_name or "default_pg")
    GroupMember.WORLD._bind(device_id)
    if job.managed_size() is not None:
        known = {"RANK": line.rank, "WORLD_SIZE": line.size}
        known |= {"LOCAL_RANK": joined.local_rank, "LOCAL_WORLD_SIZE": joined.local_size}
        for variable, value in known.items():
            os.environ.setdefault(variable, str(value))
