"""Gaussian elimination: triangular solves, and the LU and Cholesky factorisations.

Each works in place on packed row-major matrices, a block of rows at a time, so that most of its arithmetic is in
`subtract_product`. Tasks divide the batch, and a solve's columns too.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from rushlight.codegen import (
    Address,
    Index,
    Indices,
    Pointer,
    Span,
    Table,
    Type,
    Value,
    Variable,
    at_most,
    blocks,
    branches,
    constant,
    fma,
    int32,
    kernel,
    loop,
    maths,
    report,
    select,
    spans,
    subroutine,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu import copy
from rushlight.kernels.cpu.iteration import GRAIN, ceiling
from rushlight.kernels.pivoting import first_failure, largest_below
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

_TILE_ROWS = 6
_PANEL = 24
_SHORT = 8
_SOLVED_COLUMNS = 64


def share(count: int, work: int) -> tuple[int, int, int]:
    """The tasks for `count` items that each cost `work`, and the arguments that `own_items` reads."""
    group = max(1, 4 * GRAIN // (work + 64))
    return ceiling(count, group), count, group


def own_items(count: Value, group: Value) -> Iterator[Value]:
    return loop(task() * group, at_most(task() * group + group, count))


def row_spans(length: Value, element: Type) -> Iterator[Span]:
    """A short row goes an element at a time, since a load stalls on a masked store that has not yet finished."""
    for short in branches(length <= _SHORT):
        yield from spans(length, 1 if short else vector_lanes(element))


def subtract_multiple(row: Pointer, factor: Value, other: Pointer, length: Value) -> None:
    for span in row_spans(length, row.type):
        row[span] = fma(-factor, other[span], row[span])


def divide(row: Pointer, divisor: Value, length: Value) -> None:
    for span in row_spans(length, row.type):
        row[span] = row[span] / divisor


def swap_rows(first: Pointer, second: Pointer, length: Value) -> None:
    for span in row_spans(length, first.type):
        first[span], second[span] = second[span], first[span]


@subroutine
def subtract_product(
    c: Pointer,
    a: Pointer,
    b: Pointer,
    stride: Index,
    a_row: Index,
    a_column: Index,
    rows: Index,
    columns: Index,
    depth: Index,
    *,
    element: Type,
    conjugates: bool = False,
) -> None:
    """`c -= a @ b`, where the rows of `b` and of `c` are `stride` apart."""
    lanes = vector_lanes(element)
    for first, width in blocks(select(depth > 0, columns, 0), 2 * lanes):
        parts = [Span(first + lane, lanes, width - lane) for lane in range(0, 2 * lanes, lanes)]
        for top, height in blocks(rows, _TILE_ROWS):
            # A short tile repeats its last row, and stores it once.
            lines = [a + (top + at_most(row, height - 1)) * a_row for row in range(_TILE_ROWS)]
            totals = [[Variable(constant(0, element, lanes)) for _ in parts] for _ in lines]
            for step in loop(depth):
                loaded = [(b + step * stride)[part] for part in parts]
                for line, line_totals in zip(lines, totals):
                    factor = line[step * a_column]
                    for vector, total in zip(loaded, line_totals):
                        total.value = fma(factor.conjugate() if conjugates else factor, vector, total.value)
            for row, line_totals in enumerate(totals):
                with when(row < height):
                    for part, total in zip(parts, line_totals):
                        (c + (top + row) * stride)[part] -= total.value


@subroutine
def substitute(
    x: Pointer,
    a: Pointer,
    stride: Index,
    a_row: Index,
    a_column: Index,
    size: Index,
    columns: Index,
    unit: Index,
    *,
    element: Type,
) -> None:
    """`x = inverse(a) @ x` for a lower triangle. Negative strides turn an upper one into that."""
    for top, height in blocks(size, _TILE_ROWS):
        subtract_product(
            x + top * stride, a + top * a_row, x, stride, a_row, a_column, height, columns, top, element=element
        )
        for row in loop(top, top + height):
            for earlier in loop(top, row):
                subtract_multiple(x + row * stride, a[row * a_row + earlier * a_column], x + earlier * stride, columns)
            with when(unit == 0):
                divide(x + row * stride, a[row * (a_row + a_column)], columns)


@kernel
def solve_triangular(
    count: Index,
    group: Index,
    batch: Indices,
    size: Index,
    columns: Index,
    a_row: Index,
    a_column: Index,
    upper: Index,
    unit: Index,
    x: Pointer,
    a: Pointer,
    *,
    element: Type,
) -> None:
    """`batch` lists how many batch dimensions there are, then each one's size and stride in `a`, innermost first."""
    last, step = upper * (size - 1), 1 - 2 * upper
    for item in own_items(count, group):
        matrix, panel = divmod(item, (columns + _SOLVED_COLUMNS - 1) // _SOLVED_COLUMNS)
        rest, offset, first = Variable(matrix), Variable(last * (a_row + a_column)), panel * _SOLVED_COLUMNS
        for dim in loop(batch[0]):
            rest.value, position = divmod(rest.value, batch[2 * dim + 1])
            offset.value += position * batch[2 * dim + 2]
        start, width = x + ((matrix * size + last) * columns + first), at_most(columns - first, _SOLVED_COLUMNS)
        strides = columns * step, a_row * step, a_column * step
        substitute(start, a + offset.value, *strides, size, width, unit, element=element)


def plan_solve_triangular(x: Layout, a: Layout, b: Layout, upper: bool, unit: bool) -> Run:
    """The run takes the addresses of `x`, `a` and `b`. The batch dimensions of `a` and `b` broadcast."""
    (*batch, size, columns), (*strides, a_row, a_column) = x.shape, a.strides_for((*x.shape[:-1], x.shape[-2]))
    table = Table([len(batch), *(number for pair in zip(batch[::-1], strides[::-1]) for number in pair)])
    items = share(math.prod(batch) * ceiling(columns, _SOLVED_COLUMNS), size * size * min(columns + 8, _SOLVED_COLUMNS))
    solve = prepare(
        solve_triangular, *items, table, size, columns, a_row, a_column, upper, unit, element=x.dtype.element
    )
    fill = copy.plan(x, b)
    return lambda x, a, b: fill(x, b) or solve(x, a)


@kernel
def lu(
    count: Index,
    group: Index,
    rows: Index,
    columns: Index,
    matrices: Pointer,
    pivots: Address,
    info: Address,
    *,
    element: Type,
) -> None:
    steps = at_most(rows, columns)
    for matrix in own_items(count, group):
        a, singular = matrices + matrix * rows * columns, Variable(0)
        for first, width in blocks(steps, _PANEL):
            stop = first + width
            for step in loop(first, stop):
                top, chosen = a + step * columns, largest_below(a + step, columns, step, rows)
                pivots.cast(int32)[matrix * steps + step] = chosen + 1
                swap_rows(top, a + chosen * columns, select(chosen == step, 0, columns))
                pivot = top[step]
                singular.value = first_failure(singular.value, pivot == 0, step)
                for row in loop(step + 1, select(pivot == 0, 0, rows)):
                    below = a + (row * columns + step)
                    below[0] = factor = below[0] / pivot
                    subtract_multiple(below + 1, factor, top + (step + 1), stop - step - 1)
            corner, rest = a + first * (columns + 1), columns - stop
            right, under = corner + width, corner + width * columns
            with when(rest > 0):
                substitute(right, corner, columns, columns, 1, width, rest, 1, element=element)
                subtract_product(
                    under + width, under, right, columns, columns, 1, rows - stop, rest, width, element=element
                )
        info.cast(int32)[matrix] = singular.value


def plan_lu(outputs: Sequence[Layout], a: Layout) -> Run:
    """The run takes the addresses of the factors, the pivots, `info` and `a`."""
    *batch, rows, columns = a.shape
    items = share(math.prod(batch), rows * columns * (min(rows, columns) + 8))
    factor, fill = prepare(lu, *items, rows, columns, element=a.dtype.element), plan_fill(outputs[0], a)
    return lambda factors, pivots, info, a: fill(factors, a) or factor(factors, pivots, info)


def plan_fill(target: Layout, source: Layout) -> Run:
    return copy.plan(target, source) if target.numel else lambda target, source: None


@kernel
def cholesky(count: Index, group: Index, size: Index, matrices: Pointer, info: Address, *, element: Type) -> None:
    """Replace an upper triangle by the U of `U.mH @ U`, and clear the lower one."""
    for matrix in own_items(count, group):
        a, failed = matrices + matrix * size * size, Variable(0)
        for first, height in blocks(size, 2 * _TILE_ROWS):
            above, corner = a + first, a + first * (size + 1)
            subtract_product(
                corner, above, above, size, 1, size, height, size - first, first, element=element, conjugates=True
            )
            for row in loop(first, first + height):
                diagonal = a + row * (size + 1)
                for earlier in loop(first, row):
                    known = a + (earlier * size + row)
                    subtract_multiple(diagonal, known[0].conjugate(), known, size - row)
                square = diagonal[0].real
                failed.value = first_failure(failed.value, ~(square > 0), row)
                diagonal[0] = root = select(failed.value == 0, maths.sqrt(square), square)
                divide(diagonal + 1, root, select(failed.value == 0, size - row - 1, 0))
                for span in row_spans(row, element):
                    (a + row * size)[span] = 0
        info.cast(int32)[matrix] = failed.value


def plan_cholesky(outputs: Sequence[Layout], a: Layout) -> Run:
    """The run takes the addresses of the lower factor, which is column-major, of `info` and of `a`."""
    size, fill = a.shape[-1], plan_fill(outputs[0], a)
    factor = prepare(cholesky, *share(outputs[1].numel, size * size * (size + 8)), size, element=a.dtype.element)
    return lambda lower, info, a: fill(lower, a) or factor(lower, info)


@kernel
def permutation(count: Index, group: Index, size: Index, steps: Index, orders: Indices, pivots: Address) -> None:
    for matrix in own_items(count, group):
        order = orders + matrix * size
        for row in loop(size):
            order[row] = row
        for step in loop(steps):
            chosen = pivots.cast(int32)[matrix * steps + step].to(step.type) - 1
            valid = (chosen >= 0) & (chosen < size)
            report(~valid)
            with when(valid):
                order[step], order[chosen] = order[chosen], order[step]


def plan_permutation(order: Layout, pivots: Layout) -> Run:
    """Apply contiguous row exchanges, counted from 1, to `range(size)`. There are at most `size` of them."""
    size = order.shape[-1]
    return prepare(permutation, *share(order.numel // size, 4 * size), size, pivots.shape[-1])
