"""Applying a scheme's matrices to rectangles of vectors.

A rectangle's element `(y, x)` lies at `y * row + x * column`. Its transform goes to numbered planes, row after row.
Kernels call these through their addresses, so only they are compiled again for another scheme.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

from rushlight.codegen import (
    Index,
    Indices,
    Operand,
    Pointer,
    Span,
    Type,
    Value,
    Variable,
    constant,
    fma,
    loop,
    report,
    subroutine,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.convolution.winograd.schemes import Matrix

Line = Sequence[Value]


def _combined(terms: Iterable[tuple[float, Value]]) -> Value:
    (factor, value), *rest = sorted((term for term in terms if term[0]), key=lambda term: term[0] != 1)
    total = value if factor == 1 else value * factor
    for factor, value in rest:
        total = total + value if factor == 1 else total - value if factor == -1 else fma(value, factor, total)
    return total


def _twins(matrix: Matrix) -> Iterator[list[int]]:
    """Rows alone, or in pairs that differ only in some signs, as those of opposite points do."""
    alike: dict[tuple[float, ...], list[int]] = {}
    for number, row in enumerate(matrix):
        alike.setdefault(tuple(map(abs, row)), []).append(number)
    for numbers in alike.values():
        for start in range(0, len(numbers), 2):
            first, *second = pair = numbers[start : start + 2]
            signs = {one == other for one, other in zip(matrix[first], matrix[pair[-1]]) if one}
            yield from [pair] if len(signs) == 2 else [[each] for each in (first, *second)]


def _times(matrix: Matrix, line: Line) -> Line:
    results = {}
    for twins in _twins(matrix):
        entries = list(zip(matrix[twins[0]], matrix[twins[-1]], line))
        results[twins[0]] = even = _combined((own, value) for own, other, value in entries if own == other)
        if odd_terms := [(own, value) for own, other, value in entries if own != other]:
            scale = odd_terms[-1][0]
            odd = _combined((own / scale, value) for own, value in odd_terms)
            results.update({number: fma(odd, sign * scale, even) for number, sign in zip(twins, (1, -1))})
    return [results[number] for number in range(len(matrix))]


def _times_transposed(matrix: Matrix, line: Line) -> Line:
    terms: list[list[tuple[float, Value]]] = [[] for _ in matrix[0]]
    for first, *second in _twins(matrix):
        total, gap = (line[first] + line[second[0]], line[first] - line[second[0]]) if second else (line[first],) * 2
        for column, own, other in zip(terms, matrix[first], matrix[(second or [first])[0]]):
            column.append((own, total if own == other else gap))
    return [_combined(column) for column in terms]


def _both_ways(
    times: Callable[[Matrix, Line], Line], down: Matrix, across: Matrix, rows: Sequence[Sequence[Pointer]]
) -> Iterator[Line]:
    span = Span(0, vector_lanes(rows[0][0].type))
    columns = [times(down, [each[span] for each in column]) for column in zip(*rows)]
    return map(functools.partial(times, across), zip(*columns))


def _rectangle(start: Pointer, height: int, width: int, row: Operand, column: Operand) -> list[list[Pointer]]:
    return [[start + (y * row + x * column) for x in range(width)] for y in range(height)]


def _spread(planes: Pointer, plane: Value, source: Pointer, row: Operand, column: Operand, *matrices: Matrix) -> None:
    down, across = matrices
    rectangle = _rectangle(source, len(down[0]), len(across[0]), row, column)
    for y, line in enumerate(_both_ways(_times, down, across, rectangle)):
        for x, value in enumerate(line):
            (planes + (y * len(across) + x) * plane)[Span(0, value.lanes)] = value


@subroutine
def spread(
    planes: Pointer,
    plane: Index,
    pitch: Index,
    staged: Pointer,
    corners: Indices,
    row: Index,
    column: Index,
    tiles: Index,
    channels: Index,
    *,
    element: Type,
    down: Matrix,
    across: Matrix,
) -> None:
    """Transform each tile into its row of the planes."""
    for tile in loop(tiles):
        for lane in loop(0, channels, vector_lanes(element)):
            _spread(planes + (tile * pitch + lane), plane, staged + (corners[tile] + lane), row, column, down, across)


@subroutine
def spread_filters(
    planes: Pointer,
    plane: Index,
    packed: Pointer,
    channels: Index,
    part: Index,
    *,
    element: Type,
    width: int,
    parts: tuple[Matrix, ...],
    across: Matrix,
) -> None:
    """Transform a packed panel by some of the rows of the matrix that goes down."""
    columns = len(across[0])
    for number, down in enumerate(parts):
        with when(part == number):
            for channel in loop(channels):
                for lane in range(0, width, vector_lanes(element)):
                    source = packed + (channel * len(down[0]) * columns * width + lane)
                    _spread(planes + (channel * width + lane), plane, source, columns * width, width, down, across)


@subroutine
def gather(
    planes: Pointer,
    plane: Index,
    pitch: Index,
    staged: Pointer,
    corners: Indices,
    row: Index,
    column: Index,
    tiles: Index,
    channels: Index,
    bias: Pointer,
    *,
    element: Type,
    down: Matrix,
    across: Matrix,
) -> None:
    """The transpose of `spread`, plus a bias that is not null. It reports a result that is not finite."""
    lanes = vector_lanes(element)
    for lane in loop(0, channels, lanes):
        probe, offset = (Variable(constant(0, element, lanes)) for _ in range(2))
        own = Span(lane, lanes, channels - lane)
        with when(bias.address != 0):
            offset.value = bias[own]
        for tile in loop(tiles):
            products = _rectangle(planes + (tile * pitch + lane), len(down), len(across), len(across) * plane, plane)
            targets = _rectangle(staged + (corners[tile] + lane), len(down[0]), len(across[0]), row, column)
            for line, places in zip(_both_ways(_times_transposed, down, across, products), targets):
                probe.value = fma(sum(line[1:], line[0]), 0, probe.value)  # NaN exactly when the sum is not finite
                for value, place in zip(line, places):
                    place[Span(0, lanes)] = value + offset.value
        report(own.keep(probe.value) != 0)
