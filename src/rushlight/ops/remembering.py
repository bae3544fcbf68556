"""Keeping what was worked out from index tensors for as long as they live and stay unchanged.

Writes through tensors are counted, and so is any replay of a CUDA graph. Memory that NumPy or a raw pointer can reach
is hashed at each use instead.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from rushlight.core.modes import intercepted, thread
from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor, wrap
from rushlight.kernels import Kernels
from rushlight.ops.exchange import is_array
from rushlight.runtime import dtypes
from rushlight.runtime.cuda import driver
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

Result = TypeVar("Result")

_MOST_ENTRIES = 32  # for one piece of memory, of which a program may take ever new slices
_MOST_SHARES, _SHARE_BYTES = 32, 1 << 17


class Digest(Primitive):
    """Words that differ whenever the bytes do, but for a chance of about 2^-64. They hold only within one process."""

    differentiable_results = 0

    def infer(self, memory: Layout) -> Layout:
        return memory.new((min(_MOST_SHARES, 1 + memory.numel // _SHARE_BYTES), 2), dtypes.int64)

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], memory: Layout) -> Run:
        return kernels.digest.plan(outputs[0], memory)


digest = Digest("digest")


class _Entry(NamedTuple):
    stamps: list[Any]
    result: Any
    watchers: list[weakref.ref[Any]]


_tables: dict[int, dict[Hashable, _Entry]] = {}  # by the first tensor's holder


def _place(tensor: Tensor) -> tuple[Any, int]:
    """The object that holds a tensor's memory, and where the tensor starts. Tensors of one array have one holder."""
    storage = tensor._storage
    if not is_array(array := storage.owner):
        return storage, tensor._offset
    while is_array(getattr(array, "base", None)):
        array = array.base
    return array, storage.address + tensor._offset


def _stamp(tensor: Tensor) -> Any:
    storage, layout = tensor._storage, tensor._layout
    if not storage.exposed:
        return storage.writes + (driver.gpu(layout.device.index).replays if layout.device.type == "cuda" else 0)
    return digest(wrap(storage, layout.new((layout.nbytes,), dtypes.uint8), tensor._offset)).tolist()


def _is_traced() -> bool:
    """A recording that is replayed without its Python must see the work, or it would keep the result as a constant."""
    return not all(getattr(each, "reruns_python", False) for each in thread.interceptors["primitive"])


def _at_once(compute: Callable[..., Result], arguments: Sequence[Any]) -> Result:
    """Outside any recording where the arguments allow, since one that fails later leaves its results without values."""
    recorder = thread.recorder
    if not any(each._storage.recorder for each in arguments if isinstance(each, Tensor)):
        thread.recorder = None
    try:
        return compute(*arguments)
    finally:
        thread.recorder = recorder


def remembered(compute: Callable[..., Result], *arguments: Any) -> Result:
    """`compute(*arguments)`, which is run again only if a tensor among the arguments may have changed.

    The other arguments are hashable. The result is shared, so nobody may write to it, and it must not refer to the
    tensors, or they would never die.
    """
    if (intercepted and _is_traced()) or driver.current.capture is not None:
        return compute(*arguments)
    holders, stamps, described = [], [], [compute, *arguments]
    for number, argument in enumerate(arguments, 1):
        if isinstance(argument, Tensor):
            (holder, start), layout = _place(argument), argument._layout
            described[number] = id(holder), start, layout.shape, layout.strides, layout.dtype
            holders.append(holder)
            stamps.append(_stamp(argument))
    key, owner = tuple(described), id(holders[0])
    entry = _tables.get(owner, {}).get(key)
    if entry is not None and entry.stamps == stamps:
        return entry.result

    def forget(_: Any = None, tables: Any = _tables) -> None:
        table = tables.get(owner, {})
        table.pop(key, None)
        if not table:
            tables.pop(owner, None)

    del entry
    forget()  # first, so that the new result can take the old one's memory
    result, table = _at_once(compute, arguments), _tables.setdefault(owner, {})
    for oldest in list(table)[: 1 - _MOST_ENTRIES]:
        table.pop(oldest, None)
    table[key] = _Entry(stamps, result, [weakref.ref(each, forget) for each in holders])
    return result
