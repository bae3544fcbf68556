"""Batched matrix products with an optional addend: choosing the kernel, and giving it operands that it can read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.kernels.cpu import copy, reduce
from rushlight.kernels.cpu.epilogue import afterwards
from rushlight.kernels.cpu.matmul import dots, sweeps, tiled, tiny
from rushlight.kernels.cpu.matmul.shares import Product
from rushlight.kernels.formulas import SUM, Formula, unchanged
from rushlight.kernels.temporaries import computed, summing_parts, through_copies
from rushlight.runtime.launch import Preparable, Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

# The most rows or columns for which sums along the depth beat the register tile, and the least depth.
_FEW_ROWS, _FEW_COLUMNS, _LEAST_DEPTH = 16, 12, 48


def _flipped(matrices: Layout) -> Layout:
    shape, strides = matrices.shape, matrices.strides
    return matrices.viewed((*shape[:-2], shape[-1], shape[-2]), (*strides[:-2], strides[-1], strides[-2]))


def _lies_along(operand: Layout, dim: int) -> bool:
    return operand.strides[dim] == 1 and operand.shape[dim] > 1


def _either(run: Run, adapt: Callable[[Run], Run]) -> Run:
    """Adapt a run in a way that leaves the right operand alone, so that it may still be prepared."""
    if isinstance(run, Preparable):
        return Preparable(adapt(run.plain), adapt(run.prepared), run.prepare, run.position, run.form)
    return adapt(run)


def _plan_as_given(out: Layout, left: Layout, right: Layout, addend: Layout | None, finishing: bool) -> Run:
    work, dtype = Product(), out.dtype
    work.describe(out, left, right, addend)
    # The smaller operand is cheap to copy into the order that the larger one has.
    is_along = _lies_along(right, -2) if work.rows <= work.columns else _lies_along(left, -1)
    takes_dots = (is_along and work.rows <= _FEW_ROWS) or work.rows == work.columns == 1
    takes_dots = takes_dots and (work.depth >= _LEAST_DEPTH or work.rows == 1)
    if tiny.suits(work):
        family: Any = tiny
        left_read, right_read = left, right
    elif takes_dots and (dtype.itemsize >= 4 or dtype.is_floating_point):
        family = dots
        left_read = left if _lies_along(left, -1) else left.new(left.shape)
        right_read = right if _lies_along(right, -2) else _flipped(right.new(_flipped(right).shape))
    else:
        family, dtype = tiled, computed(dtype)
        is_usable = [_lies_along(each, -1) or _lies_along(each, -2) for each in (left, right)]
        left_read = left if is_usable[0] and left.dtype is dtype else left.new(left.shape, dtype)
        widens = right.dtype is dtype or right.dtype.is_floating_point
        right_read = right if is_usable[1] and widens else right.new(right.shape, dtype)
    added = addend
    if addend is not None and (addend.dtype is not dtype or addend.strides_for(out.shape)[-1] != (out.shape[-1] > 1)):
        added = addend.new((*addend.shape[:-1], out.shape[-1]), dtype)
    work.describe(out, left_read, right_read, added)
    if family is tiled and sweeps.suits(work):
        family = sweeps
    family.split_depth(work)
    written = out.new(out.shape, computed(dtype) if work.parts > 1 else dtype)
    if finishing and (work.parts > 1 or written.dtype is not out.dtype):
        return _either(_plan_as_given(out, left, right, addend, False), lambda run: afterwards(run, out))

    run = family.plan(work, right_read.dtype.element, written.dtype.element, finishing)
    if isinstance(run, Preparable) and right_read is not right:
        run = run.plain
    if work.parts > 1:
        run, written = _either(run, lambda run: summing_parts(run, 0, out, work.parts)), out
    given, wanted = (
        [out, left, right, addend, *[int] * finishing],
        [written, left_read, right_read, added, *[int] * finishing],
    )
    return _either(run, lambda run: through_copies(run, given, wanted))


def _is_better_transposed(out: Layout, left: Layout) -> bool:
    """A product with few columns then has few rows, and reads the large operand in the order that it is stored in."""
    (rows, columns), depth = out.shape[-2:], left.shape[-1]
    if _lies_along(left, -2):
        return columns <= _FEW_COLUMNS and min(rows, depth) > 4 * max(columns, 4)
    is_deep = depth >= (16 if columns == 1 else max(_LEAST_DEPTH, 16 * columns))
    return columns <= _FEW_COLUMNS and rows > _FEW_ROWS and is_deep


def plan(out: Layout, left: Layout, right: Layout, addend: Layout | None, finishing: bool = False) -> Run:
    """`out = left @ right + addend`. `out` is contiguous, and the operands' batches and the addend broadcast to it.

    With `finishing`, the run takes an epilogue as its last argument. The run may be `Preparable`.
    """
    if not left.shape[-1] and finishing:
        return afterwards(plan(out, left, right, addend), out)
    if not left.shape[-1]:
        fill = copy.plan(out, addend or int)
        return lambda out, left, right, addend: fill(out, addend or 0)
    if not _is_better_transposed(out, left):
        return _plan_as_given(out, left, right, addend, finishing)
    if finishing and out.shape[-1] > 1:
        return afterwards(plan(out, left, right, addend), out)
    written = out.new(_flipped(out).shape)
    added = addend and _flipped(addend.viewed(out.shape, addend.strides_for(out.shape)))
    swapped = _plan_as_given(written, _flipped(right), _flipped(left), added, finishing)
    others = [int] * (3 + finishing)
    return through_copies(
        lambda out, left, right, *rest: swapped(out, right, left, *rest), [out, *others], [_flipped(written), *others]
    )
