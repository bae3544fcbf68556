"""NVIDIA GPUs: which there are, their streams, their memory and their random numbers."""

from __future__ import annotations

from rushlight.cuda import amp, comm, nccl, nvtx, random
from rushlight.cuda.devices import (
    current_blas_handle,
    current_device,
    device,
    device_count,
    device_of,
    get_device_capability,
    get_device_name,
    get_device_properties,
    init,
    is_available,
    is_bf16_supported,
    is_initialized,
    is_tf32_supported,
    set_device,
    synchronize,
)
from rushlight.cuda.graphs import CUDAGraph, graph, graph_pool_handle, is_current_stream_capturing
from rushlight.cuda.memory import (
    empty_cache,
    max_memory_allocated,
    max_memory_cached,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_cached,
    memory_reserved,
    memory_stats,
    reset_max_memory_allocated,
    reset_max_memory_cached,
    reset_peak_memory_stats,
)
from rushlight.cuda.random import *
from rushlight.cuda.streams import Event, Stream, StreamContext, current_stream, default_stream, set_stream, stream
from rushlight.ops.constructors import tensor_type
from rushlight.runtime import dtypes
from rushlight.runtime.allocator import OutOfMemoryError

device_ctx_manager = device

BoolTensor, ByteTensor, CharTensor, ShortTensor, IntTensor, LongTensor = (
    tensor_type(dtype, "cuda")
    for dtype in (dtypes.bool, dtypes.uint8, dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64)
)
HalfTensor, BFloat16Tensor, FloatTensor, DoubleTensor = (
    tensor_type(dtype, "cuda") for dtype in (dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64)
)
