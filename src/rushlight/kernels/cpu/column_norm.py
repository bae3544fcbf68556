"""Batch norm of a contiguous matrix [rows, channels], which is also what channels-last images are.

Three generated kernels sum the columns, turn the sums into each channel's coefficients, and apply those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight.codegen import Type, Value, float64, fma
from rushlight.kernels.cpu import pointwise, reduce
from rushlight.kernels.cpu.moments import inverse_deviation, mean_and_variance, powers
from rushlight.kernels.formulas import Described, Fold, Formula, State
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

_TWO_SUMS = Fold(lambda type: [(0, float64)] * 2, lambda a, b: [a[0] + b[0], a[1] + b[1]])


def _given(mean: Value, variance: Value, weight: Value | None, epsilon: Value) -> State:
    inverse = inverse_deviation(variance, epsilon)
    return mean, variance, inverse if weight is None else inverse * weight


def _measured(total: Value, squares: Value, origin: Value, count: Value, weight: Value | None, epsilon: Value) -> State:
    return _given(*mean_and_variance(total, squares, origin, count), weight, epsilon)


def _normalised(value: Value, mean: Value, scale: Value, bias: Value | None) -> Value:
    return fma(value - mean, scale, 0 if bias is None else bias)


def _gradient_terms(grad: Value, value: Value, mean: Value) -> State:
    return grad, grad * (value - mean)


def _coefficients(total: Value, moment: Value, variance: Value, weight: Any, epsilon: Value, count: Value) -> State:
    inverse = inverse_deviation(variance, epsilon)
    scale = inverse if weight is None else inverse * weight
    return moment * inverse, total, scale, -scale * inverse * inverse * moment / count, -scale * total / count


def _input_gradient(grad: Value, value: Value, mean: Value, scale: Value, tilt: Value, shift: Value) -> Value:
    return fma(grad, scale, fma(value - mean, tilt, shift))


def _scaled(grad: Value, scale: Value) -> Value:
    return grad * scale


def _map(function: Callable[..., Any], type: Type, outputs: Sequence[Layout], *operands: Described) -> Run:
    return pointwise.plan(Formula(function, (type,) * len(operands)), outputs, operands)


def _sum_columns(function: Callable[..., Any], sums: Layout, *operands: Layout) -> Run:
    formula = Formula(function, (operands[0].dtype.element.computed,) * len(operands))
    return reduce.plan(formula, _TWO_SUMS, [sums, sums], operands, operands[0].shape, [0])


def _rows(matrix: Layout) -> tuple[Layout, Layout, Layout]:
    """One row of the matrix, of statistics, and of float64 sums."""
    row = matrix.new((1, matrix.shape[1]))
    return row, row.like(dtypes.BY_NAME[matrix.dtype.element.computed.name]), row.like(dtypes.float64)


def plan(matrix: Layout, weighted: bool, biased: bool, measures: bool) -> Run:
    """The run takes the arguments of the `channel_norm` kernel. The matrix is not empty."""
    (row, statistic, sums), count = _rows(matrix), matrix.shape[0]
    weights, biases = (statistic if present else None for present in (weighted, biased))
    if measures:
        measure = _sum_columns(powers, sums, matrix, row)
        settle = _map(_measured, float64, [statistic] * 3, sums, sums, row, float, weights, float)
    else:
        settle = _map(_given, float64, [statistic] * 3, statistic, statistic, weights, float)
    apply = _map(_normalised, statistic.dtype.element, [matrix], matrix, statistic, statistic, biases)

    def run(
        result: int, mean: int, variance: int, source: int, weight: Any, bias: Any, eps: float, *given: Any
    ) -> None:
        buffer = Storage(3 * sums.nbytes)
        total, squares, scale = range(buffer.address, buffer.address + buffer.nbytes, sums.nbytes)
        if measures:
            measure(total, squares, source, source)
            given = (total, squares, source, count)
        settle(mean, variance, scale, *given, weight, eps)
        apply(result, source, mean, scale, bias)

    return run


def plan_backward(matrix: Layout, weighted: bool, measures: bool) -> Run:
    """The run takes the arguments of the `channel_norm_backward` kernel."""
    (_, statistic, sums), count = _rows(matrix), matrix.shape[0]
    measure = _sum_columns(_gradient_terms, sums, matrix, matrix, statistic)
    weights = statistic if weighted else None
    settle = _map(_coefficients, float64, [statistic] * 5, sums, sums, statistic, weights, float, float)
    if measures:
        apply = _map(_input_gradient, statistic.dtype.element, [matrix], matrix, matrix, *[statistic] * 4)
    else:
        apply = _map(_scaled, statistic.dtype.element, [matrix], matrix, statistic)

    def run(result: int, weight_grad: int, bias_grad: int, *operands: Any) -> None:
        grad, source, weight, mean, variance, eps = operands
        buffer = Storage(5 * sums.nbytes)
        total, moment, scale, tilt, shift = range(buffer.address, buffer.address + buffer.nbytes, sums.nbytes)
        measure(total, moment, grad, source, mean)
        settle(weight_grad, bias_grad, scale, tilt, shift, total, moment, variance, weight, eps, count)
        apply(result, grad, *((source, mean, scale, tilt, shift) if measures else (scale,)))

    return run
