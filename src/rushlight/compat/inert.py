"""The names that libraries import, subclass or test against, but that rushlight does not provide.

They exist only under the alias, and only those listed: libraries probe with `hasattr`, so a catch-all would send them
down paths that cannot work.
"""

from __future__ import annotations

import contextlib
import pkgutil
import sys
from collections import namedtuple
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from rushlight.version import lacking

# By module: names that raise when they are called.
_LACKING = {
    "torch": "SymBool SymFloat SymInt",
    "torch._C": "Graph Value",
    "torch._higher_order_ops": "",
    "torch._tensor_str": "_add_suffixes _str_intern",
    "torch.distributed._composable": "",
    "torch.distributed._composable.fsdp": "fully_shard",
    "torch.distributed._functional_collectives": "all_to_all_single_autograd wait_tensor",
    "torch.distributed.algorithms.ddp_comm_hooks": "",
    "torch.distributed.algorithms.ddp_comm_hooks.default_hooks": (
        "bf16_compress_hook bf16_compress_wrapper fp16_compress_hook fp16_compress_wrapper"
    ),
    "torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook": "PowerSGDState batched_powerSGD_hook powerSGD_hook",
    "torch.distributed.device_mesh": "DeviceMesh init_device_mesh",
    "torch.distributed.fsdp": "CPUOffloadPolicy FSDPModule FullyShardedDataParallel MixedPrecisionPolicy fully_shard",
    "torch.distributed.fsdp.fully_sharded_data_parallel": "FullyShardedDataParallel",
    "torch.distributed.rpc": "RRef",
    "torch.distributed.tensor": "DTensor distribute_tensor",
    "torch.distributed.tensor._utils": "compute_local_shape_and_global_offset",
    "torch.distributed.tensor.placement_types": "_StridedShard",
    "torch.fx": "Graph GraphModule Interpreter Node Proxy Tracer Transformer symbolic_trace",
    "torch.nn.attention.flex_attention": "AuxRequest BlockMask create_block_mask flex_attention",
    "torch.overrides": "TorchFunctionMode",
    "torch.utils._python_dispatch": "TorchDispatchMode",
    "torch.utils.data": "IterDataPipe",
    "torch.utils.data.datapipes": "",
    "torch.utils.data.datapipes.iter": "IterableWrapper",
    "torch.utils.data.datapipes.iter.combinatorics": "ShufflerIterDataPipe",
}


def _needless(*args: Any, **kwargs: Any) -> None:
    """A hint about guards. A recording has none, and follows sizes and addresses by itself."""


# Libraries describe placements at import. Only a DTensor could act on one.
_PLACEMENTS = {
    "Partial": namedtuple("Partial", "reduce_op", defaults=["sum"]),
    "Replicate": namedtuple("Replicate", ""),
    "Shard": namedtuple("Shard", "dim"),
}

# By module: private names and hints to PyTorch's tracers, which mean something here. Text says where to find it.
_DYNAMO = ("OptimizedModule", "allow_in_graph", "assume_constant_result", "disable", "is_compiling", "reset")
_STANDING_IN: dict[str, dict[str, Any]] = {
    "torch.__config__": {"show": lambda: "rushlight, built with: USE_MKL=OFF, USE_OPENMP=OFF"},
    "torch._C": {
        "_disabled_torch_function_impl": "rushlight.ops.subclasses:plain",
        "_log_api_usage_once": lambda event: None,  # usage is reported to nobody
    },
    "torch._C._nn": {"_parse_to": "rushlight.ops.conversion:destination"},
    "torch._dynamo": {
        **{name: f"rushlight.compiler:{name}" for name in _DYNAMO},
        **dict.fromkeys(["graph_break", "mark_dynamic", "mark_static", "mark_static_address"], _needless),
    },
    "torch._dynamo._trace_wrapped_higher_order_op": {"TransformGetItemToIndex": contextlib.nullcontext},
    "torch._dynamo.config": {},  # programs set the limits and tuning of PyTorch's compiler here, and in _inductor
    "torch._dynamo.eval_frame": {"OptimizedModule": "rushlight.compiler:OptimizedModule"},
    "torch._higher_order_ops.associative_scan": {"associative_scan": "rushlight.func.scans:associative_scan"},
    "torch._inductor": {},
    "torch._inductor.config": {},
    "torch._tensor_str": {
        "PRINT_OPTS": "rushlight.ops.printing:options",
        "_tensor_str": "rushlight.ops.printing:elements_text",
    },
    "torch.distributed.tensor": _PLACEMENTS,
    "torch.distributed.tensor.placement_types": _PLACEMENTS,
    "torch.fx": {"wrap": lambda fn_or_name: fn_or_name},
    "torch.nn.attention.flex_attention": {"_DEFAULT_SPARSE_BLOCK_SIZE": 128},
    "torch.utils._python_dispatch": {"is_traceable_wrapper_subclass": lambda tensor: False},  # none can be made
}

# The modules that are rushlight's own. The others are made here.
EXTENDED = (
    "torch", "torch.distributed", "torch.distributed.algorithms", "torch.nn.attention", "torch.overrides",
    "torch.utils", "torch.utils.data",
)  # fmt: skip


class _Overloads:
    """`ops.aten` and all below it, which libraries use as keys."""

    def __init__(self, path: str) -> None:
        self.__name__ = path

    def __getattr__(self, name: str) -> _Overloads:
        if name.startswith("__") or self.__name__.count(".") > 3:
            raise AttributeError(name)
        return vars(self).setdefault(name, _Overloads(f"{self.__name__}.{name}"))

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(lacking(self.__name__))


def _refusing(module: str, name: str) -> type:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(lacking(f"{module}.{name}"))

    return type(name, (), {"__new__": refuse, "__module__": module})


def _made(path: str) -> ModuleType:
    def find(name: str) -> Any:
        if name not in _STANDING_IN.get(path, ()):
            raise AttributeError(lacking(f"{path}.{name}"))
        found = _STANDING_IN[path][name]
        return pkgutil.resolve_name(found) if isinstance(found, str) else found

    module = sys.modules[path] = ModuleType(path)
    vars(module).update(__getattr__=find, __path__=[], __spec__=ModuleSpec(path, None, is_package=True))
    return module


def extend(module: ModuleType, path: str) -> None:
    """Add the listed names and submodules to the module whose second name is `path`."""
    for name in _LACKING.get(path, "").split():
        vars(module).setdefault(name, _refusing(path, name))
    for child in {*_LACKING, *_STANDING_IN}.difference(EXTENDED):
        parent, _, name = child.rpartition(".")
        if parent == path and name not in vars(module):
            setattr(module, name, _made(child))
            extend(getattr(module, name), child)
    if path == "torch":
        vars(module.ops).setdefault("aten", _Overloads("torch.ops.aten"))
