"""What a profile has recorded. Times are in microseconds."""

from __future__ import annotations

import os
from typing import Any

_SORT_KEYS = ("count", "cpu_time", "cpu_time_total", "self_cpu_time_total")


class FunctionEvent:
    """One call, or the sum of `count` calls, of an operator, a backward node or a labelled block."""

    def __init__(self, name: str, input_shapes: Any = (), start: float = 0, count: int = 1) -> None:
        self.name = self.key = name
        self.input_shapes, self.start, self.count = input_shapes, start, count
        self.cpu_time_total = self.self_cpu_time_total = 0.0

    @property
    def cpu_time(self) -> float:
        """The mean time of a call."""
        return self.cpu_time_total / max(self.count, 1)

    def add(self, other: FunctionEvent) -> None:
        """Take another event into this sum."""
        self.count += other.count
        self.cpu_time_total += other.cpu_time_total
        self.self_cpu_time_total += other.self_cpu_time_total

    def __repr__(self) -> str:
        return f"<FunctionEvent {self.name} count={self.count} cpu_time_total={_duration(self.cpu_time_total)}>"


def _duration(time: float) -> str:
    return f"{time / 1e6:.3f}s" if time >= 1e6 else f"{time / 1e3:.3f}ms" if time >= 1e3 else f"{time:.3f}us"


class EventList(list[FunctionEvent]):
    """Events in the order in which they began."""

    @property
    def self_cpu_time_total(self) -> float:
        """The time spent in all the events, with nested ones counted once."""
        return sum(event.self_cpu_time_total for event in self)

    def key_averages(self, group_by_input_shape: bool = False) -> EventList:
        """The events summed by name, or by name and shapes."""
        sums: dict[tuple[str, str], FunctionEvent] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shape else ()
            sums.setdefault((event.name, str(shapes)), FunctionEvent(event.name, shapes, count=0)).add(event)
        return EventList(sums.values())

    def total_average(self) -> FunctionEvent:
        """The sum of all the events."""
        total = FunctionEvent("Total", count=0)
        for event in self:
            total.add(event)
        return total

    def table(self, sort_by: str | None = None, row_limit: int = 100, max_name_column_width: int = 55) -> str:
        """The events as text, largest first by the attribute `sort_by`. A negative `row_limit` shows all."""
        if sort_by is not None and sort_by not in _SORT_KEYS:
            raise ValueError(f"table: sort_by must be one of {_SORT_KEYS}, but got {sort_by!r}")
        events = sorted(self, key=lambda event: -getattr(event, sort_by) if sort_by else 0)
        whole, has_shapes = self.self_cpu_time_total, any(event.input_shapes for event in self)
        rows = [["Name", "Self CPU %", "Self CPU", "CPU total", "CPU time avg", "# of Calls", "Input Shapes"]]
        for event in events if row_limit < 0 else events[:row_limit]:
            times = map(_duration, (event.self_cpu_time_total, event.cpu_time_total, event.cpu_time))
            share = f"{event.self_cpu_time_total / (whole or 1):.2%}"
            rows.append([event.name[:max_name_column_width], share, *times, str(event.count), str(event.input_shapes)])
        widths = [max(map(len, column)) for column in zip(*rows)][: None if has_shapes else -1]
        heading, *lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        rule = "  ".join("-" * width for width in widths)
        return "\n".join([rule, heading, rule, *lines, rule, f"Self CPU time total: {_duration(whole)}\n"])

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a file that Perfetto and Chrome's trace viewer can show."""
        import json

        trace = [
            {"name": event.name, "ph": "X", "ts": event.start, "dur": event.cpu_time_total, "pid": 0, "tid": 0}
            for event in self
        ]
        with open(path, "w") as file:
            json.dump({"traceEvents": trace}, file)

    def __str__(self) -> str:
        return self.table()
