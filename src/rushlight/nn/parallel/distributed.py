"""Training one model in many processes, each on its own part of the batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rushlight import ops
from rushlight.core.modes import is_grad_enabled
from rushlight.core.tensor import Tensor
from rushlight.distributed.algorithms import Join, Joinable, JoinHook
from rushlight.distributed.buckets import Reducer, broadcast_together
from rushlight.distributed.collectives import all_gather_into_tensor
from rushlight.distributed.groups import GroupMember, resolve
from rushlight.distributed.objects import all_gather_object
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.sparse import Embedding, EmbeddingBag
from rushlight.nn.parallel.scatter_gather import scatter
from rushlight.nn.parameter import is_lazy
from rushlight.runtime import devices

_MEBIBYTE = 1 << 20


class _Idling(JoinHook):
    """Keeps a model's collectives going on a rank that has run out of inputs."""

    def __init__(self, model: DistributedDataParallel) -> None:
        self.model = model

    def main_hook(self) -> None:
        if self.model._begin_uneven_step(is_busy=False):
            self.model.reducer.stand_in()

    def post_hook(self, is_last_joiner: bool) -> None:
        model = self.model
        (root,) = model._ask_ranks(is_last_joiner)[-1]
        state = [*model._shared(model.module.named_parameters()), *model._buffers_to_share()]
        broadcast_together(state, model.process_group, root)
        model.require_forward_param_sync = True  # the ranks must agree on it again


class DistributedDataParallel(Module, Joinable):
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

    def _buffers_to_share(self) -> dict[Tensor, str]:
        return self._shared(self.module.named_buffers()) if self.broadcast_buffers else {}

    def _ask_ranks(self, is_chosen: bool, *facts: bool) -> list[list[int]]:
        """The number and the facts of each rank that is chosen."""
        own = ops.tensor([is_chosen, self.process_group.rank(), *facts], device=self.join_device)
        all_gather_into_tensor(table := own.new_empty(self.process_group.size(), len(own)), own, self.process_group)
        return [row[1:] for row in table.tolist() if row[0]]

    def _begin_uneven_step(self, is_busy: bool) -> bool:
        """Take the buffers of the last rank that still has inputs, and say whether its step averages gradients."""
        reduces = is_grad_enabled() and self.require_backward_grad_sync
        busy = self._ask_ranks(is_busy, self.require_forward_param_sync, reduces)
        root, shares_buffers, will_reduce = busy[-1]
        if shares_buffers:
            broadcast_together(self._buffers_to_share(), self.process_group, root)
        self.reducer.divisor = self.process_group.size() if self._divides_by_all else len(busy)
        return bool(will_reduce)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            ((inputs, kwargs),) = scatter((inputs, kwargs), self.device_ids)
        self.reducer.divisor = self.process_group.size()
        if self._join is not None:
            Join.notify_join_context(self)
            self._begin_uneven_step(is_busy=True)
        elif self.require_forward_param_sync:
            broadcast_together(self._buffers_to_share(), self.process_group)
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

    def join(
        self, divide_by_initial_world_size: bool = True, enable: bool = True, throw_on_early_termination: bool = False
    ) -> Join:
        """A block in which the ranks may take different numbers of steps. All leave it with the last one's model.

        A rank that has finished adds zeros to the gradients, and without `divide_by_initial_world_size` it does not
        count in their average. It takes no part in `SyncBatchNorm`, which needs `throw_on_early_termination`.
        """
        return Join(
            [self], enable, throw_on_early_termination, divide_by_initial_world_size=divide_by_initial_world_size
        )

    def join_hook(self, **kwargs: Any) -> JoinHook:
        """What a `Join` runs for this model. It reads the keyword `divide_by_initial_world_size`."""
        self._divides_by_all = kwargs.get("divide_by_initial_world_size", True)
        return _Idling(self)

    @property
    def join_device(self) -> Any:
        """The device of the parameters."""
        return self.reducer.parameters[0].device

    @property
    def join_process_group(self) -> Any:
        """`process_group`."""
        return self.process_group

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
        return {name: value for name, value in vars(self).items() if name not in ("process_group", "reducer", "_join")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.process_group = resolve(None, "DistributedDataParallel")
        self._make_reducer()
