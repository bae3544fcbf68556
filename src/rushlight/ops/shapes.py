"""Views that are written in terms of the basic ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.base import Sizes, alias, as_sizes, attribute, function, method, operator, wrap_dim
from rushlight.ops.views import resolved_shape
from rushlight.runtime import layouts
from rushlight.runtime.layouts import Size

__all__ = [
    "adjoint", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_shapes", "broadcast_tensors", "broadcast_to",
    "moveaxis", "movedim", "ravel", "unflatten",
]  # fmt: skip


def listed(tensors: Sequence[Any]) -> Sequence[Tensor]:
    """The tensors in `*tensors`, which callers give one by one or as one sequence."""
    tensors = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], (tuple, list)) else tensors
    for each in tensors:
        if not isinstance(each, Tensor):
            raise TypeError(f"expected Tensors, but got {type(each).__name__}")
    return tensors


@operator
def movedim(input: Tensor, source: Sizes, destination: Sizes) -> Tensor:
    """A view with the `source` dimensions moved to `destination`, and the others in their old order."""
    moved, places = ([wrap_dim(dim, input.ndim) for dim in as_sizes([each])] for each in (source, destination))
    if not len(moved) == len(set(moved)) == len(set(places)) == len(places):
        raise RuntimeError(f"source {source} and destination {destination} must name equally many dims, each once")
    placed, others = dict(zip(places, moved)), (dim for dim in range(input.ndim) if dim not in moved)
    return input.permute([placed[dim] if dim in placed else next(others) for dim in range(input.ndim)])


moveaxis = alias(movedim, "moveaxis")


@operator
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """A view with one dimension split into several, one of whose sizes may be -1."""
    shape, parts = input._layout.shape, as_sizes([sizes])
    if not parts:
        raise RuntimeError("sizes must be non-empty")
    length, dim = input.size(dim), wrap_dim(dim, len(shape))
    return input.view((*shape[:dim], *resolved_shape(parts, length), *shape[dim + 1 :]))


@operator
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector: a view if they are contiguous already."""
    return input.contiguous().view(-1)


@operator
def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of each matrix. It is a view unless the tensor is complex."""
    return input.mT.conj() if input.is_complex() else input.mT


@attribute
def mH(input: Tensor) -> Tensor:
    """`adjoint()`."""
    return adjoint(input)


@attribute
def H(input: Tensor) -> Tensor:
    """The conjugate transpose of a matrix."""
    if input.ndim not in (0, 2):
        raise RuntimeError(f"tensor.H is only supported on matrices, but got a {input.ndim}-D tensor: see mH")
    return adjoint(input)


@operator
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """`input.expand(size)`."""
    return input.expand(size)


def broadcast_shapes(*shapes: Sizes) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    sizes = [as_sizes([shape]) for shape in shapes]
    if any(size < 0 for shape in sizes for size in shape):
        raise ValueError(f"broadcast_shapes(): sizes must not be negative, but got {sizes}")
    return Size(layouts.broadcast_shapes(*sizes))


@function
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all of the shape that they broadcast to."""
    shape = layouts.broadcast_shapes(*[each._layout.shape for each in listed(tensors)])
    return tuple([each if each._layout.shape == shape else each.expand(shape) for each in listed(tensors)])


def _at_least(tensors: Sequence[Any], insertions: Sequence[int]) -> Any:
    """`insertions[n]` is where a tensor of n dimensions gets another."""
    results = []
    for each in listed(tensors):
        for dim in insertions[each.ndim :]:
            each = each.unsqueeze(dim)
        results.append(each)
    return results[0] if len(tensors) == 1 and isinstance(tensors[0], Tensor) else tuple(results)


@function
def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least one dimension."""
    return _at_least(tensors, (0,))


@function
def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least two dimensions: a vector becomes a row."""
    return _at_least(tensors, (0, 0))


@function
def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least three dimensions: a vector becomes (1, n, 1) and a matrix (m, n, 1)."""
    return _at_least(tensors, (0, 0, 2))


@method
def resize(input: Tensor, *sizes: Sizes) -> Tensor:
    """An old name for `reshape`."""
    return input.reshape(*sizes)


@method
def resize_as(input: Tensor, tensor: Tensor) -> Tensor:
    """An old name for `reshape_as`."""
    return input.reshape(tensor.shape)
