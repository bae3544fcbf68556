"""Running a function in several processes, which all end if one fails."""

from __future__ import annotations

import multiprocessing
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.multiprocessing import lifetimes
from rushlight.runtime.sharing import NamelessFile


class ProcessException(Exception):
    """The failure of process number `error_index`."""

    def __init__(self, msg: str, error_index: int, error_pid: int) -> None:
        super().__init__(msg, error_index, error_pid)
        self.msg, self.error_index, self.error_pid, self.pid = msg, error_index, error_pid, error_pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """A process raised an exception, whose traceback is in the message."""


class ProcessExitedException(ProcessException):
    """A process was killed, or exited with a code other than 0."""

    def __init__(
        self, msg: str, error_index: int, error_pid: int, exit_code: int, signal_name: str | None = None
    ) -> None:
        super().__init__(msg, error_index, error_pid)
        self.exit_code, self.signal_name = exit_code, signal_name
        self.args += (exit_code, signal_name)


def _run(fn: Callable[..., Any], index: int, args: Sequence[Any], error_file: NamelessFile) -> None:
    lifetimes.end_with_parent()
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass  # the parent has one too
    except Exception:
        os.pwrite(error_file.descriptor, traceback.format_exc().encode(errors="backslashreplace"), 0)
        sys.exit(1)


class ProcessContext:
    """The processes that `spawn` started."""

    def __init__(self, processes: list[Any], error_files: list[NamelessFile]) -> None:
        self.processes, self.error_files, self._running = processes, error_files, list(processes)

    def pids(self) -> list[int]:
        """The process ids, in order."""
        return [each.pid for each in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Wait until a process ends or the time is up, and say whether all have ended.

        If one failed, the others get `grace_period` seconds and are then stopped, and the failure is raised.
        """
        for process in lifetimes.wait(self._running, timeout=timeout) if self._running else ():
            self._running.remove(process)
            if process.exitcode:
                lifetimes.stop(self._running, grace_period or 0)
                self._running.clear()
                raise self._failure(self.processes.index(process))
        return not self._running

    def _failure(self, index: int) -> ProcessException:
        pid, code, file = self.processes[index].pid, self.processes[index].exitcode, self.error_files[index].descriptor
        if trace := os.pread(file, os.fstat(file).st_size, 0).decode():
            return ProcessRaisedException(f"process {index} terminated with this error:\n{trace}", index, pid)
        message = f"process {index} terminated with {lifetimes.describe_end(code)}"
        return ProcessExitedException(message, index, pid, code, lifetimes.signal_name(code))


SpawnContext = ProcessContext


def spawn(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(index, *args)` in each of `nprocs` new processes. Without `join`, return their context at once.

    The first to fail stops the rest, and raises `ProcessRaisedException` or `ProcessExitedException` here.
    """
    starter: Any = multiprocessing.get_context(start_method)
    processes, error_files = [], [NamelessFile() for _ in range(nprocs)]
    try:
        for index, error_file in enumerate(error_files):
            process = starter.Process(target=_run, args=(fn, index, args, error_file), daemon=daemon)
            process.start()
            processes.append(process)
        context = ProcessContext(processes, error_files)
        while join and not context.join():
            pass
    except BaseException as error:
        lifetimes.stop(processes, 5 if isinstance(error, KeyboardInterrupt) else 0)
        raise
    return None if join else context


start_processes = spawn
