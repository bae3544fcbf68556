"""The Bunch-Kaufman factorisation of symmetric and Hermitian matrices, in the storage format of LAPACK's `sytrf`."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.codegen import (
    Address,
    Index,
    Pointer,
    Type,
    Variable,
    branches,
    int32,
    int64,
    kernel,
    loop,
    repeat_while,
    select,
)
from rushlight.kernels.cpu.elimination import (
    own_items,
    plan_fill,
    row_spans,
    share,
    subtract_multiple,
    swap_rows,
)
from rushlight.kernels.pivoting import choose_block, first_failure, solve_indefinite, to_multipliers
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout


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
            chosen, paired = choose_block(a, size, step)
            last, corner = step + paired.to(int64), a + step * (size + 1)
            swap_rows(a + (last * size + step), a + (chosen * size + step), size - step)
            for row in loop(step, size):
                line = a + row * size
                line[last], line[chosen] = line[chosen], line[last]
            chosen_rows[step] = chosen_rows[last] = select(paired, -chosen - 1, chosen + 1)
            vanishes = ~paired & (corner[0] == 0)
            singular.value = first_failure(singular.value, vanishes, step)
            for row in loop(last + 1, select(vanishes, 0, size)):
                below = a + (row * size + step)
                for is_pair in branches(paired):
                    to_multipliers(below, corner, size, is_pair)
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
    for matrix in own_items(count, group):
        x, a = solutions + matrix * size * columns, factors + matrix * size * size
        chosen = pivots.cast(int32) + matrix * size
        solve_indefinite(x, columns, lambda: row_spans(columns, element), a, chosen, size, hermitian)


def plan_solve(x: Layout, b: Layout, hermitian: bool) -> Run:
    """The run takes the addresses of `x`, of contiguous factors and pivots with the same batch, and of `b`."""
    size, columns = x.shape[-2:]
    items, fill = share(x.numel // (size * columns), size * size * (columns + 8)), plan_fill(x, b)
    run = prepare(solve, *items, size, columns, element=x.dtype.element, hermitian=hermitian and x.dtype.is_complex)
    return lambda x, factors, pivots, b: fill(x, b) or run(x, factors, pivots)
