"""Batched matrix products: by cuBLAS, or as a generated reduction for integers and for sizes past cuBLAS's 32 bits."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence

from rushlight.codegen import Value, select
from rushlight.kernels.cuda import copy, reduce
from rushlight.kernels.formulas import SUM, Formula
from rushlight.kernels.temporaries import computed, through_copies
from rushlight.runtime import dtypes
from rushlight.runtime.cuda import cublas, cublas_lt, driver
from rushlight.runtime.cuda.libraries import factor
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Axis, Layout, collapse
from rushlight.runtime.settings import switches

LARGEST_SIZE = 2**31 - 1
_WORTH_A_CALL = 1 << 30  # multiplications, which take a GPU longer than a launch takes the host


def _form(rows: int, columns: int, row_stride: int, column_stride: int) -> tuple[int, int] | None:
    """The operation and leading dimension with which cuBLAS, being column-major, sees a matrix as its transpose."""
    for operation, (lines, length, pitch, step) in (
        (cublas.CUBLAS_OP_N, (rows, columns, row_stride, column_stride)),
        (cublas.CUBLAS_OP_T, (columns, rows, column_stride, row_stride)),
    ):
        pitch = pitch if lines > 1 else length
        if (step == 1 or length == 1) and length <= pitch <= LARGEST_SIZE:
            return operation, pitch
    return None


def _readable(matrices: Layout) -> Layout:
    return matrices if _form(*matrices.shape[-2:], *matrices.strides[-2:]) else matrices.new(matrices.shape)


def _axes(out: Layout, left: Layout, right: Layout) -> list[Axis]:
    """The rows, then the batches from the innermost. A batch that shares the right operand is just more rows."""
    strides = [each.strides_for((*out.shape[:-2], *each.shape[-2:]))[:-1] for each in (out, left, right)]
    strides[2] = (*strides[2][:-1], 0)
    rows, *batches = collapse(out.shape[:-1], strides, range(out.ndim - 1))
    is_matrix = _form(rows.size, left.shape[-1], rows.strides[1], left.strides[-1])
    if rows.strides[2] or not is_matrix or rows.size > LARGEST_SIZE:
        rows = Axis(out.shape[-2], tuple(each[-1] for each in strides))
        batches = collapse(out.shape[:-2], strides, range(out.ndim - 2))
    return [rows, *(batches or [Axis(1, (0, 0, 0))])]


def _arithmetic(dtype: dtypes.dtype, tf32: bool) -> tuple[int, int]:
    """The compute type and the math mode that the switches allow."""
    if dtype is dtypes.float64:
        return cublas.CUBLAS_COMPUTE_64F, cublas.CUBLAS_DEFAULT_MATH
    if dtype is dtypes.float32:
        return cublas.CUBLAS_COMPUTE_32F_FAST_TF32 if tf32 else cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_DEFAULT_MATH
    may_round = switches.float16_partial_sums if dtype is dtypes.float16 else switches.bfloat16_partial_sums
    return cublas.CUBLAS_COMPUTE_32F, 0 if may_round else cublas.CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION


def _plan_calls(layouts: Sequence[Layout], adds: bool, tf32: bool) -> Run:
    """cuBLAS computes the transpose: `right.T @ left.T`."""
    out, left, right = layouts
    (rows, batch, *outer), (depth, columns), gpu = _axes(*layouts), right.shape[-2:], driver.gpu(out.device.index)
    left_form = _form(rows.size, depth, rows.strides[1], left.strides[-1])
    right_form = _form(depth, columns, *right.strides[-2:])
    out_pitch = rows.strides[0] if rows.size > 1 else columns
    if not (left_form and right_form) or max(rows.size, batch.size, depth, out_pitch) > LARGEST_SIZE:
        raise RuntimeError(f"cuBLAS cannot multiply {list(left.shape)} by {list(right.shape)}: a size passes 2**31")
    (compute, mode), is_double = _arithmetic(left.dtype, tf32), out.dtype is dtypes.float64
    first = right_form[0], left_form[0], columns, rows.size, depth, factor(1, is_double)
    # What follows each address: its type, its leading dimension, and in a batch its stride.
    for_out, for_left, for_right = (
        (cublas.DATA_TYPES[each.dtype], pitch, *[stride] * (batch.size > 1))
        for each, pitch, stride in zip(layouts, (out_pitch, left_form[1], right_form[1]), batch.strides)
    )
    beta, last = factor(adds, is_double), (*[batch.size] * (batch.size > 1), compute, cublas.CUBLAS_GEMM_DEFAULT)
    multiply = cublas.library.GemmStridedBatchedEx if batch.size > 1 else cublas.library.GemmEx

    cublas.handle(gpu)  # so that it is not first made while a graph is captured

    def run(out: int, left: int, right: int) -> None:
        handle = cublas.handle(gpu, mode).address
        multiply(handle, *first, right, *for_right, left, *for_left, beta, out, *for_out, *last)

    return _repeated(run, outer, [each.dtype.itemsize for each in layouts]) if outer else run


def _repeated(run: Callable[..., None], axes: Sequence[Axis], itemsizes: Sequence[int]) -> Run:
    offsets = [
        [
            itemsize * sum(n * axis.strides[operand] for n, axis in zip(place, axes))
            for operand, itemsize in enumerate(itemsizes)
        ]
        for place in itertools.product(*(range(axis.size) for axis in axes))
    ]

    def repeat(*addresses: int) -> None:
        for each in offsets:
            run(*map(int.__add__, addresses, each))

    return repeat


def plan_product(out: Layout, left: Layout, right: Layout, adds: bool = False, tf32: bool | None = None) -> Run:
    """`out = left @ right` by cuBLAS, or `out += ...`. Nothing is empty, and 16-bit floats may give float32.

    `out` has contiguous rows, and if it is added to, batches that step evenly.
    """
    tf32 = switches.matmul_precision != "highest" if tf32 is None else tf32
    given, wanted = [out, left, right], [out, _readable(left), _readable(right)]
    rows, batch, *outer = _axes(*wanted)
    if outer and rows.size * batch.size * math.prod(right.shape[-2:]) < _WORTH_A_CALL:
        for number, each in enumerate(wanted):
            strides = each.strides_for((*out.shape[:-2], *each.shape[-2:]))
            if len(collapse(out.shape[:-2], [strides], range(out.ndim - 2))) > 1:
                order = [*range(out.ndim - 2), -1, -2] if each.strides[-1] > 1 else None
                wanted[number] = each.new((*out.shape[:-2], *each.shape[-2:]), None, order if number else None)
    return through_copies(_plan_calls(wanted, adds, tf32), given, wanted)


def _plan_biased(out: Layout, left: Layout, right: Layout, bias: Layout) -> cublas_lt.BiasedProduct | None:
    """A linear layer in one kernel, which spares writing the bias all over the result and reading it back."""
    (rows, *batches), (depth, columns) = _axes(out, left, right), right.shape[-2:]
    forms = _form(depth, columns, *right.strides[-2:]), _form(rows.size, depth, rows.strides[1], left.strides[-1])
    is_one_row = bias.numel == columns and bias.strides_for(out.shape)[-1] == 1
    is_plain = all(forms) and batches[0].size == 1 and min(rows.size, columns, depth) > 1
    if not (is_one_row and is_plain) or out.dtype is dtypes.float64:
        return None
    compute, mode = _arithmetic(out.dtype, switches.matmul_precision != "highest")
    sizes, all_forms = (columns, rows.size, depth), (*forms, (cublas.CUBLAS_OP_N, columns))
    product = cublas_lt.BiasedProduct(
        driver.gpu(out.device.index), sizes, all_forms, cublas.DATA_TYPES[out.dtype], compute
    )
    return product if product.choose(may_round=mode == cublas.CUBLAS_DEFAULT_MATH) else None


def _term(left: Value, right: Value, addend: Value | None, *, position: Value) -> Value:
    return left * right if addend is None else left * right + select(position == 0, addend, 0)


def _plan_reduction(out: Layout, left: Layout, right: Layout, addend: Layout | None) -> Run:
    """The sum over the middle of `[rows, depth, columns]`."""

    def lacking(each: Layout, dim: int) -> Layout:
        shape, strides = [1, 1, *each.shape][-max(each.ndim, 2) :], [0, 0, *each.strides][-max(each.ndim, 2) :]
        place = len(shape) + 1 + dim
        return each.viewed((*shape[:place], 1, *shape[place:]), (*strides[:place], 0, *strides[place:]))

    formula, shape = Formula(_term, (computed(out.dtype).element,) * 3), (*out.shape[:-1], *right.shape[-2:])
    operands = [lacking(left, -1), lacking(right, -3), addend and lacking(addend, -2)]
    return reduce.plan(formula, SUM, [out.new((*out.shape[:-1], 1, out.shape[-1]))], operands, shape, [out.ndim - 1])


def plan(out: Layout, left: Layout, right: Layout, addend: Layout | None, finishing: bool = False) -> Run:
    """`out = left @ right + addend`. `out` is contiguous, and the operands' batches and the addend broadcast to it."""
    if not left.shape[-1]:
        fill = copy.plan(out, addend or int)
        return lambda out, left, right, addend: fill(out, addend or 0)
    sizes = math.prod(out.shape[:-2]), *out.shape[-2:], left.shape[-1]
    if out.dtype not in cublas.DATA_TYPES or max(sizes) > LARGEST_SIZE:
        return _plan_reduction(out, left, right, addend)
    multiply = plan_product(out, left, right, adds=addend is not None)
    if addend is None:
        return lambda out, left, right, addend: multiply(out, left, right)
    biased = _plan_biased(out, left, right, addend)
    start = functools.cache(functools.partial(copy.plan, out, addend))

    def run(out: int, left: int, right: int, addend: int) -> int | None:
        if biased and not (out | left | right | addend) % cublas_lt.ALIGNMENT:
            return biased(right, left, out, addend)
        return start()(out, addend) or multiply(out, left, right)

    return run
