"""Cross-entropy and negative log-likelihood for class indices."""

from __future__ import annotations

import functools
from typing import Any

from rushlight.codegen import (
    Address,
    Index,
    Indices,
    Pointer,
    Real,
    Reals,
    Span,
    Type,
    Value,
    Variable,
    branches,
    constant,
    float64,
    kernel,
    lane_sum,
    loop,
    select,
    task,
)
from rushlight.codegen.maths import exp, log
from rushlight.kernels.classes import Slopes, Targets
from rushlight.kernels.cpu.lines import Line, Lines, cut, each_line
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage


def _cross_entropy(
    line: Line, scores: Pointer, targets: Targets, weights: Pointer | None, smoothing: Value | None
) -> tuple[Value, Value]:
    """A line's weighted loss and its log-sum-exp."""
    largest = line.largest(scores)
    log_total = log(line.sums(1, lambda span, _: [exp(scores[span] - largest)], [scores])[0].to(line.type))
    loss = (log_total - (line.picked(scores, targets.classes, targets.counts) - largest)) * targets.weight

    def losses(span: Span, along: Span) -> list[Value]:
        return [(log_total - (scores[span] - largest)) * (1 if weights is None else weights[along])]

    if smoothing is not None:
        loss = targets.smoothed(loss, line.sums(1, losses)[0], smoothing)
    return loss, largest.to(float64) + log_total.to(float64)


def _finish(mean: Value, result: Pointer, state: Pointer, loss: Value, weight: Value) -> None:
    state[0] = select(mean != 0, weight, 1)
    result[0] = loss / state[0]


@kernel
def class_loss(
    lines: Lines,
    mean: Index,
    sums: Reals,
    result: Pointer,
    state: Reals,
    scores: Pointer,
    classes: Indices,
    weights: Address,
    ignored: Index,
    smoothing: Real,
    *,
    element: Type,
    across: int,
    logits: bool,
    weighted: bool,
    smoothed: bool,
    reduced: bool,
) -> None:
    """If `reduced`, each task puts its totals of the losses and of their weights in `sums`. A lone task needs none."""
    totals, normalisers = [Variable(constant(0, float64)) for _ in range(2)], state + 1
    table = weights.cast(element.computed) if weighted else None
    for line in each_line(lines, element, across):
        targets = Targets(classes, line.own, line.length, ignored, table, line.type)
        targets.check()
        if logits:
            loss, normalisers[line.own] = _cross_entropy(line, scores, targets, table, smoothing if smoothed else None)
        else:
            loss = -line.picked(scores, targets.classes, targets.counts) * targets.weight
        loss = select(targets.counts, loss, 0)
        if reduced:
            for total, term in zip(totals, (loss, targets.weight)):
                total.value += lane_sum(term.to(float64))
        else:
            result[line.own] = loss
    if reduced:
        for alone in branches(sums.address == 0):
            if alone:
                _finish(mean, result, state, totals[0].value, totals[1].value)
            else:
                sums[2 * task()], sums[2 * task() + 1] = totals[0].value, totals[1].value


@kernel
def finish_loss(parts: Index, mean: Index, sums: Reals, result: Pointer, state: Reals, *, element: Type) -> None:
    loss, weight = Variable(constant(0, float64)), Variable(constant(0, float64))
    for part in loop(parts):
        loss.value += sums[2 * part]
        weight.value += sums[2 * part + 1]
    _finish(mean, result, state, loss.value, weight.value)


@kernel
def class_loss_backward(
    lines: Lines,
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
    across: int,
    logits: bool,
    weighted: bool,
    smoothed: bool,
    reduced: bool,
) -> None:
    all_weights, table = Variable(lines.length.to(float64)), weights.cast(element.computed) if weighted else None
    if smoothed and table is not None:
        all_weights.value = 0
        for number in loop(lines.length):
            all_weights.value += table[number].to(float64)
    for line in each_line(lines, element, across):
        targets = Targets(classes, line.own, line.length, ignored, table, line.type)
        scale = grad[0] / state[0].to(element) if reduced else grad[line.own]
        normaliser = (state + 1)[line.own] if logits else None
        slopes = Slopes(targets, scale, normaliser, smoothing if smoothed else None, all_weights.value)
        for span, along in line:
            result[span] = slopes.at(along.positions, scores[span] if logits else None, table[along] if table else None)


def plan(scores: Layout, reduction: str, **fixed: bool) -> Run:
    (tasks, lines, across), element, reduced = cut(scores.shape, 1), scores.dtype.element, reduction != "none"
    first = prepare(
        class_loss, tasks, lines, reduction == "mean", element=element, across=across, reduced=reduced, **fixed
    )
    if not reduced or tasks == 1:
        return functools.partial(first, None)
    second = prepare(finish_loss, 1, tasks, reduction == "mean", element=element)

    def run(loss: int, state: int, *operands: Any) -> int | None:
        sums = Storage(16 * tasks)
        return first(sums.address, loss, state, *operands) or second(sums.address, loss, state)

    return run


def plan_backward(scores: Layout, reduction: str, **fixed: bool) -> Run:
    (tasks, lines, across), element, reduced = cut(scores.shape, 1), scores.dtype.element, reduction != "none"
    return prepare(class_loss_backward, tasks, lines, element=element, across=across, reduced=reduced, **fixed)
