"""What a program asks before it uses an NVIDIA GPU. rushlight computes on the CPU, so there is never one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NoReturn

from rushlight.cuda import amp, random
from rushlight.cuda.random import *
from rushlight.ops.constructors import tensor_type
from rushlight.runtime import dtypes
from rushlight.runtime.allocator import OutOfMemoryError
from rushlight.runtime.cuda import driver


def is_available() -> bool:
    """Whether a GPU can be used."""
    return driver.count() > 0


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """False, as there is no GPU."""
    return False


def device_count() -> int:
    """How many GPUs can be used."""
    return driver.count()


def memory_allocated(device: Any = None) -> int:
    """Zero bytes."""
    return 0


def empty_cache() -> None:
    """Release the idle memory of each GPU, of which there are none."""


def current_device(*args: Any, **kwargs: Any) -> NoReturn:
    """Raise what PyTorch raises when it is built without CUDA."""
    raise AssertionError("CUDA is not available: rushlight has the cpu and meta devices")


@contextlib.contextmanager
def device(device: Any) -> Iterator[None]:
    """Choose a GPU for a block. Only the choices that mean none, a negative number or None, can be made."""
    if device is not None and not (isinstance(device, int) and device < 0):
        current_device()
    yield


device_ctx_manager = device
is_initialized = is_current_stream_capturing = is_available
max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated
set_device = synchronize = mem_get_info = current_device
get_device_name = get_device_capability = get_device_properties = current_device

BoolTensor, ByteTensor, CharTensor, ShortTensor, IntTensor, LongTensor = (
    tensor_type(dtype, "cuda")
    for dtype in (dtypes.bool, dtypes.uint8, dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64)
)
HalfTensor, BFloat16Tensor, FloatTensor, DoubleTensor = (
    tensor_type(dtype, "cuda") for dtype in (dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64)
)
