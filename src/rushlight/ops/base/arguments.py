"""Reading the arguments that many operators share."""

from __future__ import annotations

from collections.abc import Sequence
from operator import index
from typing import Any, TypeAlias

from rushlight.core.tensor import Tensor, wrap
from rushlight.runtime.storage import Storage

Number: TypeAlias = complex
Sizes: TypeAlias = int | Sequence[int]
Dims: TypeAlias = int | Sequence[int] | None


def as_sizes(given: Sequence[Any]) -> tuple[int, ...]:
    """The integers in `*sizes`, which callers give one by one or as one sequence."""
    if len(given) == 1 and isinstance(given[0], (tuple, list, range)):
        given = given[0]
    return tuple(map(index, given))


def expand_setting(name: str, given: Sizes, count: int) -> tuple[int, ...]:
    """A setting such as a stride for each of `count` dimensions, where one integer stands for all."""
    sizes = as_sizes([given])
    if len(sizes) not in (1, count):
        raise RuntimeError(f"{name} must be one integer or {count} of them, but got {list(sizes)}")
    return sizes if len(sizes) == count else sizes * count


def wrap_dim(dim: int, ndim: int) -> int:
    """A dimension counted from the front. A 0-d tensor accepts 0 and -1."""
    dim, ndim = index(dim), ndim or 1
    if not -ndim <= dim < ndim:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-ndim}, {ndim - 1}], but got {dim})")
    return dim % ndim


def wrap_dims(dims: Dims, ndim: int) -> tuple[int, ...]:
    """Distinct dimensions in rising order. None or an empty sequence means all."""
    if dims is None:
        return tuple(range(ndim))
    if isinstance(dims, int) and -ndim <= dims < ndim:
        return (dims % ndim,)
    listed = as_sizes([dims])
    wrapped = sorted(wrap_dim(dim, ndim) for dim in listed)
    if len(set(wrapped)) != len(wrapped):
        raise RuntimeError(f"a dim appears multiple times in the list of dims {list(listed)}")
    return tuple(wrapped) if wrapped and ndim else tuple(range(ndim))


def pinned(tensor: Tensor) -> Tensor:
    """The tensor, or a copy of it, in page-locked memory."""
    if tensor._storage.pinned is not None:
        return tensor
    if not tensor.is_cpu:
        raise RuntimeError(f"cannot pin a tensor on {tensor.device}: only dense CPU tensors can be pinned")
    layout = tensor._layout.like()
    return wrap(Storage.page_locked(layout.nbytes), layout).copy_(tensor)


def finish_factory(made: Tensor, layout: Any, requires_grad: bool, pin_memory: bool | None = False) -> Tensor:
    """Apply the options that every factory function takes."""
    if layout is not None and layout is not made.layout:
        raise NotImplementedError(f"only the strided layout is supported, but got {layout}")
    if pin_memory:
        made = pinned(made)
    return made.requires_grad_() if requires_grad else made


def all_examples(tensor: Tensor) -> Tensor:
    """What a check of values looks at: under `vmap` the whole batch, and otherwise the tensor itself."""
    while tensor._storage.level is not None:
        tensor = tensor._storage.level.whole(tensor)
    return tensor
