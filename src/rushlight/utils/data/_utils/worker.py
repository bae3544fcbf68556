"""What runs in a loader's worker process."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import operator
import random
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight import ops
from rushlight.runtime.pool import set_num_threads

if TYPE_CHECKING:
    from rushlight.utils.data._utils.fetch import Fetcher
    from rushlight.utils.data._utils.mailbox import Mailbox


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    """A worker's number, their count, its seed, and its own copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_worker_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """What a dataset can learn of the worker process that it runs in. None in the main process."""
    return _worker_info


class _Verbatim(str):
    """A message that `KeyError` does not quote."""

    __repr__ = str.__str__


class Failure:
    """An exception as its types' names and its traceback, since it may not survive pickling."""

    def __init__(self, error: Exception, worker: int) -> None:
        self.kinds = [(each.__module__, each.__qualname__) for each in type(error).__mro__]
        self.is_exhaustion = isinstance(error, StopIteration)
        trace = "".join(traceback.format_exception(error))
        self.message = f"Caught {type(error).__name__} in DataLoader worker process {worker}:\n{trace}"

    def error(self) -> Any:
        """The exception, of the nearest type that can be found here and made from a message."""
        for module, name in self.kinds:
            with contextlib.suppress(Exception):
                return operator.attrgetter(name)(sys.modules[module])(_Verbatim(self.message))


def _seed(info: WorkerInfo) -> None:
    """These are PyTorch's seeds, so that random augmentations match."""
    base = info.seed - info.id
    random.seed(info.seed)
    ops.manual_seed(info.seed)
    np.random.seed(np.random.SeedSequence([info.id, base & 0xFFFFFFFF, base >> 32, 0]).generate_state(4))


def _requests(connection: Any) -> Iterator[tuple[int, int]]:
    """Each request's mailbox and pass. The order to stop overtakes those that are waiting."""
    waiting = collections.deque[Any]()
    while True:
        while not waiting or connection.poll():
            waiting.append(connection.recv())
            if waiting[-1] is None:
                return
        yield waiting.popleft()


def serve(
    info: WorkerInfo,
    fetcher: Fetcher,
    initialise: Callable[[int], None] | None,
    connection: Any,
    mailboxes: Sequence[Mailbox],
) -> None:
    """Replace the indices in each mailbox by their batch, and report None or the failure."""
    from rushlight.multiprocessing.lifetimes import end_with_parent

    global _worker_info
    _worker_info, current_pass = info, None
    end_with_parent()
    signal.signal(signal.SIGINT, lambda *_: None)  # the main process decides what an interrupt ends
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # and not a handler that was meant for the main process
    set_num_threads(1)
    _seed(info)
    with contextlib.suppress(EOFError, ConnectionError):  # the main process has gone
        for number, wanted_pass in _requests(connection):
            try:
                if initialise is not None:
                    initialise(info.id)
                    initialise = None
                if wanted_pass != current_pass:
                    load, current_pass = fetcher.begin(), wanted_pass
                _deliver(mailboxes[number], load(mailboxes[number].get()))
                failure = None
            except Exception as error:
                failure = Failure(error, info.id)
            connection.send(failure)


def _deliver(mailbox: Mailbox, batch: Any) -> None:
    try:
        mailbox.put(batch)
    except OSError as error:
        raise RuntimeError(f"the batch does not fit in shared memory: {error}") from error
