"""From the user's tensors to the flat memory that is sent and received, and back."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from rushlight.core.primitive import check_writable
from rushlight.core.tensor import Tensor
from rushlight.distributed.groups import is_outsider, resolve
from rushlight.distributed.process_group import ProcessGroup
from rushlight.distributed.work import Rounds, Work
from rushlight.graph.tracer import is_tracing
from rushlight.ops import strided

Function = TypeVar("Function", bound=Callable[..., Any])


def for_members(function: Function) -> Function:
    """On a rank that is not in the `group` argument, the function only warns."""
    position = list(inspect.signature(function).parameters).index("group")

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_outsider(args[position] if position < len(args) else kwargs.get("group")):
            return warnings.warn(f"{function.__name__} does nothing on a rank that is not in the group", stacklevel=2)
        return function(*args, **kwargs)

    return call  # type: ignore[return-value]


class Call:
    """One call's tensors. Transfers are outside autograd, like writes through `Tensor.data`.

    A collective's tensors stay on their GPU if the group has NCCL. Otherwise they travel through the host.
    """

    def __init__(self, name: str, group: ProcessGroup | None, is_collective: bool = True) -> None:
        self.name, self.group = name, resolve(group, name)
        self._stays_on_gpu = is_collective and "nccl" in self.group.name()
        self._used: list[Tensor] = []
        self.nccl: Any = None
        self.dtype: Any = None
        self.results: list[Tensor] = []
        self._copies: list[tuple[Tensor, Tensor]] = []
        if is_tracing():
            raise RuntimeError(f"{name}: communication cannot be traced")

    def source(self, tensor: Any, is_result: bool = False) -> Tensor:
        """The elements of a tensor that is read."""
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{self.name}: expected a Tensor, but got {type(tensor).__name__}")
        if tensor.is_meta or tensor.layout is not strided or tensor.is_quantized:
            raise RuntimeError(f"{self.name}: needs a dense, unquantized tensor on the CPU or a GPU")
        if self.dtype not in (None, tensor.dtype):
            raise ValueError(f"{self.name}: the tensors must have one dtype, but got {self.dtype} and {tensor.dtype}")
        self.dtype = tensor.dtype
        if is_result:
            self.results.append(tensor)
        flat = (tensor.data if self._stays_on_gpu else tensor.data.cpu()).contiguous().view(-1)
        if self._used and flat.device is not self._used[0].device:
            raise ValueError(f"{self.name}: the tensors are on two devices, {self._used[0].device} and {flat.device}")
        if flat.is_cuda:
            self.nccl = self.group._nccl_line(flat.device)
        self._used.append(flat)
        return flat

    def target(self, tensor: Any) -> Tensor:
        """The elements of a tensor that is written."""
        flat = self.source(tensor, is_result=True)
        check_writable(tensor)
        if tensor._layout.repeats:
            raise RuntimeError(f"{self.name}: elements of the written-to tensor share memory: clone() it first")
        if flat._storage is not tensor._storage:
            self._copies.append((tensor.data, flat.view(tensor.shape)))
        return flat

    def one_per_rank(self, argument: str, given: Any) -> list[Any]:
        if not isinstance(given, list | tuple) or len(given) != self.group.size():
            raise ValueError(f"{self.name}: {argument} must be a list of {self.group.size()}, one for each rank")
        return list(given)

    def at_root(self, root: int, argument: str, given: Any) -> list[Any]:
        if self.group.rank() == root:
            return self.one_per_rank(argument, given)
        if given:
            raise ValueError(f"{self.name}: only rank {self.group._ranks[root]} may pass {argument}")
        return []

    def check_size(self, argument: str, tensor: Tensor, wanted: int) -> None:
        if tensor.numel() != wanted:
            raise RuntimeError(f"{self.name}: {argument} must have {wanted} elements, but has {tensor.numel()}")

    def finishing(self, rounds: Rounds) -> Rounds:
        yield from rounds
        for tensor, staged in self._copies:
            tensor.copy_(staged)
        return self.results

    def run(self, rounds: Rounds, async_op: bool, *agreed: object, timeout: timedelta | None = None) -> Work | None:
        rounds = self.finishing(rounds)
        if self.nccl is not None:
            work = self.nccl.run(rounds, self._used, self.results)
            if not async_op:
                work.wait()
        else:
            work = self.group._collective(self.name, rounds, async_op, self.dtype, *agreed, timeout=timeout)
        return work if async_op else None
