"""Wrappers that spread a batch over processes, or over accelerators: with none of those, the module is just called."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rushlight.nn.modules.module import Module

__all__ = ["DataParallel", "DistributedDataParallel", "data_parallel"]

if TYPE_CHECKING:
    from rushlight.nn.parallel.distributed import DistributedDataParallel
else:

    def __getattr__(name):  # on first use, so that `import rushlight.nn` does not pay for `distributed`
        if name not in ("distributed", "DistributedDataParallel"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.distributed")
        return module if name == "distributed" else module.DistributedDataParallel


class DataParallel(Module):
    """Holds a model as `module`, which also prefixes its state-dict keys, and runs the whole batch on the CPU."""

    def __init__(
        self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module, self.dim, self.output_device = module, dim, output_device
        self.device_ids: list[Any] = []  # those of the requested accelerators that exist

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: Sequence[Any] | None = None,
    output_device: Any = None,
    dim: int = 0,
    module_kwargs: dict[str, Any] | None = None,
) -> Any:
    """One call of `DataParallel`."""
    arguments = () if inputs is None else inputs if isinstance(inputs, tuple) else (inputs,)
    return DataParallel(module, device_ids, output_device, dim)(*arguments, **module_kwargs or {})
