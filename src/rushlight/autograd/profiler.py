"""Timing each operator, backward node and fused kernel that this thread runs."""

from __future__ import annotations

import os
import sys
import time
import traceback
import warnings
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ContextDecorator, ExitStack, contextmanager, nullcontext
from typing import Any, NoReturn, Self

from rushlight.autograd.events import Compilation, EventList, FunctionEvent
from rushlight.autograd.flops import count_flops
from rushlight.codegen.routines import watching
from rushlight.core.modes import intercepting, thread
from rushlight.core.primitive import describe
from rushlight.core.tensor import Tensor
from rushlight.graph.nodes import Node, described
from rushlight.ops import strided
from rushlight.runtime import devices
from rushlight.runtime.cuda import driver
from rushlight.runtime.storage import Storage

__all__ = ["EventList", "FunctionEvent", "emit_nvtx", "load_nvprof", "profile", "record_function"]

_UNRECORDED = (
    "use_cuda", "use_device", "use_kineto", "with_modules", "experimental_config", "execution_trace_observer",
)  # fmt: skip
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _now() -> float:
    """GPUs are waited for first. Otherwise an operator's time would be that of its launch, or of others' work."""
    for gpu in list(driver.gpus.values()) if driver.current.capture is None else ():
        gpu.stream().synchronize()
    return time.perf_counter_ns() / 1e3


def _storages(values: Iterable[Any]) -> Iterator[Storage]:
    for each in values:
        if isinstance(each, tuple | list):
            yield from _storages(each)
        elif isinstance(each, Tensor) and each.layout is strided:
            yield each._storage


def _callers() -> list[str]:
    """The program's own frames, innermost first."""
    frames = ((frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe()))
    return [f"{code.co_filename}({line}): {code.co_name}" for code, line in frames if _PACKAGE not in code.co_filename]


class profile:
    """Records the calls that this thread makes in a `with` block: their times, and apart from those, compile time.

    `record_shapes` adds the arguments' shapes, `profile_memory` the bytes of tensors made and freed, `with_flops` the
    arithmetic of products, convolutions, attention and recurrent layers, and `with_stack` the calling lines.
    """

    def __init__(
        self, enabled: bool = True, *, record_shapes: bool = False, profile_memory: bool = False,
        with_flops: bool = False, with_stack: bool = False, use_cpu: bool = True, acc_events: bool = False,
        **unrecorded: Any,
    ) -> None:  # fmt: skip
        for option, wanted in unrecorded.items():
            if option not in _UNRECORDED:
                raise TypeError(f"profile() got an unexpected keyword argument {option!r}")
            if wanted and enabled:
                warnings.warn(f"profile(): {option} is not supported, and has no effect", stacklevel=2)
        self.enabled, self.record_shapes, self.profile_memory = enabled and use_cpu, record_shapes, profile_memory
        self.with_flops, self.with_stack, self.acc_events = with_flops, with_stack, acc_events
        self.function_events, self._exit = EventList(), ExitStack()
        self._open: list[FunctionEvent] = []
        self._live: dict[int, weakref.ref[Storage]] = {}
        self._is_compiling = False

    def __enter__(self) -> Self:
        if self.enabled:
            if thread.profiler is not None:
                raise RuntimeError("a profiler is already running on this thread")
            self.function_events = self.function_events if self.acc_events else EventList()
            self._exit.callback(setattr, thread, "profiler", None)
            self._exit.callback(setattr, watching, "around", watching.around)
            self._exit.callback(self._live.clear)
            thread.profiler, watching.around = self, self._time_compiling
            self._exit.enter_context(intercepting("operator", self._time_operator))
            self._exit.enter_context(intercepting("node", self._time_node))
            if self.with_flops or self.profile_memory:
                self._exit.enter_context(intercepting("primitive", self._measure_primitive))
        return self

    def __exit__(self, *exception: object) -> None:
        if self._open:  # blocks that the profile ends inside
            self._end(self._open[0])
        self._exit.close()

    def _begin(self, name: str, arguments: Sequence[Any] = ()) -> FunctionEvent:
        shapes = [list(each.shape) if isinstance(each, Tensor) else [] for each in arguments if self.record_shapes]
        event = FunctionEvent(name, shapes, _callers() if self.with_stack else ())
        if self._open:
            event.cpu_parent = self._open[-1]
            event.cpu_parent.cpu_children.append(event)
        self.function_events.append(event)
        self._open.append(event)
        event.start = _now()
        return event

    def _end(self, event: FunctionEvent) -> None:
        """End an event, and any inside it that an exception has left open."""
        now = _now()
        while not event.end:
            last = self._open.pop()
            inside = sum(child.end - child.start for child in last.cpu_children)
            last.end, last.self_cpu_time_total = now, now - last.start - inside - last.compile_time
            last.cpu_time_total = last.self_cpu_time_total + sum(child.cpu_time_total for child in last.cpu_children)

    @contextmanager
    def _time_compiling(self, name: str) -> Iterator[None]:
        is_nested, self._is_compiling, start = self._is_compiling, True, _now()
        try:
            yield
        finally:
            if not is_nested:
                self._is_compiling, end = False, _now()
                self.function_events.compilations.append(Compilation(name, start, end))
                if self._open:
                    self._open[-1].compile_time += end - start

    def _time_operator(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        event = self._begin(operator.__name__, args)
        try:
            result = operator(*args, **kwargs)
            self._note_results(result, (*args, *kwargs.values()))
            return result
        finally:
            self._end(event)

    def _time_node(self, run: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        event = self._begin(args[0].name(), args[1])
        try:
            return run(*args)
        finally:
            self._end(event)

    def _time_launches(self, launches: Iterable[Any], storages: Sequence[Any]) -> Iterator[Any]:
        """Yield a compiled function's launches, each inside an event."""
        for launch in launches:
            step = launch.step
            event = self._begin(f"compiled: {' + '.join(dict.fromkeys(each.operator for each in step.origins))}")
            if self.with_flops and isinstance(node := getattr(step, "node", step), Node):
                result, *_ = described(node.outputs)
                event.flops = count_flops(node.primitive, result, described(node.operands), node.attributes)
            for buffer in launch.made if self.profile_memory else ():
                self._track(storages[buffer.slot])
            try:
                yield launch
            finally:
                self._end(event)

    def _measure_primitive(self, primitive: Any, operands: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
        result = primitive(*operands, **attributes)
        self._note_results(result, (*operands, attributes.get("out")))
        first = result[0] if isinstance(result, tuple) and result else result
        # A call that is only recorded is counted when it is launched.
        if self.with_flops and self._open and isinstance(first, Tensor) and first._storage.recorder is None:
            self._open[-1].flops += count_flops(primitive, first._layout, describe(operands), attributes)
        return result

    def _note_results(self, result: Any, arguments: Sequence[Any]) -> None:
        if self.profile_memory:
            for storage in set(_storages([result])).difference(_storages(arguments)):
                if storage.recorder is None and storage.owner is None and storage.device is devices.cpu:
                    self._track(storage)

    def _track(self, storage: Storage) -> None:
        key, nbytes = id(storage), storage.nbytes

        def on_freeing(reference: object) -> None:
            self._live.pop(key, None)
            if thread.profiler is self:
                self._count_bytes(-nbytes)

        if key not in self._live:
            self._live[key] = weakref.ref(storage, on_freeing)
            self._count_bytes(nbytes)

    def _count_bytes(self, nbytes: int) -> None:
        outside = None if self._open else self._begin("[memory]")
        self._open[-1].self_cpu_memory_usage += nbytes
        for event in self._open:
            event.cpu_memory_usage += nbytes
        if outside:
            self._end(outside)

    @property
    def self_cpu_time_total(self) -> float:
        """The microseconds spent in all the events."""
        return self.function_events.self_cpu_time_total

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0) -> EventList:
        """The events summed by name, and if asked by shapes and by their innermost callers."""
        return self.function_events.key_averages(group_by_input_shape, group_by_stack_n)

    def total_average(self) -> FunctionEvent:
        """The sum of all the events."""
        return self.function_events.total_average()

    def table(self, *args: Any, **kwargs: Any) -> str:
        """`EventList.table` of every event."""
        return self.function_events.table(*args, **kwargs)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a file that Perfetto and Chrome's trace viewer can show."""
        self.function_events.export_chrome_trace(path)

    def export_stacks(self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total") -> None:
        """Write the input of a flame graph. This needs `with_stack`."""
        self.function_events.export_stacks(path, metric)

    def __str__(self) -> str:
        return self.table()


class record_function(ContextDecorator):
    """Shows a block or a decorated function under `name` in the running profile, if there is one."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def _recreate_cm(self) -> Self:
        return type(self)(self.name, self.args)

    def __enter__(self) -> Self:
        self._profile = thread.profiler
        if self._profile is not None:
            self._event = self._profile._begin(self.name)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._profile is not None:
            self._profile._end(self._event)


def emit_nvtx(enabled: bool = True, record_shapes: bool = False) -> nullcontext[None]:
    """Mark operators for NVIDIA's profiler. That needs a GPU, so this raises unless it is disabled."""
    if enabled:
        raise RuntimeError("emit_nvtx needs CUDA, which is not available: use profile()")
    return nullcontext()


def load_nvprof(path: str | os.PathLike[str]) -> NoReturn:
    """Not supported: it would read the trace that `emit_nvtx` marks."""
    raise NotImplementedError("load_nvprof is not supported: use profile() and export_chrome_trace()")
