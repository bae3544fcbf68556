"""The profiler, for a training loop: it records some of the steps, by a schedule."""

from __future__ import annotations

import enum
import os
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

from rushlight.autograd import profiler
from rushlight.autograd.profiler import EventList, record_function
from rushlight.runtime.cuda import driver

__all__ = [
    "ProfilerAction",
    "ProfilerActivity",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]


class ProfilerActivity(enum.Enum):
    """Where work is timed. There is one clock: an operator's time includes waiting for its work on a GPU."""

    CPU, XPU, CUDA = range(3)


class ProfilerAction(enum.Enum):
    """What the profiler does during a step."""

    NONE, WARMUP, RECORD, RECORD_AND_SAVE = range(4)


def supported_activities() -> set[ProfilerActivity]:
    """What can be timed: the CPU, and GPUs if there are any."""
    return {ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * (driver.count() > 0)}


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, `repeat` cycles (0 for no end) that each record their last `active` steps."""
    if min(wait, warmup, repeat, skip_first) < 0 or active <= 0:
        raise ValueError("schedule: active must be positive, and no count may be negative")

    def action(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first + wait * bool(skip_first_wait), wait + warmup + active)
        if step < skip_first or place < wait or 0 < repeat <= cycle:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if place + 1 < wait + warmup + active else ProfilerAction.RECORD_AND_SAVE

    return action


def tensorboard_trace_handler(
    dir_name: str, worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each cycle's Chrome trace into a folder."""

    def write(finished: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        name = f"{worker_name or os.getpid()}.{time.time_ns()}.pt.trace.json{'.gz' * use_gzip}"
        finished.export_chrome_trace(os.path.join(dir_name, name))

    return write


class profile(profiler.profile):
    """Records the steps that `schedule` picks (by default all), and calls `on_trace_ready(self)` after each cycle.

    Call `step` at the end of each step. Only the latest cycle's events are kept, unless `acc_events` is set.
    """

    def __init__(
        self, *, activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None, on_trace_ready: Callable[..., Any] | None = None,
        **options: Any,
    ) -> None:  # fmt: skip
        super().__init__(activities is None or not supported_activities().isdisjoint(activities), **options)
        self.schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self.on_trace_ready, self.step_num, self._recording = on_trace_ready, 0, False

    def _is_due(self) -> bool:
        return self.schedule(self.step_num) in (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)

    def start(self) -> None:
        """Begin to follow the schedule."""
        if self._is_due() and not self._recording:
            super().__enter__()
            self._recording = True

    def stop(self) -> None:
        """End the cycle that is being recorded."""
        if self._recording:
            super().__exit__()
            self._recording = False
            if self.on_trace_ready is not None:
                self.on_trace_ready(self)

    def step(self) -> None:
        """Mark the end of a step."""
        self.step_num += 1
        if self.schedule(self.step_num - 1) is ProfilerAction.RECORD_AND_SAVE or not self._is_due():
            self.stop()
        self.start()

    def events(self) -> EventList:
        """Every recorded event."""
        return self.function_events

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
