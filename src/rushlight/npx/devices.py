"""Devices, under MXNet's names. Each is an ordinary `rushlight.device`, which `with` makes the default."""

from __future__ import annotations

from rushlight import cuda
from rushlight.runtime.devices import device, get_default_device

__all__ = [
    "cpu", "cpu_pinned", "current_context", "current_device", "get_cuda_compute_capability", "gpu", "gpu_memory_info",
    "num_gpus", "waitall",
]  # fmt: skip


def cpu(device_id: int = 0) -> device:
    """The CPU. As in MXNet, every id means the same memory."""
    return device("cpu")


def cpu_pinned(device_id: int = 0) -> device:
    """The CPU: pinning belongs to a tensor here, and not to a device."""
    return device("cpu")


def gpu(device_id: int = 0) -> device:
    """A CUDA device, which need not exist until it is used."""
    return device("cuda", device_id)


def current_device() -> device:
    """The device that factory functions use when given none."""
    return get_default_device()


current_context = current_device


def num_gpus() -> int:
    """How many GPUs can be used."""
    return cuda.device_count()


def _existing(caller: str, number: int) -> int:
    if not 0 <= number < num_gpus():
        raise RuntimeError(f"npx.{caller}(): there is no GPU {number}, as {num_gpus()} are available")
    return number


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """A GPU's free and total bytes."""
    return cuda.mem_get_info(_existing("gpu_memory_info", device_id))


def get_cuda_compute_capability(device: device) -> int:
    """A GPU's compute capability as one integer, such as 70."""
    if device.type != "cuda":
        raise ValueError(f"npx.get_cuda_compute_capability(): expected a GPU, but got {device}")
    version: tuple[int, int] = cuda.get_device_capability(_existing("get_cuda_compute_capability", device.index or 0))
    return 10 * version[0] + version[1]


def waitall() -> None:
    """Wait for the work that is queued on GPUs. The CPU's is done when its operator returns."""
    for number in range(num_gpus()):
        cuda.synchronize(number)
