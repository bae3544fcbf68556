"""How much of a GPU's memory is in use. Sizes are in bytes, and are zero until the GPU has been used."""

from __future__ import annotations

from rushlight.cuda.devices import gpu_of, is_initialized
from rushlight.runtime import devices
from rushlight.runtime.cuda import driver


def memory_stats(device: devices.DeviceLike = None) -> dict[str, int]:
    """The current and peak values of the allocated bytes, which are in tensors, and of those that the pool holds."""
    if not is_initialized():
        return {}
    gpu = gpu_of(device)
    gpu.stream()
    reserved = max(gpu.pool.total_bytes(), gpu.allocated)
    gpu.peak_reserved = max(gpu.peak_reserved, reserved)
    sizes = {"allocated": (gpu.allocated, gpu.peak), "reserved": (reserved, gpu.peak_reserved)}
    return {
        f"{name}_bytes.all.{when}": size
        for name, pair in sizes.items()
        for when, size in zip(("current", "peak"), pair)
    }


def memory_allocated(device: devices.DeviceLike = None) -> int:
    """The bytes in tensors."""
    return memory_stats(device).get("allocated_bytes.all.current", 0)


def max_memory_allocated(device: devices.DeviceLike = None) -> int:
    """The peak of `memory_allocated`."""
    return memory_stats(device).get("allocated_bytes.all.peak", 0)


def memory_reserved(device: devices.DeviceLike = None) -> int:
    """The bytes that the pool holds, in tensors or idle."""
    return memory_stats(device).get("reserved_bytes.all.current", 0)


def max_memory_reserved(device: devices.DeviceLike = None) -> int:
    """The peak of `memory_reserved`, as seen whenever tensors reached a peak or it was asked for."""
    return memory_stats(device).get("reserved_bytes.all.peak", 0)


def reset_peak_memory_stats(device: devices.DeviceLike = None) -> None:
    """Count the peaks from now."""
    gpu = gpu_of(device)
    gpu.peak, gpu.peak_reserved = gpu.allocated, memory_reserved(device)


def mem_get_info(device: devices.DeviceLike = None) -> tuple[int, int]:
    """The free and the total bytes of a GPU, counting every process."""
    gpu = gpu_of(device)
    gpu.stream()
    return gpu.runtime.memGetInfo()


def empty_cache() -> None:
    """Give the pools' idle memory back, so that other processes can have it."""
    for gpu in list(driver.gpus.values()):
        memory_stats(gpu.index)
        gpu.empty_cache()


memory_cached, max_memory_cached = memory_reserved, max_memory_reserved
reset_max_memory_allocated = reset_max_memory_cached = reset_peak_memory_stats
