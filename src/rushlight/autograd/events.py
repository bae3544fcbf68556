"""What a profile has recorded. Times are in microseconds, and memory is in bytes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

_SUMMED = (
    "count", "cpu_time_total", "self_cpu_time_total", "compile_time", "cpu_memory_usage", "self_cpu_memory_usage",
    "flops",
)  # fmt: skip
_UNITS = {"s": 1e6, "ms": 1e3, "us": 1}


class FunctionEvent:
    """One call, or the sum of `count` calls, of an operator, a backward node, a fused kernel or a labelled block.

    Figures with `self` in their name leave out the events inside this one, as `flops` and `compile_time` do. No other
    time includes compiling. Memory is what was allocated less what was freed.
    """

    cpu_time_total = self_cpu_time_total = compile_time = 0.0
    cpu_memory_usage = self_cpu_memory_usage = flops = 0
    # Programs also sort by these. No work is done on an accelerator.
    device_time_total = self_device_time_total = device_time = device_memory_usage = self_device_memory_usage = 0
    start = end = 0.0
    cpu_parent: FunctionEvent | None = None

    def __init__(self, name: str, input_shapes: Any = (), stack: Sequence[str] = (), count: int = 1) -> None:
        self.name = self.key = name
        self.input_shapes, self.stack, self.count = input_shapes, stack, count
        self.cpu_children: list[FunctionEvent] = []

    @property
    def cpu_time(self) -> float:
        """The mean time of a call."""
        return self.cpu_time_total / max(self.count, 1)

    @property
    def gflops(self) -> float:
        """The achieved GFLOP/s."""
        return self.flops / self.self_cpu_time_total / 1e3 if self.flops else 0.0

    def add(self, other: FunctionEvent) -> None:
        """Take another event into this sum."""
        for name in _SUMMED:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def __repr__(self) -> str:
        return f"<FunctionEvent {self.name} count={self.count} cpu_time_total={duration(self.cpu_time_total)}>"


class Compilation(NamedTuple):
    """A kernel that was compiled, or loaded from the cache."""

    name: str
    start: float
    end: float


def duration(time: float, unit: str | None = None) -> str:
    unit = unit or next((name for name, length in _UNITS.items() if time >= length), "us")
    return f"{time / _UNITS[unit]:.3f}{unit}"


def _size(nbytes: int) -> str:
    power = min(3, max(0, abs(nbytes).bit_length() - 1) // 10)
    return f"{nbytes / 1024**power:.2f} {'KMG'[power - 1]}B" if power else f"{nbytes} B"


class EventList(list[FunctionEvent]):
    """Events in the order in which they began, and the `compilations` among them."""

    def __init__(self, events: Iterable[FunctionEvent] = ()) -> None:
        super().__init__(events)
        self.compilations: list[Compilation] = []

    @property
    def self_cpu_time_total(self) -> float:
        """The time spent in all the events, with nested ones counted once."""
        return sum(event.self_cpu_time_total for event in self)

    @property
    def compile_time(self) -> float:
        """The time spent compiling kernels and loading them."""
        return sum(each.end - each.start for each in self.compilations)

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0) -> EventList:
        """The events summed by name, and if asked by shapes and by their innermost callers."""
        sums: dict[tuple[str, ...], FunctionEvent] = {}
        for event in self:
            shapes, stack = event.input_shapes if group_by_input_shape else (), event.stack[:group_by_stack_n]
            sums.setdefault((event.name, str(shapes), *stack), FunctionEvent(event.name, shapes, stack, 0)).add(event)
        averages = EventList(sums.values())
        averages.compilations = self.compilations
        return averages

    def total_average(self) -> FunctionEvent:
        """The sum of all the events."""
        total = FunctionEvent("Total", count=0)
        for event in self:
            total.add(event)
        return total

    def table(
        self, sort_by: str | None = None, row_limit: int = 100, max_src_column_width: int = 75,
        max_name_column_width: int = 55, max_shapes_column_width: int = 80, header: str | None = None,
        top_level_events_only: bool = False, time_unit: str | None = None,
    ) -> str:  # fmt: skip
        """The events as text, largest first by the attribute `sort_by`. A negative `row_limit` shows all."""
        order = sort_by and sort_by.replace("cuda", "device").replace("xpu", "device")
        if order is not None and not isinstance(getattr(FunctionEvent(""), order, None), int | float):
            raise ValueError(f"table: sort_by must be one of {(*_SUMMED, 'cpu_time', 'gflops')}, but got {sort_by!r}")
        if time_unit not in (None, *_UNITS):
            raise ValueError(f"table: time_unit must be one of {list(_UNITS)}, but got {time_unit!r}")
        events = [event for event in self if not (top_level_events_only and event.cpu_parent)]
        events.sort(key=lambda event: -getattr(event, order) if order else 0)
        whole = self.self_cpu_time_total

        def time(microseconds: float) -> str:
            return duration(microseconds, time_unit)

        columns: list[tuple[str, str, Callable[[Any], str]]] = [
            ("Name", "name", lambda name: name[:max_name_column_width]),
            ("Self CPU %", "self_cpu_time_total", lambda own: f"{own / (whole or 1):.2%}"),
            ("Self CPU", "self_cpu_time_total", time),
            ("CPU total", "cpu_time_total", time),
            ("CPU time avg", "cpu_time", time),
            ("Compile", "compile_time", lambda spent: time(spent) if spent else ""),
            ("CPU Mem", "cpu_memory_usage", _size),
            ("Self CPU Mem", "self_cpu_memory_usage", _size),
            ("GFLOP/s", "gflops", lambda rate: f"{rate:.1f}" if rate else ""),
            ("# of Calls", "count", str),
            ("Input Shapes", "input_shapes", lambda shapes: str(shapes)[:max_shapes_column_width]),
            ("Source Location", "stack", lambda stack: " > ".join(stack[::-1])[-max_src_column_width:]),
        ]
        columns = [each for each in columns if each[1] == "name" or any(getattr(event, each[1]) for event in self)]
        rows = [[title for title, _, _ in columns]]
        for event in events if row_limit < 0 else events[:row_limit]:
            rows.append([show(getattr(event, attribute)) for _, attribute, show in columns])
        widths = [max(map(len, column)) for column in zip(*rows)]
        heading, *lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        rule, totals = "  ".join("-" * width for width in widths), [f"Self CPU time total: {time(whole)}"]
        if self.compilations:
            totals.append(f"Compiling and loading kernels, counted apart: {time(self.compile_time)}")
        return "\n".join([*([header] if header else []), rule, heading, rule, *lines, rule, *totals, ""])

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a file that Perfetto and Chrome's trace viewer can show, compressed if its name ends in `.gz`."""
        import gzip
        import json

        def span(each: FunctionEvent | Compilation, category: str, **details: Any) -> dict[str, Any]:
            place = {"ph": "X", "ts": each.start, "dur": each.end - each.start, "pid": os.getpid(), "tid": 0}
            noted = {name: value for name, value in details.items() if value}
            return {"name": each.name, "cat": category, **place, "args": noted}

        trace = [
            span(
                each,
                "cpu_op",
                shapes=each.input_shapes,
                bytes=each.cpu_memory_usage,
                flops=each.flops,
                stack=each.stack,
            )
            for each in self
        ]
        trace += [span(each._replace(name=f"compile {each.name}"), "compile") for each in self.compilations]
        with gzip.open(path, "wt") if os.fspath(path).endswith(".gz") else open(path, "w") as file:
            json.dump({"traceEvents": trace}, file)

    def export_stacks(self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total") -> None:
        """Write each event's callers and time in the folded form that flame graph tools read."""
        if metric != "self_cpu_time_total" or not any(event.stack for event in self):
            raise ValueError("export_stacks: needs with_stack=True, and the metric 'self_cpu_time_total'")
        with open(path, "w", encoding="utf-8") as file:
            for event in self:
                frames = (each.replace(";", ",") for each in [*reversed(event.stack), event.name])
                print(";".join(frames), round(event.self_cpu_time_total), file=file)

    def __str__(self) -> str:
        return self.table()
