"""`pickle` and `copy` for tensors and their subclasses. Tensors that share a storage still do afterwards."""

from __future__ import annotations

import copy
from typing import Any

from rushlight.core.tensor import Tensor, wrap
from rushlight.ops.base import attach
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

__all__: list[str] = []


def rebuild(cls: type[Tensor], storage: Storage, layout: Layout, offset: int, requires_grad: bool) -> Tensor:
    if offset < 0 or (layout.numel and offset + layout.nbytes > storage.nbytes) or layout.device != storage.device:
        raise RuntimeError(f"the pickled tensor of shape {list(layout.shape)} does not lie within its storage")
    return wrap(storage, layout, offset, cls).requires_grad_(requires_grad)


def _state(input: Tensor) -> Any:
    """The attributes that users and subclasses have added, in the form that `pickle` restores."""
    if type(input).__getstate__ is not object.__getstate__:
        return input.__getstate__()
    state: Any = object.__getstate__(input)
    attributes, slots = state
    added = {name: value for name, value in slots.items() if name not in Tensor.__slots__}
    return (attributes, added) if added else attributes


def __reduce_ex__(input: Tensor, protocol: Any) -> Any:
    return rebuild, (type(input), input._storage, input._layout, input._offset, input.requires_grad), _state(input)


def __deepcopy__(input: Tensor, memo: dict[int, Any]) -> Tensor:
    if not input.is_leaf:
        raise RuntimeError("only leaf tensors support deepcopy, but this one has a grad_fn: detach() or clone() it")
    storage = copy.deepcopy(input._storage, memo)
    made = memo[id(input)] = rebuild(type(input), storage, input._layout, input._offset, input.requires_grad)
    made._grad = copy.deepcopy(input._grad, memo)
    state = copy.deepcopy(_state(input), memo)
    if state is not None and hasattr(made, "__setstate__"):
        made.__setstate__(state)
    elif state is not None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        vars(made).update(attributes or {})
        for name, value in slots.items():
            setattr(made, name, value)
    return made


attach("__reduce_ex__", __reduce_ex__)
attach("__deepcopy__", __deepcopy__, kind="in_place")
