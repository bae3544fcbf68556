"""Sums, norms and softmaxes of sparse tensors."""

from __future__ import annotations

from typing import Any

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.ops.base import Dims, function, wrap_dim, wrap_dims
from rushlight.ops.formats import sparse_coo
from rushlight.ops.messages import grouped_softmax
from rushlight.ops.remembering import remembered
from rushlight.ops.sparse.conversion import in_layout
from rushlight.ops.sparse.entries import assembled, canonical, entries_of, listed
from rushlight.ops.sparse.patterns import Pattern
from rushlight.ops.sparse.tensor import derived, is_sparse, parts, sparse_form
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import Shape


def _indices_without(dims: tuple[int, ...], layout: Any, shape: Shape, *stored: Tensor) -> Tensor:
    indices = Pattern(layout, shape, stored, False).indices()
    return indices[[dim for dim in range(len(shape)) if dim not in dims]]


def _without(pattern: Pattern, dims: tuple[int, ...]) -> Pattern:
    """The same entries in fewer dimensions. The indices are kept, and with them their sorting."""
    indices = remembered(_indices_without, dims, pattern.layout, pattern.shape, *pattern.stored)
    return Pattern.listing([length for dim, length in enumerate(pattern.shape) if dim not in dims], indices)


@function
def sum(input: Tensor, dim: Dims = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """The sum over some dimensions, by default all. It is dense only if no sparse dimension is left."""
    dims, rank = wrap_dims(dim, input.ndim), len(parts(input)[0].shape)
    dtype = dtype or (dtypes.int64 if input.dtype.kind < dtypes.FLOATING else input.dtype)
    pattern, values = entries_of(input.to(dtype))
    sparse, dense = tuple(dim for dim in dims if dim < rank), [dim - rank + 1 for dim in dims if dim >= rank]
    if len(sparse) == rank:
        return values.sum([0, *dense], dtype=dtype)
    values = values.sum(dense, dtype=dtype) if dense else values
    result = canonical(assembled("SparseSum", _without(pattern, sparse) if sparse else pattern, values))
    return result if dense else result.clone()


@sparse_form(ops.sum)
def _sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    dims, shape = wrap_dims(dim, input.ndim), input.shape
    if len(dims) == input.ndim:
        result = derived("Sum", sum(input.detach(), None, dtype), [input], lambda grad: [grad.expand(shape)])
    else:
        result = sum(input, dims, dtype)
    if not keepdim:
        return result
    rank, kept = len(parts(input)[0].shape), [1 if dim in dims else length for dim, length in enumerate(shape)]
    if not is_sparse(result):
        return result.view(kept).to_sparse(rank, layout=input.layout)
    pattern, values = entries_of(result)
    indices = pattern.stored[0].new_zeros(rank, pattern.count)
    indices[[dim for dim in range(rank) if dim not in dims]] = pattern.indices()
    return in_layout(
        listed("Sum", tuple(kept[:rank]), indices, values.reshape(pattern.count, *kept[rank:])), input.layout
    )


@sparse_form(ops.any)
def _any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    if dim is not None or keepdim:
        raise NotImplementedError("for a sparse tensor, only the test of all its elements is supported")
    return entries_of(input, distinct=True)[1].any()


@sparse_form(ops.norm)
def _norm(input: Tensor, p: Any = "fro", dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    if len(wrap_dims(dim, input.ndim)) != input.ndim or keepdim or p == "nuc":
        raise NotImplementedError("for a sparse tensor, only a vector norm of all its elements is supported")
    values = entries_of(input, distinct=True)[1].flatten()
    # One of the zeros that are not stored counts as much as all of them.
    return ops.cat([values, values.new_zeros(int(values.numel() < input.numel()))]).norm(p, dtype=dtype)


def _softmax(input: Tensor, dim: int, dtype: dtypes.dtype | None, logarithm: bool) -> Tensor:
    pattern, values = entries_of(input if dtype is None else input.to(dtype), distinct=True)
    dim, rank, name = (
        wrap_dim(dim, input.ndim),
        len(pattern.shape),
        "SparseLogSoftmax" if logarithm else "SparseSoftmax",
    )
    if dim >= rank:
        return assembled(name, pattern, (values.log_softmax if logarithm else values.softmax)(dim - rank + 1))
    if rank == 2 and 0 < pattern.shape[1 - dim] <= 4 * pattern.count:
        groups, count = pattern.coordinates()[1 - dim], pattern.shape[1 - dim]
    else:
        distinct, groups = _without(pattern, (dim,)).merged(sparse_coo)
        count = distinct.count
    return assembled(name, pattern, grouped_softmax(values, groups, count, logarithm))


@function
def softmax(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The softmax of the stored elements along a dimension. The others count as minus infinity."""
    return _softmax(input, dim, dtype, False)


@function
def log_softmax(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The logarithm of `softmax` at the stored elements."""
    return _softmax(input, dim, dtype, True)
