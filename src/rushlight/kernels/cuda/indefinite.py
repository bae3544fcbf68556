"""The Bunch-Kaufman factorisation, in the format of LAPACK's `sytrf`. cuSOLVER has none for Hermitian matrices."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.codegen import (
    Address,
    Index,
    Pointer,
    Span,
    Type,
    Variable,
    branches,
    fma,
    int32,
    int64,
    loop,
    select,
    when,
)
from rushlight.codegen.gpu import gpu_kernel, grid_thread
from rushlight.kernels.cuda import copy
from rushlight.kernels.cuda.iteration import blocks_for
from rushlight.kernels.cuda.matrices import Team, Teams, count_of, teams_for
from rushlight.kernels.operands import divide
from rushlight.kernels.pivoting import choose_block, first_failure, solve_indefinite, to_multipliers
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


@gpu_kernel
def factor(teams: Teams, size: Index, matrices: Pointer, pivots: Address, info: Address, *, element: Type) -> None:
    """Both triangles are kept up. After a 2 x 2 pivot a team sits out a step, to stay level with the block's others."""
    team = Team(teams)
    a, chosen_rows = matrices + team.item * size * size, pivots.cast(int32) + team.item * size
    last, chosen, singular = Variable(-1), Variable(0), Variable(0)
    for step in loop(size):
        is_due, corner = step > last.value, a + step * (size + 1)
        with team.phase(is_due):
            chosen.value, paired = choose_block(a, size, step)
            last.value = step + paired.to(int64)
            for own in (step, last.value):
                team.write(chosen_rows + own, select(paired, -chosen.value - 1, chosen.value + 1))
        with team.phase(is_due):
            team.swap(a + last.value * size, a + chosen.value * size, step, size)
        with team.phase(is_due):
            team.swap(a + last.value, a + chosen.value, step, size, size)
        stop = Variable(0)
        with team.phase(is_due):
            vanishes = (last.value == step) & (corner[0] == 0)
            singular.value, stop.value = first_failure(singular.value, vanishes, step), select(vanishes, 0, size)
            for row in team.each(last.value + 1, stop.value):
                for is_pair in branches(last.value > step):
                    to_multipliers(a + (row * size + step), corner, size, is_pair)
        with team.phase(is_due):
            for row, column in team.cells(last.value + 1, stop.value, last.value + 1, size):
                for own in loop(step, last.value + 1):
                    a[row * size + column] = fma(-a[row * size + own], a[own * size + column], a[row * size + column])
    team.write(info.cast(int32) + team.item, singular.value)


def plan_factor(outputs: Sequence[Layout], a: Layout) -> Run:
    """The run takes the addresses of the factors, the pivots, `info` and `a`."""
    size, fill = a.shape[-1], copy.plan(outputs[0], a)
    run = prepare(factor, a.device, *teams_for(count_of(a), size, size), size, element=a.dtype.element)
    return lambda factors, pivots, info, a: fill(factors, a) or run(factors, pivots, info)


@gpu_kernel
def solve(
    total: Index,
    size: Index,
    columns: Index,
    solutions: Pointer,
    factors: Pointer,
    pivots: Address,
    *,
    element: Type,
    hermitian: bool,
) -> None:
    """A thread has one column."""
    with when(grid_thread() < total):
        matrix, column = divide(grid_thread(), columns)
        x, a = solutions + matrix * size * columns, factors + matrix * size * size
        solve_indefinite(x, columns, lambda: [Span(column, 1)], a, pivots.cast(int32) + matrix * size, size, hermitian)


def plan_solve(x: Layout, b: Layout, hermitian: bool) -> Run:
    """The run takes the addresses of `x`, of contiguous factors and pivots with the same batch, and of `b`."""
    total, fill = x.numel // x.shape[-2], copy.plan(x, b)
    fixed = {"element": x.dtype.element, "hermitian": hermitian and x.dtype.is_complex}
    run = prepare(solve, x.device, blocks_for(total), total, *x.shape[-2:], **fixed)
    return lambda x, factors, pivots, b: fill(x, b) or run(x, factors, pivots)
