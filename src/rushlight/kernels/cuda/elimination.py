"""Gaussian elimination: triangular solves, and the LU and Cholesky factorisations.

Small matrices, or many, each get a team of threads that works in place on packed rows, all in one launch. A few large
ones go to cuBLAS or cuSOLVER in turn.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Sequence

from rushlight.codegen import (
    Address,
    Arguments,
    Index,
    Indices,
    Pointer,
    Type,
    Variable,
    at_most,
    constant,
    fma,
    int32,
    int64,
    loop,
    maths,
    report,
    select,
    when,
)
from rushlight.codegen.gpu import WARP, gpu_kernel, grid_thread
from rushlight.kernels.cuda import copy
from rushlight.kernels.cuda.iteration import Axes, axes_words, blocks_for
from rushlight.kernels.cuda.matrices import (
    Team,
    Teams,
    column_major,
    count_of,
    items,
    plan_band,
    teams_for,
)
from rushlight.kernels.operands import ceiling, divide
from rushlight.kernels.pivoting import first_failure, largest_below
from rushlight.kernels.temporaries import through_copies
from rushlight.runtime.cuda import cublas, cusolver, driver
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, collapse

_SMALL = 64
_ONES = {4: (ctypes.c_float * 2)(1, 0), 8: (ctypes.c_double * 2)(1, 0)}  # real or complex, by the size of a part


def _suits_library(count: int, rows: int, columns: int) -> bool:
    """A team's time grows as the cube of the size, and a library's about as the size times the count."""
    return min(rows, columns) > 0 and max(rows, columns) ** 2 > count * _SMALL**2


@gpu_kernel
def solve_triangular(
    teams: Teams,
    size: Index,
    columns: Index,
    a_row: Index,
    a_column: Index,
    upper: Index,
    unit: Index,
    arguments: Arguments,
    *,
    element: Type,
    rank: int,
) -> None:
    """An item is a warp's width of one solution's columns. Negative strides turn an upper triangle into a lower one."""
    team, batch, last, direction = Team(teams), Axes(arguments, rank, 1), upper * (size - 1), 1 - 2 * upper
    matrix, panel = divide(team.item, (columns + WARP - 1) // WARP)
    x = arguments.pointer(element) + ((matrix * size + last) * columns + panel * WARP)
    a = arguments.pointer(element) + (batch.offsets(matrix)[0] + last * (a_row + a_column))
    width = at_most(columns - panel * WARP, WARP)
    stride, a_row, a_column = columns * direction, a_row * direction, a_column * direction
    for step in loop(size):
        known = x + step * stride
        with team.phase(unit == 0):
            for column in team.each(0, width):
                known[column] = known[column] / a[step * (a_row + a_column)]
        with team.phase():
            for row, column in team.cells(step + 1, size, 0, width):
                cell = x + (row * stride + column)
                cell[0] = fma(-a[row * a_row + step * a_column], known[column], cell[0])


def _plan_library_solve(x: Layout, a: Layout, upper: bool, unit: bool) -> Run:
    """cuBLAS sees `x` transposed, so the triangle is on its right."""
    (*batch, size, columns), gpu = x.shape, driver.gpu(x.device.index)
    is_by_column = a.strides[-2:] == (1, size)
    packed = a if is_by_column or a.strides[-2:] == (size, 1) else a.new(a.shape)
    steps = zip(batch, packed.strides_for((*batch, size, size)))
    places = itertools.product(*([place * stride for place in range(length)] for length, stride in steps))
    offsets = [sum(each) * a.dtype.itemsize for each in places]
    form = (
        cublas.CUBLAS_SIDE_RIGHT,
        cublas.CUBLAS_FILL_MODE_UPPER if upper == is_by_column else cublas.CUBLAS_FILL_MODE_LOWER,
        cublas.CUBLAS_OP_T if is_by_column else cublas.CUBLAS_OP_N,
        cublas.CUBLAS_DIAG_UNIT if unit else cublas.CUBLAS_DIAG_NON_UNIT,
    )
    solve, one = getattr(cublas.library, f"{cublas.LETTERS[x.dtype]}trsm_v2"), _ONES[x.dtype.to_real().itemsize]

    def run(solutions: int, triangles: int) -> None:
        handle = cublas.handle(gpu).address
        for (solution,), offset in zip(items(len(offsets), (solutions, x)), offsets):
            solve(handle, *form, columns, size, one, triangles + offset, size, solution, columns)

    return through_copies(run, [x, a], [x, packed])


def plan_solve_triangular(x: Layout, a: Layout, b: Layout, upper: bool, unit: bool) -> Run:
    """The run takes the addresses of `x`, `a` and `b`. The batch dimensions of `a` and `b` broadcast."""
    (*batch, size, columns), fill = x.shape, copy.plan(x, b)
    if _suits_library(count_of(x), size, size):
        solve = _plan_library_solve(x, a, upper, unit)
    else:
        *strides, a_row, a_column = a.strides_for((*batch, size, size))
        axes = collapse(batch, [strides], range(len(batch)))
        teams = teams_for(count_of(x) * ceiling(columns, WARP), size, columns)
        shape = size, columns, a_row, a_column, upper, unit, *axes_words(axes)
        solve = prepare(solve_triangular, x.device, *teams, *shape, element=x.dtype.element, rank=len(axes))
    return lambda x, a, b: fill(x, b) or solve(x, a)


@gpu_kernel
def lu(
    teams: Teams, rows: Index, columns: Index, matrices: Pointer, pivots: Address, info: Address, *, element: Type
) -> None:
    team, steps = Team(teams), at_most(rows, columns)
    a, chosen, singular = matrices + team.item * rows * columns, Variable(0), Variable(0)
    for step in loop(steps):
        top = a + step * columns
        with team.phase():
            chosen.value = largest_below(a + step, columns, step, rows)
            singular.value = first_failure(singular.value, a[chosen.value * columns + step] == 0, step)
            team.write(pivots.cast(int32) + (team.item * steps + step), chosen.value + 1)
        with team.phase(chosen.value != step):
            team.swap(top, a + chosen.value * columns, 0, columns)
        with team.phase():
            for row in team.each(step + 1, select(top[step] == 0, 0, rows)):
                a[row * columns + step] = a[row * columns + step] / top[step]
        with team.phase():
            for row, column in team.cells(step + 1, select(top[step] == 0, 0, rows), step + 1, columns):
                line = a + row * columns
                line[column] = fma(-line[step], top[column], line[column])
    team.write(info.cast(int32) + team.item, singular.value)


def _plan_library_lu(outputs: Sequence[Layout], a: Layout) -> Run:
    (rows, columns), wanted = a.shape[-2:], [column_major(a), *outputs[1:]]
    getrf, fill = cusolver.Routine("getrf", a), copy.plan(wanted[0], a)

    def run(*addresses: int) -> None:
        fill(addresses[0], addresses[-1])
        work, _ = getrf.workspace(rows, columns, addresses[0], rows)
        for matrix, pivots, info in items(count_of(a), *zip(addresses, wanted)):
            getrf(rows, columns, matrix, rows, work.address, pivots, info)

    return through_copies(run, [*outputs, a], [*wanted, a])


def plan_lu(outputs: Sequence[Layout], a: Layout) -> Run:
    """The run takes the addresses of the factors, the pivots, `info` and `a`."""
    shape = count_of(a), *a.shape[-2:]
    if _suits_library(*shape):
        return _plan_library_lu(outputs, a)
    factor = prepare(lu, a.device, *teams_for(*shape), *a.shape[-2:], element=a.dtype.element)
    fill = copy.plan(outputs[0], a)
    return lambda factors, pivots, info, a: fill(factors, a) or factor(factors, pivots, info)


@gpu_kernel
def cholesky(teams: Teams, size: Index, matrices: Pointer, info: Address, *, element: Type) -> None:
    """Replace an upper triangle by the U of `U.mH @ U`, and clear the lower one."""
    team = Team(teams)
    a, root, failed = matrices + team.item * size * size, Variable(constant(0, element.component)), Variable(0)
    for step in loop(size):
        top = a + step * size
        with team.phase():
            square = top[step].real
            failed.value = first_failure(failed.value, ~(square > 0), step)
            root.value = select(failed.value == 0, maths.sqrt(square), square)
        with team.phase():
            for column in team.each(0, select(failed.value == 0, size, step + 1)):
                top[column] = select(column > step, top[column] / root.value, select(column == step, root.value, 0))
        with team.phase(failed.value == 0):
            for row, column in team.cells(step + 1, size, step + 1, size):
                with when(column >= row):
                    a[row * size + column] = fma(-top[row].conjugate(), top[column], a[row * size + column])
    team.write(info.cast(int32) + team.item, failed.value)


def _plan_library_cholesky(lower: Layout, infos: Layout) -> Run:
    size, potrf = lower.shape[-1], cusolver.Routine("potrf", lower)
    clear = plan_band(lower, lower, -size, 0)

    def run(matrices: int, statuses: int) -> None:
        work, length = potrf.workspace(cublas.CUBLAS_FILL_MODE_LOWER, size, matrices, size)
        for matrix, info in items(infos.numel, (matrices, lower), (statuses, infos)):
            potrf(cublas.CUBLAS_FILL_MODE_LOWER, size, matrix, size, work.address, length, info)
        clear(matrices, matrices)

    return run


def plan_cholesky(outputs: Sequence[Layout], a: Layout) -> Run:
    """The run takes the addresses of the lower factor, which is column-major, of `info` and of `a`."""
    shape, fill = (count_of(a), *a.shape[-2:]), copy.plan(outputs[0], a)
    if _suits_library(*shape):
        factor = _plan_library_cholesky(*outputs)
    else:
        factor = prepare(cholesky, a.device, *teams_for(*shape), a.shape[-1], element=a.dtype.element)
    return lambda lower, info, a: fill(lower, a) or factor(lower, info)


@gpu_kernel
def permutation(total: Index, size: Index, steps: Index, orders: Indices, pivots: Address) -> None:
    """Each thread follows one row back through the exchanges."""
    with when(grid_thread() < total):
        matrix, row = divide(grid_thread(), size)
        origin = Variable(row)
        for undone in loop(steps):
            step = steps - 1 - undone
            chosen = pivots.cast(int32)[matrix * steps + step].to(int64) - 1
            report((chosen < 0) | (chosen >= size))
            origin.value = select(origin.value == step, chosen, select(origin.value == chosen, step, origin.value))
        orders[grid_thread()] = origin.value


def plan_permutation(order: Layout, pivots: Layout) -> Run:
    """Apply contiguous row exchanges, counted from 1, to `range(size)`. There are at most `size` of them."""
    return prepare(permutation, order.device, blocks_for(order.numel), order.numel, order.shape[-1], pivots.shape[-1])
