"""Where a sparse tensor's entries are, and the work on indices, which is kept while they are unchanged."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.ops import formats
from rushlight.ops.edges import boundaries
from rushlight.ops.formats import sparse_coo, sparse_csc, sparse_csr
from rushlight.ops.remembering import remembered
from rushlight.runtime.layouts import Shape


class Pattern:
    """The index tensors of a layout, over the sparse dimensions `shape`. Tensors share one, so it never changes.

    `stored` is COO's matrix of indices, or else the offsets of the rows (CSR) or columns (CSC) and the other indices.
    It is `canonical` if it is known to hold each place once, in the layout's own order.
    """

    __slots__ = ("canonical", "count", "layout", "shape", "stored")

    def __init__(self, layout: formats.layout, shape: Sequence[int], stored: Sequence[Tensor], canonical: bool) -> None:
        self.layout, self.shape, self.stored, self.count = layout, tuple(shape), tuple(stored), stored[-1].shape[-1]
        self.canonical = canonical or self.count < 2

    @staticmethod
    def listing(shape: Sequence[int], indices: Tensor, canonical: bool = False) -> Pattern:
        return Pattern(sparse_coo, shape, [indices], canonical)

    def coordinates(self) -> tuple[Tensor, ...]:
        """A vector for each dimension."""
        if self.layout is sparse_coo:
            return tuple(self.stored[0].unbind())
        pair = remembered(_expanded, self.stored[0], self.count), self.stored[1]
        return pair if self.layout is sparse_csr else pair[::-1]

    def indices(self) -> Tensor:
        """The coordinates as COO holds them."""
        return self.stored[0] if self.layout is sparse_coo else ops.stack(self.coordinates()).long()

    def keys(self, by_columns: bool = False) -> Tensor:
        """Each entry's place in a flattened dense tensor, or in that of the transpose."""
        pairs = list(zip(self.coordinates(), self.shape))[:: -1 if by_columns else 1]
        keys = pairs[0][0].long() if pairs else self.stored[0].new_zeros(self.count)
        for coordinate, length in pairs[1:]:
            keys = ops.add(coordinate, keys, alpha=length)
        return keys

    def is_in_order(self) -> bool:
        keys = self.keys(self.layout is sparse_csc)
        return bool((keys[1:] > keys[:-1]).all())

    def same_as(self, other: Pattern) -> bool:
        if self is other:
            return True
        if (self.layout, self.shape, self.count) != (other.layout, other.shape, other.count):
            return False
        return all(a is b or ops.equal(a.long(), b.long()) for a, b in zip(self.stored, other.stored))

    def merged(self, layout: formats.layout) -> tuple[Pattern, Tensor]:
        """The canonical pattern of these places in a layout, and where each entry goes in it."""
        return remembered(_merged, layout, self.layout, self.shape, *self.stored)

    def in_row_order(self, layout: formats.layout) -> Pattern:
        """A canonical COO matrix as CSR, or the reverse. The entries keep their order."""
        return remembered(_in_row_order, layout, self.layout, self.shape, *self.stored)

    def find(self, wanted: Pattern) -> Tensor:
        """Where each wanted entry is in this canonical COO pattern, or `count` if it is not there."""
        return remembered(_found, wanted.layout, self.shape, self.stored[0], *wanted.stored)


def _expanded(offsets: Tensor, count: int) -> Tensor:
    return ops.repeat_interleave(offsets.diff(), output_size=count)


def from_keys(layout: formats.layout, shape: Shape, keys: Tensor) -> Pattern:
    """The pattern of distinct keys in rising order."""
    lengths, rest, coordinates = shape[::-1] if layout is sparse_csc else shape, keys, []
    for dim in range(len(shape) - 1):
        step = math.prod(lengths[dim + 1 :]) or 1
        coordinates.append(rest // step)
        rest = rest.sub(coordinates[-1], alpha=step)
    if layout is not sparse_coo:
        return Pattern(layout, shape, [boundaries(coordinates[0], rows=lengths[0]), rest], True)
    return Pattern.listing(shape, ops.stack([*coordinates, rest]) if shape else keys.new_zeros(0, len(keys)), True)


def _merged(wanted: formats.layout, layout: formats.layout, shape: Shape, *stored: Tensor) -> tuple[Pattern, Tensor]:
    keys, places = Pattern(layout, shape, stored, False).keys(wanted is sparse_csc).unique(return_inverse=True)
    return from_keys(wanted, shape, keys), places


def _in_row_order(wanted: formats.layout, layout: formats.layout, shape: Shape, *stored: Tensor) -> Pattern:
    given = Pattern(layout, shape, stored, True)
    if wanted is sparse_coo:
        return Pattern.listing(shape, given.indices(), True)
    rows, columns = given.coordinates()
    return Pattern(wanted, shape, [boundaries(rows, rows=shape[0]), columns.clone()], True)


def _found(layout: formats.layout, shape: Shape, indices: Tensor, *stored: Tensor) -> Tensor:
    keys, wanted = Pattern.listing(shape, indices).keys(), Pattern(layout, shape, stored, False).keys()
    places = ops.searchsorted(keys, wanted)
    return places.where(ops.cat([keys, keys.new_full((1,), -1)])[places] == wanted, len(keys))


def _convert_indices_from_coo_to_csr(input: Tensor, size: int, *, out_int32: bool = False) -> Tensor:
    """Where each of `size` rows starts among rising row numbers, and then where the last ends."""
    return ops.searchsorted(input.contiguous(), ops.arange(size + 1, dtype=input.dtype), out_int32=out_int32)


def _convert_indices_from_csr_to_coo(
    crow_indices: Tensor, col_indices: Tensor, *, out_int32: bool = False, transpose: bool = False
) -> Tensor:
    """Each entry's row and column."""
    both = [_expanded(crow_indices, len(col_indices)), col_indices]
    stacked = ops.stack(both[::-1] if transpose else both)
    return stacked.int() if out_int32 else stacked.long()
