"""`tensor[...]`: integers, slices, None and Ellipsis give views; tensors, lists and masks give copies."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from operator import index as as_integer
from typing import Any

from rushlight.core.modes import intercepted
from rushlight.core.tensor import Tensor
from rushlight.ops.addressing import check_index, gather_at, scatter_at
from rushlight.ops.base import Number, attach, method, operator, repeatable
from rushlight.ops.conversion import check_fits
from rushlight.ops.exchange import tensor
from rushlight.ops.masks import coordinates
from rushlight.ops.slicing import take_slice
from rushlight.runtime import dtypes

__all__ = ["index_put", "index_put_"]

_MASKS = (dtypes.bool, dtypes.uint8)
_PLAIN = frozenset([int, slice, type(None), type(...), bool])


def _entry(given: Any) -> Any:
    """One entry of a subscript as None, Ellipsis, a slice, an int, a bool or a tensor."""
    if given.__class__ in _PLAIN:
        return given
    if not isinstance(given, Tensor):
        if type(given).__name__ == "bool":  # NumPy's
            return bool(given)
        if type(given).__name__ == "ndarray" or (isinstance(given, Sequence) and not isinstance(given, (str, bytes))):
            given = tensor(given, device="cpu")
            if given.dtype not in _MASKS and (given.dtype.kind == dtypes.INTEGER or not given.numel()):
                given = given.long()
        elif hasattr(given, "__index__"):
            return as_integer(given)
        else:
            raise IndexError(
                "only integers, slices (`:`), ellipsis (`...`), None and long or byte Variables are valid indices "
                f"(got {type(given).__name__})"
            )
    layout = given._layout
    if layout.ndim or layout.dtype.kind > dtypes.INTEGER or not given.is_cpu or given._storage.level:
        return given
    return bool(given) if layout.dtype in _MASKS else int(given)


def _dims_taken(entry: Any) -> int:
    if isinstance(entry, Tensor):
        return entry._layout.ndim if entry._layout.dtype in _MASKS else 1
    return entry.__class__ is int or entry.__class__ is slice


def _entries(subscript: Any) -> Sequence[Any]:
    if isinstance(subscript, tuple):
        return subscript if _PLAIN.issuperset(map(type, subscript)) else [_entry(each) for each in subscript]
    if isinstance(subscript, list) and len(subscript) < 32:
        # A short list that holds slices or sequences means a tuple, as it once did in NumPy.
        nested = (slice, Sequence, Tensor, type(None), type(...))
        if any(isinstance(each, nested) or type(each).__name__ == "ndarray" for each in subscript):
            return [_entry(each) for each in subscript]
    return (_entry(subscript),)


def _too_many(input: Tensor) -> IndexError:
    return IndexError(f"too many indices for tensor of dimension {input.ndim}")


def _apply_basic(input: Tensor, subscript: Any) -> tuple[Tensor, dict[int, Tensor]]:
    """The view that the basic entries give, and the tensors that then index it, by the dimension where each starts."""
    entries: Any = (subscript,) if subscript.__class__ in _PLAIN else _entries(subscript)
    view, dim, spare = input, 0, None
    indices: dict[int, Tensor] = {}
    for entry in entries:
        kind, shape = entry.__class__, view._layout.shape
        if (kind is slice or kind is int) and dim >= len(shape):
            raise _too_many(input)
        if kind is slice:
            start, stop, step = entry.indices(shape[dim])
            if step <= 0:
                raise ValueError("step must be greater than zero")
            if start or stop != shape[dim] or step != 1:
                view = take_slice(view, start, dim=dim, length=len(range(start, stop, step)), step=step)
            dim += 1
        elif kind is int:
            if not -shape[dim] <= entry < shape[dim]:
                raise IndexError(f"index {entry} is out of bounds for dimension {dim} with size {shape[dim]}")
            view = take_slice(view, entry % shape[dim], dim=dim, length=None, step=1)
        elif entry is ...:
            if spare is None:  # a second ellipsis stands for nothing
                spare = input._layout.ndim - sum(map(_dims_taken, entries))
                dim += max(spare, 0)
        elif entry is None:
            view, dim = view.unsqueeze(dim), dim + 1
        else:
            if not (taken := _dims_taken(entry)):
                view, taken = view.unsqueeze(dim), 1
                entry = input.new_zeros(int(entry), dtype=dtypes.int64)
            indices[dim], dim = entry, dim + taken
            if dim > view._layout.ndim:
                raise _too_many(input)
    return view, indices


def _check_mask(input: Tensor, dim: int, mask: Tensor) -> None:
    if mask._layout.shape != input._layout.shape[dim : dim + mask._layout.ndim]:
        raise IndexError(
            f"The shape of the mask {list(mask.shape)} does not match the shape of the indexed tensor "
            f"{list(input.shape)} at index {dim}"
        )


@functools.cache
def _placement(ndim: int, dims: tuple[int, ...], covered: int) -> dict[str, Any]:
    """The indices' `covered` dimensions replace the indexed `dims` if those are adjacent, and otherwise come first."""
    start = dims[0] if dims[-1] - dims[0] < len(dims) else 0
    free = iter([*range(start), *range(start + covered, covered + ndim)])
    axes = tuple([None if dim in dims else next(free) for dim in range(ndim)])
    return {"axes": axes, "start": start, "wraps": True, "error": IndexError}


def _beside(input: Tensor, index: Tensor) -> Tensor:
    """An index from the host may address a tensor on any device."""
    device = input._layout.device
    return index if index._layout.device is device or not index.is_cpu else index.to(device)


def _addressing(input: Tensor, indices: dict[int, Tensor]) -> tuple[list[Tensor], dict[str, Any]]:
    """Integer index tensors, and the attributes that place them as NumPy's advanced indexing does."""
    tensors: dict[int, Tensor] = {}
    covered = 0
    for dim, index in indices.items():
        if index._layout.dtype in _MASKS:
            _check_mask(input, dim, index)
            tensors.update(enumerate(coordinates(index).unbind(1), dim))
            covered = covered or 1
        else:
            check_index(index, IndexError)
            tensors[dim], covered = index, max(covered, index._layout.ndim)
    return [_beside(input, each) for each in tensors.values()], _placement(input._layout.ndim, tuple(tensors), covered)


@method
@repeatable
def __getitem__(input: Tensor, subscript: Any) -> Tensor:
    shape = input._layout.shape
    if subscript.__class__ is Tensor and shape and subscript._layout.ndim and subscript._layout.dtype is dtypes.int64:
        return gather_at(input, _beside(input, subscript), **_placement(len(shape), (0,), subscript._layout.ndim))
    view, indices = _apply_basic(input, subscript)
    if not indices:
        return view.view(shape) if view is input else view
    tensors, attributes = _addressing(view, indices)
    return gather_at(view, *tensors, **attributes)


def _subscript(input: Tensor, subscript: Any) -> Tensor:
    """A plain position is seldom the same twice, so it has a short path that serves them all."""
    if subscript.__class__ is int and not intercepted:
        shape = input._layout.shape
        if shape and -shape[0] <= subscript < shape[0]:
            return take_slice(input, subscript % shape[0], dim=0, length=None, step=1)
    return __getitem__(input, subscript)


attach("__getitem__", _subscript)


@method
def __setitem__(input: Tensor, subscript: Any, value: Any) -> None:
    view, indices = _apply_basic(input, subscript)
    if isinstance(value, (list, tuple)) or type(value).__name__ == "ndarray":
        value = tensor(value, dtype=input.dtype, device=input.device)
    elif not isinstance(value, (Tensor, float, int)):
        dtypes.of_number(type(value))
    if indices:
        _put(view, indices, value, False, view)
    else:
        (view.copy_ if isinstance(value, Tensor) else view.fill_)(value)


def _put(input: Tensor, indices: dict[int, Tensor], values: Any, accumulate: bool, out: Tensor | None) -> Tensor:
    check_fits(values, input.dtype)
    if isinstance(values, Tensor) and values._layout.numel == 1:
        values = values.reshape(()).to(input.dtype)
    (dim, first), *others = indices.items()
    is_single = not isinstance(values, Tensor) or not values.ndim
    if is_single and first._layout.dtype is dtypes.bool and not others and not accumulate:
        _check_mask(input, dim, first)
        mask, after = _beside(input, first), input._layout.ndim - dim - first._layout.ndim
        mask = mask.view(mask._layout.shape + (1,) * after) if after else mask
        return input.masked_fill(mask, values) if out is None else input.masked_fill_(mask, values)
    tensors, attributes = _addressing(input, indices)
    rank = input.ndim - len(tensors) + max(each.ndim for each in tensors)
    while isinstance(values, Tensor) and values.ndim > rank and values.shape[0] == 1:
        values = values.squeeze(0)
    return scatter_at(input, values, *tensors, combine="add" if accumulate else "assign", **attributes, out=out)


def _by_dimension(input: Tensor, indices: Sequence[Tensor | None]) -> dict[int, Tensor]:
    if not isinstance(indices, (tuple, list)) or not all(each is None or isinstance(each, Tensor) for each in indices):
        raise TypeError("argument 'indices' must be a tuple of Tensors")
    found, dim = {}, 0
    for index in indices:
        if index is not None:
            found[dim] = index
        dim += 1 if index is None else _dims_taken(index) or 1
    if dim > input.ndim:
        raise _too_many(input)
    if not found or not all(map(_dims_taken, found.values())):
        raise IndexError("expected at least one index, and no mask without dimensions")
    return found


@operator
def index_put(input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy in which `values` replace, or are added to, the elements `input[indices]`. The last repeat wins."""
    return _put(input, _by_dimension(input, indices), values, accumulate, None)


@operator
def index_put_(
    input: Tensor, indices: Sequence[Tensor | None], values: Tensor | Number, accumulate: bool = False
) -> Tensor:
    """`index_put`, in place."""
    return _put(input, _by_dimension(input, indices), values, accumulate, input)
