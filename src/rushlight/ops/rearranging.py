"""Copies that reverse, rotate or repeat a tensor along its dimensions."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.base import Sizes, as_sizes, method, operator, repeatable, wrap_dim, wrap_dims
from rushlight.ops.conversion import convert
from rushlight.ops.creation import shape_from
from rushlight.ops.formats import contiguous_format
from rushlight.ops.views import reshape_copy
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, Shape

__all__ = ["flip", "fliplr", "flipud", "repeat_interleave", "roll", "rot90", "tile"]


class Stretch(NamedTuple):
    """Along one dimension, `length` positions from `place` take the source's from `start`, moving by 1, -1 or 0."""

    place: int
    length: int
    start: int
    step: int = 1

    @property
    def lowest(self) -> int:
        return self.start - self.length + 1 if self.step < 0 else self.start

    def inverse(self) -> Stretch:
        return Stretch(self.lowest, self.length, self.place + (self.length - 1 if self.step < 0 else 0), self.step)


Stretches = tuple[tuple[Stretch, ...], ...]


def whole(length: int) -> tuple[Stretch, ...]:
    return (Stretch(0, length, 0),)


def _gaps(stretches: Sequence[Stretch], size: int) -> list[tuple[int, int]]:
    """The start and length of each part that no stretch covers."""
    bounds = [0, *(edge for each in sorted(stretches) for edge in (each.place, each.place + each.length)), size]
    return [(start, stop - start) for start, stop in zip(bounds[::2], bounds[1::2]) if stop > start]


def _reads_twice(stretches: Sequence[Stretch]) -> bool:
    spans = sorted((each.lowest, each.lowest + each.length) for each in stretches)
    return any(not each.step for each in stretches) or any(a[1] > b[0] for a, b in itertools.pairwise(spans))


def _summed_back(grad: Tensor, dim: int, stretches: Sequence[Stretch], size: int) -> Tensor:
    shape = (*grad.shape[:dim], size, *grad.shape[dim + 1 :])
    total = grad.new_empty_strided(shape, grad._layout.image_like(shape).strides).zero_()
    for each in stretches:
        part = grad.narrow(dim, each.place, each.length)
        part = part.sum(dim, keepdim=True) if not each.step else part.flip(dim) if each.step < 0 else part
        total.narrow(dim, each.lowest, part.shape[dim]).add_(part)
    return total


class Rearrange(Primitive):
    """`(source, filler, layout=, stretches=)`: a tensor assembled from stretches of each of the source's dimensions.

    What they leave uncovered is set to the number `filler`.
    """

    def infer(self, source: Layout, filler: type, *, layout: Layout, stretches: Stretches) -> Layout:
        for along, size, available in zip(stretches, layout.shape, source.shape, strict=True):
            for each in filter(lambda each: each.length, along):
                read = each.lowest + (each.length if each.step else 1)
                if min(each.place, each.lowest, each.length) < 0 or each.place + each.length > size or read > available:
                    raise RuntimeError(f"cannot take {each} from a dimension of size {available}")
        return layout

    def lower(
        self, kernels: Kernels, outputs: Any, source: Layout, filler: type, *, layout: Layout, stretches: Stretches
    ) -> Run:
        fills, copies, unit = [], [], layout.dtype.itemsize
        for dim, along in enumerate(stretches):
            for start, length in _gaps(along, layout.shape[dim]):
                gap = layout.viewed((*layout.shape[:dim], length, *layout.shape[dim + 1 :]), layout.strides)
                fills.append((convert.lower(kernels, [gap], filler, layout=gap), start * layout.strides[dim] * unit))
        for block in itertools.product(*[[each for each in along if each.length] for along in stretches]):
            target = layout.viewed([each.length for each in block], layout.strides)
            steps = [each.step * stride for each, stride in zip(block, source.strides)]
            place = sum(each.place * stride for each, stride in zip(block, layout.strides))
            start = sum(each.start * stride for each, stride in zip(block, source.strides))
            copies.append((kernels.rearrange.plan_copy(target, steps), place * unit, start * unit))

        def run(output: int, address: int, value: Any) -> None:
            for copy, place, start in copies:
                copy(output + place, address + start)
            for fill, place in fills:
                fill(output + place, value)

        return run

    def gradient(self, call: Call, grad: Tensor, *, layout: Layout, stretches: Stretches) -> Gradients:
        source, inverses = call.layouts[0], []
        for dim, (along, size) in enumerate(zip(stretches, source.shape)):
            along = tuple(each for each in along if each.length)
            if _reads_twice(along):
                grad, along = _summed_back(grad, dim, along, size), whole(size)
            inverses.append(tuple(each.inverse() for each in along))
        if grad.shape == source.shape and inverses == [whole(size) for size in source.shape]:
            return (grad,)
        return (self(grad, 0, layout=source.like(), stretches=tuple(inverses)),)


_flip, _roll, _pack = Rearrange("flip"), Rearrange("roll"), Rearrange("clone")


@functools.lru_cache(maxsize=256)
def _unchanged(shape: Shape) -> Stretches:
    return tuple(map(whole, shape))


@functools.lru_cache(maxsize=256)
def _flipping(source: Layout, dims: tuple[int, ...]) -> dict[str, Any]:
    chosen = wrap_dims(dims, source.ndim) if dims else ()
    stretches = [(Stretch(0, n, n - 1, -1),) if dim in chosen else whole(n) for dim, n in enumerate(source.shape)]
    return {"layout": source.like(), "stretches": tuple(stretches)}


@operator
@repeatable
def flip(input: Tensor, *axes: Sizes, dims: Sizes | None = None) -> Tensor:
    """A copy with the given dimensions reversed."""
    return _flip(input, 0, **_flipping(input._layout, shape_from(axes, dims)))


@method
def __reversed__(input: Tensor) -> Tensor:
    return flip(input, 0) if input.ndim else input


@operator
def fliplr(input: Tensor) -> Tensor:
    """`flip` along dimension 1."""
    if input.ndim < 2:
        raise RuntimeError("Input must be >= 2-d.")
    return flip(input, 1)


@operator
def flipud(input: Tensor) -> Tensor:
    """`flip` along dimension 0."""
    if input.ndim < 1:
        raise RuntimeError("Input must be >= 1-d.")
    return flip(input, 0)


@operator
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy turned `k` quarter turns, from the first of two dimensions toward the second."""
    axes, ndim = as_sizes([dims]), input.ndim
    if len(axes) != 2 or not all(-ndim <= each < ndim for each in axes) or axes[0] % ndim == axes[1] % ndim:
        raise RuntimeError(f"needs two different dimensions of the {ndim} that the tensor has, but got {list(axes)}")
    if k % 2:
        return flip(input, axes[1] if k % 4 == 1 else axes[0]).transpose(*axes)
    return flip(input, axes) if k % 4 else input.clone(memory_format=contiguous_format)


@operator
@repeatable
def roll(input: Tensor, shifts: Sizes, dims: Sizes | None = None) -> Tensor:
    """A copy shifted along each dimension, wrapping around. With no dimensions it is shifted as if flattened."""
    layout, steps, axes = input._layout, as_sizes([shifts]), () if dims is None else as_sizes([dims])
    if not axes and len(steps) == 1:
        return roll(input.reshape(-1), steps, 0).view(layout.shape)
    if not steps or len(steps) != len(axes):
        raise RuntimeError(f"shifts and dimensions must align, but got {len(steps)} shifts and {len(axes)} dims")
    totals = [0] * layout.ndim
    for step, dim in zip(steps, axes if layout.numel else ()):
        totals[wrap_dim(dim, layout.ndim)] += step
    moves = [(total % size if size else 0, size) for total, size in zip(totals, layout.shape)]
    stretches = tuple((Stretch(0, move, size - move), Stretch(move, size - move, 0)) for move, size in moves)
    return _roll(input, 0, layout=layout.image_like(layout.shape), stretches=stretches)


def packed(view: Tensor, shape: Sequence[int]) -> Tensor:
    """A contiguous copy in another shape, which is no view of anything."""
    own = view._layout
    return reshape_copy(_pack(view, 0, layout=own.new(own.shape), stretches=_unchanged(own.shape)), shape=tuple(shape))


@method
@repeatable
def repeat(input: Tensor, *sizes: Sizes, repeats: Sizes | None = None) -> Tensor:
    """Copies of this tensor side by side, the given number along each dimension. Extra counts add leading ones."""
    counts = shape_from(sizes, repeats)
    if len(counts) < input.ndim or min(counts, default=0) < 0:
        raise RuntimeError(f"needs a count, not negative, for each of {input.ndim} dimensions, but got {list(counts)}")
    shape = (1,) * (len(counts) - input.ndim) + input._layout.shape
    spread = input.view(tuple([each for size in shape for each in (1, size)]))
    pairs = list(zip(counts, shape))
    return packed(spread.expand(sum(pairs, ())), [math.prod(pair) for pair in pairs])


@operator
@repeatable
def tile(input: Tensor, *sizes: Sizes, dims: Sizes | None = None) -> Tensor:
    """`repeat`, where missing leading counts are 1."""
    counts = shape_from(sizes, dims)
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)


def _repeated_positions(repeats: Tensor, output_size: int | None) -> Tensor:
    if repeats.ndim != 1 or repeats.dtype.name not in ("int32", "int64"):
        raise RuntimeError(f"repeats must be a vector of int32 or int64, but got {repeats.ndim}-D {repeats.dtype}")
    if repeats.is_meta and output_size is not None:
        return repeats.new_empty(output_size)
    if repeats.numel() and repeats.amin().item() < 0:
        raise RuntimeError("repeats can not be negative")
    ends = repeats.cumsum(0)
    total = ends[-1].item() if len(ends) else 0
    if output_size not in (None, total):
        raise RuntimeError(f"output_size is {output_size}, but the repeats sum to {total}")
    # The position rises wherever a run ends.
    rises = ends.new_zeros(total + 1).index_put_((ends,), ends.new_ones(()), accumulate=True)
    return rises[:total].cumsum(0).to(repeats.dtype)


@operator
@repeatable
def repeat_interleave(
    input: Tensor, repeats: Tensor | int | None = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Repeat each position along `dim` (by default, each element) one count of times, or each its own count.

    Given only a vector of counts, it repeats their positions.
    """
    if repeats is None:
        return _repeated_positions(input, output_size)
    input, dim = (input.reshape(-1), 0) if dim is None else (input, wrap_dim(dim, input.ndim))
    before, size, after = input.shape[:dim], input.size(dim), input.shape[dim + 1 :]
    if isinstance(repeats, Tensor) and (repeats.ndim > 1 or repeats.numel() != 1 or repeats.is_meta):
        if repeats.shape not in ((size,), (1,), ()):
            raise RuntimeError(f"repeats must have 1 or {size} elements, but has shape {list(repeats.shape)}")
        return input.index_select(dim, _repeated_positions(repeats.expand(size), output_size))
    (count,) = as_sizes([repeats])
    if count < 0 or output_size not in (None, size * count):
        raise RuntimeError(f"repeats must not be negative and must agree with output_size, but got {count}")
    return packed(input.unsqueeze(dim + 1).expand(*before, size, count, *after), (*before, size * count, *after))
