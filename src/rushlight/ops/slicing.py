"""Views of part of a tensor along one dimension, and joining such parts together."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from operator import index as as_integer
from typing import Any

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.core.views import View, Views
from rushlight.kernels import Kernels
from rushlight.ops.base import Sizes, as_sizes, attach, function, method, operator, repeatable, wrap_dim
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

    def label(self, *layouts: Any, **attributes: Any) -> str:
        return "select" if attributes["length"] is None else "slice"


def pieces_of(source: Layout, dim: int, lengths: Sequence[int | None]) -> list[tuple[Layout, int]]:
    parts = {length: _part(source, dim, length) for length in set(lengths)}
    starts = itertools.accumulate((1 if length is None else length for length in lengths), initial=0)
    return [(parts[length][0], start * parts[length][1]) for length, start in zip(lengths, starts)]


class Split(Views):
    def infer(self, source: Layout, *, dim: int, lengths: tuple[int | None, ...]) -> list[tuple[Layout, int]]:
        return pieces_of(source, dim, lengths)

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
        plan = functools.cache(lambda place, piece: convert.lower(kernels, [place], piece, layout=place))
        copies = [
            (number, shift, plan(place, piece))
            for number, (piece, (place, shift)) in enumerate(zip(pieces, pieces_of(layout, dim, lengths)))
            if place.numel
        ]

        def run(output: int, *sources: Any) -> None:
            for number, shift, copy in copies:
                copy(output + shift, sources[number])

        return run

    def gradient(self, call: Call, grad: Tensor, *, layout: Layout, **attributes: Any) -> Gradients:
        pieces = zip(_split(grad, **attributes), call.layouts, call.needs)
        return [(piece if piece.numel() else piece.reshape(own.shape)) if need else None for piece, own, need in pieces]


take_slice, _join, _stack = Slice(), Join(), Join("stack")
_split, _split_with_sizes, _unbind = Split(), Split("split_with_sizes"), Split("unbind")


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
    if isinstance(start, Tensor) and (start.ndim or start.dtype.kind != dtypes.INTEGER):
        raise RuntimeError("start must be an 0-dim integral Tensor.")
    (dim, size), first, length = _axis(input, dim), as_integer(start), as_integer(length)
    if length < 0:
        raise RuntimeError(f"length must be non-negative, but got {length}")
    if not -size <= first <= size:
        raise IndexError(f"start out of range (expected to be in range of [{-size}, {size}], but got {first})")
    first += size if first < 0 else 0
    if first + length > size:
        raise RuntimeError(f"start ({first}) + length ({length}) exceeds dimension size ({size}).")
    return take_slice(input, first, dim=dim, length=length, step=1)


def _lengths(size: int, length: int) -> tuple[int, ...]:
    if length < 0 or (size and not length):
        raise RuntimeError(f"split_size must be positive for a dimension of size {size}, but got {length}")
    whole, rest = divmod(size, length or 1)
    return (length,) * whole + ((rest,) if rest or not whole else ())


@function
@repeatable
def split(tensor: Tensor, split_size_or_sections: Sizes, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces along a dimension: of the given lengths, or of one length with a shorter last."""
    dim, size = _axis(tensor, dim)
    if not isinstance(split_size_or_sections, (tuple, list)):
        return _split(tensor, dim=dim, lengths=_lengths(size, as_integer(split_size_or_sections)))  # type: ignore[arg-type]
    lengths = as_sizes(split_size_or_sections)
    if sum(lengths) != size or min(lengths, default=0) < 0:
        raise RuntimeError(f"split sizes {list(lengths)} must not be negative and must sum to {size} along {dim=}")
    return _split_with_sizes(tensor, dim=dim, lengths=lengths)


@method
def _split_(input: Tensor, split_size: Sizes, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces along a dimension: of the given lengths, or of one length with a shorter last."""
    return split.__wrapped__(input, split_size, dim)


@operator
@repeatable
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`split` into at most `chunks` pieces of one length, with a shorter last."""
    dim, size = _axis(input, dim)
    if as_integer(chunks) <= 0:
        raise RuntimeError(f"expects `chunks` to be greater than 0, got: {chunks}")
    return _split(input, dim=dim, lengths=_lengths(size, -(-size // as_integer(chunks))) if size else (0,) * chunks)


@operator
@repeatable
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """A view of each position along a dimension."""
    dim, size = _axis(input, dim, IndexError)
    return _unbind(input, dim=dim, lengths=(None,) * size)


def __iter__(input: Tensor) -> Iterator[Tensor]:
    if not input._layout.ndim:
        raise TypeError("iteration over a 0-d tensor")
    return iter(unbind(input))


attach("__iter__", __iter__)


def _layouts_of(tensors: Sequence[Tensor]) -> tuple[Layout, ...]:
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"argument 'tensors' must be a tuple or list of Tensors, not {type(tensors).__name__}")
    try:
        return tuple([each._layout for each in tensors])
    except AttributeError:
        raise TypeError(f"expected only Tensors, but got {sorted({type(each).__name__ for each in tensors})}") from None


def _promoted(layouts: Sequence[Layout]) -> dtypes.dtype:
    return dtypes.promote({each.dtype for each in layouts}, (), ())


@functools.lru_cache(maxsize=256)
def _concatenation(layouts: tuple[Layout, ...], dim: int) -> dict[str, Any]:
    """The attributes of the `Join`."""
    if not layouts:
        raise ValueError("expected a non-empty list of Tensors")
    if not all(each.ndim for each in layouts):
        raise RuntimeError("a zero-dimensional tensor cannot be concatenated")
    first = next((each for each in layouts if each.shape != (0,)), None)
    first, dim = (layouts[0], 0) if first is None else (first, wrap_dim(dim, first.ndim))
    before, after = first.shape[:dim], first.shape[dim + 1 :]
    shapes = [(*before, 0, *after) if each.shape == (0,) else each.shape for each in layouts]
    for number, shape in enumerate(shapes):
        if len(shape) != first.ndim or shape[:dim] != before or shape[dim + 1 :] != after:
            raise RuntimeError(
                f"Sizes of tensors must match except in dimension {dim}. Expected {list(first.shape)} but got "
                f"{list(shape)} for tensor number {number} in the list."
            )
    lengths = tuple([shape[dim] for shape in shapes])
    packed = first.image_like if all(each.prefers_channels_last for each in layouts) else first.new
    return {"layout": packed((*before, sum(lengths), *after), _promoted(layouts)), "dim": dim, "lengths": lengths}


@function
@repeatable
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a dimension. One-dimensional empty tensors are skipped."""
    attributes = _concatenation(_layouts_of(tensors), as_integer(dim))
    return _join(*tensors, **attributes)


concat = concatenate = cat


@functools.lru_cache(maxsize=256)
def _stacking(layouts: tuple[Layout, ...], dim: int) -> dict[str, Any]:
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
    return {"layout": whole, "dim": dim, "lengths": (None,) * len(layouts)}


@function
@repeatable
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    attributes = _stacking(_layouts_of(tensors), as_integer(dim))
    return _stack(*tensors, **attributes)
