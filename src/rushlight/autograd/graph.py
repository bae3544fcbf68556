"""Ways into the backward graph: its nodes and edges, and what it saves."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rushlight import ops
from rushlight.core.engine import GradientEdge
from rushlight.core.hooks import RemovableHandle
from rushlight.core.modes import thread
from rushlight.core.nodes import Node
from rushlight.core.saved import note_write
from rushlight.core.tensor import Tensor

__all__ = [
    "GradientEdge", "Node", "allow_mutation_on_saved_tensors", "get_gradient_edge", "increment_version",
    "register_multi_grad_hook", "save_on_cpu", "saved_tensors_hooks",
]  # fmt: skip


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    """Where the tensor's gradient goes."""
    return GradientEdge(*tensor._required_edge("get the gradient edge of"))


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tell autograd of a write that it could not see, such as one through a raw pointer."""
    for each in [tensor] if isinstance(tensor, Tensor) else tensor:
        note_write(each)


class saved_tensors_hooks:
    """In this block, backward keeps `pack_hook(tensor)` for each tensor it needs, and reads `unpack_hook(kept)`."""

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook, self._outer = pack_hook, unpack_hook, list[Any]()

    def __enter__(self) -> None:
        self._outer.append(thread.saving_hooks)
        thread.saving_hooks = self.pack_hook, self.unpack_hook

    def __exit__(self, *exception: object) -> None:
        thread.saving_hooks = self._outer.pop()


class save_on_cpu(saved_tensors_hooks):
    """Keep saved tensors in host memory until backward. With `pin_memory`, backward does not wait for their return."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        def pack(tensor: Tensor) -> tuple[Any, Tensor]:
            if pin_memory and tensor.is_cuda and tensor.layout is ops.strided:
                return tensor.device, ops.empty_like(tensor, device="cpu", pin_memory=True).copy_(tensor)
            return tensor.device, tensor.cpu()

        super().__init__(pack, lambda kept: kept[1].to(kept[0], non_blocking=pin_memory))


@contextmanager
def allow_mutation_on_saved_tensors() -> Iterator[None]:
    """Save copies in this block, so that later writes do not disturb backward."""
    with saved_tensors_hooks(lambda tensor: tensor.clone(), lambda copy: copy):
        yield


class _Handles(RemovableHandle):
    def __init__(self, handles: Sequence[RemovableHandle]) -> None:
        self.handles = handles

    def remove(self) -> None:
        for handle in self.handles:
            handle.remove()


def register_multi_grad_hook(
    tensors: Sequence[Tensor], fn: Callable[[Any], None], *, mode: str = "all"
) -> RemovableHandle:
    """Call `fn` once in each backward pass that reaches any of the tensors.

    With mode "all" it gets all their gradients, with None for those not reached. With "any" it gets the first.
    """
    if mode not in ("all", "any"):
        raise ValueError(f"register_multi_grad_hook: mode must be 'all' or 'any', but got {mode!r}")
    tensors = [each for each in tensors if mode == "all" or each.requires_grad]
    # The nodes hold these hooks, so the hooks hold the nodes weakly.
    places = [(weakref.ref(node), number) for node, number in map(get_gradient_edge, tensors)]
    arrivals: weakref.WeakKeyDictionary[Any, dict[int, Tensor]] = weakref.WeakKeyDictionary()

    def arrive(position: int, gradient: Tensor) -> None:
        walk = thread.backward_pass
        arrived = arrivals.setdefault(walk, {})
        arrived[position] = gradient
        if mode == "any":
            if len(arrived) == 1:
                fn(gradient)
        elif len(arrived) == sum(walk.reaches((node(), number)) for node, number in places):
            fn([arrived.get(each) for each in range(len(places))])

    return _Handles([each.register_hook(functools.partial(arrive, number)) for number, each in enumerate(tensors)])
