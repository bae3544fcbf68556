"""The nodes of the backward graph."""

from __future__ import annotations

import functools
import itertools
import math
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from rushlight.core.hooks import RemovableHandle, register
from rushlight.core.modes import thread
from rushlight.runtime.layouts import Layout, NotStridedError

if TYPE_CHECKING:
    from rushlight.core.tensor import Tensor

# Where a tensor came from: a node, and which of its results.
Edge: TypeAlias = "tuple[Node, int]"
Gradients: TypeAlias = "Sequence[Tensor | None]"

next_sequence = itertools.count().__next__


class NodeHooks:
    """What users have attached to a node, or to the tensors it made (by result number)."""

    def __init__(self) -> None:
        self.on_results: dict[int, dict[int, Callable[..., Any]]] = {}
        self.retained: dict[int, weakref.ref[Tensor]] = {}
        self.before: dict[int, Callable[..., Any]] = {}
        self.after: dict[int, Callable[..., Any]] = {}
        self.after_accumulating: dict[int, Callable[..., Any]] = {}


class Node:
    """A step of the backward pass; a tensor's `grad_fn`.

    Users keep their own attributes on the nodes of custom functions, so every field here is private.
    """

    _edges: Sequence[Edge | None] = ()
    _layouts: Sequence[Layout | None]  # of the results, which their gradients must match
    _sequence: float  # later nodes run first
    _hooks: NodeHooks | None = None
    _tape: Any = ...  # that records this node's backward; None runs it eagerly, and `...` as the node before it

    def _backward(self, gradients: list[Tensor | None], needs: Sequence[bool]) -> Gradients:
        """Gradients for the edges that `needs` marks, from those of the results, which may be None."""
        raise NotImplementedError

    def _release(self) -> None:
        """Free what was saved for `_backward`."""

    def _own_hooks(self) -> NodeHooks:
        if self._hooks is None:
            self._hooks = NodeHooks()
        return self._hooks

    def name(self) -> str:
        """The name of the backward step, such as `MulBackward0`."""
        return type(self).__name__

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self):#x}>"

    @functools.cached_property
    def metadata(self) -> dict[Any, Any]:
        """Notes that users and tools keep on this node."""
        return {}

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """The node and result number that each input came from."""
        return tuple(self._edges[position] or (None, 0) for position in self._tensor_positions())

    def _tensor_positions(self) -> Sequence[int]:
        return range(len(self._edges))

    def register_prehook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(grad_outputs)` before this node runs. It may return replacements."""
        return register(self._own_hooks().before, hook)

    def register_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(grad_inputs, grad_outputs)` after this node runs. It may return new `grad_inputs`."""
        return register(self._own_hooks().after, hook)


class AccumulateGrad(Node):
    """The node of a leaf, which adds to its `.grad`. It runs as soon as its gradient is complete."""

    _sequence = math.inf

    def __init__(self, leaf: Tensor) -> None:
        self._leaf, self._layouts = weakref.ref(leaf), (leaf._layout,)
        self._lock = threading.RLock()  # several threads may run backward into one leaf

    @property
    def variable(self) -> Tensor | None:
        return self._leaf()

    def _backward(self, gradients: list[Tensor | None], needs: Sequence[bool]) -> Gradients:
        leaf = self._leaf()
        if leaf is None or leaf._node is not self or gradients[0] is None:
            return ()
        with self._lock:
            try:
                if leaf._grad is None:
                    leaf._grad = _owned(gradients, leaf._layout)
                elif thread.records_gradients:
                    leaf._grad = leaf._grad + gradients[0]
                else:
                    leaf._grad.add_(gradients[0])
            except NotStridedError:  # the leaf or a gradient is sparse
                leaf._grad = gradients[0].clone() if leaf._grad is None else leaf._grad + gradients[0]
        for hook in list(self._hooks.after_accumulating.values()) if self._hooks else ():
            hook(leaf)
        return ()


def _owned(gradients: list[Any], leaf: Layout) -> Tensor:
    """The gradient in the leaf's memory order, in memory that nothing else uses: its own if that will do."""
    wanted = leaf if leaf.dense else leaf.new(leaf.shape)
    if not thread.records_gradients:
        gradient = gradients[0] = gradients[0].detach()
        layout, gradient._counter = gradient._layout, gradient._storage
        in_order = layout.strides == wanted.strides or (layout.contiguous and wanted.contiguous)
        # Three references are the new alias's two and this call's. Any other holder of the memory adds to them.
        if in_order and sys.getrefcount(gradient._storage) == 3 and not gradient._storage.exposed:
            return gradient
    return gradients[0]._converted(wanted)


class WriteThroughView(Node):
    """The history of a tensor after part of it was overwritten through a view. Edges: the old whole, the new part."""

    def __init__(self, base: Tensor, view: Tensor, written: Edge) -> None:
        self._edges = (None if base._node is None else (base._node, base._result_number), written)
        self._layouts, self._sequence = (base._layout,), next_sequence()
        self._part = view._layout, view._offset - base._offset

    def name(self) -> str:
        return "CopySlices"

    def _backward(self, gradients: list[Any], needs: Sequence[bool]) -> Gradients:
        layout: Any = self._layouts[0]
        whole = gradients[0]
        if needs[0] or whole._layout.strides != layout.strides:
            whole = whole._converted(layout)
        part = whole._restrided(*self._part).clone() if needs[1] else None
        if needs[0]:
            whole._restrided(*self._part).zero_()
        return whole if needs[0] else None, part
