"""Timing each operator and backward node that this thread runs."""

from __future__ import annotations

import os
import threading
import time
import warnings
from collections.abc import Sequence
from contextlib import ContextDecorator, ExitStack, nullcontext
from typing import Any, Self

from rushlight.autograd.events import EventList, FunctionEvent
from rushlight.core.modes import intercepting
from rushlight.core.tensor import Tensor

__all__ = ["EventList", "FunctionEvent", "emit_nvtx", "profile", "record_function"]

_UNRECORDED = ("use_cuda", "use_device", "profile_memory", "with_flops", "with_modules", "with_stack")


class _Running(threading.local):
    profile: profile | None = None


_running = _Running()


class profile:
    """Records the calls made in a `with` block. An operator's first call also compiles or loads its kernel.

    It records times and, with `record_shapes`, the arguments' shapes. Asking for anything else gives a warning.
    """

    def __init__(self, enabled: bool = True, *, record_shapes: bool = False, **unrecorded: Any) -> None:
        for option, wanted in unrecorded.items():
            if option not in _UNRECORDED:
                raise TypeError(f"profile() got an unexpected keyword argument {option!r}")
            if wanted and enabled:
                warnings.warn(f"the profiler records only times and shapes: {option} has no effect", stacklevel=2)
        self.enabled, self.record_shapes, self.function_events = enabled, record_shapes, EventList()
        self._open: list[FunctionEvent] = []
        self._exit = ExitStack()

    def __enter__(self) -> Self:
        if self.enabled:
            if _running.profile is not None:
                raise RuntimeError("a profiler is already running on this thread")
            _running.profile = self
            self._exit.callback(setattr, _running, "profile", None)
            self._exit.enter_context(intercepting("operator", self._time_operator))
            self._exit.enter_context(intercepting("node", self._time_node))
        return self

    def __exit__(self, *exception: object) -> None:
        self._exit.close()

    def _begin(self, name: str, arguments: Sequence[Any] = ()) -> None:
        shapes = [list(each.shape) if isinstance(each, Tensor) else [] for each in arguments if self.record_shapes]
        self._open.append(FunctionEvent(name, shapes, time.perf_counter_ns() / 1e3))
        self.function_events.append(self._open[-1])

    def _end(self) -> None:
        event = self._open.pop()
        event.cpu_time_total = time.perf_counter_ns() / 1e3 - event.start
        event.self_cpu_time_total += event.cpu_time_total
        if self._open:
            self._open[-1].self_cpu_time_total -= event.cpu_time_total

    def _time_operator(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._begin(operator.__name__, args)
        try:
            return operator(*args, **kwargs)
        finally:
            self._end()

    def _time_node(self, run: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._begin(args[0].name(), args[1])
        try:
            return run(*args)
        finally:
            self._end()

    @property
    def self_cpu_time_total(self) -> float:
        """The microseconds spent in all the events."""
        return self.function_events.self_cpu_time_total

    def key_averages(self, group_by_input_shape: bool = False) -> EventList:
        """The events summed by name, or by name and shapes."""
        return self.function_events.key_averages(group_by_input_shape)

    def total_average(self) -> FunctionEvent:
        """The sum of all the events."""
        return self.function_events.total_average()

    def table(self, *args: Any, **kwargs: Any) -> str:
        """`EventList.table` of every event."""
        return self.function_events.table(*args, **kwargs)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a file that Perfetto and Chrome's trace viewer can show."""
        self.function_events.export_chrome_trace(path)

    def __str__(self) -> str:
        return self.table()


class record_function(ContextDecorator):
    """Shows a block or a decorated function under `name` in the running profile, if there is one."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def _recreate_cm(self) -> Self:
        return type(self)(self.name, self.args)

    def __enter__(self) -> Self:
        self._profile = _running.profile
        if self._profile is not None:
            self._profile._begin(self.name)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._profile is not None:
            self._profile._end()


def emit_nvtx(enabled: bool = True, record_shapes: bool = False) -> nullcontext[None]:
    """Mark operators for NVIDIA's profiler. That needs a GPU, so this raises unless it is disabled."""
    if enabled:
        raise RuntimeError("emit_nvtx needs CUDA, which is not available: use profile()")
    return nullcontext()
