"""Layer norm and, where it is not `centred`, RMS norm: over the rows of a contiguous matrix."""

from __future__ import annotations

from typing import Any

from rushlight.codegen import Address, Pointer, Real, Reals, Type, Value, constant, float64, fma, when
from rushlight.codegen.gpu import gpu_kernel
from rushlight.kernels.cuda import reduce
from rushlight.kernels.cuda.lines import Course, Line, Lines, Place, Walk, plan_lines
from rushlight.kernels.formulas import Formula, State
from rushlight.kernels.moments import TWO_SUMS, inverse_deviation, mean_and_variance, powers
from rushlight.kernels.temporaries import computed
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage


def statistics(line: Line, source: Pointer, centred: bool = True) -> tuple[Value, Value]:
    """The line's mean, which counts as zero unless it is `centred`, and its variance."""
    origin = source.gather(line.start, line.length > 0) if centred else constant(0, line.type)
    *total, squares = line.sums(1 + centred, lambda at: powers(at[source], origin)[not centred :])
    return mean_and_variance(total[0] if centred else squares.like(0), squares, origin, line.length)


@gpu_kernel
def layer_norm(
    lines: Lines,
    states: Reals,
    result: Pointer,
    means: Address,
    variances: Address,
    source: Pointer,
    weight: Address,
    bias: Address,
    epsilon: Real,
    *,
    element: Type,
    walk: Walk,
    centred: bool,
    weighted: bool,
    biased: bool,
) -> None:
    line = Line(lines, states, walk, element)
    means, variances, weight, bias = (each.cast(line.type) for each in (means, variances, weight, bias))
    mean, variance = statistics(line, source, centred)
    if line.is_partial:
        return
    with when(line.leads):
        means[line.own], variances[line.own] = mean, variance
    mean, scale = mean.to(element), inverse_deviation(variance, epsilon).to(element)

    def normalised(at: Place) -> Value:
        value = (at[source] - mean) * scale
        value = value * at.along(weight) if weighted else value
        return value + at.along(bias) if biased else value

    line.fill(result, normalised)


@gpu_kernel
def layer_norm_backward(
    lines: Lines,
    states: Reals,
    result: Pointer,
    scales: Address,
    grad: Pointer,
    source: Pointer,
    weight: Address,
    means: Address,
    variances: Address,
    epsilon: Real,
    *,
    element: Type,
    walk: Walk,
    centred: bool,
    weighted: bool,
) -> None:
    """`scales`, unless it is null, gets each row's inverse deviation."""
    line = Line(lines, states, walk, element)
    scales, means, variances, weight = (each.cast(line.type) for each in (scales, means, variances, weight))
    mean, scale = means[line.own], inverse_deviation(variances[line.own], epsilon).to(element)

    def upstream(at: Place) -> Value:
        return at[grad] * at.along(weight) if weighted else at[grad]

    def normal(at: Place) -> Value:
        return (at[source] - mean) * scale

    totals = line.sums(2, lambda at: [upstream(at), upstream(at) * normal(at)])
    if line.is_partial:
        return
    with when(line.leads & (scales.address != 0)):
        scales[line.own] = scale
    share = 1 / line.length.to(float64)
    offset, slope = ((total * share).to(element) for total in totals)
    line.fill(result, lambda at: fma(normal(at), -slope, upstream(at) - offset if centred else upstream(at)) * scale)


def _parameter_terms(grad: Value, value: Value, mean: Value, scale: Value) -> State:
    return grad * ((value - mean) * scale), grad


def plan(matrix: Layout, **fixed: bool) -> Run:
    vectors = [0, 3] + [4] * fixed["weighted"] + [5] * fixed["biased"]
    reads = 1 + fixed["weighted"]  # the parameters need registers too
    return plan_lines(layer_norm, matrix, Course.along(matrix.shape, 1), vectors, reads=reads, folds=1, **fixed)


def plan_backward(matrix: Layout, learns: bool, **fixed: bool) -> Run:
    """The run takes the gradients of the input, the weight and the bias, and then the operands."""
    (rows, length), dtype, vectors = matrix.shape, computed(matrix.dtype), [0, 2, 3] + [4] * fixed["weighted"]
    first = plan_lines(layer_norm_backward, matrix, Course.along(matrix.shape, 1), vectors, reads=2, folds=1, **fixed)
    if not learns or not length:
        return lambda result, weight, bias, *operands: first(result, None, *operands)
    row, column = matrix.new((1, length), dtype), matrix.new((rows, 1), dtype)
    formula = Formula(_parameter_terms, (dtype.element,) * 4)
    second = reduce.plan(formula, TWO_SUMS, [row, row], [matrix, matrix, column, column], matrix.shape, [0])

    def run(result: int, weight_grad: int, bias_grad: int, *operands: Any) -> None:
        (grad, source, _, means, *_), scales = operands, Storage.on(column.device, column.nbytes)
        first(result, scales.address, *operands)
        second(weight_grad, bias_grad, grad, source, means, scales.address)

    return run
