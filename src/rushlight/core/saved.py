"""Tensors kept for the backward pass, and the checks on writes that keep them honest."""

from __future__ import annotations

import weakref

from rushlight.core.modes import no_grad, thread
from rushlight.core.nodes import AccumulateGrad, Node, WriteThroughView
from rushlight.core.tensor import UNTRACKED, Tensor

FREED = (
    "Trying to backward through the graph a second time, after its saved tensors were freed. "
    "Pass retain_graph=True to the first backward() or grad()."
)


class Saved:
    """A tensor and the version it had. A node's own result is kept without its history, which would be a cycle."""

    __slots__ = ("layout", "result_number", "tensor", "version")

    def __init__(self, tensor: Tensor, result_number: int | None = None) -> None:
        self.tensor = tensor if result_number is None else tensor.detach()
        self.layout, self.version, self.result_number = tensor._layout, tensor._counter.version, result_number

    def unpack(self, node: Node) -> Tensor:
        tensor = self.tensor
        if tensor._counter.version != self.version:
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an inplace operation: "
                f"the {tensor.dtype} tensor of shape {list(tensor.shape)} that {node.name()} saved is at version "
                f"{tensor._counter.version}; expected version {self.version} instead"
            )
        # Assigning to `.data` counts as no write, but backward's kernels rely on the sizes that forward checked.
        if tensor._layout is not self.layout and (tensor.shape, tensor.dtype) != (self.layout.shape, self.layout.dtype):
            raise RuntimeError(
                f"the {self.layout.dtype} tensor of shape {list(self.layout.shape)} that {node.name()} saved has "
                f"become a {tensor.dtype} tensor of shape {list(tensor.shape)}"
            )
        if self.result_number is not None and thread.records_gradients:
            tensor = tensor.detach()
            tensor._node, tensor._result_number = node, self.result_number
        return tensor


class Packed:
    """`Saved` under `saved_tensors_hooks`: it holds what the user's hook returned, and not the tensor's memory."""

    def __init__(self, tensor: Tensor, result_number: int | None = None) -> None:
        pack, self.restore = thread.saving_hooks  # type: ignore[misc]
        self.counter, self.version = weakref.ref(tensor._counter), tensor._counter.version
        self.edge, self.result_number = tensor._edge() if result_number is None else None, result_number
        self.layout = tensor._layout
        with no_grad():
            self.packed = pack(tensor if result_number is None else tensor.detach())
        if tensor._counter.version != self.version:
            raise RuntimeError("a saved tensor pack hook is modifying its input in place")

    def unpack(self, node: Node) -> Tensor:
        restored = self.restore(self.packed)
        if not isinstance(restored, Tensor):
            raise TypeError(f"the output of a saved tensor unpack hook must be a Tensor, not {type(restored).__name__}")
        saved = Saved(restored.detach(), self.result_number)
        saved.layout = self.layout
        if restored._counter is self.counter():  # a copy, on the other hand, is safe from later writes
            saved.version = self.version
        if self.edge is not None:
            saved.tensor._node, saved.tensor._result_number = self.edge
        return saved.unpack(node)


def check_recordable_write(target: Tensor) -> None:
    """Refuse a write whose history could not be kept."""
    if isinstance(target._node, AccumulateGrad):
        raise RuntimeError("a leaf Variable that requires grad is being used in an in-place operation.")
    if target._base is not None:
        if isinstance(target._base._node, AccumulateGrad):
            raise RuntimeError("a view of a leaf Variable that requires grad is being used in an in-place operation.")
        if target._base_node is UNTRACKED:
            raise RuntimeError(
                "a view that was created in no_grad mode, or returned by a custom Function, is being modified inplace "
                "with grad mode enabled: clone it first"
            )
        start = target._offset - target._base._offset
        if target._layout.numel and not 0 <= start <= target._base._layout.nbytes - target._layout.nbytes:
            raise RuntimeError("cannot record a write through a view that reaches outside the tensor it was made from")
        if target._base._layout.repeats:
            raise RuntimeError("cannot record a write through a view of a tensor whose elements share memory")


def note_write(target: Tensor) -> None:
    target._storage.writes += 1
    target._counter.version += 1


def record_write(target: Tensor, node: Node, number: int = 0) -> None:
    """Make `node` the history of what `target` now holds. Other views of its base catch up when next used."""
    base = target._base
    if base is None or base._storage is not target._storage:
        target._set_history(node, number)
    else:
        base._set_history(WriteThroughView(base, target, (node, number)), 0)
