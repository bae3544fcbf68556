"""Training one model in many processes, each on its own part of the batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from rushlight.core.modes import is_grad_enabled
from rushlight.core.tensor import Tensor
from rushlight.distributed.buckets import Reducer, broadcast_together
from rushlight.distributed.groups import GroupMember, resolve
from rushlight.distributed.objects import all_gather_object
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.sparse import Embedding, EmbeddingBag
from rushlight.nn.parallel.scatter_gather import scatter
from rushlight.nn.parameter import is_lazy
from rushlight.runtime import devices

_MEBIBYTE = 1 << 20


class DistributedDataParallel(Module):
    """Holds a model as `module`, and makes `backward` average its gradients over a process group.

    Every rank starts from rank 0's parameters, and with `broadcast_buffers` takes its buffers before each step.
    Gradients are sent in buckets of `bucket_cap_mb` MiB (by default 1, then 25) while backward goes on.

    `find_unused_parameters` lets a step leave parameters out. `static_graph` does too, and lets reentrant checkpoints
    share them, if each step uses them as the first did. `gradient_as_bucket_view` saves a copy of the gradients.
    """

    def __init__(
        self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None, dim: int = 0,
        broadcast_buffers: bool | None = None, init_sync: bool = True, process_group: Any = None,
        bucket_cap_mb: float | None = None, find_unused_parameters: bool = False, check_reduction: bool = False,
        gradient_as_bucket_view: bool = False, static_graph: bool = False, *,
        bucket_cap_mb_list: Sequence[float] | None = None, forward_sync_buffers: bool | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        is_on_gpu = any(each.is_cuda for each in module.parameters())
        if len(device_ids or ()) > 1:
            raise ValueError("DistributedDataParallel: device_ids can only be None or contain a single element")
        if not is_on_gpu and (device_ids or output_device is not None):
            raise ValueError(
                "DistributedDataParallel: device_ids and output_device must be None for a model on the CPU"
            )
        self.module, self.process_group = module, resolve(process_group, "DistributedDataParallel")
        self.device_ids = [devices.resolve(device_ids[0]).index] if device_ids else None
        self.output_device = self.device_ids[0] if self.device_ids and output_device is None else output_device
        self.dim, self.check_reduction = dim, check_reduction
        self.broadcast_buffers = (
            broadcast_buffers is not False if forward_sync_buffers is None else forward_sync_buffers
        )
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.gradient_as_bucket_view = gradient_as_bucket_view
        self.parameters_to_ignore = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        limits = bucket_cap_mb_list or ([1, 25] if bucket_cap_mb is None else [bucket_cap_mb])
        self._bucket_limits = [each * _MEBIBYTE for each in limits]
        parameters = self._shared(module.named_parameters())
        if any(map(is_lazy, parameters)):
            raise RuntimeError("DistributedDataParallel: run the module once first, to initialise its lazy parameters")
        if not any(each.requires_grad for each in parameters):
            raise RuntimeError("DistributedDataParallel is not needed: no parameter of the module requires a gradient")
        if init_sync:
            self._check_alike(parameters)
            buffers = self._shared(module.named_buffers()) if broadcast_buffers is not False else {}
            broadcast_together([*parameters, *buffers], self.process_group)
        self._make_reducer()

    def _shared(self, named: Iterator[tuple[str, Any]]) -> dict[Tensor, str]:
        return {tensor: name for name, tensor in named if name not in self.parameters_to_ignore}

    def _check_alike(self, parameters: dict[Tensor, str]) -> None:
        own = [
            f"{each.dtype} {list(each.shape)}, strides {each.stride()}{'' if each.requires_grad else ', frozen'}"
            for each in parameters
        ]
        all_gather_object(described := [own] * self.process_group.size(), own, self.process_group)
        for rank, theirs in enumerate(described):
            if theirs != own:
                differing = (each for each in zip(parameters.values(), own, theirs) if each[1] != each[2])
                name, here, there = next(differing, ("the number of parameters", len(own), len(theirs)))
                raise RuntimeError(
                    f"DistributedDataParallel needs the same model on every rank, but {name} is {here} on rank "
                    f"{self.process_group.rank()} and {there} on rank {rank}"
                )

    def _make_reducer(self) -> None:
        names = {
            each: name for each, name in self._shared(self.module.named_parameters()).items() if each.requires_grad
        }
        tables = [each for each in self.module.modules() if isinstance(each, Embedding | EmbeddingBag)]
        sparse: set[Tensor] = {each.weight for each in tables if each.sparse}
        options = self.find_unused_parameters, self.static_graph, self.gradient_as_bucket_view
        self.reducer = Reducer(names, sparse, self.process_group, self._bucket_limits, *options)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            ((inputs, kwargs),) = scatter((inputs, kwargs), self.device_ids)
        if self.broadcast_buffers and self.require_forward_param_sync:
            broadcast_together(self._shared(self.module.named_buffers()), self.process_group)
        output = self.module(*inputs, **kwargs)
        self.require_forward_param_sync = is_grad_enabled() and self.require_backward_grad_sync
        if self.require_forward_param_sync:
            self.reducer.watch(output)
        elif is_grad_enabled():
            self.reducer.is_armed = False
        return output

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Steps whose forward pass is in this block only add to this rank's gradients. The next averages the sum."""
        outer, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = outer

    def register_comm_hook(self, state: Any, hook: Callable[[Any, Any], Any]) -> None:
        """Call `hook(state, bucket)` in place of averaging a `GradBucket`. It returns a `Future` of the new buffer."""
        if not callable(hook):
            raise TypeError(f"register_comm_hook: the hook must be callable, but got {type(hook).__name__}")
        if self.reducer.hook is not None or self.reducer.sparse:
            raise RuntimeError("register_comm_hook: a model takes only one hook, and none if it has sparse gradients")
        self.reducer.hook = functools.partial(hook, state)

    def join(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not supported: every rank must take the same number of steps."""
        raise NotImplementedError(
            "DistributedDataParallel.join is not supported: DistributedSampler evens out the steps"
        )

    def _set_static_graph(self) -> None:
        self.static_graph = self.reducer.is_static = self.reducer.allows_unused = True

    @staticmethod
    def _set_params_and_buffers_to_ignore_for_model(
        module: Module, params_and_buffers_to_ignore: Sequence[str]
    ) -> None:
        vars(module)["_ddp_params_and_buffers_to_ignore"] = params_and_buffers_to_ignore

    def __getstate__(self) -> dict[str, Any]:
        if self.process_group is not GroupMember.WORLD:
            raise RuntimeError("DistributedDataParallel can be copied or saved only with the default process group")
        return {name: value for name, value in vars(self).items() if name not in ("process_group", "reducer")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.process_group = resolve(None, "DistributedDataParallel")
        self._make_reducer()
