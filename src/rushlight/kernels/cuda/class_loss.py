"""Cross-entropy and negative log-likelihood for class indices. Each direction reads the logits once."""

from __future__ import annotations

from typing import Any

from rushlight.codegen import Address, Index, Indices, Pointer, Real, Reals, Type, Value, float64, select, when
from rushlight.codegen.gpu import gpu_kernel
from rushlight.codegen.maths import log
from rushlight.kernels.classes import Slopes, Targets
from rushlight.kernels.cuda import reduce
from rushlight.kernels.cuda.lines import Course, Line, Lines, Place, Walk, plan_lines
from rushlight.kernels.cuda.softmax import exp_for, largest_and_total
from rushlight.kernels.formulas import Formula, State
from rushlight.kernels.moments import TWO_SUMS
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

_REDUCTIONS = {
    "mean": TWO_SUMS._replace(finish=lambda sums, _: (sums[0] / sums[1], sums[1])),
    "sum": TWO_SUMS._replace(finish=lambda sums, _: (sums[0], sums[1].like(1))),
}


@gpu_kernel
def class_loss(
    lines: Lines,
    states: Reals,
    result: Pointer,
    state: Reals,
    scores: Pointer,
    classes: Indices,
    weights: Address,
    ignored: Index,
    smoothing: Real,
    *,
    element: Type,
    walk: Walk,
    logits: bool,
    weighted: bool,
    smoothed: bool,
    reduced: bool,
) -> None:
    """If `reduced`, the result is in float64: the lines' losses, and then their weights."""
    line, table = Line(lines, states, walk, element), weights.cast(element.computed) if weighted else None
    targets = Targets(classes, line.own, line.length, ignored, table, line.type)
    picked = line.picked(scores, targets.classes, targets.counts & line.leads)
    loss = -picked * targets.weight
    if logits:
        largest, total = largest_and_total(line, scores)
        if line.is_partial:
            return
        log_total = log(total)
        loss = (log_total - (picked - largest)) * targets.weight

        def losses(at: Place) -> State:
            return [(log_total - (at[scores] - largest)) * (1 if table is None else at.along(table))]

        if smoothed:
            loss = targets.smoothed(loss, line.sums(1, losses)[0], smoothing)
    with when(line.leads):
        targets.check()
        (result.cast(float64) if reduced else result)[line.own] = select(targets.counts, loss, 0)
        if reduced:
            (result.cast(float64) + lines.total)[line.own] = targets.weight
        if logits:
            (state + 1)[line.own] = largest.to(float64) + log_total.to(float64)


@gpu_kernel
def class_loss_backward(
    lines: Lines,
    states: Reals,
    result: Pointer,
    grad: Pointer,
    state: Reals,
    scores: Pointer,
    classes: Indices,
    weights: Address,
    ignored: Index,
    smoothing: Real,
    *,
    element: Type,
    walk: Walk,
    logits: bool,
    weighted: bool,
    smoothed: bool,
    reduced: bool,
) -> None:
    line, table = Line(lines, states, walk, element), weights.cast(element.computed) if weighted else None
    all_weights = line.sums(1, lambda at: [at.along(table)])[0] if table and smoothed else line.length
    if line.is_partial:
        return
    targets = Targets(classes, line.own, line.length, ignored, table, line.type)
    scale = grad[0] / state[0].to(element) if reduced else grad[line.own]
    normaliser = (state + 1)[line.own] if logits else None
    slopes = Slopes(targets, scale, normaliser, smoothing if smoothed else None, all_weights)

    def slope(at: Place) -> Value:
        return slopes.at(
            at.positions, at[scores] if logits else None, at.along(table) if table else None, exp_for(element)
        )

    line.fill(result, slope)


def _both(loss: Value, weight: Value) -> State:
    return loss, weight


def plan(scores: Layout, reduction: str, **fixed: bool) -> Run:
    course, smoothed, reduced = Course.along(scores.shape, 1), fixed["smoothed"], reduction != "none"
    vectors = [2] * fixed["logits"] + [4] * (smoothed and fixed["weighted"])
    first = plan_lines(class_loss, scores, course, vectors, reads=1, folds=1 + smoothed, reduced=reduced, **fixed)
    if not reduced:
        return first
    terms = scores.new((course.total,), dtypes.float64)
    outputs, formula = [scores.new((1,)), terms.new((1,))], Formula(_both, (float64, float64))
    second = reduce.plan(formula, _REDUCTIONS[reduction], outputs, [terms, terms], terms.shape, [0])

    def run(loss: int, state: int, *operands: Any) -> int | None:
        both = Storage.on(terms.device, 2 * terms.nbytes)
        return first(both.address, state, *operands) or second(loss, state, both.address, both.address + terms.nbytes)

    return run


def plan_backward(scores: Layout, reduction: str, **fixed: bool) -> Run:
    course, folds, reduced = Course.along(scores.shape, 1), fixed["smoothed"] and fixed["weighted"], reduction != "none"
    vectors = [0] + [3] * fixed["logits"] + [5] * fixed["weighted"]
    return plan_lines(class_loss_backward, scores, course, vectors, reads=1, folds=folds, reduced=reduced, **fixed)
