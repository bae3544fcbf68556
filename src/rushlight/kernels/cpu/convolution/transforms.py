"""The transforms of Winograd's F(4, 3), along one dimension and then over a square of vectors.

The interpolation points are 0, ±√½, ±√2 and infinity. Being closer to 1 than the usual whole numbers, their powers
magnify rounding less.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from rushlight.codegen import Pointer, Span, Value, Variable, fma, vector_lanes

_NEAR, _FAR = 0.5**0.5, 2**0.5
# One over the product of each point's distances to the others.
_NEAR_SCALE, _FAR_SCALE = -2 / 3, 1 / 6

Line = Sequence[Value]


def from_input(d: Line) -> Line:
    near_even, near_odd, far_even, far_odd = (
        fma(d[2], -2, d[4]),
        fma(d[1], -2, d[3]),
        fma(d[2], -0.5, d[4]),
        fma(d[1], -0.5, d[3]),
    )
    near = [fma(near_odd, sign * _NEAR, near_even) for sign in (1, -1)]
    far = [fma(far_odd, sign * _FAR, far_even) for sign in (1, -1)]
    return [fma(d[2], -2.5, d[0] + d[4]), *near, *far, fma(d[3], -2.5, d[1] + d[5])]


def from_filter(g: Line) -> Line:
    points = [g[0]]
    for point, scale in ((_NEAR, _NEAR_SCALE), (_FAR, _FAR_SCALE)):
        even = fma(g[2], point * point * scale, g[0] * scale)
        points += [fma(g[1], sign * point * scale, even) for sign in (1, -1)]
    return [*points, g[2]]


def to_output(m: Line) -> Line:
    near_sum, near_gap, far_sum, far_gap = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return [
        m[0] + near_sum + far_sum,
        fma(near_gap, _NEAR, far_gap * _FAR),
        fma(near_sum, 0.5, far_sum + far_sum),
        fma(near_gap, _NEAR**3, fma(far_gap, _FAR**3, m[5])),
    ]


def from_output(y: Line) -> Line:
    """The transpose of `to_output`."""
    points = [y[0]]
    for point in (_NEAR, _FAR):
        even, odd = fma(y[2], point * point, y[0]), fma(y[3], point * point, y[1])
        points += [fma(odd, sign * point, even) for sign in (1, -1)]
    return [*points, y[3]]


def to_filter(u: Line) -> Line:
    """The transpose of `from_filter`."""
    near_sum, far_sum = (u[1] + u[2]) * _NEAR_SCALE, (u[3] + u[4]) * _FAR_SCALE
    middle = fma(u[1] - u[2], _NEAR * _NEAR_SCALE, (u[3] - u[4]) * (_FAR * _FAR_SCALE))
    return [u[0] + near_sum + far_sum, middle, fma(near_sum, 0.5, fma(far_sum, 2, u[5]))]


def both_ways(
    transform: Callable[[Line], Line], size: int, source: Pointer, row: Value, column: Value
) -> Iterator[Line]:
    """The rows of a square of vectors, transformed along both of its dimensions."""
    span = Span(0, vector_lanes(source.type))
    columns = [transform([(source + (y * row + x * column))[span] for y in range(size)]) for x in range(size)]
    return (transform(line) for line in zip(*columns))


def store(rows: Iterator[Line], target: Pointer, row: Value, column: Value) -> None:
    for y, line in enumerate(rows):
        for x, value in enumerate(line):
            (target + (y * row + x * column))[Span(0, value.lanes)] = value


def checked(rows: Iterator[Line], probe: Variable, offset: Value | None = None) -> Iterator[Line]:
    """Zero times a value is NaN exactly when the value is not finite."""
    for line in rows:
        probe.value = fma(sum(line[1:], line[0]), 0, probe.value)
        yield line if offset is None else [value + offset for value in line]
