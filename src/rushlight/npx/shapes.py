"""Shapes and slices. Results are views where PyTorch's would be."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from operator import index
from typing import Any

from rushlight.codegen import Value, float64, maths
from rushlight.core.tensor import Tensor
from rushlight.npx.arguments import check_choice
from rushlight.npx.base import Mapping, operator
from rushlight.ops.base import Dims, Sizes, as_sizes, wrap_dim
from rushlight.ops.creation import empty
from rushlight.ops.exchange import tensor
from rushlight.runtime import dtypes
from rushlight.runtime.devices import DeviceLike

__all__ = ["arange_like", "batch_flatten", "broadcast_like", "reshape", "reshape_like", "shape_array", "slice"]

_INFER, _COPY, _DROP, _COPY_REST, _MERGE, _SPLIT = range(-1, -7, -1)


def _progression(like: Value, start: Value, step: Value, repeat: Value, *, position: Value) -> Value:
    return start + step * maths.floor(position.to(float64) / repeat)


_arange_like = Mapping("arange_like", _progression, [float64] * 4)


@operator
def arange_like(
    data: Tensor,
    start: float = 0.0,
    step: float = 1.0,
    repeat: int = 1,
    ctx: DeviceLike = None,
    axis: int | None = None,
) -> Tensor:
    """`start + step * (i // repeat)` at each position i, in the dtype of `data`, and its shape or that of one axis."""
    if index(repeat) < 1:
        raise ValueError(f"repeat must be positive, but got {repeat}")
    shape = data.shape if axis is None else ((data.shape or (1,))[wrap_dim(axis, data.ndim)],)
    like = empty((), device=data.device if ctx is None else ctx).expand(shape)
    return _arange_like(like, float(start), float(step), float(repeat), dtype=data.dtype)


@operator
def shape_array(data: Tensor) -> Tensor:
    """The shape, as a vector of int64."""
    return tensor(list(data.shape), dtype=dtypes.int64, device=data.device)


@operator
def batch_flatten(data: Tensor) -> Tensor:
    """The elements as a matrix that keeps the first axis."""
    if not data.ndim:
        raise ValueError("data must have at least one dimension")
    return data.reshape(data.shape[0], math.prod(data.shape[1:]))


@operator
def broadcast_like(lhs: Tensor, rhs: Tensor, lhs_axes: Dims = None, rhs_axes: Dims = None) -> Tensor:
    """`lhs` expanded to the shape of `rhs`, or only each of `lhs_axes` to the size of its partner in `rhs_axes`."""
    if lhs_axes is None and rhs_axes is None:
        return lhs.expand(rhs.shape)
    grown, sources = (() if each is None else as_sizes([each]) for each in (lhs_axes, rhs_axes))
    if not grown or len(grown) != len(sources):
        raise ValueError(f"lhs_axes and rhs_axes must pair up, but got {lhs_axes} and {rhs_axes}")
    shape = list(lhs.shape)
    for own, other in zip(grown, sources):
        shape[wrap_dim(own, lhs.ndim)] = rhs.shape[wrap_dim(other, rhs.ndim)]
    return lhs.expand(shape)


def _split(size: int, parts: Sequence[int]) -> list[int]:
    known = max(parts, default=0)
    sizes = [size // known if part == _INFER and known > 0 else part for part in parts]
    if len(sizes) != 2 or min(sizes) < 0 or math.prod(sizes) != size:
        raise ValueError(f"-6 must be followed by two sizes whose product is {size}, but got {list(parts)}")
    return sizes


def _resolved(shape: Sequence[int], codes: Sequence[int]) -> list[int]:
    """The sizes that the codes stand for, in which -1 remains."""
    unread, pending, sizes = list(shape), list(codes), list[int]()
    while pending:
        code = pending.pop(0)
        count = {_COPY_REST: len(unread), _MERGE: 2}.get(code, 1)
        taken, unread = unread[:count], unread[count:]
        if code >= _INFER:
            sizes.append(code)
        elif code < _SPLIT:
            raise ValueError(f"newshape must hold sizes, and codes from -1 to -6, but holds {code}")
        elif len(taken) < count:
            raise ValueError(f"the code {code} needs more axes than are left of the {len(shape)} that there are")
        elif code == _SPLIT:
            sizes, pending = sizes + _split(taken[0], pending[:2]), pending[2:]
        elif code != _DROP:
            sizes += [math.prod(taken)] if code == _MERGE else taken
        elif taken != [1]:
            raise ValueError(f"-3 drops an axis of size 1, but this one has size {taken[0]}")
    return sizes


@operator
def reshape(a: Tensor, newshape: Sizes, reverse: bool = False, order: str = "C") -> Tensor:
    """`a` in a shape whose entries each consume an axis, from the left or (if `reverse`) from the right.

    -1 is inferred; -2 copies an axis; -3 drops one of size 1; -4 copies all the rest; -5 merges two; and -6 splits one
    into the next two entries, of which one may be -1.
    """
    check_choice("order", order, ("C",))
    direction = -1 if reverse else 1
    return a.reshape(_resolved(a.shape[::direction], as_sizes([newshape])[::direction])[::direction])


def _axes(name: str, ndim: int, begin: int | None, end: int | None) -> builtins.slice:
    start, stop, _ = builtins.slice(begin, end).indices(ndim)
    if start > stop or any(each is not None and abs(each) > ndim for each in (begin, end)):
        raise ValueError(f"{name}_begin={begin} and {name}_end={end} are no range of {ndim} axes")
    return builtins.slice(start, stop)


@operator
def reshape_like(
    lhs: Tensor,
    rhs: Tensor,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> Tensor:
    """`lhs` with `lhs.shape[lhs_begin:lhs_end]` replaced by `rhs.shape[rhs_begin:rhs_end]`."""
    shape = list(lhs.shape)
    shape[_axes("lhs", lhs.ndim, lhs_begin, lhs_end)] = rhs.shape[_axes("rhs", rhs.ndim, rhs_begin, rhs_end)]
    return lhs.reshape(shape)


@operator
def slice(data: Tensor, begin: Any, end: Any, step: Any = ()) -> Tensor:
    """Python's slices on the leading axes. Entries may be None, and steps negative."""
    begins, ends, steps = (each if isinstance(each, (tuple, list)) else [each] for each in (begin, end, step or ()))
    if not len(begins) == len(ends) == len(steps or begins) <= data.ndim:
        raise ValueError(f"begin, end and step must be equally long, and at most {data.ndim}: got {begin, end, step}")
    bounds = zip(begins, ends, steps or [None] * len(begins))
    ranges = [range(size)[builtins.slice(*each)] for size, each in zip(data.shape, bounds)]
    rising = [(each if each.step > 0 else each[::-1]) or range(0) for each in ranges]
    part = data[tuple(builtins.slice(each.start, each.stop, each.step) for each in rising)]
    falling = [dim for dim, each in enumerate(ranges) if each.step < 0]
    return part.flip(falling) if falling else part
