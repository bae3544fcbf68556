"""This process's place in an MPI job: starting MPI, sharing the cores, and knowing which ranks have ended."""

from __future__ import annotations

import multiprocessing.util
import os
import re
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from rushlight.distributed.errors import DistError
from rushlight.distributed.meeting import meet
from rushlight.runtime import pool

_current: Job | None = None


def managed_size() -> int | None:
    """The number of ranks that `mpiexec` started, if it started this process."""
    size = os.environ.get("PMI_SIZE") or os.environ.get("OMPI_COMM_WORLD_SIZE")
    return None if size is None else int(size)


def share_of_cores(ranks: int) -> int:
    """The threads for each of some ranks that have the same cores."""
    return max(1, pool.available_cores() // ranks)


def _is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] not in (b"Z", b"X")
    except OSError:
        return False


def _unlink_segments() -> None:
    """MPICH removes its shared memory only in a job that ends well. Once every rank has mapped it, it needs no name."""
    for path in re.findall(rb"/dev/shm/mpich_\w+$", Path("/proc/self/maps").read_bytes(), re.MULTILINE):
        Path(os.fsdecode(path)).unlink(missing_ok=True)


class Job:
    """MPI can start only once in a process, so this outlasts `destroy_process_group`."""

    def __init__(self, is_managed: bool) -> None:
        import mpi4py

        mpi4py.rc.initialize = mpi4py.rc.finalize = False
        from mpi4py import MPI

        self.mpi: Any = MPI
        self.is_managed, self.pid, self._departed = is_managed, os.getpid(), set[int]()
        self.is_over = False
        if not MPI.Is_initialized():
            MPI.Init_thread(MPI.THREAD_MULTIPLE)
        if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
            raise DistError("init_process_group: MPI was started without THREAD_MULTIPLE, which transfers need")
        self.world = MPI.COMM_WORLD.Dup()
        self.world.Set_errhandler(MPI.ERRORS_RETURN)
        self.rank, self.size, self._pids = self.world.rank, self.world.size, self.world.allgather(self.pid)
        self.largest_tag = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB)
        host = self.world.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_rank, self.local_size = host.rank, host.size
        cores = os.sched_getaffinity(0)
        rivals = sum(not cores.isdisjoint(each) for each in host.allgather(cores))
        host.Free()
        if "OMP_NUM_THREADS" not in os.environ and pool.get_num_threads() == pool.available_cores():
            pool.set_num_threads(share_of_cores(rivals))
        self.world.Barrier()
        _unlink_segments()
        if is_managed:
            # Unlike `atexit`, this does not run in forked children, and comes after loader workers have stopped.
            multiprocessing.util.Finalize(None, self._leave, exitpriority=-100)

    def has_ended(self, rank: int) -> bool:
        """Whether a rank will never communicate again. `mpiexec` itself ends the job when one is killed."""
        if not self.is_managed:
            return not _is_running(self._pids[rank])
        if rank not in self._departed and self.world.Iprobe(rank):
            self.world.Recv(bytearray(), rank)
            self._departed.add(rank)
        return rank in self._departed

    def _leave(self) -> None:
        """Finalizing waits for every rank. One that is waiting for this rank gets there only if it hears a goodbye."""
        self.is_over = True
        if self.mpi.Is_finalized():
            return
        sys.stdout.flush()
        time.sleep(0.05)  # for `mpiexec` to pass the output on, and the background thread to leave MPI
        if hasattr(sys, "last_value"):  # an uncaught exception
            self.mpi.COMM_WORLD.Abort(1)
        others = [rank for rank in range(self.size) if rank != self.rank]
        goodbyes = [self.world.Isend(b"", rank) for rank in others]
        while not (self.mpi.Request.Testall(goodbyes) and all(map(self.has_ended, others))):
            time.sleep(0.005)
        self.mpi.Finalize()


def current() -> Job | None:
    """The job that this process has joined."""
    if _current is not None and _current.pid != os.getpid():
        raise DistError("MPI cannot be used in a process that was forked after it started: use the 'spawn' method")
    return _current


def start(place: str | None, rank: int, size: int, seconds: float) -> Job:
    """Join the job of `mpiexec`, or else that of the ranks that meet at `place`."""
    global _current
    meets = place is not None and size > 1
    if meets and (mpi := sys.modules.get("mpi4py.MPI")) and mpi.Is_initialized():
        raise DistError("init_process_group: mpi4py has started MPI already. Import it later, or use mpiexec")
    if place is not None or os.environ.get("MPI_LOCALNRANKS", "") == os.environ.get("PMI_SIZE"):
        os.environ.setdefault("UCX_TLS", "self,sm")  # one host needs no network port
    with meet(place or "", rank, size, seconds) if meets else nullcontext():
        _current = Job(is_managed=place is None)
    return _current
