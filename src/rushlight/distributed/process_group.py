"""A set of ranks that communicate."""

from __future__ import annotations

import zlib
from datetime import timedelta
from typing import Any

from rushlight.distributed import job, nccl
from rushlight.distributed.work import Rounds, Work, drain
from rushlight.runtime import devices

_LEAST_TAG_LIMIT = 1 << 15  # that MPI promises


class ProcessGroup:
    """Some of a job's ranks, as `init_process_group` or `new_group` gives them. They are numbered from 0 within it."""

    def __init__(
        self, line: Any, ranks: list[int], members: list[int], backend: str, seconds: float, description: str
    ) -> None:
        self._job: Any = job.current()
        # Ranks are numbered as in the default group, and members as MPI numbers the job.
        self._ranks, self._members, self._rank = ranks, members, line.rank
        self._collective_line, self._message_line = line, line.Dup()
        self._backend, self._seconds, self.group_desc = backend, seconds, description
        self._failure: str | None = None
        self._is_destroyed = False
        self._nccl: nccl.Line | None = None

    def rank(self) -> int:
        """This process's number in the group."""
        return self._rank

    def size(self) -> int:
        """The number of ranks."""
        return len(self._ranks)

    def name(self) -> str:
        """The backend's name, as it was given."""
        return self._backend

    def __repr__(self) -> str:
        return f"<ProcessGroup of ranks {self._ranks}>"

    def __deepcopy__(self, memo: Any) -> ProcessGroup:
        return self

    def __reduce__(self) -> Any:
        raise TypeError("a ProcessGroup cannot be pickled")

    def _others(self) -> list[int]:
        """From the next rank on, so that the ranks do not all turn to the same one first."""
        return [(self._rank + distance) % self.size() for distance in range(1, self.size())]

    def _nccl_line(self, device: devices.device) -> nccl.Line:
        """The first collective on a GPU decides which is this rank's."""
        if self._nccl is None:
            drain(self)
            self._nccl = nccl.Line(self._collective_line, device)
        if self._nccl.device is not device:
            raise ValueError(f"this rank's tensors in the group are on {self._nccl.device}, but got one on {device}")
        return self._nccl

    def _bind(self, device_id: Any) -> None:
        """Connect now through the GPU that a `device_id` names, if it names one and the group has NCCL."""
        if device_id is not None and (device := devices.resolve(device_id)).type == "cuda" and "nccl" in self._backend:
            self._nccl_line(device)

    def _has_ended(self, rank: int) -> bool:
        return self._job.has_ended(self._members[rank])

    def _collective(
        self, name: str, rounds: Rounds, async_op: bool, *agreed: object, timeout: timedelta | None = None
    ) -> Work:
        """Queue an operation of all the ranks. `agreed` is what they must have in common."""
        tag = zlib.crc32(repr((name, agreed)).encode()) % _LEAST_TAG_LIMIT
        return self._start(Work(self, name, rounds, tag, is_collective=True, timeout=timeout), async_op)

    def _start(self, work: Work, async_op: bool) -> Work:
        job.current()
        work._begin(in_background=async_op)
        if not async_op:
            work.wait()
        return work

    def _destroy(self) -> None:
        drain(self)
        if self._nccl is not None:
            self._nccl.close()
        self._is_destroyed, self._failure = True, "it was destroyed"
        self._collective_line.free()
        self._message_line.free()
