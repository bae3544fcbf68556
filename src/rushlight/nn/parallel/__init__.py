"""Wrappers that spread a batch over processes, or over the GPUs of one."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from rushlight.nn.parallel.data_parallel import DataParallel, data_parallel
from rushlight.nn.parallel.replicas import parallel_apply, replicate
from rushlight.nn.parallel.scatter_gather import gather, scatter

__all__ = [
    "DataParallel", "DistributedDataParallel", "data_parallel", "gather", "parallel_apply", "replicate", "scatter",
]  # fmt: skip

if TYPE_CHECKING:
    from rushlight.nn.parallel.distributed import DistributedDataParallel
else:

    def __getattr__(name):
        """`import rushlight.nn` need not pay for all of `rushlight.distributed`."""
        if name not in ("DistributedDataParallel", "distributed"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.distributed")
        return getattr(module, name, module)
