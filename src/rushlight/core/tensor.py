"""The tensor: a layout over a storage, and its place in the backward graph."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from rushlight.core import engine
from rushlight.core.hooks import RemovableHandle, register
from rushlight.core.methods import TensorMethods
from rushlight.core.modes import enable_grad, thread
from rushlight.core.nodes import AccumulateGrad, Edge, Node
from rushlight.runtime import devices, dtypes
from rushlight.runtime.layouts import Layout, Size
from rushlight.runtime.storage import Storage

Subclass = TypeVar("Subclass", bound="Tensor")
_new = object.__new__

# In `_base_node`: a view whose history does not follow its base, because it was made under `no_grad`.
UNTRACKED: Any = object()


class VersionCounter:
    """Counts the writes that autograd checks. Most tensors use their storage for this."""

    version = 0


class Tensor(TensorMethods):
    """A multi-dimensional array of one dtype on one device, which can record how it was computed."""

    __slots__ = (
        "__dict__", "__weakref__", "_accumulator", "_base", "_base_node", "_counter", "_grad", "_layout", "_node",
        "_offset", "_result_number", "_storage",
    )  # fmt: skip
    _layout: Layout
    _storage: Storage
    _offset: int  # in bytes
    _counter: Storage | VersionCounter
    _grad: Tensor | None
    _node: Node | None  # None unless gradients are required
    _base: Tensor | None  # of a view: the tensor that owns the memory's history
    # The rest are set only where they mean something.
    _result_number: int
    _base_node: Node | None  # the base's node when this view's own was made
    _accumulator: AccumulateGrad

    _never_in_kernels = True
    __array_priority__ = 1000
    __hash__ = object.__hash__

    @property
    def shape(self) -> Size:
        """The length of each dimension."""
        return self._layout.size

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self._layout.dtype

    @property
    def device(self) -> devices.device:
        """Where the elements are."""
        return self._layout.device

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self._layout.ndim

    @property
    def _version(self) -> int:
        return self._counter.version

    @property
    def requires_grad(self) -> bool:
        """Whether `backward` computes a gradient for this tensor."""
        return self._edge() is not None

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        self.requires_grad_(required)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set whether operators on this leaf are recorded."""
        if not isinstance(requires_grad, bool):
            raise TypeError(f"requires_grad must be a bool, but got {type(requires_grad).__name__}")
        if requires_grad == self.requires_grad:
            return self
        if not self.is_leaf:
            raise RuntimeError("you can only change requires_grad flags of leaf variables: use detach() on this one")
        if requires_grad and self.dtype.kind < dtypes.FLOATING:
            raise RuntimeError(f"only Tensors of floating point and complex dtype can require gradients: {self.dtype}")
        if not hasattr(self, "_accumulator"):  # made once, so that hooks outlast freezing and thawing
            self._accumulator = AccumulateGrad(self)
        self._accumulator._layouts = (self._layout,)
        self._node, self._result_number, self._base = self._accumulator if requires_grad else None, 0, None
        return self

    @property
    def grad_fn(self) -> Node | None:
        """The node that passes this tensor's gradient on; None for a leaf."""
        return None if self._edge() is None or isinstance(self._node, AccumulateGrad) else self._node

    @property
    def is_leaf(self) -> bool:
        """Whether this tensor is not the recorded result of an operator."""
        return self.grad_fn is None

    @property
    def output_nr(self) -> int:
        """Which of its `grad_fn`'s results this tensor is."""
        return (self._edge() or (None, 0))[1]

    @property
    def grad(self) -> Any:
        """The sum of the gradients that `backward` has computed for this leaf, or None."""
        if self._grad is None and self._node.__class__ is not AccumulateGrad and self.grad_fn and not self.retains_grad:
            warnings.warn("the .grad of a Tensor that is not a leaf stays None: see retain_grad()", stacklevel=2)
        return self._grad

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is not None:
            if not isinstance(gradient, Tensor):
                raise TypeError(f"assigned grad expected to be a Tensor or None but got {type(gradient).__name__}")
            if gradient is self:
                raise RuntimeError("can't assign a tensor as its own grad")
            mine, given = ((each.shape, each.dtype, each.device) for each in (self, gradient))
            if mine != given:
                raise RuntimeError(f"assigned grad must have the tensor's size, dtype and device {mine}, not {given}")
        self._grad = gradient

    @grad.deleter
    def grad(self) -> None:
        self._grad = None

    @property
    def data(self) -> Tensor:
        """The same memory, outside autograd: writes through it are neither recorded nor checked."""
        alias = self.detach()
        alias._counter = VersionCounter()
        return alias

    @data.setter
    def data(self, source: Tensor) -> None:
        if not isinstance(source, Tensor):
            raise TypeError(f"Tensor.data has to be a tensor, but got {type(source).__name__}")
        if self.requires_grad and source.dtype.kind < dtypes.FLOATING:
            raise RuntimeError("data set to a tensor that requires gradients must be floating point or complex dtype")
        self._layout, self._storage, self._offset = source._layout, source._storage, source._offset
        self._base = None
        if self._counter is not source._storage:  # counting on the old storage would keep its memory alive
            version, self._counter = self._counter.version, VersionCounter()
            self._counter.version = version
        if isinstance(self._node, AccumulateGrad):
            self._node._layouts = (self._layout,)

    def detach(self) -> Tensor:
        """The same memory without history. Writes through it still count against saved tensors."""
        alias = wrap(self._storage, self._layout, self._offset)
        alias._counter = self._counter
        return alias

    def detach_(self) -> Self:
        """Drop this tensor's history."""
        if self._base is not None and self.requires_grad:
            raise RuntimeError("Can't detach views in-place. Use detach() instead")
        self._node = self._base = None
        return self

    @staticmethod
    def _make_subclass(cls: type[Subclass], data: Tensor, require_grad: bool = False) -> Subclass:
        """An instance of a subclass over the same memory, without history."""
        if thread.traces:  # a subclass gives its sizes as plain numbers, so a trace must learn that they are fixed
            Size(data.shape)
        made = wrap(data._storage, data._layout, data._offset, cls)
        made._counter = data._counter
        return made.requires_grad_(require_grad)

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Add this tensor's gradient with respect to each leaf (or only `inputs`) to that leaf's `.grad`.

        `gradient` weighs the elements, and may be left out for a scalar.
        """
        engine.backward([self], [gradient], retain_graph, create_graph, inputs=inputs)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Call `hook(gradient)` whenever this tensor's gradient is computed. It may return a replacement."""
        node, number = self._required_edge("register a hook on")
        return register(node._own_hooks().on_results.setdefault(number, {}), hook)

    def register_post_accumulate_grad_hook(self, hook: Callable[[Tensor], None]) -> RemovableHandle:
        """Call `hook(tensor)` each time this leaf's `.grad` has been updated."""
        node, _ = self._required_edge("register a hook on")
        if not self.is_leaf:
            raise RuntimeError("post accumulate grad hooks cannot be registered on non-leaf tensors")
        return register(node._own_hooks().after_accumulating, hook)

    def retain_grad(self) -> None:
        """Make `backward` fill this tensor's `.grad` although it is not a leaf."""
        node, number = self._required_edge("retain_grad on")
        if not self.is_leaf:
            node._own_hooks().retained[number] = weakref.ref(self)

    @property
    def retains_grad(self) -> bool:
        """Whether `retain_grad` is in force."""
        node = self._node
        return node is not None and node._hooks is not None and self._result_number in node._hooks.retained

    def is_inference(self) -> bool:
        """False: `inference_mode` makes ordinary tensors."""
        return False

    def _required_edge(self, action: str) -> Edge:
        edge = self._edge()
        if edge is None:
            raise RuntimeError(f"cannot {action} a tensor that doesn't require gradient")
        return edge

    def _edge(self) -> Edge | None:
        """Where this tensor's gradient goes. A view first catches up with any write to its base."""
        base = self._base
        if base is not None and self._base_node is not base._node and self._base_node is not UNTRACKED:
            if base._storage is self._storage and self.dtype.kind >= dtypes.FLOATING:
                with enable_grad():
                    fresh = base._restrided(self._layout, self._offset - base._offset)
                self._set_history(fresh._node, 0)
            self._base_node = base._node
        return None if self._node is None else (self._node, self._result_number)

    def _set_history(self, node: Node | None, number: int) -> None:
        retained = self.retains_grad and self._node._hooks.retained.pop(self._result_number)  # type: ignore[union-attr]
        self._node, self._result_number = node, number
        if retained and node is not None:
            node._own_hooks().retained[number] = retained


def wrap(storage: Storage, layout: Layout, offset: int = 0, cls: Any = Tensor) -> Any:
    """A tensor over existing memory, which starts `offset` bytes into the storage."""
    tensor = _new(cls)
    tensor._layout, tensor._offset = layout, offset
    tensor._storage = tensor._counter = storage
    tensor._node = tensor._base = tensor._grad = None
    return tensor


def allocate(layout: Layout) -> Tensor:
    """A tensor whose elements are not yet set."""
    pool = layout.bin
    if pool is None:
        return wrap(Storage.on(layout.device, layout.nbytes), layout)
    # This is `wrap(Storage(layout.nbytes), layout)` without its three calls, which small tensors would feel.
    storage, tensor = _new(Storage), _new(Tensor)
    storage.address = pool.take()
    storage.nbytes, storage.release = layout.nbytes, pool.give
    tensor._layout, tensor._offset = layout, 0
    tensor._storage = tensor._counter = storage
    tensor._node = tensor._base = tensor._grad = None
    return tensor
