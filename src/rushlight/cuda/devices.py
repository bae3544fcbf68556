"""Which GPUs there are, and which one "cuda" means."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from rushlight.core.modes import thread
from rushlight.runtime import devices
from rushlight.runtime.cuda import driver


def is_available() -> bool:
    """Whether a GPU can be used: that takes the `cuda` extra, and NVIDIA's driver."""
    return driver.count() > 0


def device_count() -> int:
    """How many GPUs can be used."""
    return driver.count()


def is_initialized() -> bool:
    """Whether this process has used a GPU."""
    return driver.is_initialised()


def index_of(device: devices.DeviceLike) -> int | None:
    """The number in a name for a GPU. None stands for the current one."""
    if device is None or isinstance(device, int):
        return device
    named = devices.device(device)
    if named.type != "cuda":
        raise ValueError(f"Expected a cuda device, but got: {named}")
    return named.index


def gpu_of(device: devices.DeviceLike = None) -> driver.Gpu:
    """Without one, this raises the type that programs expect of a PyTorch that has no CUDA."""
    index = index_of(device)
    if not driver.count():
        raise AssertionError(f"CUDA is not available: {driver.missing()}")
    return driver.gpu(index)


def launch_recorded() -> None:
    """What `compile` has only recorded must be in the current stream before anything waits for it or leaves it."""
    if thread.recorder is not None:
        thread.recorder.flush("a stream or an event is used")


def init() -> None:
    """Start CUDA on the current GPU, as its first use would."""
    gpu_of().stream()


def current_blas_handle() -> int:
    """The `cublasHandle_t` of this thread and the current GPU, set to the current stream."""
    from rushlight.runtime.cuda import cublas

    launch_recorded()
    return cublas.lend_handle(driver.gpu())


def current_device() -> int:
    """The number of the GPU that "cuda" means in this thread."""
    return gpu_of().index


def set_device(device: devices.DeviceLike) -> None:
    """Make "cuda" mean this GPU in this thread. A negative number changes nothing."""
    if not (isinstance(device, int) and device < 0):
        gpu = gpu_of(device)
        gpu.stream()
        driver.current.index = gpu.index


class device:
    """`set_device` for a block. None and negative numbers change nothing."""

    def __init__(self, device: devices.DeviceLike) -> None:
        self.idx, self._outer = index_of(device), list[int]()

    def __enter__(self) -> None:
        outer = driver.current.index
        if self.idx is not None:
            set_device(self.idx)
        self._outer.append(outer)

    def __exit__(self, *exception: object) -> None:
        driver.current.index = self._outer.pop()


class device_of(device):
    """`device` for the GPU that a tensor or a storage is on, if it is on one."""

    def __init__(self, obj: Any) -> None:
        super().__init__(obj.get_device())


def synchronize(device: devices.DeviceLike = None) -> None:
    """Wait for all the work on a GPU, in every stream."""
    launch_recorded()
    gpu = gpu_of(device)
    gpu.stream()
    gpu.runtime.deviceSynchronize()


class DeviceProperties(NamedTuple):
    """What a GPU is. Sizes are in bytes."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    max_threads_per_multi_processor: int
    regs_per_multiprocessor: int
    shared_memory_per_block: int
    shared_memory_per_multiprocessor: int
    warp_size: int
    L2_cache_size: int
    is_integrated: int


@functools.cache
def _properties(gpu: driver.Gpu) -> DeviceProperties:
    found = gpu.runtime.getDeviceProperties(gpu.index)
    names = (
        "major minor totalGlobalMem multiProcessorCount maxThreadsPerMultiProcessor regsPerMultiprocessor "
        "sharedMemPerBlock sharedMemPerMultiprocessor warpSize l2CacheSize integrated"
    )
    return DeviceProperties(found["name"].decode(), *(found[name] for name in names.split()))


def get_device_properties(device: devices.DeviceLike = None) -> DeviceProperties:
    """A GPU's name, compute capability, memory and processors."""
    return _properties(gpu_of(device))


def get_device_name(device: devices.DeviceLike = None) -> str:
    """A GPU's name."""
    return get_device_properties(device).name


def get_device_capability(device: devices.DeviceLike = None) -> tuple[int, int]:
    """A GPU's compute capability, as major and minor numbers."""
    return get_device_properties(device)[1:3]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current GPU multiplies bfloat16 matrices. No older one has it emulated."""
    return is_available() and get_device_capability() >= (8, 0)


def is_tf32_supported() -> bool:
    """Whether the current GPU has TensorFloat-32 products."""
    return is_bf16_supported()
