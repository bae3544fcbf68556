"""The main process's side of a loader's workers."""

from __future__ import annotations

import collections
import contextlib
import itertools
import multiprocessing
import os
from collections.abc import Iterator
from multiprocessing.util import Finalize
from typing import TYPE_CHECKING, Any, NoReturn

from rushlight.multiprocessing import lifetimes
from rushlight.utils.data._utils.fetch import Fetcher
from rushlight.utils.data._utils.mailbox import Mailbox
from rushlight.utils.data._utils.worker import Failure, WorkerInfo, serve

if TYPE_CHECKING:
    from rushlight.utils.data.dataloader import DataLoader

_GRACE_SECONDS = 2  # for a worker to finish the batch in hand, once it is no longer wanted


class _Worker:
    def __init__(self, loader: DataLoader[Any], info: WorkerInfo) -> None:
        context = loader.multiprocessing_context or multiprocessing
        self.number, self.mailboxes = info.id, [Mailbox() for _ in range(loader.prefetch_factor or 1)]
        self.connection, theirs = multiprocessing.Pipe()
        with theirs:
            arguments = info, Fetcher(loader), loader.worker_init_fn, theirs, self.mailboxes
            self.process = context.Process(target=serve, args=arguments, daemon=True)
            self.process.start()

    def tell(self, message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # a lost worker is reported when its answer is due
            self.connection.send(message)


def _dismiss(workers: list[_Worker]) -> None:
    for each in workers:
        each.tell(None)
    lifetimes.stop([each.process for each in workers], _GRACE_SECONDS)
    while workers:
        workers.pop().connection.close()


class Workers:
    """Processes that take turns to load batches. They end on `close`, when this is dropped, or with the program."""

    def __init__(self, loader: DataLoader[Any], base_seed: int) -> None:
        self.timeout, self.in_order, self.passes = loader.timeout or None, loader.in_order, 0
        self.owner = os.getpid()
        self.members, self.pending = list[_Worker](), collections.deque[tuple[_Worker, int]]()
        self.close = Finalize(self, _dismiss, [self.members], exitpriority=0)  # which a forked child does not run
        try:
            for number in range(loader.num_workers):
                info = WorkerInfo(number, loader.num_workers, base_seed + number, loader.dataset)
                self.members.append(_Worker(loader, info))
        except BaseException:
            self.close()
            raise

    def are_alive(self) -> bool:
        return (
            self.close.still_active()
            and self.owner == os.getpid()
            and all(each.process.is_alive() for each in self.members)
        )

    def begin(self, requests: Iterator[Any], streams: bool) -> None:
        """Start a pass, and fill every mailbox."""
        while self.pending:  # what an abandoned pass asked for
            self._answer()
        self.requests, self.streams, self.passes = requests, streams, self.passes + 1
        for number, worker in itertools.product(range(len(self.members[0].mailboxes)), self.members):
            self._ask(worker, number)

    def _ask(self, worker: _Worker, number: int) -> None:
        for request in itertools.islice(self.requests, 1):
            worker.mailboxes[number].put(request)
            worker.tell((number, self.passes))
            self.pending.append((worker, number))

    def __next__(self) -> Any:
        while self.pending:
            worker, number, failure = self._answer()
            if failure and self.streams and failure.is_exhaustion:
                continue
            try:
                if failure:
                    raise failure.error()
                return worker.mailboxes[number].get()
            finally:
                self._ask(worker, number)
        raise StopIteration

    def _answer(self) -> tuple[_Worker, int, Failure | None]:
        """The next request to be answered, which is then no longer pending."""
        if not self.members:
            raise RuntimeError("DataLoader: the workers were stopped before the end of this pass")
        oldest: dict[Any, tuple[_Worker, int]] = {}
        for worker, number in itertools.islice(self.pending, 1 if self.in_order else None):
            oldest.setdefault(worker.connection, (worker, number))
        ready = lifetimes.wait([each.process for each in self.members], list(oldest), self.timeout)
        if not ready or ready[0] not in oldest:
            self._give_up(next((each for each in self.members if each.process in ready), None))
        worker, number = oldest[ready[0]]
        try:
            self.pending.remove((worker, number))
            return worker, number, worker.connection.recv()
        except (EOFError, ConnectionError):
            self.pending.append((worker, number))
        self._give_up(worker)

    def _give_up(self, lost: _Worker | None) -> NoReturn:
        lifetimes.stop([each.process for each in self.members if each is not lost], 0)
        self.close()
        if lost is None:
            raise RuntimeError(f"DataLoader timed out after {self.timeout} seconds")
        cause = lifetimes.describe_end(lost.process.exitcode)
        raise RuntimeError(f"DataLoader worker {lost.number} (pid {lost.process.pid}) exited unexpectedly with {cause}")
