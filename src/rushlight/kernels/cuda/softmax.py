"""Softmax and its logarithm. A short line is read once, and a long one twice."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable

from rushlight.codegen import (
    Pointer,
    Reals,
    Type,
    Value,
    at_least,
    constant,
    float64,
    fma,
    fold,
    intrinsic,
    lane_sum,
    select,
)
from rushlight.codegen.gpu import gpu_kernel
from rushlight.codegen.maths import exp, log
from rushlight.kernels.cuda.lines import Course, Line, Lines, Place, Walk, plan_lines
from rushlight.kernels.formulas import State
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

_LARGEST_FLOAT32 = 2.0**128 - 2.0**104


def exp_for(element: Type) -> Callable[[Value], Value]:
    """16-bit floats arrive faster than the polynomial could follow, and do not need its last bits."""
    return (lambda x: intrinsic("exp2", x * math.log2(math.e))) if element.is_narrow else exp


def _merged(first: State, second: State) -> State:
    """A state is a largest element, and the sum of the exponentials of the differences from it."""
    leads, factor = first[0] >= second[0], exp(-abs(first[0] - second[0]))
    total = fma(select(leads, second[1], first[1]), factor, select(leads, first[1], second[1]))
    return select(leads, first[0], second[0]), total


def largest_and_total(line: Line, source: Pointer) -> State:
    """What softmax subtracts, and what it divides by. The first is finite in a stretch that is all minus infinity."""
    lowest = constant(-sys.float_info.max if line.type == float64 else -_LARGEST_FLOAT32, line.type)
    exp = exp_for(source.type)

    def largest_of(places: list[Place]) -> Value:
        return functools.reduce(at_least, [each.keep(fold(at_least, each[source]), lowest) for each in places], lowest)

    def measure(places: list[Place]) -> State:
        largest = largest_of(places)
        terms = [place.keep(lane_sum(exp(place[source] - largest))) for place in places]
        return largest, functools.reduce(Value.__add__, terms)

    if not line.walk.fits:
        return line.fold([lowest, lowest.like(0)], measure, _merged)
    # Softmax then needs these same exponentials, which the compiler keeps.
    (largest,) = line.fold([lowest], lambda places: [largest_of(places)], lambda a, b: [at_least(a[0], b[0])])
    return largest, line.sums(1, lambda place: [exp(place[source] - largest)])[0].to(line.type)


@gpu_kernel
def softmax(
    lines: Lines, states: Reals, result: Pointer, source: Pointer, *, element: Type, walk: Walk, logarithm: bool
) -> None:
    line = Line(lines, states, walk, element)
    largest, total = largest_and_total(line, source)
    if line.is_partial:
        return
    correction, exp = log(total) if logarithm else 1 / total, exp_for(element)
    line.fill(
        result, lambda at: at[source] - largest - correction if logarithm else exp(at[source] - largest) * correction
    )


@gpu_kernel
def softmax_backward(
    lines: Lines,
    states: Reals,
    result: Pointer,
    grad: Pointer,
    output: Pointer,
    *,
    element: Type,
    walk: Walk,
    logarithm: bool,
) -> None:
    line, exp = Line(lines, states, walk, element), exp_for(element)
    total = line.sums(1, lambda at: [at[grad] if logarithm else at[grad] * at[output]])[0].to(element)
    if line.is_partial:
        return
    line.fill(
        result, lambda at: fma(exp(at[output]), -total, at[grad]) if logarithm else (at[grad] - total) * at[output]
    )


def plan(layout: Layout, dim: int, logarithm: bool, backward: bool) -> Run:
    """All operands have this contiguous layout."""
    chosen, course, reads = softmax_backward if backward else softmax, Course.along(layout.shape, dim), 1 + backward
    return plan_lines(chosen, layout, course, range(1 + reads), reads=reads, folds=1, logarithm=logarithm)
