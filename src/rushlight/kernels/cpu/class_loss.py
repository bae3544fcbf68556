"""Cross-entropy and negative log-likelihood for class indices.

Scores are `logits`, or else log-probabilities already. Log-probabilities are never stored: backward finds them again
from the logits and each line's log-sum-exp. The `state` holds a reduced loss's divisor, and then those.
"""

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
    fma,
    kernel,
    lane_sum,
    loop,
    report,
    select,
    task,
)
from rushlight.codegen.maths import exp, log
from rushlight.kernels.cpu.lines import Line, Lines, cut, each_line
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage


class _Targets:
    """The classes of a line, whether they count, and their weights, which are zero where they do not."""

    def __init__(self, line: Line, targets: Pointer, ignored: Value, weights: Pointer | None) -> None:
        self.classes, self.weights = targets[line.own], None if weights is None else weights.cast(line.type)
        wanted, known = (self.classes != ignored) & line.own.exists, (self.classes >= 0) & (self.classes < line.length)
        report(wanted & ~known)
        self.counts = wanted & known
        self.weight = (
            self.counts.to(line.type) if self.weights is None else self.weights.gather(self.classes, self.counts)
        )

    def weighed(self, value: Value, along: Span) -> Value:
        """`value` times the weight of the classes at a place along the line."""
        return value if self.weights is None else value * self.weights[along]


def _cross_entropy(line: Line, scores: Pointer, targets: _Targets, smoothing: Value | None) -> tuple[Value, Value]:
    """A line's weighted loss and its log-sum-exp."""
    largest = line.largest(scores)
    log_total = log(line.sums(1, lambda span, _: [exp(scores[span] - largest)], [scores])[0].to(line.type))
    loss = (log_total - (line.picked(scores, targets.classes, targets.counts) - largest)) * targets.weight
    if smoothing is not None:
        (spread,) = line.sums(1, lambda span, along: [targets.weighed(log_total - (scores[span] - largest), along)])
        loss = ((1 - smoothing) * loss.to(float64) + smoothing / line.length.to(float64) * spread).to(line.type)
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
    for line in each_line(lines, element, across):
        targets = _Targets(line, classes, ignored, weights if weighted else None)
        if logits:
            loss, normalisers[line.own] = _cross_entropy(line, scores, targets, smoothing if smoothed else None)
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
    all_weights, normalisers = Variable(lines.length.to(float64)), state + 1
    if smoothed and weighted:
        all_weights.value = 0
        for number in loop(lines.length):
            all_weights.value += weights.cast(element.computed)[number].to(float64)
    for line in each_line(lines, element, across):
        targets = _Targets(line, classes, ignored, weights if weighted else None)
        scale = select(targets.counts, grad[0] / state[0].to(element) if reduced else grad[line.own], 0)
        on_target = on_all = scale * targets.weight
        if smoothed:
            on_target = on_target * (1 - smoothing).to(element)
            on_each = scale * (smoothing / line.length.to(float64)).to(element)
            on_all = fma(on_each, all_weights.value.to(element), on_target)
        if logits:
            # Two parts keep the precision that large logits would otherwise cost.
            high = normalisers[line.own].to(element)
            low = (normalisers[line.own] - high.to(float64)).to(element)
        for span, along in line:
            value = select(along.positions == targets.classes, -on_target, 0)
            if smoothed:
                value = value - targets.weighed(on_each, along)
            result[span] = fma(exp(scores[span] - high - low), on_all, value) if logits else value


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
