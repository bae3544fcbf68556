"""Operations in flight.

An operation is a generator of rounds, each a list of messages. A group's operations run one after another. Whoever
waits moves them all on, and a background thread does so for asynchronous ones while the program computes.
"""

from __future__ import annotations

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from rushlight.autograd.profiler import record_function
from rushlight.core.modes import thread
from rushlight.core.saved import note_write
from rushlight.core.tensor import Tensor
from rushlight.distributed.errors import DistBackendError
from rushlight.futures import Future

if TYPE_CHECKING:
    from rushlight.distributed.process_group import ProcessGroup

_SPIN_SECONDS = 0.02
_NAP_SECONDS = 0.001
_CHECK_SECONDS = 0.25
_GRACE_SECONDS = 2  # for what a rank sent before it ended
_STREAMED_BYTES = 1 << 18  # a larger message moves only while both ends poll
_MISMATCH = "the ranks did not make the same call, with tensors of the same size and dtype"


class Message(NamedTuple):
    """The bytes of a contiguous tensor, on their way to or from a rank of the group (None for any)."""

    is_incoming: bool
    peer: int | None
    tensor: Tensor


Rounds: TypeAlias = Generator[list[Message], None, Any]

_lock = threading.Condition(threading.RLock())
_queues: dict[object, deque[Work]] = {}
_abandoned: list[Work] = []  # MPI may still use their memory
_waiters: list[object] = []
_helper: threading.Thread | None = None


class _TransferFuture(Future[Any]):
    def wait(self) -> Any:
        _drive("Future.wait", self.done)
        return self.value()


class Work:
    """An operation that has been started. Leave its tensors alone until it has completed."""

    def __init__(
        self, group: ProcessGroup, name: str, rounds: Rounds, tag: int, is_collective: bool,
        timeout: timedelta | None = None,
    ) -> None:  # fmt: skip
        self._seconds = timeout.total_seconds() if timeout else group._seconds
        self._group, self._name, self._rounds, self._tag, self._is_collective = group, name, rounds, tag, is_collective
        self._messages, self._requests, self._sender = list[Message](), list[Any](), -1
        self._future = _TransferFuture()
        self._result: Any = None
        self._deadline = self._next_check = self._doomed_since = self._naps_from = math.inf

    def is_completed(self) -> bool:
        """Whether it has ended, well or not."""
        _advance_all()
        return self._future.done()

    def is_success(self) -> bool:
        """Whether it has not failed."""
        return self.exception() is None

    def exception(self) -> BaseException | None:
        """What it failed with, if it has."""
        return self._future._outcome.exception() if self._future.done() else None

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Return True once it has completed, or raise what it failed with. It goes on after a `timeout`."""
        deadline = time.monotonic() + timeout.total_seconds() if timeout else math.inf
        _drive(self._name, lambda: self._future.done() or time.monotonic() > deadline)
        if not self._future.done():
            raise DistBackendError(f"{self._name}: timed out after {timeout}")
        self._future.value()
        return True

    def result(self) -> list[Tensor]:
        """The tensors that it has written."""
        return self._future.value()

    def get_future(self) -> Future[list[Tensor]]:
        """A future of `result()`."""
        return self._future

    def source_rank(self) -> int:
        """The sender of a completed receive, as a rank of its group."""
        if self._sender < 0:
            raise RuntimeError("source_rank() is only for a receive that has completed")
        return self._sender

    _source_rank = source_rank

    def _begin(self, in_background: bool) -> None:
        global _helper
        with _lock:
            _queues.setdefault(self._group if self._is_collective else self, deque()).append(self)
            if in_background:
                if _helper is None:
                    _helper = threading.Thread(target=_help, name="rushlight.distributed", daemon=True)
                    _helper.start()
                _lock.notify()
        _advance_all()

    def _advance(self) -> bool:
        """Run as far as the messages that have arrived allow, and say whether that was to the end."""
        group = self._group
        try:
            if group._failure or group._job.is_over:
                raise DistBackendError(f"the group is unusable: {group._failure or 'this process is exiting'}")
            while self._has_arrived():
                self._post(next(self._rounds))
            self._check_peers()
            return False
        except StopIteration as end:
            self._result, self._messages = end.value, []
        except BaseException as error:
            mpi = group._job.mpi
            is_cut = isinstance(error, mpi.Exception) and error.Get_error_class() == mpi.ERR_TRUNCATE
            self._result = DistBackendError(f"{self._name} on rank {group.rank()}: {_MISMATCH if is_cut else error}")
            group._failure = group._failure or str(self._result)
            _abandoned.append(self)
            if not isinstance(error, Exception):
                raise
        return True

    def _post(self, messages: list[Message]) -> None:
        group, mpi = self._group, self._group._job.mpi
        line = group._collective_line if self._is_collective else group._message_line
        self._messages, self._requests = messages, []
        for is_incoming, peer, tensor in messages:
            memory = tensor._storage.memory()[tensor._offset : tensor._offset + tensor.nbytes]
            if is_incoming:
                # A collective's tag describes the call. Taking any tag lets a mismatch raise, where it would hang.
                tag = mpi.ANY_TAG if self._is_collective else self._tag
                self._requests.append(line.Irecv(memory, mpi.ANY_SOURCE if peer is None else peer, tag))
            else:
                self._requests.append(line.Isend(memory, peer, self._tag))
        now = time.monotonic()
        self._deadline, self._next_check = now + self._seconds, now + _CHECK_SECONDS
        is_streamed = any(message.tensor.nbytes > _STREAMED_BYTES for message in messages)
        self._doomed_since, self._naps_from = math.inf, math.inf if is_streamed else now + _SPIN_SECONDS

    def _has_arrived(self) -> bool:
        status = self._group._job.mpi.Status()
        for request, (is_incoming, _, tensor) in zip(self._requests, self._messages):
            if request and request.Test(status) and is_incoming:
                if (status.tag, status.count) != (self._tag, tensor.nbytes):
                    raise DistBackendError(_MISMATCH)
                self._sender = status.source
                note_write(tensor)
        return not any(self._requests)

    def _check_peers(self) -> None:
        now, group = time.monotonic(), self._group
        if now < min(self._next_check, self._deadline):
            return
        self._next_check = now + _CHECK_SECONDS
        peers = {message.peer for request, message in zip(self._requests, self._messages) if request}
        awaited = [peer for peer in range(group.size()) if peer in peers or (None in peers and peer != group.rank())]
        ended = [peer for peer in awaited if group._has_ended(peer)]
        if not ended or (None in peers and ended != awaited):
            self._doomed_since = math.inf
        elif now > self._doomed_since + _GRACE_SECONDS:
            raise DistBackendError(f"rank {group._ranks[ended[0]]} has ended")
        else:
            self._doomed_since = min(self._doomed_since, now)
        if now > self._deadline:
            ranks = [group._ranks[peer] for peer in awaited]
            raise DistBackendError(f"timed out after {self._seconds:g} s waiting for ranks {ranks}")

    def _finish(self) -> None:
        if isinstance(self._result, DistBackendError):
            self._future.set_exception(self._result)
        else:
            self._future.set_result(self._result)


def _advance_all() -> bool:
    """Move every queue on, and say whether one needs polling at full speed."""
    finished, is_urgent = [], False
    with _lock:
        # The arithmetic between rounds is no part of the compiled function that the caller may be in.
        recorder, thread.recorder = thread.recorder, None
        try:
            for key, queue in list(_queues.items()):
                while queue and queue[0]._advance():
                    finished.append(queue.popleft())
                if not queue:
                    del _queues[key]
                elif time.monotonic() < queue[0]._naps_from:
                    is_urgent = True
        finally:
            thread.recorder = recorder
    for work in finished:  # outside the lock, since callbacks may start operations and wait for them
        work._finish()
    return is_urgent or bool(finished)


def _drive(name: str, is_done: Callable[[], bool]) -> None:
    """A long wait naps between polls, which leaves the core to ranks that compute."""
    _waiters.append(is_done)
    try:
        with record_function(f"distributed: {name}"):
            while not is_done():
                if _advance_all():
                    os.sched_yield()
                else:
                    time.sleep(_NAP_SECONDS)
    finally:
        _waiters.remove(is_done)


def _help() -> None:
    while True:
        with _lock:
            _lock.wait_for(lambda: _queues)
        time.sleep(_NAP_SECONDS)
        if not _waiters:
            _advance_all()


def drain(group: ProcessGroup) -> None:
    """Wait for a group's collectives to end, well or not."""
    _drive("destroy_process_group", lambda: group not in _queues)
