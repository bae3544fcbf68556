"""Sorting, and picking elements by their rank. Every order is stable, with NaN above infinity."""

from __future__ import annotations

from operator import index as as_integer
from typing import Any

from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.addressing import elementwise_along, gather_at
from rushlight.ops.base import operator, repeatable, wrap_dim
from rushlight.ops.return_types import NamedResult, return_type
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["argsort", "kthvalue", "msort", "sort", "topk"]

_Sorted, _Top, _Kth = (return_type(name, "values", "indices") for name in ("sort", "topk", "kthvalue"))


class Order(Primitive):
    """The indices that sort each contiguous row, as far as `rank`: all of them, or only the `last`."""

    differentiable_results = 0

    def infer(self, rows: Layout, *, rank: int, last: bool, descending: bool) -> Layout:
        if rows.dtype.is_complex:
            raise RuntimeError(f"complex numbers have no order, but got {rows.dtype}")
        return rows.new((*rows.shape[:-1], 1 if last else rank + 1), dtypes.int64)

    def lower(self, kernels: Kernels, outputs: Any, rows: Layout, *, rank: int, last: bool, descending: bool) -> Run:
        return kernels.sort.plan(outputs[0], rows, rank, descending)


_order = Order("sort")


def axis_of(input: Tensor, dim: int) -> tuple[int, int]:
    """A wrapped dimension and its length. A 0-d tensor counts as one element long."""
    shape = input._layout.shape or (1,)
    dim = wrap_dim(dim, len(shape))
    return dim, shape[dim]


def ordering(input: Tensor, dim: int, rank: int, descending: bool = False, last: bool = False) -> Tensor:
    ndim = input._layout.ndim
    attributes: dict[str, Any] = {"rank": rank, "last": last, "descending": bool(descending)}
    if not ndim:
        return _order(input.view(1), **attributes).new_zeros(())
    if dim == ndim - 1:
        return _order(input if input._layout.contiguous else input.contiguous(), **attributes)
    return _order(input.detach().transpose(dim, -1).contiguous(), **attributes).transpose(dim, -1).contiguous()


def picked(input: Tensor, dim: int, indices: Tensor, keepdim: bool = True) -> tuple[Tensor, Tensor]:
    ndim = input._layout.ndim
    values = gather_at(input, indices, **elementwise_along(dim, ndim), checked=True) if ndim else input.clone()
    return (values, indices) if keepdim else (values.squeeze(dim), indices.squeeze(dim))


@operator
@repeatable
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False) -> Tensor:
    """The indices that sort along a dimension. Equal elements keep their order, whatever `stable` says."""
    dim, length = axis_of(input, dim)
    return ordering(input, dim, length - 1, descending)


@operator
@repeatable
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False) -> NamedResult:
    """The sorted `values` along a dimension and their `indices`. Ties keep their order, whatever `stable` says."""
    dim, length = axis_of(input, dim)
    return _Sorted(picked(input, dim, ordering(input, dim, length - 1, descending)))


@operator
def msort(input: Tensor) -> Tensor:
    """The elements sorted along the first dimension."""
    return sort(input, 0)[0]


@operator
@repeatable
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> NamedResult:
    """The `k` largest or smallest `values` along a dimension and their `indices`. They always come sorted."""
    (dim, length), k = axis_of(input, dim), as_integer(k)
    if not 0 <= k <= length:
        raise RuntimeError(f"selected index k out of range: {k} for a dimension of size {length}")
    return _Top(picked(input, dim, ordering(input, dim, k - 1, largest)))


@operator
@repeatable
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> NamedResult:
    """The `k`th smallest `values` along a dimension, counting from 1, and their `indices`."""
    (dim, length), k = axis_of(input, dim), as_integer(k)
    if not length:
        raise IndexError(f"expected reduction dim {dim} to have non-zero size")
    if not 1 <= k <= length:
        raise RuntimeError(f"selected number k out of range: {k} for a dimension of size {length}")
    return _Kth(picked(input, dim, ordering(input, dim, k - 1, last=True), keepdim))
