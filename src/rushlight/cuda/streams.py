"""Queues of work on a GPU, and marks in them."""

from __future__ import annotations

from typing import Any

from rushlight.cuda.devices import device as chosen_device
from rushlight.cuda.devices import gpu_of, launch_recorded
from rushlight.runtime import devices


class Stream:
    """A queue of work that runs in order, and beside that of other streams. A lower `priority` goes first."""

    def __init__(self, device: devices.DeviceLike = None, priority: int = 0) -> None:
        gpu = gpu_of(device)
        gpu.stream()
        self._gpu, self._stream = gpu, gpu.cupy.cuda.Stream(non_blocking=True, priority=priority)

    @staticmethod
    def _over(gpu: Any, stream: Any) -> Stream:
        made = object.__new__(Stream)
        made._gpu, made._stream = gpu, stream
        return made

    def _active(self) -> Any:
        """The default stream's handle means that of whichever GPU is current."""
        launch_recorded()
        self._gpu.stream()
        return self._stream

    @property
    def device(self) -> devices.device:
        """The GPU that it is on."""
        return devices.resolve(self._gpu.index)

    @property
    def cuda_stream(self) -> int:
        """CUDA's handle, for other libraries."""
        return self._stream.ptr

    @property
    def priority(self) -> int:
        """The priority that it was given, within the range that the GPU has."""
        return self._active().priority

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and (self._gpu, self.cuda_stream) == (other._gpu, other.cuda_stream)

    def __hash__(self) -> int:
        return hash((self._gpu, self.cuda_stream))

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"

    def __enter__(self) -> Stream:
        vars(self).setdefault("_blocks", []).append(block := stream(self))
        block.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        vars(self)["_blocks"].pop().__exit__()

    def query(self) -> bool:
        """Whether all of its work is done."""
        return self._active().done

    def synchronize(self) -> None:
        """Wait until all of its work is done."""
        self._active().synchronize()

    def record_event(self, event: Event | None = None) -> Event:
        """Put an event, or a new one, after the work so far."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Make later work wait for an event. The host does not wait."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Make later work wait for what another stream has been given so far."""
        self.wait_event(stream.record_event())


class Event:
    """A mark in a stream. It belongs to the GPU that it is first recorded on.

    With `blocking`, a thread that waits for it sleeps and does not spin.
    """

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        if enable_timing and interprocess:
            raise ValueError("Event(): an interprocess event cannot be timed")
        self._options = blocking, not enable_timing, interprocess
        self._gpu: Any = None
        self._event: Any = None

    def _on(self, gpu: Any) -> Any:
        if self._event is None:
            gpu.stream()
            self._gpu, self._event = gpu, gpu.cupy.cuda.Event(*self._options)
        if self._gpu is not gpu:
            raise RuntimeError(f"Event device cuda:{self._gpu.index} does not match stream device cuda:{gpu.index}")
        return self._event

    @property
    def device(self) -> devices.device | None:
        """Its GPU, once it has one."""
        return self._gpu and devices.resolve(self._gpu.index)

    def record(self, stream: Stream | None = None) -> None:
        """Put it after the work so far of a stream, or of the current one."""
        stream = stream or current_stream()
        self._on(stream._gpu).record(stream._active())

    def wait(self, stream: Stream | None = None) -> None:
        """Make the later work of a stream, or of the current one, wait for it."""
        if self._event is not None:
            (stream or current_stream())._active().wait_event(self._event)

    def query(self) -> bool:
        """Whether the work before it is done."""
        return self._event is None or self._event.done

    def synchronize(self) -> None:
        """Wait until the work before it is done."""
        if self._event is not None:
            self._event.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to another. Both must have `enable_timing`, and have been reached."""
        if self._options[1] or end_event._options[1]:
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._event is None or end_event._event is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if not (self.query() and end_event.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        return self._gpu.cupy.cuda.get_elapsed_time(self._event, end_event._event)

    def ipc_handle(self) -> bytes:
        """What another process can open an `interprocess` event by."""
        if not self._options[2]:
            raise RuntimeError("ipc_handle(): the event was not created with interprocess=True")
        event = self._on(self._gpu or gpu_of())
        return bytes(self._gpu.runtime.ipcGetEventHandle(event.ptr))


def current_stream(device: devices.DeviceLike = None) -> Stream:
    """The stream that this thread's operators go to on a GPU."""
    gpu = gpu_of(device)
    return Stream._over(gpu, gpu.stream())


def default_stream(device: devices.DeviceLike = None) -> Stream:
    """The stream that every thread starts with."""
    gpu = gpu_of(device)
    return Stream._over(gpu, gpu.cupy.cuda.Stream.null)


def set_stream(stream: Stream | None) -> None:
    """Send this thread's operators on the stream's GPU to it. None changes nothing."""
    if stream is not None:
        stream._active().use()


class StreamContext:
    """Make a stream and its GPU the current ones for a block. None changes nothing."""

    def __init__(self, stream: Stream | None) -> None:
        self.stream, self._outer = stream, list[Stream | None]()
        self._device = chosen_device(None if stream is None else stream.device)

    def __enter__(self) -> None:
        self._outer.append(self.stream and current_stream(self.stream.device))
        self._device.__enter__()
        set_stream(self.stream)

    def __exit__(self, *exception: object) -> None:
        set_stream(self._outer.pop())
        self._device.__exit__()


def stream(stream: Stream | None) -> StreamContext:
    """`with stream(s):` sends the block's operators to `s`."""
    return StreamContext(stream)
