"""Batch norm and group norm of contiguous tensors [batch, channels, area].

Statistics are taken over a line of planes: one channel's through the batch or, if `grouped`, neighbouring channels'
in one sample.
"""

from __future__ import annotations

import functools

from rushlight.codegen import Address, Index, Pointer, Real, Reals, Type, Value, float64, fma, when
from rushlight.codegen.gpu import gpu_kernel
from rushlight.kernels import column_norm
from rushlight.kernels.cuda import copy
from rushlight.kernels.cuda.layer_norm import statistics
from rushlight.kernels.cuda.lines import Course, Line, Lines, Place, Walk, plan_lines
from rushlight.kernels.moments import inverse_deviation, parameter
from rushlight.kernels.operands import divide
from rushlight.kernels.temporaries import computed
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


@gpu_kernel
def channel_norm(
    lines: Lines,
    states: Reals,
    groups: Index,
    group_size: Index,
    result: Pointer,
    means: Address,
    variances: Address,
    source: Pointer,
    weight: Address,
    bias: Address,
    epsilon: Real,
    given_means: Address,
    given_variances: Address,
    *,
    element: Type,
    walk: Walk,
    grouped: bool,
    measures: bool,
) -> None:
    line = Line(lines, states, walk, element)
    if measures:
        mean, variance = statistics(line, source)
    else:
        mean, variance = (each.cast(line.type)[line.own] for each in (given_means, given_variances))
    if line.is_partial:
        return
    with when(line.leads):
        means.cast(line.type)[line.own], variances.cast(line.type)[line.own] = mean, variance
    mean, inverse = mean.to(element), inverse_deviation(variance, epsilon).to(element)

    def coefficients(channel: Value) -> tuple[Value, Value]:
        return inverse * parameter(weight.cast(line.type), channel, 1), parameter(bias.cast(line.type), channel, 0)

    first_channel = divide(line.number, groups)[1] * group_size if grouped else line.number
    shared = None if grouped else coefficients(first_channel)

    def normalised(at: Place) -> Value:
        return fma(at[source] - mean, *shared or coefficients(first_channel + at.plane))

    line.fill(result, normalised)


@gpu_kernel
def batch_norm_backward(
    lines: Lines,
    states: Reals,
    result: Pointer,
    weight_grad: Address,
    bias_grad: Address,
    grad: Pointer,
    source: Pointer,
    weight: Address,
    means: Address,
    variances: Address,
    epsilon: Real,
    *,
    element: Type,
    walk: Walk,
    measures: bool,
) -> None:
    line = Line(lines, states, walk, element)
    mean = means.cast(line.type)[line.own]
    total, moment = line.sums(2, lambda at: [at[grad], at[grad] * (at[source] - mean)])
    if line.is_partial:
        return
    inverse = inverse_deviation(variances.cast(line.type)[line.own], epsilon)
    with when(line.leads):
        weight_grad.cast(line.type)[line.own], bias_grad.cast(line.type)[line.own] = moment * inverse, total
    scale = inverse * parameter(weight.cast(line.type), line.number, 1).to(float64)
    share = -scale / line.length.to(float64)
    scale, shift, tilt = (each.to(element) for each in (scale, total * share, moment * share * inverse * inverse))
    line.fill(result, lambda at: fma(at[grad], scale, fma(at[source] - mean, tilt, shift) if measures else 0))


def _course(layout: Layout, groups: int | None) -> Course:
    batch, channels, area = layout.shape
    if groups is None:
        return Course("planes", channels, batch * area, area, channels * area, area)
    length = channels // groups * area
    return Course("planes", batch * groups, length, length, area, area)


def plan(layout: Layout, groups: int | None, measures: bool) -> Run:
    """With no `groups` this is batch norm."""
    course, grouped = _course(layout, groups), groups is not None
    run = plan_lines(channel_norm, layout, course, [2, 5], reads=1, folds=measures, grouped=grouped, measures=measures)
    return functools.partial(run, groups, groups and layout.shape[1] // groups)


def plan_backward(layout: Layout, groups: int | None, weighted: bool, measures: bool) -> Run:
    if groups is None:
        course = _course(layout, groups)
        return plan_lines(batch_norm_backward, layout, course, [0, 3, 4], reads=2, folds=1, measures=measures)
    batch, channels, area = layout.shape
    if not layout.numel:
        fill = copy.plan(layout.new((channels,), computed(layout.dtype)), int)
        return lambda result, weight_grad, bias_grad, *_: fill(weight_grad, 0) or fill(bias_grad, 0)
    # The parameters' gradients need each plane's sums, which is how the channels-last form goes about it.
    pixels = layout.viewed((batch, area, channels), (channels * area, 1, area))
    return column_norm.plan_grouped_backward(pixels, groups, weighted)
