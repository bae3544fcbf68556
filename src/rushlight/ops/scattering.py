"""Writing through a tensor of indices. Repeated indices meet in row-major order, so the last assignment wins."""

from __future__ import annotations

from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.addressing import check_index, elementwise_along, scatter_at, slices_along
from rushlight.ops.base import Number, in_place, operator, wrap_dim
from rushlight.ops.conversion import check_fits
from rushlight.ops.gathering import at_least_vector, check_long, check_ranks, index_vector
from rushlight.runtime import dtypes

__all__ = ["index_add", "index_copy", "index_fill", "put", "scatter", "scatter_add"]


def _written(
    input: Tensor, values: Any, index: Tensor, combine: str, where: dict[str, Any], out: Tensor | None
) -> Tensor:
    if not isinstance(values, Tensor):
        check_fits(values, input._layout.dtype)
    if input._layout.ndim and (out is None or out is input):
        return scatter_at(input, values, index, combine=combine, **where, out=out)
    result = scatter_at(at_least_vector(input), values, index, combine=combine, **where).view(input.shape)
    if out is not None:
        scatter_at.check_target(result._layout, out._layout)
    return result if out is None else out.copy_(result)


def _start(input: Tensor, out: Tensor | None) -> Tensor:
    """A new result is contiguous, as in PyTorch, so that programs can call `view` on it."""
    return input if out is not None or input._layout.contiguous else input.contiguous()


def as_elements(input: Tensor, dim: int, index: Tensor, source: Any) -> tuple[Any, Tensor, dict[str, Any]]:
    """The values, index and attributes for a source that has an element for each entry of the index."""
    ndim = input._layout.ndim or 1
    where = elementwise_along(wrap_dim(dim, ndim), ndim)
    if not index._layout.numel:
        nothing = (0,) * ndim
        return (
            source.reshape(-1)[:0].view(nothing) if isinstance(source, Tensor) else 0,
            index.long().view(nothing),
            where,
        )
    check_index(index)
    check_ranks(input, index)
    index = at_least_vector(index)
    if isinstance(source, Tensor) and source._layout.shape != index._layout.shape:
        check_ranks(source, index)
        source = at_least_vector(source)
        if any(wanted > size for wanted, size in zip(index.shape, source.shape)):
            raise RuntimeError(
                f"an index of shape {list(index.shape)} must be no larger than src of shape {list(source.shape)}"
            )
        source = source[tuple(map(slice, index.shape))]
    return source, index, where


def as_slices(
    input: Tensor, dim: int, index: Tensor, source: Tensor, error: type[Exception] = RuntimeError
) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """The values, index and attributes for a source that has a slice for each entry of the index."""
    shape = input._layout.shape or (1,)
    dim, index, source = wrap_dim(dim, len(shape)), index_vector(index), at_least_vector(source)
    wanted, found = (*shape[:dim], index._layout.numel, *shape[dim + 1 :]), source._layout.shape
    if found != wanted:
        miscounted = len(found) != len(wanted) or found[dim] != wanted[dim]
        raise (error if miscounted else RuntimeError)(
            f"expected a source of shape {list(wanted)}, with a slice for each index, but got {list(found)}"
        )
    return source, index, slices_along(dim, len(shape))


@operator
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `gather`: a copy with `src` or `value` written at `index`. `reduce` may be "add" or "multiply"."""
    if (src is None) == (value is None):
        raise TypeError("expected exactly one of src and value")
    if reduce not in (None, "add", "multiply"):
        raise RuntimeError(f"reduce argument must be either add or multiply, but got {reduce!r}")
    values, index, where = as_elements(input, dim, index, value if src is None else src)
    return _written(_start(input, out), values, index, reduce or "assign", where, out)


@operator
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A copy with `src` added at `index`, which is laid out as for `gather`."""
    if not isinstance(src, Tensor):
        raise TypeError("src must be a Tensor")
    values, index, where = as_elements(input, dim, index, src)
    return _written(_start(input, out), values, index, "add", where, out)


@operator
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1, out: Tensor | None = None
) -> Tensor:
    """A copy with each slice of `source`, times `alpha`, added to the slice along `dim` that `index` names."""
    values, index, where = as_slices(input, dim, index, source)
    values = values if alpha == 1 else (values * alpha).to(values.dtype)
    return _written(_start(input, out), values, index, "add", where, out)


@operator
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A copy in which each slice of `source` replaces the slice along `dim` that `index` names."""
    check_long(index)
    values, index, where = as_slices(input, dim, index, source, IndexError)
    return _written(_start(input, out), values, index, "assign", where, out)


@operator
def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """A copy with `value` throughout the slices along `dim` that `index` names."""
    check_index(index, IndexError)
    shape = input.shape or (1,)
    dim, index = wrap_dim(dim, len(shape)), index_vector(index)
    if isinstance(value, Tensor):
        if value.ndim:
            raise RuntimeError(f"only a 0-dimensional value tensor is supported, but got {value.ndim} dimensions")
        value = value.to(input.dtype)
        if value.requires_grad:  # through a mask, so that a slice named twice counts once in the gradient
            named = index_fill(input.new_zeros(shape[dim], dtype=dtypes.bool), 0, index, True)
            result = input.masked_fill(
                named.view([size if each == dim else 1 for each, size in enumerate(input.shape)]), value
            )
            return result if out is None else out.copy_(result)
    return _written(input, value, index, "assign", slices_along(dim, len(shape), True), out)


@operator
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """The inverse of `take`: a copy with `source` written or added at positions of the flattened tensor."""
    check_long(index)
    if index.numel() != source.numel():
        raise IndexError(
            f"expected as many elements in source as in index, but got {source.numel()} and {index.numel()}"
        )
    combine, where = "add" if accumulate else "assign", slices_along(0, 1, True)
    return scatter_at(input.reshape(-1), source.reshape(-1), index.reshape(-1), combine=combine, **where).view(
        input.shape
    )


scatter_, scatter_add_, put_ = map(in_place, (scatter, scatter_add, put))
index_add_, index_copy_, index_fill_ = map(in_place, (index_add, index_copy, index_fill))
