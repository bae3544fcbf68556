"""Finding values among sorted ones, and finding the distinct ones."""

from __future__ import annotations

from typing import Any

from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.base import Number, function, operator, wrap_dim
from rushlight.ops.base.pointwise import common_dtype
from rushlight.ops.masks import coordinates
from rushlight.ops.slicing import cat
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["bucketize", "isin", "searchsorted", "unique", "unique_consecutive"]


class Search(Primitive):
    """Where each value belongs in its row of boundaries. Both are contiguous and have one dtype."""

    differentiable_results = 0

    def infer(self, boundaries: Layout, values: Layout, *, right: bool, dtype: dtypes.dtype) -> Layout:
        if not boundaries.ndim or (boundaries.ndim > 1 and boundaries.shape[:-1] != values.shape[:-1]):
            raise RuntimeError(
                "the boundaries must be a vector, or match the values in all but the last dimension, but the shapes "
                f"are {list(boundaries.shape)} and {list(values.shape)}"
            )
        if values.dtype.is_complex:
            raise RuntimeError(f"complex numbers have no order, but got {values.dtype}")
        if boundaries.shape[-1] > dtype.element.highest:
            raise RuntimeError(f"{boundaries.shape[-1]} boundaries are too many for a result of dtype {dtype}")
        return values.new(values.shape, dtype)

    def lower(
        self, kernels: Kernels, outputs: Any, boundaries: Layout, values: Layout, *, right: bool, **_: Any
    ) -> Run:
        return kernels.search.plan(outputs[0], boundaries, right)


_search = Search("searchsorted")


def _promoted(*operands: Tensor | Number) -> list[Tensor]:
    """Contiguous tensors of the operands' common dtype."""
    tensors = [each for each in operands if isinstance(each, Tensor)]
    if not tensors:
        raise TypeError("expected a Tensor among the operands, but got only numbers")
    dtype = tensors[0]._layout.dtype
    if len(tensors) == len(operands) and all(each._layout.contiguous and each.dtype is dtype for each in tensors):
        return tensors
    dtype = common_dtype([each._layout if isinstance(each, Tensor) else type(each) for each in operands])
    return [
        each.to(dtype).contiguous() if isinstance(each, Tensor) else tensors[0].new_full((), each, dtype=dtype)
        for each in operands
    ]


@function
def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | Number,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would be inserted to keep the last dimension sorted: before its equals, or `right` of them.

    `sorter` gives the indices that sort the sequence, if it is not sorted as it lies.
    """
    if side not in (None, "left", "right") or (side == "left" and right):
        raise RuntimeError(f"side must be 'left' or 'right' and agree with right, but got {side!r} and {right}")
    if sorter is not None:
        if sorter.dtype is not dtypes.int64 or sorter.shape != sorted_sequence.shape:
            raise RuntimeError(
                f"sorter must be int64 and of the sequence's shape {list(sorted_sequence.shape)}, but is "
                f"{sorter.dtype} and of shape {list(sorter.shape)}"
            )
        sorted_sequence = sorted_sequence.gather(-1, sorter)
    dtype = dtypes.int32 if out_int32 else dtypes.int64
    return _search(*_promoted(sorted_sequence, input), right=bool(right) or side == "right", dtype=dtype)


@function
def bucketize(input: Tensor | Number, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """The number of the bucket that each value falls in: `searchsorted` in a vector of boundaries."""
    if boundaries.ndim != 1:
        raise RuntimeError(f"boundaries tensor must be 1 dimension, but got {boundaries.ndim}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@function
def isin(
    elements: Tensor | Number, test_elements: Tensor | Number, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each element is among `test_elements`. The answer does not depend on `assume_unique`."""
    for each in (elements, test_elements):
        if isinstance(each, Tensor) and each.dtype.kind in (dtypes.BOOLEAN, dtypes.COMPLEX):
            raise RuntimeError(f"unsupported input type {each.dtype}")
    values, known = (each.detach() for each in _promoted(elements, test_elements))
    if not known.numel():
        return values.new_full(values.shape, invert, dtype=dtypes.bool)
    known = known.reshape(-1).sort()[0]
    nearest = known.take(searchsorted(known[:-1], values))
    return nearest != values if invert else nearest == values


def _opens_run(items: Tensor) -> Tensor:
    """Whether each item along the first dimension differs from the one before it."""
    differs = items[1:] != items[:-1]
    differs = differs.flatten(1).any(1) if differs.ndim > 1 else differs
    return cat([differs.new_ones(min(len(items), 1)), differs])


def _lexical_order(rows: Tensor) -> Tensor:
    """The indices that sort a matrix's rows as words are sorted. Each round merges neighbouring columns' ranks."""
    keys, count = rows.t(), len(rows)
    if count > 1 << 31:
        raise RuntimeError(f"at most 2**31 slices can be compared, but got {count}")
    while len(keys) > 1:
        values, order = keys.sort()
        steps = cat([order.new_zeros(len(keys), 1), values[:, 1:] != values[:, :-1]], 1)
        ranks = order.scatter(1, order, steps.cumsum(1))
        keys = ranks[::2] * count
        keys[: len(ranks) // 2] += ranks[1::2]
    return keys[0].argsort()


def _distinct(input: Tensor, sorts: bool, inverse: bool, counts: bool, dim: int | None) -> Any:
    if dim is None:
        items = input.reshape(-1)
    else:
        if not input.ndim:
            raise IndexError(f"Dimension specified as {dim} but tensor has no dimensions")
        dim = wrap_dim(dim, input.ndim)
        items = input.movedim(dim, 0)
        if 0 in items.shape[1:]:
            raise RuntimeError(f"only dimension {dim} may be empty, but the shape is {list(input.shape)}")
    order = None
    if sorts and len(items):
        order = _lexical_order(items.detach().flatten(1)) if items.ndim > 1 else items.argsort()
        items = items.index_select(0, order)
    opens = _opens_run(items)
    starts = coordinates(opens).view(-1)
    kept = items.detach()[starts]
    results = [kept.movedim(0, dim).contiguous() if dim else kept]
    if inverse:
        runs = opens.cumsum(0) - 1
        runs = runs if order is None else runs.scatter(0, order, runs)
        results.append(runs.view(input.shape) if dim is None else runs)
    if counts:
        results.append(cat([starts[1:], starts.new_full((1,), len(items))])[: len(starts)] - starts)
    return tuple(results) if inverse or counts else results[0]


@operator
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always sorted. No NaN equals another.

    On request there follow the place of each original among them, and how often each occurs.
    """
    return _distinct(input, True, return_inverse, return_counts, dim)


@operator
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """`unique` without sorting: one element or slice for each run of equal ones."""
    return _distinct(input, False, return_inverse, return_counts, dim)
