"""Moving bytes to, from and between GPUs. A place is a GPU's number, or None for the host."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from rushlight.runtime.cuda import driver


def copy(to: int | None, out_of: int | None, nbytes: int, target: int, source: int) -> None:
    """Copy in the current streams' order. If the host's memory takes part it waits, unless that is `unawaited`."""
    if not nbytes:
        return
    if to is not None and out_of is not None and to != out_of:
        return _between(driver.gpu(to), driver.gpu(out_of), nbytes, target, source)
    gpu, pinned = driver.gpu(out_of if to is None else to), driver.current.unawaited
    is_unawaited = pinned and any(0 <= each - pinned.address < pinned.capacity for each in (target, source))
    waits = to != out_of and not is_unawaited
    if waits and driver.current.capture is not None:
        raise RuntimeError("data cannot move between the host and a GPU while a CUDA graph is being captured")
    stream = gpu.stream()
    gpu.runtime.memcpyAsync(target, source, nbytes, gpu.runtime.memcpyDefault, stream.ptr)
    if waits:
        stream.synchronize()
    elif is_unawaited and driver.current.capture is None:
        gpu.hold(pinned.pinned, stream)


@contextlib.contextmanager
def unawaited(*storages: Any) -> Iterator[None]:
    """Within this, copies of whichever of the storages is pinned return before they are done."""
    driver.current.unawaited = next((each for each in storages if each.pinned), None)
    try:
        yield
    finally:
        driver.current.unawaited = None


def _between(to: driver.Gpu, out_of: driver.Gpu, nbytes: int, target: int, source: int) -> None:
    """The target may be in use until its stream gets here, and is not to be read until the copy is done."""
    free = to.stream().record()
    stream = out_of.stream()
    stream.wait_event(free)
    out_of.runtime.memcpyPeerAsync(target, to.index, source, out_of.index, nbytes, stream.ptr)
    done = stream.record()
    to.stream().wait_event(done)
