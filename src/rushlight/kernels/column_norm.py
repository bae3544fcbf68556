"""Batch norm and group norm where the channels are innermost in memory, as in channels-last images.

On any device, generated kernels sum each channel, turn the sums into each channel's coefficients, and apply those.
The runs take the arguments of the kernels in `channel_norm`, and their tensors are not empty.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight.codegen import Type, Value, fma
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Described, Formula, State
from rushlight.kernels.moments import TWO_SUMS, inverse_deviation, mean_and_variance, powers
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage


def _given(mean: Value, variance: Value, weight: Value | None, epsilon: Value) -> State:
    inverse = inverse_deviation(variance, epsilon).to(variance.type)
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


def _group_powers(total: Value, squares: Value, origin: Value, group_origin: Value, count: Value) -> State:
    """A channel's share of its group's `powers`, for each of its elements."""
    mean, variance = mean_and_variance(total, squares, origin, count)
    offset, square = powers(mean, group_origin)
    return offset, square + variance


def _parameter_terms(total: Value, moment: Value, variance: Value, epsilon: Value) -> State:
    return moment * inverse_deviation(variance, epsilon), total


def _scaled_pair(total: Value, moment: Value, scale: Value) -> State:
    return total * scale, moment * scale


def _group_coefficients(total: Value, moment: Value, variance: Value, epsilon: Value, count: Value) -> State:
    return -moment / ((variance + epsilon) * count), -total / count


def _map(function: Callable[..., Any], outputs: Sequence[Layout], *operands: Described) -> Run:
    """Apply a function in the type of its first operand."""
    return Kernels(outputs[0].device).pointwise.plan(Formula(function, _types(operands)), outputs, operands)


def _sum(function: Callable[..., Any], dim: int, sums: Layout, first: Layout, *others: Described) -> Run:
    """Sum a function's two results over a dimension."""
    operands, reduce = (first, *others), Kernels(first.device).reduce
    return reduce.plan(Formula(function, _types(operands)), TWO_SUMS, [sums, sums], operands, first.shape, [dim])


def _types(operands: Sequence[Any]) -> tuple[Type, ...]:
    return (operands[0].dtype.element.computed,) * len(operands)


def _summaries(input: Layout, *shape: int) -> tuple[Layout, Layout]:
    """The layouts of statistics and of sums that have this shape."""
    return input.new(shape, dtypes.BY_NAME[input.dtype.element.computed.name]), input.new(shape, dtypes.float64)


def _with_buffers(count: int, sums: Layout, work: Callable[..., None]) -> Run:
    """Give `work` the addresses of some temporaries ahead of its arguments."""
    room = sums.nbytes + -sums.nbytes % 64  # each stays aligned for vectors

    def run(*arguments: Any) -> None:
        buffer = Storage.on(sums.device, count * room)
        work(range(buffer.address, buffer.address + buffer.nbytes, room), *arguments)

    return run


def plan(matrix: Layout, weighted: bool, biased: bool, measures: bool) -> Run:
    """Batch norm of [rows, channels]."""
    count, channels = matrix.shape
    row, (statistic, sums) = matrix.new((1, channels)), _summaries(matrix, 1, channels)
    weights, biases = (statistic if present else None for present in (weighted, biased))
    if measures:
        measure = _sum(powers, 0, sums, matrix, row)
        settle = _map(_measured, [statistic] * 3, sums, sums, row, float, weights, float)
    else:
        settle = _map(_given, [statistic] * 3, statistic, statistic, weights, float)
    apply = _map(_normalised, [matrix], matrix, statistic, statistic, biases)

    def work(buffers: range, result: int, mean: int, variance: int, *operands: Any) -> None:
        (total, squares, scale), (source, weight, bias, eps, *given) = buffers, operands
        if measures:
            measure(total, squares, source, source)
            given = [total, squares, source, count]
        settle(mean, variance, scale, *given, weight, eps)
        apply(result, source, mean, scale, bias)

    return _with_buffers(3, sums, work)


def plan_backward(matrix: Layout, weighted: bool, measures: bool) -> Run:
    count, channels = matrix.shape
    statistic, sums = _summaries(matrix, 1, channels)
    measure = _sum(_gradient_terms, 0, sums, matrix, matrix, statistic)
    settle = _map(_coefficients, [statistic] * 5, sums, sums, statistic, statistic if weighted else None, float, float)
    if measures:
        apply = _map(_input_gradient, [matrix], matrix, matrix, *[statistic] * 4)
    else:
        apply = _map(_scaled, [matrix], matrix, statistic)

    def work(buffers: range, result: int, weight_grad: int, bias_grad: int, *operands: Any) -> None:
        (total, moment, scale, tilt, shift), (grad, source, weight, mean, variance, eps) = buffers, operands
        measure(total, moment, grad, source, mean)
        settle(weight_grad, bias_grad, scale, tilt, shift, total, moment, variance, weight, eps, count)
        apply(result, grad, *((source, mean, scale, tilt, shift) if measures else (scale,)))

    return _with_buffers(5, sums, work)


class _Grouped:
    """The layouts of statistics and sums for group norm of [batch, area, channels].

    Those of each sample's channels are one memory seen as rows, [batch, 1, channels], or as members of groups.
    """

    def __init__(self, input: Layout, groups: int, weighted: bool) -> None:
        batch, self.area, channels = input.shape
        self.size = channels // groups
        self.row, self.row_sums = _summaries(input, batch, 1, channels)
        self.member, self.member_sums = _summaries(input, batch, groups, self.size)
        self.group, self.group_sums = _summaries(input, batch, groups, 1)
        self.parameter = self.member.new((1, groups, self.size))
        self.spread = _map(
            _given, [self.member] * 3, self.group, self.group, self.parameter if weighted else None, float
        )


def plan_grouped(input: Layout, groups: int, weighted: bool, biased: bool) -> Run:
    of = _Grouped(input, groups, weighted)
    first_row = input.viewed(of.row.shape, input.strides)
    firsts, group_firsts = (input.viewed(each.shape, (input.strides[0], of.size, 1)) for each in (of.member, of.group))
    measure = _sum(powers, 1, of.row_sums, input, first_row)
    merge = _sum(_group_powers, 2, of.group_sums, of.member_sums, of.member_sums, firsts, group_firsts, float)
    settle = _map(mean_and_variance, [of.group] * 2, of.group_sums, of.group_sums, group_firsts, float)
    apply = _map(_normalised, [input], input, of.row, of.row, of.row.new(input.shape[2:]) if biased else None)

    def work(buffers: range, result: int, mean: int, variance: int, *operands: Any) -> None:
        (total, squares, group_total, group_squares, means, variances, scale) = buffers
        source, weight, bias, eps = operands
        measure(total, squares, source, source)
        merge(group_total, group_squares, total, squares, source, source, of.area)
        settle(mean, variance, group_total, group_squares, source, of.size)
        of.spread(means, variances, scale, mean, variance, weight, eps)
        apply(result, source, means, scale, bias)

    return _with_buffers(7, of.row_sums, work)


def plan_grouped_backward(input: Layout, groups: int, weighted: bool) -> Run:
    of = _Grouped(input, groups, weighted)
    measure = _sum(_gradient_terms, 1, of.row_sums, input, input, of.row)
    learn = _sum(_parameter_terms, 0, of.parameter, of.member_sums, of.member_sums, of.member, float)
    merge = _sum(_scaled_pair, 2, of.group_sums, of.member_sums, of.member_sums, of.member)
    settle = _map(_group_coefficients, [of.member] * 2, of.group_sums, of.group_sums, of.group, float, float)
    apply = _map(_input_gradient, [input], input, input, *[of.row] * 4)

    def work(buffers: range, result: int, weight_grad: int, bias_grad: int, *operands: Any) -> None:
        total, moment, group_total, group_moment, means, variances, scale, tilt, shift = buffers
        grad, source, weight, mean, variance, eps = operands
        of.spread(means, variances, scale, mean, variance, weight, eps)
        measure(total, moment, grad, source, means)
        learn(weight_grad, bias_grad, total, moment, variances, eps)
        merge(group_total, group_moment, total, moment, scale)
        settle(tilt, shift, group_total, group_moment, variance, eps, of.area * of.size)
        apply(result, grad, source, means, scale, tilt, shift)

    return _with_buffers(9, of.row_sums, work)
