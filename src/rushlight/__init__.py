"""rushlight: tensors and neural networks with PyTorch's API, on kernels written in Python and compiled by LLVM."""

import importlib as _importlib
import typing as _typing
from math import e, inf, nan, pi

from rushlight import random
from rushlight.core.modes import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    is_inference_mode_enabled,
    no_grad,
    set_grad_enabled,
)
from rushlight.core.tensor import Tensor
from rushlight.ops import *
from rushlight.ops.quantization import _make_per_channel_quantized_tensor, _make_per_tensor_quantized_tensor
from rushlight.ops.samplers import _dirichlet_grad, _sample_dirichlet, _standard_gamma, _standard_gamma_grad
from rushlight.runtime.allocator import OutOfMemoryError
from rushlight.runtime.devices import device, get_default_device, set_default_device
from rushlight.runtime.dtypes import (
    bfloat16,
    bool,
    can_cast,
    complex32,
    complex64,
    complex128,
    dtype,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float8_e5m2,
    float8_e5m2fnuz,
    float16,
    float32,
    float64,
    get_default_dtype,
    int8,
    int16,
    int32,
    int64,
    promote_types,
    set_default_dtype,
    uint8,
    uint16,
    uint32,
    uint64,
)
from rushlight.runtime.layouts import Size
from rushlight.runtime.pool import get_num_threads, set_num_threads
from rushlight.runtime.settings import *
from rushlight.version import __version__

half, float, double = float16, float32, float64
short, int, long = int16, int32, int64
chalf, cfloat, cdouble = complex32, complex64, complex128
newaxis = None
Storage = FloatStorage
return_types = _importlib.import_module("rushlight.return_types")  # not the module of that name in ops

# Imported on first use, which keeps `import rushlight` quick.
_SUBPACKAGES = (
    "distributed", "export", "func", "futures", "kernel", "library", "ortmodule",
    "geometric", "hub", "legacy", "sparse", "multiprocessing", "npx", "onnx", "vision",
    "accelerator", "compiler", "cuda", "jit", "mps", "overrides", "profiler", "types", "xpu",
    "amp", "autograd", "backends", "compat", "distributions", "fft", "linalg", "nn", "optim", "special", "testing",
    "cpu", "functional", "masked", "serialization", "signal", "storage", "utils",
)  # fmt: skip
_LAZY_MEMBERS = {
    "amp.autocast_mode": (
        "autocast", "clear_autocast_cache", "get_autocast_cpu_dtype", "get_autocast_dtype", "get_autocast_gpu_dtype",
        "is_autocast_cache_enabled", "is_autocast_cpu_enabled", "is_autocast_enabled", "set_autocast_cache_enabled",
        "set_autocast_dtype", "set_autocast_enabled",
    ),
    "compiler": ("compile", "explain"),
    "func": ("vmap",),
    "ops.assertions": (
        "_assert", "_assert_async", "_check", "_check_tensor_all", "_check_tensor_all_with", "_check_with",
    ),
    "ops.segments": ("_segment_reduce",),
    "ops.softmaxes": ("_softmax_backward_data",),
    "serialization": ("load", "save"),
    "legacy.removed": (
        "btrifact", "btrifact_with_info", "btrisolve", "btriunpack", "eig", "gels", "gesv", "ifft", "irfft", "potrf",
        "potri", "potrs", "pstrf", "rfft", "symeig", "trtrs",
    ),
    "ops.sparse.construction": (
        "sparse_compressed_tensor", "sparse_coo_tensor", "sparse_csc_tensor", "sparse_csr_tensor",
    ),
    "ops.sparse.patterns": ("_convert_indices_from_coo_to_csr", "_convert_indices_from_csr_to_coo"),
    "ops.sparse.products": ("dsmm", "hsmm", "hspmm", "saddmm", "smm", "spmm", "sspaddmm"),
    "amp.grad_scaler": ("GradScaler",),
    "autograd.anomaly_mode": ("is_anomaly_check_nan_enabled", "is_anomaly_enabled", "set_anomaly_enabled"),
    "accelerator": ("get_device_module",),
    "cuda": ("Event", "Stream"),
    "nn.native": (
        "affine_grid_generator", "binary_cross_entropy_with_logits", "cosine_embedding_loss", "ctc_loss",
        "grid_sampler", "grid_sampler_2d", "grid_sampler_3d", "hinge_embedding_loss", "kl_div", "margin_ranking_loss",
        "native_batch_norm", "native_channel_shuffle", "native_dropout", "native_group_norm", "native_layer_norm",
        "convolution", "norm_except_dim", "poisson_nll_loss", "triplet_margin_loss",
    ),
}  # fmt: skip

_REMOVED_METHODS = (
    "btrifact", "btrifact_with_info", "btrisolve", "eig", "gels", "gesv", "hspmm", "index", "potrf", "potri", "potrs",
    "pstrf", "resizeAs_", "spadd", "spmm", "sspmm", "symeig", "toDense", "trtrs",
)  # fmt: skip


def _removed_method(name: str) -> _typing.Callable[..., _typing.Any]:
    def method(*args: _typing.Any, **kwargs: _typing.Any) -> _typing.Any:
        return getattr(_importlib.import_module("rushlight.legacy.removed"), name)(*args, **kwargs)

    method.__module__ = "rushlight.legacy.removed"
    method.__doc__ = f"`{name}` as in early PyTorch, which has removed it."
    return method


for _name in _REMOVED_METHODS:
    setattr(Tensor, _name, _removed_method(_name))

if _typing.TYPE_CHECKING:
    from rushlight import (
        accelerator,
        amp,
        autograd,
        backends,
        compat,
        compiler,
        cpu,
        cuda,
        distributed,
        distributions,
        export,
        fft,
        func,
        functional,
        futures,
        geometric,
        hub,
        jit,
        kernel,
        legacy,
        library,
        linalg,
        masked,
        mps,
        multiprocessing,
        nn,
        npx,
        onnx,
        optim,
        ortmodule,
        overrides,
        profiler,
        serialization,
        signal,
        sparse,
        special,
        storage,
        testing,
        types,
        utils,
        vision,
        xpu,
    )
    from rushlight.accelerator import get_device_module
    from rushlight.amp.autocast_mode import *
    from rushlight.amp.grad_scaler import GradScaler
    from rushlight.autograd.anomaly_mode import is_anomaly_check_nan_enabled, is_anomaly_enabled, set_anomaly_enabled
    from rushlight.compiler import compile, explain
    from rushlight.cuda import Event, Stream
    from rushlight.func import vmap
    from rushlight.legacy.removed import *
    from rushlight.nn.native import *
    from rushlight.ops.sparse.construction import (
        sparse_compressed_tensor,
        sparse_coo_tensor,
        sparse_csc_tensor,
        sparse_csr_tensor,
    )
    from rushlight.ops.sparse.products import dsmm, hsmm, hspmm, saddmm, smm, spmm, sspaddmm
    from rushlight.serialization import load, save
else:

    def __getattr__(name):
        for module, names in _LAZY_MEMBERS.items():
            if name in names:
                return globals().setdefault(name, getattr(_importlib.import_module(f"rushlight.{module}"), name))
        if name.startswith("_foreach_"):
            globals().update(_importlib.import_module("rushlight.ops.foreach").FUNCTIONS)
            if name in globals():
                return globals()[name]
        if name not in _SUBPACKAGES:
            raise AttributeError(_importlib.import_module("rushlight.version").lacking(repr(name)))
        return _importlib.import_module(f"rushlight.{name}")
