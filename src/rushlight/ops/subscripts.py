"""`tensor[...]`: integers, slices, None and Ellipsis give views; tensors, lists and masks give copies."""

from __future__ import annotations

from collections.abc import Sequence
from operator import index as as_integer
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.addressing import gather_at, scatter_at
from rushlight.ops.base import Number, method, operator
from rushlight.ops.conversion import check_fits
from rushlight.ops.exchange import tensor
from rushlight.ops.slicing import take_slice
from rushlight.runtime import dtypes

__all__ = ["index_put", "index_put_"]

_MASKS = (dtypes.bool, dtypes.uint8)


def _entry(given: Any) -> Any:
    """One entry of a subscript as None, Ellipsis, a slice, an int, a bool or a tensor."""
    if given is None or given is ... or isinstance(given, (int, slice)):
        return given
    if type(given).__name__ == "bool":
        return bool(given)
    if isinstance(given, (list, tuple, range)) or (type(given).__name__ == "ndarray"):
        given = tensor(given, device="cpu") if len(given) else tensor(given, dtype=dtypes.int64, device="cpu")
    if isinstance(given, Tensor):
        if given.dtype not in (dtypes.int64, dtypes.int32, *_MASKS):
            raise IndexError(f"tensors used as indices must be long, int, byte or bool tensors, not {given.dtype}")
        if given.ndim or not given.is_cpu:
            return given
        return bool(given) if given.dtype in _MASKS else int(given)
    if not hasattr(given, "__index__"):
        raise IndexError(
            "only integers, slices (`:`), ellipsis (`...`), None and long or byte Variables are valid indices "
            f"(got {type(given).__name__})"
        )
    return as_integer(given)


def _dims_taken(entry: Any) -> int:
    if isinstance(entry, Tensor):
        return entry.ndim if entry.dtype in _MASKS else 1
    return 0 if entry is None or entry is ... or isinstance(entry, bool) else 1


def _is_tuple_like(subscript: Any) -> bool:
    """A short list that holds slices or sequences means a tuple, as it once did in NumPy."""
    nested = (slice, list, tuple, Tensor, type(None), type(...))
    return isinstance(subscript, list) and len(subscript) < 32 and any(isinstance(each, nested) for each in subscript)


def _apply_basic(input: Tensor, subscript: Any) -> tuple[Tensor, list[Tensor | None]]:
    """The view that the basic entries give, and the tensors that then index its leading dimensions."""
    listed = subscript if isinstance(subscript, tuple) or _is_tuple_like(subscript) else (subscript,)
    entries = [_entry(each) for each in listed]
    spare = input._layout.ndim - sum(map(_dims_taken, entries))
    if spare < 0:
        raise IndexError(f"too many indices for tensor of dimension {input.ndim}")
    view, dim, indices = input, 0, list[Tensor | None]()
    for entry in entries:
        if isinstance(entry, slice):
            if entry.step is not None and entry.step <= 0:
                raise ValueError("step must be greater than zero")
            size = view._layout.shape[dim]
            start, stop, step = entry.indices(size)
            if (start, stop, step) != (0, size, 1):
                view = take_slice(view, start, dim=dim, length=len(range(start, stop, step)), step=step)
            passed = 1
        elif entry is ...:
            passed, spare = spare, 0
        elif entry is None:
            view, passed = view.unsqueeze(dim), 1
        elif isinstance(entry, (Tensor, bool)):
            if isinstance(entry, bool):
                view, entry = view.unsqueeze(dim), input.new_zeros(int(entry), dtype=dtypes.int64)
            indices.append(entry)
            dim, passed = dim + _dims_taken(entry), 0
        else:
            view, passed = view.select(dim, entry), 0
        indices += [None] * passed
        dim += passed
    return view, indices if any(each is not None for each in indices) else []


def _addressing(input: Tensor, indices: Sequence[Tensor | None]) -> tuple[list[Tensor], dict[str, Any]]:
    """Integer index tensors, and the attributes that place them as NumPy's advanced indexing does."""
    tensors: dict[int, Tensor] = {}
    dim = 0
    for index in indices:
        taken = 1 if index is None else _dims_taken(index)
        if dim + taken > input.ndim:
            raise IndexError(f"too many indices for tensor of dimension {input.ndim}")
        if index is not None and index.dtype in _MASKS:
            if index.shape != input.shape[dim : dim + taken]:
                raise IndexError(
                    f"The shape of the mask {list(index.shape)} does not match the shape of the indexed tensor "
                    f"{list(input.shape)} at index {dim}"
                )
            tensors.update(enumerate(index.nonzero().unbind(1), dim))
        elif index is not None:
            tensors[dim] = _entry(index.reshape(1)).view(()) if not index.ndim else _entry(index)
        dim += taken
    # The indices' dimensions replace the indexed ones if those are adjacent, and otherwise come first.
    start = min(tensors) if max(tensors) - min(tensors) < len(tensors) else 0
    covered = max(each.ndim for each in tensors.values())
    free = iter([*range(start), *range(start + covered, covered + input.ndim)])
    axes = tuple([None if dim in tensors else next(free) for dim in range(input.ndim)])
    placed = [each.to(input.device) if each.is_cpu else each for each in tensors.values()]
    return placed, {"axes": axes, "start": start, "wraps": True, "error": IndexError}


@method
def __getitem__(input: Tensor, subscript: Any) -> Tensor:
    shape = input._layout.shape
    if subscript.__class__ is int and shape and -shape[0] <= subscript < shape[0]:
        return take_slice(input, subscript % shape[0], dim=0, length=None, step=1)
    view, indices = _apply_basic(input, subscript)
    if not indices:
        return view.view(shape) if view is input else view
    tensors, attributes = _addressing(view, indices)
    return gather_at(view, *tensors, **attributes)


@method
def __setitem__(input: Tensor, subscript: Any, value: Any) -> None:
    view, indices = _apply_basic(input, subscript)
    if isinstance(value, (list, tuple)) or type(value).__name__ == "ndarray":
        value = tensor(value, dtype=input.dtype, device=input.device)
    if not indices:
        (view.copy_ if isinstance(value, Tensor) else view.fill_)(value)
    else:
        index_put_(view, indices, value.to(input.dtype) if isinstance(value, Tensor) and not value.ndim else value)


def _put(input: Tensor, indices: Sequence[Tensor | None], values: Any, accumulate: bool, out: Tensor | None) -> Tensor:
    tensors, attributes = _addressing(input, indices)
    check_fits(values, input.dtype)
    rank = input.ndim - len(tensors) + max(each.ndim for each in tensors)
    while isinstance(values, Tensor) and values.ndim > rank and values.shape[0] == 1:
        values = values.squeeze(0)
    return scatter_at(input, values, *tensors, combine="add" if accumulate else "assign", **attributes, out=out)


@operator
def index_put(input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy in which `values` replace, or are added to, the elements `input[indices]`. The last repeat wins."""
    return _put(input, indices, values, accumulate, None)


@operator
def index_put_(
    input: Tensor, indices: Sequence[Tensor | None], values: Tensor | Number, accumulate: bool = False
) -> Tensor:
    """`index_put`, in place."""
    return _put(input, indices, values, accumulate, input)
