"""Applying a scheme's matrices to rectangles of vectors.

A rectangle's element `(y, x)` lies at `y * row + x * column`. Its transform goes to numbered planes, row after row.
Kernels call these through their addresses, so only they are compiled again for another scheme.
"""

from __future__ import annotations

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
    local_array,
    loop,
    report,
    subroutine,
    target,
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
    times: Callable[[Matrix, Line], Line], down: Matrix, across: Matrix, source: Pointer, row: Operand, column: Operand
) -> Iterator[tuple[Operand, Line]]:
    """Each transformed row, with its number. What would spill from the registers takes loops, which compile sooner."""
    lanes, size = vector_lanes(source.type), target().vector_bytes
    height, width, rows = (
        (len(down[0]), len(across[0]), len(down)) if times is _times else (len(down), len(across), len(down[0]))
    )

    def transformed(x: Operand) -> Line:
        start = source + x * column
        return times(down, [(start + y * row)[Span(0, lanes)] for y in range(height)])

    if rows * width <= target().registers + 4:
        yield from enumerate(times(across, line) for line in zip(*map(transformed, range(width))))
        return
    half = local_array(source.type, (rows * width + 1) * lanes)
    half = Pointer.at(half.address + (size - 1) & -size, source.type)
    for x in loop(width):
        for y, value in enumerate(transformed(x)):
            (half + x * lanes)[Span(y * width * lanes, lanes)] = value
    for number in loop(rows):
        start = half + number * (width * lanes)
        yield number, times(across, [start[Span(x * lanes, lanes)] for x in range(width)])


def _spread(
    planes: Pointer, plane: Value, source: Pointer, row: Operand, column: Operand, down: Matrix, across: Matrix
) -> None:
    for y, line in _both_ways(_times, down, across, source, row, column):
        start = planes + y * len(line) * plane
        for x, value in enumerate(line):
            (start + x * plane)[Span(0, value.lanes)] = value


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
                for lane in loop(0, width, vector_lanes(element)):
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
            products, results = planes + (tile * pitch + lane), staged + (corners[tile] + lane)
            for y, line in _both_ways(_times_transposed, down, across, products, len(across) * plane, plane):
                probe.value = fma(sum(line[1:], line[0]), 0, probe.value)  # NaN exactly when the sum is not finite
                for x, value in enumerate(line):
                    (results + y * row + x * column)[Span(0, lanes)] = value + offset.value
        report(own.keep(probe.value) != 0)
