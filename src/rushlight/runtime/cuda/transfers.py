"""Moving bytes to, from and between GPUs. A place is a GPU's number, or None for the host."""

from __future__ import annotations

from rushlight.runtime.cuda import driver


def copy(to: int | None, out_of: int | None, nbytes: int, target: int, source: int, waits: bool = True) -> None:
    """Copy in the order of the current streams. Unless it `waits`, the host's memory is in use until they get there."""
    if not nbytes:
        return
    if to is not None and out_of is not None and to != out_of:
        return _between(driver.gpu(to), driver.gpu(out_of), nbytes, target, source)
    gpu, waits = driver.gpu(out_of if to is None else to), waits and to != out_of
    if waits and driver.current.capture is not None:
        raise RuntimeError("data cannot move between the host and a GPU while a CUDA graph is being captured")
    stream = gpu.stream()
    gpu.runtime.memcpyAsync(target, source, nbytes, gpu.runtime.memcpyDefault, stream.ptr)
    if waits:
        stream.synchronize()


def _between(to: driver.Gpu, out_of: driver.Gpu, nbytes: int, target: int, source: int) -> None:
    """The target may be in use until its stream gets here, and is not to be read until the copy is done."""
    free = to.stream().record()
    stream = out_of.stream()
    stream.wait_event(free)
    out_of.runtime.memcpyPeerAsync(target, to.index, source, out_of.index, nbytes, stream.ptr)
    done = stream.record()
    to.stream().wait_event(done)
