"""Choosing pivots, and solving with Bunch and Kaufman's blocks: the mathematics that every device shares."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from rushlight.codegen import (
    Pointer,
    Span,
    Value,
    Variable,
    boolean,
    branches,
    constant,
    fma,
    int64,
    loop,
    maximum,
    repeat_while,
    report,
    select,
    when,
)

# The threshold that gives the smallest bound on the growth of the elements.
_ALPHA = (1 + 17**0.5) / 8


def _pivot_size(value: Value) -> Value:
    """LAPACK's measure, so that the same pivots are chosen."""
    return abs(value.real) + abs(value.imag)


def first_failure(earlier: Value, fails: Value, step: Value) -> Value:
    """LAPACK's `info`: the first step that failed, counted from 1, or else 0."""
    return select((earlier == 0) & fails, step + 1, earlier)


def largest_below(column: Pointer, stride: Value, first: Value, stop: Value) -> Value:
    found, largest = Variable(first), Variable(_pivot_size(column[first * stride]))
    for row in loop(first + 1, stop):
        size = _pivot_size(column[row * stride])
        with when(size > largest.value):
            found.value, largest.value = row, size
    return found.value


def choose_block(a: Pointer, size: Value, step: Value) -> tuple[Value, Value]:
    """The row to bring forward, and whether the pivot is a 2 x 2 block."""
    own = _pivot_size(a[step * (size + 1)])
    rival, in_column, in_row = Variable(step), Variable(own.like(0)), Variable(own.like(0))
    for row in loop(step + 1, size):
        with when(_pivot_size(a[row * size + step]) > in_column.value):
            rival.value, in_column.value = row, _pivot_size(a[row * size + step])
    for column in loop(step, size):
        found = select(column == rival.value, 0, _pivot_size(a[rival.value * size + column]))
        in_row.value = maximum(in_row.value, found)
    bound = _ALPHA * in_column.value
    moves = (own < bound) & (own < bound * (in_column.value / in_row.value))
    return select(moves, rival.value, step), moves & (_pivot_size(a[rival.value * (size + 1)]) < _ALPHA * in_row.value)


def _solve_pair(block: Sequence[Value], first: Value, second: Value) -> tuple[Value, Value]:
    """Solve a 2 x 2 system, given row by row, whose largest elements are off the diagonal."""
    top, bottom, first, second = block[0] / block[1], block[3] / block[2], first / block[1], second / block[2]
    scale = top * bottom - 1
    return (bottom * first - second) / scale, (top * second - first) / scale


def to_multipliers(below: Pointer, corner: Pointer, size: Value, is_pair: bool) -> None:
    """Divide a row's one or two elements by the pivot above them."""
    if is_pair:
        below[0], below[1] = _solve_pair([corner[0], corner[size], corner[1], corner[size + 1]], below[0], below[1])
    else:
        below[0] = below[0] / corner[0]


def _are_valid(pivots: Pointer, size: Value) -> Value:
    """Whether each names a row, and the negative ones come in equal pairs."""
    valid, progress = Variable(constant(True, boolean)), Variable(0)
    for _ in repeat_while(lambda: progress.value < size):
        pivot = pivots[progress.value].to(int64)
        last = progress.value + (pivot < 0).to(int64)
        valid.value &= (pivot != 0) & (abs(pivot) <= size) & (last < size)
        valid.value &= pivots[select(last < size, last, progress.value)].to(int64) == pivot
        progress.value = last + 1
    return valid.value


def solve_indefinite(
    x: Pointer,
    stride: Value,
    spans: Callable[[], Iterable[Span]],
    a: Pointer,
    pivots: Pointer,
    size: Value,
    hermitian: bool,
) -> None:
    """Solve in place, from the factors and pivots of `sytrf`, for the `spans` of rows that are `stride` apart."""

    def mirrored(value: Value) -> Value:
        return value.conjugate() if hermitian else value

    def subtract(row: Value, factor: Value, other: Value) -> None:
        for span in spans():
            (x + row * stride)[span] = fma(-factor, (x + other * stride)[span], (x + row * stride)[span])

    def exchange(row: Value, pivot: Value) -> None:
        first, second = x + row * stride, x + (abs(pivot) - 1) * stride
        for span in spans():
            first[span], second[span] = second[span], first[span]

    valid, progress = _are_valid(pivots, size), Variable(0)
    report(~valid)
    for _ in repeat_while(lambda: valid & (progress.value < size)):
        step, pivot = progress.value, pivots[progress.value].to(int64)
        last, corner, top = step + (pivot < 0).to(int64), a + step * (size + 1), x + step * stride
        exchange(last, pivot)
        for own in loop(step, last + 1):
            for row in loop(last + 1, size):
                subtract(row, a[row * size + own], own)
        for is_pair in branches(pivot < 0):
            for span in spans():
                if is_pair:
                    block = [corner[0], mirrored(corner[size]), corner[size], corner[size + 1]]
                    top[span], (top + stride)[span] = _solve_pair(block, top[span], (top + stride)[span])
                else:
                    top[span] = top[span] / corner[0]
        progress.value = last + 1
    for _ in repeat_while(lambda: progress.value > 0):
        last = progress.value - 1
        pivot = pivots[last].to(int64)
        progress.value = step = last - (pivot < 0).to(int64)
        for own in loop(step, last + 1):
            for row in loop(last + 1, size):
                subtract(own, mirrored(a[row * size + own]), row)
        exchange(last, pivot)
