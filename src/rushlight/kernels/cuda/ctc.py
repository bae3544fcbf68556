"""Connectionist temporal classification.

A block takes a sequence through the recursions, with a barrier after each frame. Then a block takes each frame's
slopes, where a class's first label adds up the shares of all its states, so that no sums compete.
"""

from __future__ import annotations

import math
from typing import Any

from rushlight.codegen import (
    Field,
    Indices,
    Pointer,
    Reals,
    Record,
    Type,
    Value,
    Variable,
    at_least,
    constant,
    float64,
    int64,
    loop,
    maths,
    repeat_while,
    report,
    select,
    when,
)
from rushlight.codegen.gpu import THREADS, barrier, block, gpu_kernel, thread
from rushlight.kernels.alignments import MARGIN, leaving, log_sum, reaching
from rushlight.kernels.cuda.lines import Course, Line, Lines, Walk, plan_lines
from rushlight.kernels.cuda.softmax import largest_and_total
from rushlight.kernels.cuda.teams import team_sums
from rushlight.kernels.operands import divide
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

_OTHER_ROWS = 7  # that a sequence has beside one for each frame


class Sequences(Record):
    frames: Field
    batch: Field
    classes: Field
    width: Field
    blank: Field
    zero_infinity: Field


class _Sequence:
    """One sequence's rows. `extents` has its frames, its labels, and where those start in the targets."""

    def __init__(self, work: Sequences, memory: Pointer, extents: Pointer, number: Value) -> None:
        self.length, self.count, self.first = (extents[3 * number + field] for field in range(3))
        self.states, rows = 2 * self.count + 1, memory + (number * (work.frames + _OTHER_ROWS) * work.width + MARGIN)
        self.loss, labels, links, self.skips, self.futures = (rows + n * work.width for n in range(5))
        self.labels, self.start = labels.cast(int64), rows + (_OTHER_ROWS - 1) * work.width
        # For each label, the next one of its class or else `count`. Then, whether it is its class's first.
        self.links, self.leads = links.cast(int64), links.cast(int64) + self.count


@gpu_kernel
def normalise(lines: Lines, states: Reals, result: Reals, scores: Pointer, *, element: Type, walk: Walk) -> None:
    line = Line(lines, states, walk, element)
    largest, total = largest_and_total(line, scores)
    if not line.is_partial:
        with when(line.leads):
            result[line.own] = largest.to(float64) + maths.log(total.to(float64))


def _prepare_rows(work: Sequences, own: _Sequence, target: Pointer) -> None:
    for cell in loop(thread(), (own.length + 4) * work.width, THREADS):
        (own.skips - MARGIN)[cell] = -math.inf
    barrier()
    with when(thread() == 0):
        own.labels[0], own.start[0], own.futures[own.states - 1] = work.blank, 0, 0
    for number in loop(thread(), own.count, THREADS):
        label, link, leads = target[number], Variable(own.count), Variable(1)
        is_known = (label >= 0) & (label < work.classes)
        report(~is_known)
        own.labels[2 * number + 1], own.labels[2 * number + 2] = select(is_known, label, work.blank), work.blank
        with when(label != target[at_least(number - 1, 0)]):  # a repeated label needs the blank between
            own.skips[2 * number + 1] = 0
        for other in loop(own.count):
            is_same = target[other] == label
            link.value = select(is_same & (other > number) & (other < link.value), other, link.value)
            leads.value = select(~is_known | is_same & (other < number), 0, leads.value)
        own.links[number], own.leads[number] = link.value, leads.value
    barrier()


@gpu_kernel
def recursions(
    work: Sequences,
    memory: Reals,
    normalisers: Reals,
    losses: Pointer,
    slopes: Pointer,
    scores: Pointer,
    targets: Indices,
    extents: Indices,
    *,
    element: Type,
    logits: bool,
) -> None:
    """Unless `slopes` is null, each frame's row ends up as its states' shares of all the paths."""
    own, width = _Sequence(work, memory, extents, block()), work.width

    def emitted(frame: Value, state: Value) -> Value:
        line = frame * work.batch + block()
        found = scores[line * work.classes + own.labels[state]].to(float64)
        return found - normalisers[line] if logits else found

    _prepare_rows(work, own, targets + own.first)
    for frame in loop(own.length):
        past = own.start + frame * width
        for state in loop(thread(), own.states, THREADS):
            past[width + state] = emitted(frame, state) + reaching(past, own.skips, state)
        barrier()
    end = own.start + (own.length * width + own.states)
    loss = -log_sum(end[-1], end[-2])
    with when(thread() == 0):
        own.loss[0], losses[block()] = loss, select((loss == math.inf) & (work.zero_infinity != 0), 0, loss)
    for done in loop(select(slopes.address != 0, own.length, 0)):
        barrier()
        frame, side = own.length - 1 - done, (done & 1) * width
        shares = own.start + (frame + 1) * width
        for state in loop(thread(), own.states, THREADS):
            score, remaining = emitted(frame, state), leaving(own.futures + side, own.skips, state)
            shares[state] = maths.exp(shares[state] + remaining + loss)
            own.futures[width - side + state] = remaining + score


@gpu_kernel
def differentiate(
    work: Sequences,
    memory: Reals,
    normalisers: Reals,
    slopes: Pointer,
    scores: Pointer,
    extents: Indices,
    *,
    element: Type,
    logits: bool,
) -> None:
    frame, number = divide(block(), work.batch)
    own = _Sequence(work, memory, extents, number)
    slopes, scores = (each + block() * work.classes for each in (slopes, scores))
    is_impossible, shares = own.loss[0] == math.inf, own.start + (frame + 1) * work.width
    is_used = (frame < own.length) & ~(is_impossible & (work.zero_infinity != 0))
    for label in loop(thread(), work.classes, THREADS):
        chance = maths.exp(scores[label] - normalisers[block()].to(element) if logits else scores[label])
        slopes[label] = select(is_used, select(is_impossible, math.nan, chance), 0)
    with when(is_used):
        barrier()
        for_blank = Variable(constant(0, float64))
        for state in loop(2 * thread(), own.states, 2 * THREADS):
            for_blank.value += shares[state]
        for first in loop(thread(), own.count, THREADS):
            with when(own.leads[first] != 0):
                total, link = Variable(constant(0, float64)), Variable(first)
                for _ in repeat_while(lambda: link.value < own.count):  # noqa: B023
                    total.value += shares[2 * link.value + 1]
                    link.value = own.links[link.value]
                slopes[own.labels[2 * first + 1]] -= total.value.to(element)
        (whole,) = team_sums([for_blank.value], THREADS)  # its barriers let a label that is the blank go first
        with when(thread() == 0):
            slopes[work.blank] -= whole.to(element)


def plan(scores: Layout, longest: int, blank: int, zero_infinity: bool, logits: bool) -> Run:
    """For contiguous scores [frame, batch, class] and targets of at most `longest` labels."""
    (frames, batch, classes), width, device = scores.shape, 2 * longest + 1 + 2 * MARGIN, scores.device
    work = Sequences(frames=frames, batch=batch, classes=classes, width=width, blank=blank, zero_infinity=zero_infinity)
    fixed: dict[str, Any] = {"element": scores.dtype.element, "logits": logits}
    first = plan_lines(normalise, scores, Course.along(scores.shape, 2), [1], reads=1, folds=1) if logits else None
    second = prepare(recursions, device, batch, work, **fixed)
    third = prepare(differentiate, device, frames * batch, work, **fixed)
    room = 8 * batch * (frames + _OTHER_ROWS) * width

    def run(losses: int, slopes: int | None, scores: int, targets: int, extents: int) -> int | None:
        memory = Storage.on(device, room + 8 * frames * batch)
        scratch = memory.address, memory.address + room
        if first:
            first(scratch[1], scores)
        status = second(*scratch, losses, slopes, scores, targets, extents)
        return status if status or not slopes else third(*scratch, slopes, scores, extents)

    return run
