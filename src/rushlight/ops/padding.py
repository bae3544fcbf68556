"""Padding: with a constant, or with the tensor's own elements."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from rushlight.core.tensor import Tensor
from rushlight.ops.base import Number, as_sizes, function, repeatable
from rushlight.ops.conversion import check_fits
from rushlight.ops.rearranging import Rearrange, Stretch, Stretches
from rushlight.runtime.layouts import Layout

__all__ = ["constant_pad_nd"]

_PRIMITIVES = {
    "constant": Rearrange("constant_pad_nd"),
    "reflect": Rearrange("reflection_pad"),
    "replicate": Rearrange("replication_pad"),
    "circular": Rearrange("circular_pad"),
}


def _stretches(mode: str, size: int, before: int, after: int) -> tuple[Stretch, ...]:
    """Where the positions of one padded dimension come from. A negative amount cuts instead."""
    total, ahead, behind = before + size + after, max(before, 0), max(after, 0)
    body, tail = Stretch(before, size, 0), before + size
    if mode == "reflect":
        parts = [Stretch(0, ahead, ahead, -1), body, Stretch(tail, behind, size - 2, -1)]
    elif mode == "replicate":
        parts = [Stretch(0, ahead, 0, 0), body, Stretch(tail, behind, size - 1, 0)]
    elif mode == "circular":  # what is cut off does not wrap around
        parts = [Stretch(0, ahead, size + min(after, 0) - ahead), body, Stretch(tail, behind, max(-before, 0))]
    else:
        parts = [body]
    clipped = []
    for place, length, start, step in parts:
        first, last = max(place, 0), min(place + length, total)
        if first < last:
            clipped.append(Stretch(first, last - first, start + (first - place) * step, step))
    return tuple(clipped)


def _check_own_elements(source: Layout, amounts: Sequence[tuple[int, int]], mode: str) -> None:
    count = len(amounts)
    if not 1 <= count <= 3 or source.ndim - count not in (1, 2):
        raise NotImplementedError(
            f"{mode} mode pads the last 1, 2 or 3 dimensions of an input that has one or two more, but got "
            f"{2 * count} amounts for a {source.ndim}D input"
        )
    if mode != "circular" and 0 in source.shape[-count - 1 :]:
        raise RuntimeError(f"only the batch dimension may be empty, but got shape {list(source.shape)}")
    for size, pair in zip(source.shape[-count:], amounts):
        if mode == "reflect" and max(pair) >= size:
            raise RuntimeError(f"Padding size should be less than the dimension's size {size}, but got {pair}")
        if mode == "circular" and max(pair) > size + min(*pair, 0):
            raise RuntimeError(f"padding {pair} wraps more than once around a dimension of size {size}")
        if mode != "circular" and size + sum(pair) < 1:
            raise RuntimeError(f"padding {pair} leaves nothing of a dimension of size {size}")


@functools.lru_cache(maxsize=1024)
def _arrangement(source: Layout, pad: tuple[int, ...], mode: str) -> tuple[Layout, Stretches]:
    if len(pad) % 2 or len(pad) > 2 * source.ndim:
        raise RuntimeError(f"needs two amounts for each of at most {source.ndim} dimensions, but got {list(pad)}")
    amounts = list(zip(pad[::2], pad[1::2]))[::-1]
    if mode != "constant":
        _check_own_elements(source, amounts, mode)
    dims = list(zip(source.shape, [(0, 0)] * (source.ndim - len(amounts)) + amounts))
    for size, (before, after) in dims:
        if size + before + after < 0 or (mode == "constant" and size + min(before, 0) + min(after, 0) < 0):
            raise RuntimeError(f"padding {(before, after)} cuts more than the size {size} of its dimension")
    shape = [size + sum(pair) for size, pair in dims]
    if mode == "constant" and max(pad, default=0) <= 0:
        layout = source.viewed(shape, source.strides).like()
    else:
        layout = source.new(shape) if mode == "circular" else source.image_like(shape)
    return layout, tuple(_stretches(mode, size, *pair) for size, pair in dims)


@function
@repeatable
def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: Number | None = None) -> Tensor:
    """Add positions before and after the last dimensions: `pad` is (left, right, top, bottom, ...). Negatives cut.

    The "constant" mode fills them with `value`; "reflect" mirrors the tensor, "replicate" repeats its edge and
    "circular" wraps around.
    """
    if mode not in _PRIMITIVES:
        raise NotImplementedError(f"Unrecognised padding mode {mode!r}: expected one of {list(_PRIMITIVES)}")
    filler = 0 if value is None else value.item() if isinstance(value, Tensor) else value
    if filler and mode != "constant":
        raise RuntimeError(f"Padding mode {mode!r} doesn't take in value argument")
    check_fits(filler, input._layout.dtype)
    layout, stretches = _arrangement(input._layout, as_sizes([pad]), mode)
    return _PRIMITIVES[mode](input, filler, layout=layout, stretches=stretches)


_pad = pad


@function
def constant_pad_nd(input: Tensor, pad: Sequence[int], value: Number = 0) -> Tensor:
    """`nn.functional.pad` in its constant mode."""
    return _pad(input, pad, "constant", value)
