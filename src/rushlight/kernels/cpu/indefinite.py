"""The Bunch-Kaufman factorisation of symmetric and Hermitian matrices, in the storage format of LAPACK's `sytrf`."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.codegen import (
    Address,
    Index,
    Pointer,
    Type,
    Value,
    Variable,
    branches,
    int32,
    int64,
    kernel,
    leave,
    loop,
    maximum,
    repeat_while,
    select,
    spans,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.elimination import (
    divide,
    own_items,
    pivot_size,
    plan_fill,
    share,
    subtract_multiple,
    swap_rows,
)
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

# The threshold that gives the smallest bound on the growth of the elements.
_ALPHA = (1 + 17**0.5) / 8


def _choose(a: Pointer, size: Value, step: Value) -> tuple[Value, Value]:
    """The row to bring forward, and whether the pivot is a 2 x 2 block."""
    own = pivot_size(a[step * (size + 1)])
    rival, in_column, in_row = Variable(step), Variable(own.like(0)), Variable(own.like(0))
    for row in loop(step + 1, size):
        with when(pivot_size(a[row * size + step]) > in_column.value):
            rival.value, in_column.value = row, pivot_size(a[row * size + step])
    for column in loop(step, size):
        found = select(column == rival.value, 0, pivot_size(a[rival.value * size + column]))
        in_row.value = maximum(in_row.value, found)
    bound = _ALPHA * in_column.value
    moves = (own < bound) & (own < bound * (in_column.value / in_row.value))
    return select(moves, rival.value, step), moves & (pivot_size(a[rival.value * (size + 1)]) < _ALPHA * in_row.value)


def _solve_pair(block: Sequence[Value], first: Value, second: Value) -> tuple[Value, Value]:
    """Solve a 2 x 2 system, given row by row, whose largest elements are off the diagonal."""
    top, bottom, first, second = block[0] / block[1], block[3] / block[2], first / block[1], second / block[2]
    scale = top * bottom - 1
    return (bottom * first - second) / scale, (top * second - first) / scale


@kernel
def factor(
    count: Index, group: Index, size: Index, matrices: Pointer, pivots: Address, info: Address, *, element: Type
) -> None:
    """Both triangles are filled in and kept up, so symmetric and Hermitian matrices need no separate code."""
    for matrix in own_items(count, group):
        a, chosen_rows = matrices + matrix * size * size, pivots.cast(int32) + matrix * size
        progress, singular = Variable(0), Variable(0)
        for _ in repeat_while(lambda progress=progress: progress.value < size):  # type: ignore[misc]
            step = progress.value
            chosen, paired = _choose(a, size, step)
            last, corner = step + paired.to(int64), a + step * (size + 1)
            swap_rows(a + (last * size + step), a + (chosen * size + step), size - step)
            for row in loop(step, size):
                line = a + row * size
                line[last], line[chosen] = line[chosen], line[last]
            chosen_rows[step] = chosen_rows[last] = select(paired, -chosen - 1, chosen + 1)
            vanishes = ~paired & (corner[0] == 0)
            singular.value = select((singular.value == 0) & vanishes, step + 1, singular.value)
            for row in loop(last + 1, select(vanishes, 0, size)):
                below = a + (row * size + step)
                for is_pair in branches(paired):
                    if is_pair:
                        transposed = [corner[0], corner[size], corner[1], corner[size + 1]]
                        below[0], below[1] = _solve_pair(transposed, below[0], below[1])
                    else:
                        below[0] = below[0] / corner[0]
                    for own in range(1 + is_pair):
                        beyond = 1 + is_pair
                        subtract_multiple(below + beyond, below[own], corner + (own * size + beyond), size - last - 1)
            progress.value = last + 1
        info.cast(int32)[matrix] = singular.value


def plan_factor(outputs: Sequence[Layout], a: Layout) -> Run:
    """The run takes the addresses of the factors, the pivots, `info` and `a`."""
    size, fill = a.shape[-1], plan_fill(outputs[0], a)
    run = prepare(factor, *share(outputs[2].numel, size * size * (size + 8)), size, element=a.dtype.element)
    return lambda factors, pivots, info, a: fill(factors, a) or run(factors, pivots, info)


def _exchange(x: Pointer, columns: Value, row: Value, pivot: Value, size: Value) -> None:
    other = abs(pivot) - 1
    with when((other < 0) | (other >= size) | (row >= size)):
        leave(1)
    swap_rows(x + row * columns, x + other * columns, columns)


@kernel
def solve(
    count: Index,
    group: Index,
    size: Index,
    columns: Index,
    solutions: Pointer,
    factors: Pointer,
    pivots: Address,
    *,
    element: Type,
    hermitian: bool,
) -> None:
    def mirrored(value: Value) -> Value:
        return value.conjugate() if hermitian else value

    for matrix in own_items(count, group):
        x, a = solutions + matrix * size * columns, factors + matrix * size * size
        chosen, progress = pivots.cast(int32) + matrix * size, Variable(0)
        for _ in repeat_while(lambda progress=progress: progress.value < size):  # type: ignore[misc]
            step, pivot = progress.value, chosen[progress.value].to(int64)
            last, corner, top = step + (pivot < 0).to(int64), a + step * (size + 1), x + step * columns
            with when((last < size) & (chosen[select(last < size, last, step)] != chosen[step])):
                leave(1)
            _exchange(x, columns, last, pivot, size)
            for own in loop(step, last + 1):
                for row in loop(last + 1, size):
                    subtract_multiple(x + row * columns, a[row * size + own], x + own * columns, columns)
            for is_pair in branches(pivot < 0):
                if is_pair:
                    block = [corner[0], mirrored(corner[size]), corner[size], corner[size + 1]]
                    for span in spans(columns, vector_lanes(element)):
                        top[span], (top + columns)[span] = _solve_pair(block, top[span], (top + columns)[span])
                else:
                    divide(top, corner[0], columns)
            progress.value = last + 1
        for _ in repeat_while(lambda progress=progress: progress.value > 0):  # type: ignore[misc]
            last = progress.value - 1
            pivot = chosen[last].to(int64)
            progress.value = step = last - (pivot < 0).to(int64)
            for own in loop(step, last + 1):
                for row in loop(last + 1, size):
                    subtract_multiple(x + own * columns, mirrored(a[row * size + own]), x + row * columns, columns)
            _exchange(x, columns, last, pivot, size)


def plan_solve(x: Layout, b: Layout, hermitian: bool) -> Run:
    """The run takes the addresses of `x`, of contiguous factors and pivots with the same batch, and of `b`."""
    size, columns = x.shape[-2:]
    items, fill = share(x.numel // (size * columns), size * size * (columns + 8)), plan_fill(x, b)
    run = prepare(solve, *items, size, columns, element=x.dtype.element, hermitian=hermitian and x.dtype.is_complex)
    return lambda x, factors, pivots, b: fill(x, b) or run(x, factors, pivots)
