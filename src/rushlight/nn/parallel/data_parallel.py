"""Running copies of a module on parts of a batch, on several GPUs of one process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.nn.modules.module import Module
from rushlight.nn.parallel.replicas import parallel_apply, replicate
from rushlight.nn.parallel.scatter_gather import gather, scatter_kwargs
from rushlight.runtime import devices
from rushlight.runtime.cuda import driver


class DataParallel(Module):
    """Holds a model as `module`, cuts each batch along `dim` among GPUs, and joins the results on `output_device`.

    The model lives on the first of `device_ids`, by default all GPUs, and is copied to the others on every call. So
    only what the first copy does to its buffers lasts. With no GPU, the model is just called.
    """

    def __init__(
        self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module, self.dim, self.output_device = module, dim, output_device
        wanted = range(driver.count()) if device_ids is None or not driver.count() else device_ids
        self.device_ids: list[Any] = [devices.resolve(each).index for each in wanted]
        if self.device_ids and output_device is None:
            self.output_device = self.device_ids[0]
        if len(self.device_ids) == 1:
            module.to(self.device_ids[0])

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if not self.device_ids:
            return self.module(*inputs, **kwargs)
        home = devices.resolve(self.device_ids[0])
        for each in (*self.module.parameters(), *self.module.buffers()):
            if each.device is not home:
                raise RuntimeError(
                    f"module must have its parameters and buffers on device {home} (device_ids[0]) but found one of "
                    f"them on device: {each.device}"
                )
        parts, keywords = scatter_kwargs(inputs, kwargs, self.device_ids, self.dim)
        if len(self.device_ids) == 1:
            return self.module(*parts[0], **keywords[0])
        used = self.device_ids[: len(parts)]
        return gather(parallel_apply(replicate(self.module, used), parts, keywords, used), self.output_device, self.dim)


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
