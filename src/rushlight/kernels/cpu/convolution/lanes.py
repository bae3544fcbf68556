"""Transposing between rows of a tensor and vectors that lie wherever a table says."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rushlight.codegen import (
    Index,
    Indices,
    Pointer,
    Span,
    Type,
    Value,
    at_least,
    at_most,
    branches,
    loop,
    select,
    spans,
    subroutine,
    target,
    transpose,
    vector_lanes,
)

# How far along its rows a transposition fetches. The processor does not follow so many short streams by itself.
_AHEAD = 128


def masked_unless(whole: Value) -> Iterable[bool]:
    """Masks are free with AVX-512. Elsewhere whole vectors get code of their own without them."""
    return [True] if target().vector_bytes == 64 else branches(~whole)


def overlapping_spans(size: Value, lanes: int) -> Iterator[Span]:
    """`spans` for a body that may meet an element twice. The last vector steps back, to spare a slow masked store."""
    if target().vector_bytes == 64:
        yield from spans(size, lanes)
        return
    for short in branches(size < lanes):
        if short:
            yield Span(0, lanes, size)
            continue
        for start in loop(0, size, lanes):
            yield Span(at_most(start, size - lanes), lanes)


def _squares(
    staged: Pointer, places: Indices, tensor: Pointer, stride: Value, rows: Value, count: Value
) -> Iterator[tuple[list[Pointer], list[Pointer], Span]]:
    """Each square's vectors, and its rows with their span.

    The last square of a row overlaps the one before. Where too few rows or vectors are left, the last is repeated, so
    they must be stored in reverse.
    """
    lanes, lead = vector_lanes(staged.type), at_most(count, _AHEAD)
    for masked in masked_unless(count >= lanes):
        for first in loop(0, rows, lanes):
            starts = [tensor + at_most(first + lane, rows - 1) * stride for lane in range(lanes)]
            for step in loop(0, count, lanes):
                start = at_least(at_most(step, count - lanes), 0)
                ahead = step + lead + select(step + lead < count, 0, lanes * stride - count)
                for row in starts:
                    (row + ahead).prefetch(2)
                numbers = [at_most(start + lane, count - 1) if masked else start + lane for lane in range(lanes)]
                vectors = [staged + first + places[number] for number in numbers]
                yield vectors, starts, Span(start, lanes, count if masked else None)


@subroutine
def rows_to_lanes(
    staged: Pointer, places: Indices, tensor: Pointer, stride: Index, rows: Index, count: Index, *, element: Type
) -> None:
    """Element `p` of row `r` goes to `places[p] + r`. The last vector of each place is filled out with repeats."""
    for vectors, starts, span in _squares(staged, places, tensor, stride, rows, count):
        for vector, value in reversed([*zip(vectors, transpose([row[span] for row in starts]))]):
            vector[Span(0, span.lanes)] = value


@subroutine
def lanes_to_rows(
    staged: Pointer, places: Indices, tensor: Pointer, stride: Index, rows: Index, count: Index, *, element: Type
) -> None:
    """The inverse of `rows_to_lanes`."""
    for vectors, starts, span in _squares(staged, places, tensor, stride, rows, count):
        for row, value in reversed([*zip(starts, transpose([vector[Span(0, span.lanes)] for vector in vectors]))]):
            row[span] = value
