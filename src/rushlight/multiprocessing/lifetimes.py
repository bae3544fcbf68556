"""Noticing that a process has ended, and leaving none behind."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Sequence
from multiprocessing import connection
from typing import Any

# A pipe is no sure sign that its process has ended, since that one's descendants may hold it open.
_POLL_SECONDS = 0.5
_TERMINATION_SECONDS = 5


def end_with_parent() -> None:
    """Have this process end soon after the one that started it, even if that was killed."""
    parent: Any = multiprocessing.parent_process()

    def watch(forked_by: int) -> None:
        while os.getppid() == forked_by and parent.is_alive():
            parent.join(_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()


def wait(processes: Sequence[Any], connections: Sequence[Any] = (), timeout: float | None = None) -> list[Any]:
    """The connections that can be read, or else the processes that have ended. Empty once the time is up."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    awaited = [*connections, *(each.sentinel for each in processes)]
    while True:
        ready = connection.wait(awaited, min(_POLL_SECONDS, max(0, deadline - time.monotonic())))
        found = [each for each in connections if each in ready] or [each for each in processes if not each.is_alive()]
        if found or time.monotonic() >= deadline:
            return found
        time.sleep(0.001 if ready else 0)  # a process closes its files a little before it has ended


def _outliving(processes: Sequence[Any], seconds: float) -> list[Any]:
    deadline = time.monotonic() + seconds
    return [each for each in processes if each.is_alive() and not wait([each], timeout=deadline - time.monotonic())]


def stop(processes: Sequence[Any], grace: float) -> None:
    """Give the processes some seconds to end, then tell the rest to, and at last kill them."""
    for each in _outliving(processes, grace):
        each.terminate()
    for each in _outliving(processes, _TERMINATION_SECONDS):
        each.kill()
        each.join()


def signal_name(exit_code: int) -> str | None:
    """The signal that ended a process, if one did."""
    return next((each.name for each in signal.Signals if each == -exit_code), None)


def describe_end(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exit code {exit_code}"
    hint = " (the system sends this when it runs out of memory)" if exit_code == -signal.SIGKILL else ""
    return f"signal {signal_name(exit_code) or -exit_code}{hint}"
