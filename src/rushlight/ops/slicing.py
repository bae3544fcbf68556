"""Views of part of a tensor along one dimension, and joining such parts together."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from operator import index as as_integer
from typing import Any

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor, allocate
from rushlight.core.views import View, Views
from rushlight.kernels import Kernels
from rushlight.ops.base import Sizes, as_sizes, attach, function, operator, wrap_dim
from rushlight.ops.conversion import convert
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["cat", "chunk", "concat", "concatenate", "narrow", "select", "split", "stack", "unbind"]


def _part(source: Layout, dim: int, length: int | None, step: int = 1) -> tuple[Layout, int]:
    """The layout of `length` positions along `dim` (None drops it), and the bytes from one position to the next."""
    shape, strides = list(source.shape), list(source.strides)
    shape[dim : dim + 1], strides[dim : dim + 1] = ([], []) if length is None else ([length], [strides[dim] * step])
    return source.viewed(shape, strides), source.strides[dim] * source.dtype.itemsize


class Slice(View):
    def infer(self, source: Layout, *, dim: int, length: int | None, step: int) -> tuple[Layout, int]:
        return _part(source, dim, length, step)

    def gradient(self, call: Call, grad: Tensor, **attributes: Any) -> Gradients:
        whole = convert(0, layout=call.layouts[0].like())
        take_slice(whole, call.operands[1], **attributes).copy_(grad)
        return (whole,)


def _pieces(source: Layout, dim: int, lengths: Sequence[int | None]) -> list[tuple[Layout, int]]:
    parts = {length: _part(source, dim, length) for length in set(lengths)}
    starts = itertools.accumulate((1 if length is None else length for length in lengths), initial=0)
    return [(parts[length][0], start * parts[length][1]) for length, start in zip(lengths, starts)]


class Split(Views):
    def infer(self, source: Layout, *, dim: int, lengths: tuple[int | None, ...]) -> list[tuple[Layout, int]]:
        return _pieces(source, dim, lengths)

    def gradient(self, call: Call, *grads: Tensor | None, dim: int, lengths: tuple[int | None, ...]) -> Gradients:
        # In the source's memory order, so that undoing the views that led here needs no further copy.
        whole = call.layouts[0].like()
        return (_join(*[0 if each is None else each for each in grads], layout=whole, dim=dim, lengths=lengths),)


class Join(Primitive):
    """The inverse of `Split`: a new tensor of the given layout, each of whose pieces is an operand."""

    name = "cat"

    def infer(self, *pieces: Any, layout: Layout, **_: Any) -> Layout:
        return layout

    def lower(self, kernels: Kernels, outputs: Any, *pieces: Any, layout: Layout, dim: int, lengths: Any) -> Run:
        copies = [
            (number, shift, convert.lower(kernels, [place], piece, layout=place))
            for number, (piece, (place, shift)) in enumerate(zip(pieces, _pieces(layout, dim, lengths)))
            if place.numel
        ]

        def run(output: int, *sources: Any) -> None:
            for number, shift, copy in copies:
                copy(output + shift, sources[number])

        return run

    def gradient(self, call: Call, grad: Tensor, *, layout: Layout, **attributes: Any) -> Gradients:
        return _split(grad, **attributes)


take_slice, _split, _join = Slice(), Split(), Join()


def _axis(input: Tensor, dim: int, error: type[Exception] = RuntimeError) -> tuple[int, int]:
    """A wrapped dimension and its length."""
    if not input._layout.ndim:
        raise error("cannot be applied to a 0-dim tensor")
    dim = wrap_dim(dim, input._layout.ndim)
    return dim, input._layout.shape[dim]


@operator
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """A view of one position along a dimension, without that dimension."""
    (dim, size), index = _axis(input, dim, IndexError), as_integer(index)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for dimension {dim} with size {size}")
    return take_slice(input, index % size, dim=dim, length=None, step=1)


@operator
def narrow(input: Tensor, dim: int, start: int | Tensor, length: int) -> Tensor:
    """A view of `length` positions from `start` along a dimension."""
    (dim, size), first, length = _axis(input, dim), as_integer(start), as_integer(length)
    if length < 0:
        raise RuntimeError(f"length must be non-negative, but got {length}")
    if not -size <= first <= size:
        raise IndexError(f"start out of range (expected to be in range of [{-size}, {size}], but got {first})")
    first += size if first < 0 else 0
    if first + length > size:
        raise RuntimeError(f"start ({first}) + length ({length}) exceeds dimension size ({size}).")
    return take_slice(input, first, dim=dim, length=length, step=1)


@operator
def split(tensor: Tensor, split_size_or_sections: Sizes, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces along a dimension: of the given lengths, or of one length with a shorter last."""
    (dim, size), lengths = _axis(tensor, dim), as_sizes([split_size_or_sections])
    if not isinstance(split_size_or_sections, (tuple, list)):
        (length,) = lengths
        if length < 0 or (size and not length):
            raise RuntimeError(f"split_size must be positive for a dimension of size {size}, but got {length}")
        lengths = tuple(min(length, size - start) for start in range(0, size, length or 1)) or (0,)
    if sum(lengths) != size or min(lengths, default=0) < 0:
        raise RuntimeError(
            f"split sizes {list(lengths)} must not be negative and must sum to {size}, the size of {dim=}"
        )
    return _split(tensor, dim=dim, lengths=lengths)


@operator
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`split` into at most `chunks` pieces of one length, with a shorter last."""
    size = _axis(input, dim)[1]
    if chunks <= 0:
        raise RuntimeError(f"expects `chunks` to be greater than 0, got: {chunks}")
    return split(input, -(-size // chunks) if size else [0] * chunks, dim)


@operator
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """A view of each position along a dimension."""
    dim, size = _axis(input, dim, IndexError)
    return _split(input, dim=dim, lengths=(None,) * size)


def __iter__(input: Tensor) -> Iterator[Tensor]:
    if not input._layout.ndim:
        raise TypeError("iteration over a 0-d tensor")
    return iter(unbind(input))


attach("__iter__", __iter__)


def _layouts_of(tensors: Sequence[Tensor]) -> list[Layout]:
    if not isinstance(tensors, (tuple, list)) or not all(isinstance(each, Tensor) for each in tensors):
        raise TypeError("argument 'tensors' must be a tuple or list of Tensors")
    return [each._layout for each in tensors]


def _promoted(layouts: Sequence[Layout]) -> dtypes.dtype:
    return dtypes.promote({each.dtype for each in layouts}, (), ())


@function
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a dimension. One-dimensional empty tensors are skipped."""
    layouts = _layouts_of(tensors)
    if not layouts:
        raise ValueError("expected a non-empty list of Tensors")
    if not all(each.ndim for each in layouts):
        raise RuntimeError("a zero-dimensional tensor cannot be concatenated")
    dtype, first = _promoted(layouts), next((each for each in layouts if each.shape != (0,)), None)
    if first is None:
        return allocate(layouts[0].like(dtype))
    dim = wrap_dim(dim, first.ndim)
    before, after = first.shape[:dim], first.shape[dim + 1 :]
    pieces = [each.reshape(*before, 0, *after) if each._layout.shape == (0,) else each for each in tensors]
    shapes = [each._layout.shape for each in pieces]
    for number, shape in enumerate(shapes):
        if len(shape) != first.ndim or shape[:dim] != before or shape[dim + 1 :] != after:
            raise RuntimeError(
                f"Sizes of tensors must match except in dimension {dim}. Expected {list(first.shape)} but got "
                f"{list(shape)} for tensor number {number} in the list."
            )
    lengths = tuple([shape[dim] for shape in shapes])
    packed = first.image_like if all(each.prefers_channels_last for each in layouts) else first.new
    return _join(*pieces, layout=packed((*before, sum(lengths), *after), dtype), dim=dim, lengths=lengths)


concat = concatenate = cat


@function
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    layouts = _layouts_of(tensors)
    if not layouts:
        raise RuntimeError("expects a non-empty list of Tensors")
    shape = layouts[0].shape
    for number, each in enumerate(layouts):
        if each.shape != shape:
            raise RuntimeError(
                f"expects each tensor to be equal size, but got {list(shape)} at entry 0 and {list(each.shape)} at "
                f"entry {number}"
            )
    dim = wrap_dim(dim, len(shape) + 1)
    whole = layouts[0].new((*shape[:dim], len(layouts), *shape[dim:]), _promoted(layouts))
    return _join(*tensors, layout=whole, dim=dim, lengths=(None,) * len(layouts))
