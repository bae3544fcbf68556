"""Layer norm and, where it is not `centred`, RMS norm: over the rows of a contiguous matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.codegen import (
    Address,
    Pointer,
    Real,
    Span,
    Type,
    Value,
    Variable,
    blocks,
    constant,
    float64,
    fma,
    kernel,
    lane_sum,
    spans,
    target,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.lines import Line, Lines, cut, each_line
from rushlight.kernels.cpu.moments import add_parts
from rushlight.kernels.moments import inverse_deviation, mean_and_variance, powers
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

_STRETCH = 1024


def _quick_sums(line: Line, count: int, terms: Callable[[Span, Span], list[Value]], *fetches: Pointer) -> list[Value]:
    """`Line.sums`, in the line's own type for a stretch at a time, and in several vectors so that no addition waits."""
    lanes = line.lanes * (4 if target().vector_bytes == 32 else 2)
    totals = [Variable(constant(0, float64)) for _ in range(count)]
    for start, length in blocks(line.length, _STRETCH):
        parts = [Variable(constant(0, line.type, lanes)) for _ in totals]
        for within in spans(length, lanes):
            along = within.at(start + within.start)
            span = along.at(line.start + along.start)
            for pointer in fetches:
                for ahead in range(0, lanes, 64 // pointer.type.size):
                    (pointer + (span.start + line.length + ahead)).prefetch(2)
            for part, term in zip(parts, terms(span, along), strict=True):
                part.value += span.keep(term)
        for total, part in zip(totals, parts):
            total.value += lane_sum(part.value).to(float64)
    return [total.value for total in totals]


def _statistics(line: Line, source: Pointer, result: Pointer, centred: bool) -> tuple[Value, Value]:
    """The quick sums serve unless a square leaves float32's range, or the mean lies far from the first element."""
    if line.type == float64:
        return _exact_statistics(line, source, result, centred)
    origin = source.gather(line.start, line.length > 0) if centred else constant(0, line.type)

    def terms(span: Span, _: Span) -> list[Value]:
        difference = source[span] - origin
        return [difference * difference, difference][: 1 + centred]

    squares, *total = _quick_sums(line, 1 + centred, terms, source, result)
    found = [Variable(each) for each in mean_and_variance(sum(total, squares.like(0)), squares, origin, line.length)]
    is_sound = (squares > 1e-20) & (squares < 1e38) & (found[1].value * line.length.to(float64) * 8 > squares)
    with when(~is_sound):
        found[0].value, found[1].value = _exact_statistics(line, source, result, centred)
    return found[0].value, found[1].value


def _exact_statistics(line: Line, source: Pointer, result: Pointer, centred: bool) -> tuple[Value, Value]:
    zero = constant(0, line.type)
    if not centred:
        (squares,) = line.sums(1, lambda span, _: powers(source[span], zero)[1:], [source, result])
        return zero.to(float64), squares / line.length.to(float64)
    origin = source.gather(line.start, line.length > 0)
    total, squares = line.sums(2, lambda span, _: powers(source[span], origin), [source, result])
    return mean_and_variance(total, squares, origin, line.length)


@kernel
def layer_norm(
    lines: Lines,
    result: Pointer,
    means: Address,
    variances: Address,
    source: Pointer,
    weight: Address,
    bias: Address,
    epsilon: Real,
    *,
    element: Type,
    centred: bool,
    weighted: bool,
    biased: bool,
) -> None:
    means, variances, weight, bias = (each.cast(element.computed) for each in (means, variances, weight, bias))
    for line in each_line(lines, element, across=0):
        mean, variance = _statistics(line, source, result, centred)
        means[line.own], variances[line.own] = mean, variance
        mean, scale = mean.to(element), inverse_deviation(variance, epsilon).to(element)
        for span, along in line:
            value = (source[span] - mean) * scale
            value = value * weight[along] if weighted else value
            result[span] = value + bias[along] if biased else value


@kernel
def layer_norm_backward(
    lines: Lines,
    result: Pointer,
    parts: Address,
    grad: Pointer,
    source: Pointer,
    weight: Address,
    means: Address,
    variances: Address,
    epsilon: Real,
    *,
    element: Type,
    centred: bool,
    weighted: bool,
    learns: bool,
) -> None:
    """If it `learns`, each task adds its rows' shares of the weight's and bias's gradients into its own `parts`."""
    means, variances, weight, parts = (each.cast(element.computed) for each in (means, variances, weight, parts))
    weight_part = parts + 2 * task() * lines.length
    bias_part, share = weight_part + lines.length, 1 / lines.length.to(float64)
    if learns:
        for span in spans(2 * lines.length, vector_lanes(element)):
            weight_part[span] = 0

    def differentiate(line: Line) -> None:
        mean, scale = means[line.own], inverse_deviation(variances[line.own], epsilon).to(element)

        def terms(span: Any, along: Any) -> list[Value]:
            upstream = grad[span] * weight[along] if weighted else grad[span]
            return [upstream, upstream * ((source[span] - mean) * scale)]

        totals = _quick_sums(line, 2, terms, grad, source, result)
        offset, slope = ((total * share).to(element) for total in totals)
        for span, along in line:
            given, normal = grad[span], (source[span] - mean) * scale
            upstream = given * weight[along] if weighted else given
            result[span] = fma(normal, -slope, upstream - offset if centred else upstream) * scale
            if learns:
                weight_part[along] = fma(given, normal, weight_part[along])
                bias_part[along] = bias_part[along] + given

    for line in each_line(lines, element, across=0):
        differentiate(line)


def plan(matrix: Layout, **fixed: bool) -> Run:
    tasks, lines, _ = cut(matrix.shape, 1)
    return prepare(layer_norm, tasks, lines, element=matrix.dtype.element, **fixed)


def plan_backward(matrix: Layout, learns: bool, **fixed: bool) -> Run:
    """The run takes the gradients of the input, the weight and the bias, and then the operands."""
    (rows, length), element = matrix.shape, matrix.dtype.element
    # Tasks of 32 rows or more keep the parts small beside the matrix.
    tasks, lines, _ = cut(matrix.shape, 1, most_tasks=max(1, min(256, rows // 32)) if learns else 4096)
    first = prepare(layer_norm_backward, tasks, lines, element=element, learns=learns, **fixed)
    if not learns:
        return lambda result, weight, bias, *operands: first(result, None, *operands)
    second = prepare(add_parts, 1, tasks, length, element=element.computed)

    def run(result: int, weight: int, bias: int, *operands: Any) -> int | None:
        parts = Storage(2 * tasks * length * element.computed.size)
        return first(result, parts.address, *operands) or second(weight, bias, parts.address)

    return run
