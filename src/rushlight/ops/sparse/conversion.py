"""Reading a sparse tensor's parts, and changing its layout, dtype or device."""

from __future__ import annotations

from typing import Any

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.ops import formats
from rushlight.ops.formats import sparse_coo, sparse_csc, sparse_csr, strided
from rushlight.ops.sparse.construction import nothing_stored, zeros_like
from rushlight.ops.sparse.entries import (
    assembled,
    canonical,
    check_layout,
    converted,
    entries_of,
    sampled,
    tracked_values,
)
from rushlight.ops.sparse.patterns import Pattern, from_keys
from rushlight.ops.sparse.tensor import SparseTensor, derived, is_sparse, overwrite, parts, records, sparse_form
from rushlight.runtime import dtypes


def pattern_in(input: Tensor, layout: formats.layout) -> Pattern:
    if input.layout is not layout:
        raise RuntimeError(f"expected a tensor of layout {layout}, but got {input.layout}")
    return parts(input)[0]


def _changed(pattern: Pattern, change: Any) -> Pattern:
    return Pattern(pattern.layout, pattern.shape, [change(each) for each in pattern.stored], pattern.canonical)


def index_tensor(input: Any, layout: formats.layout, number: int) -> Tensor:
    """One of the stored index tensors, which the caller may write to."""
    pattern, entries = pattern_in(input, layout), input._storage
    if not entries.owns:
        entries.pattern, entries.owns = _changed(pattern, ops.clone), True
    return entries.pattern.stored[number].detach()


def check_coalesced(input: Tensor) -> None:
    if not pattern_in(input, sparse_coo).canonical:
        raise RuntimeError("the tensor is not coalesced: call coalesce() first")


def set_coalesced(input: Any, coalesced: bool) -> Tensor:
    pattern = pattern_in(input, sparse_coo)
    if coalesced and not pattern.canonical and not pattern.is_in_order():
        return overwrite(input, canonical(input))
    if coalesced != pattern.canonical:
        input._storage.pattern = Pattern(sparse_coo, pattern.shape, pattern.stored, coalesced)
    return input


def values(input: Tensor) -> Tensor:
    pattern = parts(input)[0]
    if pattern.layout is sparse_coo:
        check_coalesced(input)
    elif records(input) and not pattern.canonical and pattern.merged(pattern.layout)[0].count < pattern.count:
        raise RuntimeError("values that share a place have no gradient of their own: sum the repeated indices first")
    return tracked_values(input)


def to_dense(input: Tensor, masked_grad: bool) -> Tensor:
    pattern, held = entries_of(input if masked_grad else input.detach())
    total = held.new_zeros(input.shape)
    add_into(total, pattern, held.detach())
    if not masked_grad:
        rank = len(pattern.shape)
        return derived("ToDense", total, [input], lambda grad: [to_sparse(grad, pattern.layout, rank, None)])
    return derived("ToDense", total, [held], lambda grad: [sampled(grad, pattern)])


def add_into(total: Tensor, pattern: Pattern, held: Tensor) -> Tensor:
    """Add each entry to a dense tensor."""
    if len(pattern.shape) == 1:
        return total.index_add_(0, pattern.stored[0][0], held)
    if not pattern.shape:
        return total.add_(held.sum(0).to(total.dtype))
    return total.index_put_(pattern.coordinates(), held, accumulate=True)


def to_sparse(input: Tensor, layout: formats.layout, sparse_dim: int | None, dense_dim: int | None) -> Tensor:
    if dense_dim is not None:
        if sparse_dim is not None:
            raise TypeError("expected sparse_dim or dense_dim, but got both")
        sparse_dim = input.ndim - dense_dim
    if not is_sparse(input):
        return converted("ToSparse", _nonzeros(input.detach(), layout, sparse_dim), input)
    pattern, held = parts(input)
    if sparse_dim not in (None, len(pattern.shape)):
        raise RuntimeError(f"cannot change the number of sparse dimensions from {len(pattern.shape)} to {sparse_dim}")
    if layout is pattern.layout:
        return input
    if layout is not sparse_coo:
        return canonical(input, layout)
    listing = Pattern.listing(pattern.shape, pattern.indices(), pattern.canonical and pattern.layout is sparse_csr)
    return converted("ToSparse", SparseTensor(listing, held.clone(), True), input)


def _nonzeros(input: Tensor, layout: formats.layout, sparse_dim: int | None) -> Tensor:
    sparse_dim = input.ndim if sparse_dim is None else sparse_dim
    if not min(1, input.ndim) <= sparse_dim <= input.ndim:
        raise RuntimeError(f"a tensor of {input.ndim} dimensions cannot have {sparse_dim} sparse ones")
    check_layout(layout, sparse_dim)
    shape, dense = input.shape[:sparse_dim], input.shape[sparse_dim:]
    rows = (input.transpose(0, 1) if layout is sparse_csc else input).reshape(shape.numel(), *dense)
    keys = ((rows != 0).flatten(1).any(1) if dense else rows).nonzero().view(-1)
    return SparseTensor(from_keys(layout, tuple(shape), keys), rows.index_select(0, keys), True)


def sparse_mask(input: Tensor, mask: Tensor) -> Tensor:
    if input.shape != mask.shape:
        raise RuntimeError(f"the mask must have the tensor's shape {list(input.shape)}, but has {list(mask.shape)}")
    pattern = parts(mask)[0]
    return assembled("SparseMask", pattern, sampled(input, pattern).clone())


def _check_format(memory_format: Any) -> None:
    if memory_format not in (None, formats.preserve_format):
        raise RuntimeError("a memory format applies only to strided tensors")


@sparse_form(ops.clone)
def clone(input: Tensor, *, memory_format: Any = None) -> Tensor:
    _check_format(memory_format)
    pattern, held = parts(input)
    result = SparseTensor(_changed(pattern, ops.clone), held.clone(memory_format=formats.contiguous_format), True)
    return derived("Clone", result, [input], lambda grad: [grad])


@sparse_form(Tensor.to)
def to(input: Tensor, *args: Any, memory_format: Any = None, **options: Any) -> Tensor:
    _check_format(memory_format)
    pattern, held = parts(input)
    moved = held.to(*args, **options)
    if moved is held:
        return input
    if (
        not pattern.canonical
        and not input.is_meta
        and (held.dtype.kind < dtypes.FLOATING or moved.dtype.kind < dtypes.FLOATING)
    ):
        # Such a cast is not linear, so it must see each element whole: 0.5 and 0.5 make the integer 1.
        exact = held.dtype is dtypes.int64 and moved.dtype.kind >= dtypes.FLOATING
        if not exact and moved.dtype is not held.dtype and pattern.merged(pattern.layout)[0].count < pattern.count:
            return to(canonical(input), *args, **options)
    pattern = pattern if moved.device is input.device else _changed(pattern, lambda each: each.to(moved.device))
    return derived("ToCopy", SparseTensor(pattern, moved), [input], lambda grad: [grad])


@sparse_form(Tensor.copy_)
def copy_(input: Tensor, src: Tensor, non_blocking: bool = False) -> Tensor:
    if not is_sparse(input) or not is_sparse(src) or input.layout is not src.layout:
        raise RuntimeError("cannot copy between layouts: convert with to_dense() or to_sparse() first")
    return overwrite(input, src.to(input.device, input.dtype).clone())


@sparse_form(ops.zero_)
def zero_(input: Tensor) -> Tensor:
    return overwrite(input, derived("Zero", zeros_like(input), [input], lambda grad: [ops.zeros_like(grad)]))


def resize_(input: Tensor, size: tuple[int, ...], sparse_dim: int, dense_dim: int, clear: bool) -> Tensor:
    pattern, held = pattern_in(input, sparse_coo), parts(input)[1]
    if input.requires_grad:
        raise RuntimeError("cannot resize a tensor that requires gradients")
    if len(size) != sparse_dim + dense_dim or min(sparse_dim, dense_dim) < 0:
        raise RuntimeError(f"size {list(size)} does not have {sparse_dim} sparse and {dense_dim} dense dimensions")
    if clear or not pattern.count:
        return overwrite(input, nothing_stored(size, sparse_coo, input.dtype, input.device, sparse_dim))
    if (sparse_dim, len(size)) != (len(pattern.shape), input.ndim) or any(a < b for a, b in zip(size, input.shape)):
        raise RuntimeError("a tensor that has entries can only grow, and keeps its sparse and dense dimensions")
    grown = held.new_zeros(pattern.count, *size[sparse_dim:])
    grown[tuple(map(slice, held.shape))] = held
    return overwrite(
        input, SparseTensor(Pattern.listing(size[:sparse_dim], pattern.stored[0], pattern.canonical), grown)
    )


@sparse_form(Tensor.resize_as_)
def resize_as_(input: Tensor, the_template: Tensor) -> Tensor:
    sparse_dim = len(pattern_in(the_template, sparse_coo).shape)
    return resize_(input, tuple(the_template.shape), sparse_dim, the_template.ndim - sparse_dim, False)


@sparse_form(Tensor.item)
def item(input: Tensor) -> Any:
    return input.detach().to_dense().item()


@sparse_form(Tensor.numpy)
def numpy(input: Tensor, *, force: bool = False) -> Any:
    raise TypeError(f"can't convert a {input.layout} tensor to numpy: use to_dense(), or sparse.to_scipy()")


def in_layout(result: Tensor, layout: formats.layout) -> Tensor:
    """A result in an operand's layout."""
    return result if layout is strided or result.layout is layout else to_sparse(result, layout, None, None)
