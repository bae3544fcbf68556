"""Operators that rearrange elements."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.onnx.importing.rules import Number, Numbers, chosen, rule
from rushlight.onnx.importing.values import Known, is_fixed_at

rule("Shape")(lambda data, *, start=0, end=None: Known(tuple(data.shape)[start:end]))
rule("Size")(lambda data: Known(math.prod(data.shape)))
rule("Concat")(lambda *inputs, axis=1: rushlight.cat(inputs, axis))
rule("Transpose")(lambda data, *, perm=None: data.permute(perm or list(range(data.ndim))[::-1]))
rule("Flatten")(lambda input, *, axis: input.reshape(math.prod(input.shape[:axis]), math.prod(input.shape[axis:])))


@rule("Reshape")
def reshape(data: Tensor, shape: Numbers, *, allowzero: int = 0) -> Tensor:
    return data.reshape(
        [data.shape[axis] if is_fixed_at(size, 0) and not allowzero else size for axis, size in enumerate(shape)]
    )


@rule("Squeeze")
def squeeze(data: Tensor, axes: Numbers = None) -> Tensor:
    if axes is not None and any(data.shape[axis] != 1 for axis in axes):
        raise ValueError(f"cannot squeeze the axes {axes} of the shape {list(data.shape)}")
    return data.squeeze() if axes is None else data.squeeze(axes)


@rule("Unsqueeze")
def unsqueeze(data: Tensor, axes: Numbers) -> Tensor:
    places = range(data.ndim + len(axes))
    return functools.reduce(rushlight.unsqueeze, sorted(places[axis] for axis in axes), data)


@rule("Expand")
def expand(input: Tensor, shape: Numbers) -> Tensor:
    return rushlight.broadcast_tensors(input, input.new_zeros(()).expand(shape))[0]


@rule("Tile")
def tile(input: Tensor, repeats: Numbers, axis: Number = None) -> Tensor:
    if axis is not None:  # the first opset
        return rushlight.cat([input] * int(repeats[0]), int(axis))
    return input.repeat(repeats)


@rule("Split")
def split(
    input: Tensor, split: Numbers = None, *, outputs: int, axis: int = 0, num_outputs: int | None = None
) -> tuple[Tensor, ...]:
    if split is None:
        size, count = input.shape[axis], num_outputs or outputs
        each = (size + count - 1) // count
        split = [each] * (count - 1) + [size - each * (count - 1)]
    return tuple(input.split(split, axis))


@rule("Slice")
def slice_(data: Tensor, starts: Numbers, ends: Numbers, axes: Numbers = None, steps: Numbers = None) -> Tensor:
    for axis, start, end, step in zip(
        axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True
    ):
        if step < 0:  # count from the other end. A start before the first element still takes that one
            data, start, end, step = data.flip(axis), -1 - max(start, -data.shape[axis]), -1 - end, -step
        data = data[(slice(None),) * range(data.ndim)[axis] + (slice(start, end, step),)]
    return data


def padded(data: Tensor, widths: Sequence[tuple[int, int]], value: Any = 0) -> Tensor:
    """Pad the last axes by (before, after) each."""
    flat = [width for pair in reversed(widths) for width in pair]
    is_cut = [type(width) is int and width < 0 for width in flat]
    # Adding comes first, since a cut at one end may reach into what is added at the other.
    for part in (False, True):
        some = [width if cuts == part else 0 for width, cuts in zip(flat, is_cut)]
        data = data if all(is_fixed_at(width, 0) for width in some) else F.pad(data, some, value=value)
    return data


def _reflected(places: Tensor, size: int) -> Tensor:
    period = rushlight.full((), 2 * (size - 1)).clamp(min=1)
    return (places % period).minimum(-places % period)


# Where each place along a padded axis is read from.
_SOURCES: dict[str, Callable[[Tensor, int], Tensor]] = {
    "edge": lambda places, size: places.clamp(0, size - 1),
    "wrap": lambda places, size: places % size,
    "reflect": _reflected,
}


@rule("Pad")
def pad(
    data: Tensor, pads: Numbers = None, value: Number = None, axes: Numbers = None, *, mode: str, paddings: Any = None
) -> Tensor:
    pads, widths = pads or paddings or [], [(0, 0)] * data.ndim
    for axis, *pair in zip(axes or range(data.ndim), pads, pads[len(pads) // 2 :]):
        widths[axis] = tuple(pair)
    if mode == "constant":
        return padded(data, widths, value or 0)
    source = chosen(_SOURCES, mode, "mode")
    for axis, (before, after) in enumerate(widths):
        if before or after:
            size = data.shape[axis] + min(before, 0) + min(after, 0)
            places = rushlight.arange(-max(before, 0), size + max(after, 0))
            data = data.narrow(axis, -min(before, 0), size).index_select(axis, source(places, size))
    return data


@rule("DepthToSpace")
def depth_to_space(input: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    if chosen({"DCR": True, "CRD": False}, mode, "mode"):
        input = input.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return F.pixel_shuffle(input, blocksize)


@rule("SpaceToDepth")
def space_to_depth(input: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    deep = F.pixel_unshuffle(input, blocksize)
    is_block_first = chosen({"DCR": True, "CRD": False}, mode, "mode")
    return deep.unflatten(1, (-1, blocksize**2)).transpose(1, 2).flatten(1, 2) if is_block_first else deep


@rule("Trilu")
def trilu(input: Tensor, k: Number = None, *, upper: int) -> Tensor:
    return input.triu(k or 0) if upper else input.tril(k or 0)
