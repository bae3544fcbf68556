"""Averaging gradients over the ranks, a bucket at a time, while backward computes the rest."""

from __future__ import annotations

import functools
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rushlight import ops
from rushlight.core.modes import no_grad, thread
from rushlight.core.tensor import Tensor
from rushlight.distributed.collectives import all_reduce, broadcast
from rushlight.distributed.objects import broadcast_object_list
from rushlight.distributed.process_group import ProcessGroup
from rushlight.distributed.schedules import ReduceOp
from rushlight.futures import Future

_BROADCAST_BYTES = 1 << 24


def _runs(tensors: Iterable[Tensor], limits: Sequence[float]) -> list[list[Tensor]]:
    """Tensors of one kind, in order, until their bytes reach a limit. The last limit serves for all further runs."""
    runs: list[list[Tensor]] = []
    filling: dict[Any, tuple[list[Tensor], int]] = {}
    for tensor in tensors:
        run, nbytes = filling.pop(kind := (tensor.dtype, tensor.device), ([], 0))
        run.append(tensor)
        if nbytes + tensor.nbytes >= limits[min(len(runs), len(limits) - 1)]:
            runs.append(run)
        else:
            filling[kind] = run, nbytes + tensor.nbytes
    return runs + [run for run, _ in filling.values()]


def broadcast_together(tensors: Iterable[Tensor], group: ProcessGroup, root: int = 0) -> None:
    """Give every rank the values that `root` has, in few messages."""
    for run in _runs([each.data for each in tensors], [_BROADCAST_BYTES]):
        joined = ops.cat([each.reshape(-1) for each in run])
        broadcast(joined, group=group, group_src=root)
        if group.rank() != root:
            for each, part in zip(run, joined.split([each.numel() for each in run])):
                each.copy_(part.view(each.shape))


class GradBucket:
    """The gradients of some parameters in one flat tensor, as a communication hook gets them."""

    def __init__(self, parameters: list[Tensor], index: int, is_last: bool) -> None:
        self._parameters, self._index, self._is_last = parameters, index, is_last
        self._renew()

    def _renew(self) -> None:
        self._buffer = self._own = self._parameters[0].new_zeros(sum(each.numel() for each in self._parameters))
        self._views = self._cut(self._own)

    def _cut(self, flat: Tensor) -> list[Tensor]:
        """Each part has its parameter's memory order, as a gradient does."""
        parts = flat.split([each.numel() for each in self._parameters])
        return [
            part.as_strided(each.shape, each.stride()) if each._layout.dense else part.view(each.shape)
            for part, each in zip(parts, self._parameters)
        ]

    def index(self) -> int:
        """The bucket's number, in the order of sending."""
        return self._index

    def is_last(self) -> bool:
        """Whether no bucket is sent after this one."""
        return self._is_last

    def buffer(self) -> Tensor:
        """This rank's gradients, flat and not yet divided by the number of ranks."""
        return self._buffer

    def set_buffer(self, buffer: Tensor) -> None:
        """Replace what `buffer()` gives, for the rest of this pass."""
        self._buffer = buffer

    def gradients(self) -> list[Tensor]:
        """The buffer's part for each parameter."""
        return self._cut(self._buffer)

    def parameters(self) -> list[Tensor]:
        """The parameters whose gradients these are."""
        return list(self._parameters)


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(each)
    elif hasattr(value, "__dataclass_fields__"):
        yield from _tensors_in([getattr(value, name, None) for name in value.__dataclass_fields__])


def _notify(reducer: weakref.ref[Reducer], number: int, *gradients: Any) -> None:
    if (alive := reducer()) is not None:
        alive._on_gradient(alive.parameters[number])


class Reducer:
    """Every rank sends its buckets in one order: at first the parameters' reversed, then as rank 0 saw them finish."""

    def __init__(
        self, names: dict[Tensor, str], sparse: set[Tensor], group: ProcessGroup, limits: Sequence[float],
        allows_unused: bool, is_static: bool, as_views: bool,
    ) -> None:  # fmt: skip
        self.names, self.sparse, self.group, self.limits = names, sparse, group, limits
        self.allows_unused, self.is_static, self.as_views = allows_unused or is_static, is_static, as_views
        self.hook: Callable[[GradBucket], Future[Tensor]] | None = None
        self.is_armed = self._has_learnt = False
        self.divisor = group.size()
        self._pass: Any = None
        self._used: set[Tensor] = set()  # since the last reduction, so also under `no_sync`
        self._expected = Counter(list(names))  # reentrant checkpoints add to a shared parameter's gradient repeatedly
        self._arrivals: Counter[Tensor] = Counter()
        self._sent: list[Future[Any]] = []
        self._arrange(reversed(names))
        self.parameters = list(names)
        for number, parameter in enumerate(names):
            # On the node, so that it comes after the user's hooks on the tensor, which may change the gradient.
            parameter._accumulator.register_hook(functools.partial(_notify, weakref.ref(self), number))

    def _arrange(self, order: Iterable[Tensor]) -> None:
        runs = _runs([each for each in order if each not in self.sparse], self.limits)
        self.buckets = [GradBucket(run, index, index + 1 == len(runs)) for index, run in enumerate(runs)]
        self._bucket_of = {parameter: index for index, run in enumerate(runs) for parameter in run}

    def watch(self, output: Any) -> None:
        """Reduce in the next backward pass, and in any later one that goes through this output."""
        self.is_armed = True
        for tensor in _tensors_in(output):
            if tensor.grad_fn is not None:
                tensor.register_hook(self._on_output)

    def _on_output(self, gradient: Tensor) -> None:
        if thread.backward_pass.accumulates:
            self.is_armed = True
            if self.allows_unused and thread.backward_pass.wanted is None:  # this rank may reach no parameter at all
                self._enter_pass()

    def _enter_pass(self) -> None:
        outermost = thread.backward_pass
        while outermost.outer is not None:
            outermost = outermost.outer
        if self._pass is None or self._pass() is not outermost:
            for future in self._sent:  # of a pass that raised
                future.wait()
            self._pass, self._sent, self._arrivals = weakref.ref(outermost), [], Counter()
            self._awaited = [sum(self._expected[each] for each in bucket._parameters) for bucket in self.buckets]
            outermost.callbacks.append(self._finish)

    def _on_gradient(self, parameter: Tensor) -> None:
        self._used.add(parameter)
        if not self.is_armed:
            return
        self._enter_pass()
        self._arrivals[parameter] += 1
        if (index := self._bucket_of.get(parameter)) is None or (self.is_static and not self._has_learnt):
            return
        if index < len(self._sent):
            raise RuntimeError(
                f"DistributedDataParallel: the gradient of {self.names[parameter]} changed after it was sent. "
                + (
                    "With static_graph=True, every step must use the parameters as the first did"
                    if self.is_static
                    else "If reentrant checkpoints share it, pass use_reentrant=False or static_graph=True"
                )
            )
        self._awaited[index] -= self._arrivals[parameter] <= self._expected[parameter]
        while len(self._sent) < len(self.buckets) and not self._awaited[len(self._sent)]:
            self._send(self.buckets[len(self._sent)])

    @no_grad()
    def _send(self, bucket: GradBucket, is_idle: bool = False) -> None:
        for parameter, view in zip(bucket._parameters, bucket._views):
            if is_idle or (gradient := parameter.grad) is None:
                view.zero_()
                continue
            if gradient.is_sparse:
                raise RuntimeError(
                    f"DistributedDataParallel: {self.names[parameter]} has a sparse gradient, but is not the weight of "
                    "a sparse Embedding or EmbeddingBag"
                )
            ops.div(gradient, 1 if self.hook else self.divisor, out=view)
        bucket.set_buffer(bucket._own)
        future = (
            self.hook(bucket) if self.hook else all_reduce(bucket._own, group=self.group, async_op=True).get_future()
        )
        if not isinstance(future, Future):
            raise TypeError(f"a communication hook must return a Future, but gave {type(future).__name__}")
        self._sent.append(future)

    @no_grad()
    def _finish(self) -> None:
        if not self.allows_unused and (unused := [name for each, name in self.names.items() if each not in self._used]):
            raise RuntimeError(
                f"DistributedDataParallel: on rank {self.group.rank()}, backward gave no gradient to "
                f"{', '.join(unused)}. If that is intended, pass find_unused_parameters=True"
            )
        for bucket in self.buckets[len(self._sent) :]:
            self._send(bucket)
        used = self._used_anywhere() if self.allows_unused else self._used
        for bucket, future in zip(self.buckets, self._sent):
            self._hand_back(bucket, future.wait(), used)
        for parameter in self.names:
            if parameter in self.sparse and parameter in used:
                self._average_sparse(parameter)
        if not self._has_learnt:
            self._learn()
        self.is_armed, self._pass, self._sent, self._used = False, None, [], set()

    @no_grad()
    def stand_in(self) -> None:
        """Send zeros in a pass that only other ranks make. This rank's gradients stay as they are."""
        self._used = set()
        for bucket in self.buckets:
            if self.as_views:  # the gradients keep the memory that they view
                bucket._renew()
            self._send(bucket, is_idle=True)
        used = self._used_anywhere() if self.allows_unused else set(self.names)
        for future in self._sent:
            future.wait()
        for parameter in self.names:
            if parameter in self.sparse and parameter in used:
                all_reduce(ops.zeros_like(parameter).to_sparse(1), group=self.group)
        if not self._has_learnt:
            self._arrivals = self._expected.copy()
            self._learn()
        self._sent = []

    def _used_anywhere(self) -> set[Tensor]:
        flags = ops.tensor([each in self._used for each in self.names], device="cpu")
        all_reduce(flags, ReduceOp.BOR, self.group)
        return {each for each, flag in zip(self.names, flags.tolist()) if flag}

    def _hand_back(self, bucket: GradBucket, result: Any, used: set[Tensor]) -> None:
        result = result if isinstance(result, Tensor) else result[0]
        if result is not bucket._own:
            bucket._own.copy_(result.reshape(bucket._own.shape))
        for parameter, view in zip(bucket._parameters, bucket._views):
            if parameter not in used:
                continue
            if self.as_views:
                parameter.grad = view.detach()
            elif parameter.grad is None:
                parameter.grad = view.clone()
            else:
                parameter.grad.copy_(view)

    def _average_sparse(self, parameter: Tensor) -> None:
        gradient = parameter.grad if parameter.grad is not None else ops.zeros_like(parameter).to_sparse(1)
        all_reduce(share := gradient / self.divisor, group=self.group)
        parameter.grad = share

    def _learn(self) -> None:
        """Parameters that rank 0 did not use go last, where they hold no other bucket up."""
        parameters = self.parameters
        numbers = {parameter: number for number, parameter in enumerate(parameters)}
        order = [numbers[each] for each in dict.fromkeys([*self._arrivals, *parameters])]
        broadcast_object_list(order, group=self.group, group_src=0)
        self._arrange(parameters[number] for number in order)
        self._has_learnt, self._expected = True, self._arrivals if self.is_static else self._expected
