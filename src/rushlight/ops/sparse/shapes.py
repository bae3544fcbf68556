"""Rearranging sparse tensors and picking from them. Only the transpose of a compressed matrix shares its values."""

from __future__ import annotations

from collections.abc import Sequence
from operator import index as as_integer
from typing import Any

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.ops.addressing import check_index
from rushlight.ops.base import as_sizes, wrap_dim
from rushlight.ops.formats import sparse_coo, sparse_csc, sparse_csr
from rushlight.ops.remembering import remembered
from rushlight.ops.sparse.conversion import in_layout
from rushlight.ops.sparse.entries import assembled, entries_of, listed
from rushlight.ops.sparse.patterns import Pattern
from rushlight.ops.sparse.tensor import SparseTensor, derived, overwrite, parts, snapshot, sparse_form, sparse_method


def _replaced(shape: Sequence[int], dim: int, *lengths: int) -> tuple[int, ...]:
    return (*shape[:dim], *lengths, *shape[dim + 1 :])


def _permuted(name: str, input: Tensor, order: Sequence[int]) -> Tensor:
    pattern, values = parts(input)
    rank = len(pattern.shape)
    leading, shape = list(order[:rank]), [input.shape[dim] for dim in order[:rank]]
    if any(dim >= rank for dim in leading):
        raise RuntimeError("a sparse dimension cannot change places with a dense one")
    values = values.permute(0, *[dim - rank + 1 for dim in order[rank:]])
    if leading == sorted(leading):
        result = SparseTensor(pattern, values.clone())
    elif pattern.layout is sparse_coo:
        # A matrix's transpose is often taken at every step. Its indices are kept, so that their sorting is too.
        indices = remembered(_rows_of, pattern.stored[0], tuple(leading))
        result = SparseTensor(Pattern.listing(shape, indices), values.clone())
    else:
        layout = sparse_csc if pattern.layout is sparse_csr else sparse_csr
        result = SparseTensor(Pattern(layout, shape, pattern.stored, pattern.canonical), values)
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return derived(name, result, [input], lambda grad: [grad.permute(inverse)])


def _rows_of(indices: Tensor, order: tuple[int, ...]) -> Tensor:
    return ops.stack([indices[dim] for dim in order])


@sparse_form(ops.permute, Tensor.permute)
def permute(input: Tensor, *given: Any, dims: Sequence[int] | None = None) -> Tensor:
    order = [wrap_dim(dim, input.ndim) for dim in as_sizes(given if dims is None else [dims])]
    if sorted(order) != list(range(input.ndim)):
        raise RuntimeError(f"{order} is not a permutation of {input.ndim} dimensions")
    return _permuted("Permute", input, order)


@sparse_form(ops.transpose)
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    first, second = wrap_dim(dim0, input.ndim), wrap_dim(dim1, input.ndim)
    swapped = {first: second, second: first}
    return _permuted("Transpose", input, [swapped.get(dim, dim) for dim in range(input.ndim)])


@sparse_form(ops.t)
def t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"expected a tensor with at most 2 dimensions, but it has {input.ndim}")
    return _permuted("T", input, range(input.ndim)[::-1])


@sparse_method
def transpose_(input: Tensor, dim0: int, dim1: int) -> Tensor:
    return overwrite(input, snapshot(input).transpose(dim0, dim1))


@sparse_method
def t_(input: Tensor) -> Tensor:
    return overwrite(input, snapshot(input).t())


@sparse_form(ops.unsqueeze)
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    (pattern, values), dim = entries_of(input), wrap_dim(dim, input.ndim + 1)
    if dim > len(pattern.shape):
        return assembled("Unsqueeze", pattern, values.unsqueeze(dim - len(pattern.shape) + 1).clone())
    indices = pattern.indices()
    indices = ops.cat([indices[:dim], indices.new_zeros(1, pattern.count), indices[dim:]])
    shape = (*pattern.shape[:dim], 1, *pattern.shape[dim:])
    return listed("Unsqueeze", shape, indices, values.clone(), _is_listed_in_order(pattern))


def _is_listed_in_order(pattern: Pattern) -> bool:
    return pattern.canonical and pattern.layout is not sparse_csc


@sparse_form(ops.narrow_copy)
def narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    (pattern, values), dim = entries_of(input), wrap_dim(dim, input.ndim)
    start, length = as_integer(start), as_integer(length)
    if min(start, length) < 0 or start + length > input.shape[dim]:
        raise RuntimeError(f"start {start} and length {length} do not fit a dimension of size {input.shape[dim]}")
    if dim >= len(pattern.shape):
        return assembled("NarrowCopy", pattern, values.narrow(dim - len(pattern.shape) + 1, start, length).clone())
    along = pattern.coordinates()[dim]
    kept = ((along >= start) & (along < start + length)).nonzero().view(-1)
    indices = pattern.indices().index_select(1, kept)
    indices[dim] -= start
    result = listed(
        "NarrowCopy", _replaced(pattern.shape, dim, length), indices, values[kept], _is_listed_in_order(pattern)
    )
    return in_layout(result, pattern.layout)


@sparse_form(ops.select)
def select(input: Tensor, dim: int, index: int) -> Tensor:
    dim, index, rank = wrap_dim(dim, input.ndim), as_integer(index), len(parts(input)[0].shape)
    if not -input.shape[dim] <= index < input.shape[dim]:
        raise IndexError(f"index {index} is out of bounds for dimension {dim} with size {input.shape[dim]}")
    pattern, values = entries_of(narrow_copy(input, dim, index % input.shape[dim], 1))
    if dim >= rank:
        return assembled("Select", pattern, values.squeeze(dim - rank + 1))
    if rank == 1:
        return values.sum(0, dtype=values.dtype)
    indices = pattern.indices()
    return listed(
        "Select", _replaced(pattern.shape, dim), ops.cat([indices[:dim], indices[dim + 1 :]]), values, pattern.canonical
    )


@sparse_method
def __getitem__(input: Tensor, subscript: Any) -> Tensor:
    """Integers, and slices that take a whole dimension."""
    items, dim = list(subscript) if isinstance(subscript, tuple) else [subscript], 0
    for number, item in enumerate(items):
        if item is ...:
            dim = input.ndim - (len(items) - number - 1)
        elif isinstance(item, slice) and item == slice(None):
            dim += 1
        elif hasattr(item, "__index__") and not isinstance(item, bool) and not getattr(item, "ndim", 0):
            input = input.select(dim, item)
        else:
            raise NotImplementedError("a sparse tensor takes only integers and ':': use index_select or narrow_copy")
    return input


@sparse_form(ops.unbind)
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(select(input, dim, index) for index in range(input.size(dim)))


def matches(keys: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Every pair of a position in `wanted` and one in the sorted `keys` at which they are equal."""
    starts = ops.searchsorted(keys, wanted)
    counts = ops.searchsorted(keys, wanted, right=True) - starts
    left = ops.repeat_interleave(counts)
    return left, (starts + counts - counts.cumsum(0))[left] + ops.arange(len(left), device=keys.device)


@sparse_form(ops.index_select)
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    (pattern, values), dim = entries_of(input), wrap_dim(dim, input.ndim)
    if dim >= len(pattern.shape):
        return assembled("IndexSelect", pattern, values.index_select(dim - len(pattern.shape) + 1, index))
    check_index(index)
    length = pattern.shape[dim]
    if index.ndim != 1 or ((index < -length) | (index >= length)).any():
        raise IndexError(f"the index must be a vector of positions in a dimension of size {length}")
    keys, order = index.where(index >= 0, index + length).long().sort()
    entries, places = matches(keys, pattern.coordinates()[dim].long())
    indices = pattern.indices().index_select(1, entries)
    indices[dim] = order[places]
    result = listed("IndexSelect", _replaced(pattern.shape, dim, len(index)), indices, values[entries])
    return in_layout(result, pattern.layout)


@sparse_form(ops.cat)
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    pieces = [entries_of(each) for each in tensors]
    first, dim, rank = tensors[0], wrap_dim(dim, tensors[0].ndim), len(pieces[0][0].shape)
    for each, (pattern, _) in zip(tensors, pieces):
        if (
            each.ndim != first.ndim
            or _replaced(each.shape, dim) != _replaced(first.shape, dim)
            or len(pattern.shape) != rank
        ):
            raise RuntimeError(
                f"the tensors must have the same sparse dimensions, and sizes that match except in dimension {dim}, "
                f"but got shapes {list(first.shape)} and {list(each.shape)}"
            )
    total, start, all_indices, all_values = sum(each.shape[dim] for each in tensors), 0, [], []
    for each, (pattern, values) in zip(tensors, pieces):
        indices, stop = pattern.indices().clone(), start + each.shape[dim]
        if dim < rank:
            indices[dim] += start
        else:
            axis = dim - rank + 1
            values = values.new_zeros(_replaced(values.shape, axis, total)).slice_scatter(values, axis, start, stop)
        all_indices.append(indices)
        all_values.append(values)
        start = stop
    shape = _replaced(first.shape, dim, total)[:rank]
    return in_layout(listed("Cat", shape, ops.cat(all_indices, 1), ops.cat(all_values)), first.layout)


@sparse_form(ops.stack)
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return cat([each.unsqueeze(dim) for each in tensors], dim)


def gather_with_sparse_gradient(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """`gather` from a dense tensor, whose gradient lists only the elements that were taken."""
    shape = tuple(input.shape)

    def pull(grad: Tensor, index: Tensor) -> list[Tensor]:
        indices = ops.ones_like(index).nonzero().t().contiguous()
        indices[dim] = index.flatten()
        return [listed("GatherBackward", shape, indices, grad.flatten())]

    return derived("Gather", input.detach().gather(dim, index), [input], pull, [index])
