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


@subroutine
def copy_rows(
    out: Pointer,
    out_stride: Index,
    room: Index,
    source: Pointer,
    source_stride: Index,
    width: Index,
    rows: Index,
    *,
    element: Type,
    stored: Type | None = None,
) -> None:
    """Copy rows of `width` elements. The last vector of each is filled out with zeros, as far as `room`."""
    lanes, source = vector_lanes(element), source.cast(stored or element)
    for row in loop(rows):
        for span in spans(width, lanes):
            filled = span if span.count is None else Span(span.start, lanes, room - span.start)
            (out + row * out_stride)[filled] = (source + row * source_stride)[span]


def fill(out: Pointer, count: Operand, value: float = 0) -> None:
    for span in spans(count, vector_lanes(out.type)):
        out[span] = value


@subroutine
def pack_panels(
    panels: Pointer,
    source: Pointer,
    depth_stride: Index,
    column_stride: Index,
    depth: Index,
    columns: Index,
    *,
    element: Type,
) -> None:
    """Pack a matrix, one of whose strides is 1, as the right operand of `multiply`."""
    lanes, width = vector_lanes(element), panel_width(element)
    for by_rows in branches(column_stride == 1):
        if by_rows:
            # A few whole rows at a time, so that the source is read in long runs.
            for first, rows in blocks(depth, 8):
                for column, count in blocks(columns, width):
                    out, start = panels + (column * depth + first * width), source + (first * depth_stride + column)
                    for row in loop(8):
                        for offset in range(0, width, lanes):
                            (start + ((row + 8) * depth_stride + offset)).prefetch(2)
                    copy_rows(out, width, width, start, depth_stride, count, rows, element=element)
        else:
            for column, count in blocks(columns, width):
                start = source + column * column_stride
                gather_lanes(
                    panels + column * depth, width, width, 1, width, start, column_stride, count, depth, element=element
                )


def pack_panel(panel: Pointer, source: Pointer, strides: Sequence[Value], depth: Value, columns: Value) -> None:
    """`pack_panels` for at most one panel, whose source has been prefetched and may be of a narrower type."""
    (depth_stride, column_stride), width = strides, panel_width(panel.type)
    types = {"element": panel.type} | ({} if source.type == panel.type else {"stored": source.type})
    for by_rows in branches(column_stride == 1):
        if by_rows:
            copy_rows(panel, width, width, source, depth_stride, columns, depth, **types)
        else:
            gather_lanes(panel, width, width, 1, width, source, column_stride, columns, depth, **types)
