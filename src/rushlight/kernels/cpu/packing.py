"""Moving blocks into the order that the register tile wants, and back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rushlight.codegen import (
    Index,
    Operand,
    Pointer,
    Span,
    Type,
    Value,
    Variable,
    at_most,
    blocks,
    branches,
    loop,
    select,
    spans,
    subroutine,
    target,
    transpose,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.tiles import panel_width


def _versions(whole: Value) -> Iterable[bool]:
    """Masks are free with AVX-512. Elsewhere a whole square gets code of its own without them."""
    return [False] if target().vector_bytes == 64 else branches(whole)


class Places:
    """Walks the offsets of a two-level layout with no division."""

    def __init__(self, outer_stride: Value, inner_stride: Value, inner_count: Value) -> None:
        self.offset, self.left = Variable(0), Variable(inner_count)
        self.step, self.count, self.carry = inner_stride, inner_count, outer_stride - (inner_count - 1) * inner_stride

    def take(self) -> Value:
        current, wraps = self.offset.value, self.left.value == 1
        self.offset.value += select(wraps, self.carry, self.step)
        self.left.value = select(wraps, self.count, self.left.value - 1)
        return current


@subroutine
def gather_lanes(
    out: Pointer,
    outer_stride: Index,
    inner_stride: Index,
    inner_count: Index,
    room: Index,
    source: Pointer,
    source_stride: Index,
    width: Index,
    count: Index,
    *,
    element: Type,
    stored: Type | None = None,
) -> None:
    """Transpose `width` source rows of `count` elements, so that element `p` of each lands in one run of `out`.

    That run starts at `p // inner_count * outer_stride + p % inner_count * inner_stride`. Its last vector is filled
    out with repeats, as far as `room`. The source may be `stored` in a narrower type.
    """
    lanes, source = vector_lanes(element), source.cast(stored or element)
    for first in loop(0, width, lanes):
        rows = [source + at_most(first + lane, width - 1) * source_stride for lane in range(lanes)]
        places = Places(outer_stride, inner_stride, inner_count)
        for start in loop(0, count, lanes):
            for whole in _versions((start + lanes <= count) & (first + lanes <= room)):
                along, across = (
                    Span(at, lanes, None if whole else end - at) for at, end in ((start, count), (first, room))
                )
                for lane, vector in enumerate(transpose([row[along] for row in rows])):
                    with when((start + lane < count) | whole):
                        (out + places.take())[across] = vector


@subroutine
def scatter_lanes(
    out: Pointer,
    out_stride: Index,
    width: Index,
    count: Index,
    source: Pointer,
    outer_stride: Index,
    inner_stride: Index,
    inner_count: Index,
    *,
    element: Type,
) -> None:
    """The inverse of `gather_lanes`. Each source run must be readable in whole vectors."""
    lanes = vector_lanes(element)
    for first in loop(0, width, lanes):
        places = Places(outer_stride, inner_stride, inner_count)
        for start in loop(0, count, lanes):
            offsets = [select(start + lane < count, places.take(), 0) for lane in range(lanes)]
            vectors = transpose([(source + offset)[Span(first, lanes)] for offset in offsets])
            for whole in _versions(start + lanes <= count):
                along = Span(start, lanes, None if whole else count - start)
                for lane, vector in enumerate(vectors):
                    with when(first + lane < width):
                        (out + (first + lane) * out_stride)[along] = vector


def fill(out: Pointer, count: Operand, value: float = 0) -> None:
    for span in spans(count, vector_lanes(out.type)):
        out[span] = value


def pack_panels(panels: Pointer, source: Pointer, strides: Sequence[Operand], depth: Operand, columns: Operand) -> None:
    """Pack a matrix as the right operand of `multiply`. One of its strides is 1, and its type may be narrower."""
    _pack_panels(panels, source, *strides, depth, columns, element=panels.type, stored=source.type)


@subroutine
def _pack_panels(
    panels: Pointer,
    source: Pointer,
    depth_stride: Index,
    column_stride: Index,
    depth: Index,
    columns: Index,
    *,
    element: Type,
    stored: Type,
) -> None:
    lanes, width, source = vector_lanes(element), panel_width(element), source.cast(stored)
    whole, rest = columns & -width, columns & width - 1
    for by_rows in branches(column_stride == 1):
        if not by_rows:
            types = {"element": element} | ({} if stored == element else {"stored": stored})
            # Whole squares need no bookkeeping, which would take as long as transposing them.
            plain = select(depth & lanes - 1 == 0, whole, 0)
            for column in loop(0, plain, lanes):
                runs = [source + (column + lane) * column_stride for lane in range(lanes)]
                out = panels + ((column & -width) * depth + (column & width - 1))
                for first in loop(0, depth, lanes):
                    for number, vector in enumerate(transpose([run[Span(first, lanes)] for run in runs])):
                        out[Span((first + number) * width, lanes)] = vector
            for column in loop(plain, columns, width):
                out, start = panels + column * depth, source + column * column_stride
                count = at_most(width, columns - column)
                gather_lanes(out, width, width, 1, width, start, column_stride, count, depth, **types)
            continue
        # A few rows at a time, so that both sides are reached in runs.
        for first, rows in blocks(depth, 8):
            for column in loop(0, whole, width):
                for row in loop(first, first + rows):
                    out, start = panels + (column * depth + row * width), source + (row * depth_stride + column)
                    for offset in range(0, width, lanes):
                        out[Span(offset, lanes)] = start[Span(offset, lanes)]
        for lane in loop(0, rest, lanes):
            edge = Span(whole + lane, lanes, rest - lane)
            for row in loop(depth):
                panels[Span(whole * depth + row * width + lane, lanes)] = (source + row * depth_stride)[edge]
