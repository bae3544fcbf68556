"""The forward and backward recursions of connectionist temporal classification, a task to a sequence."""

from __future__ import annotations

import math

from rushlight.codegen import (
    Index,
    Indices,
    Pointer,
    Span,
    Type,
    Value,
    Variable,
    at_least,
    constant,
    float64,
    fold,
    int64,
    kernel,
    lane_sum,
    leave,
    loop,
    maths,
    scratch,
    select,
    spans,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.alignments import MARGIN, leaving, log_sum, reaching
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout


def _normaliser(scores: Pointer, classes: Value) -> Value:
    """The logarithm of the sum of the exponentials."""
    lanes = vector_lanes(scores.type)
    best, total = Variable(constant(-math.inf, scores.type, lanes)), Variable(constant(0, float64, lanes))
    for span in spans(classes, lanes):
        best.value = at_least(best.value, span.keep(scores[span], -math.inf))
    largest = fold(at_least, best.value)
    for span in spans(classes, lanes):
        total.value += span.keep(maths.exp(scores[span] - largest)).to(float64)
    return largest.to(float64) + maths.log(lane_sum(total.value))


@kernel
def recursions(
    frames: Index,
    batch: Index,
    classes: Index,
    width: Index,
    blank: Index,
    zero_infinity: Index,
    losses: Pointer,
    slopes: Pointer,
    scores: Pointer,
    targets: Indices,
    extents: Indices,
    *,
    element: Type,
    logits: bool,
) -> None:
    """`extents` has each sequence's frames, its labels, and where they start in `targets`. `slopes` may be null.

    If the scores are `logits`, each frame's normaliser is kept after the rows.
    """
    length, states, target = extents[3 * task()], 2 * extents[3 * task() + 1] + 1, targets + extents[3 * task() + 2]
    skips, future, start = (scratch(float64) + (row * width + MARGIN) for row in (1, 2, 3))
    labels, lanes, normalisers = scratch(int64), vector_lanes(float64), scratch(float64) + (frames + 4) * width

    def frame_of(values: Pointer, frame: Value) -> Pointer:
        return values + (frame * batch + task()) * classes

    def emitted(frame: Value, span: Span) -> Value:
        found = frame_of(scores, frame).gather(labels[span], span.mask).to(float64)
        return found - normalisers[frame] if logits else found

    def chances(frame: Value, span: Span) -> Value:
        found = frame_of(scores, frame)[span]
        return maths.exp(found - normalisers[frame].to(element) if logits else found)

    for span in spans((length + 3) * width, lanes):
        (skips - MARGIN)[span] = -math.inf
    labels[0], start[0], future[states - 1] = blank, 0, 0
    for number in loop(states >> 1):
        label = target[number]
        with when((label < 0) | (label >= classes)):
            leave(1)
        labels[2 * number + 1], labels[2 * number + 2] = label, blank
        with when(label != target[at_least(number - 1, 0)]):  # a repeated label needs the blank between
            skips[2 * number + 1] = 0

    for frame in loop(length):
        past = start + frame * width
        if logits:
            normalisers[frame] = _normaliser(frame_of(scores, frame), classes)
        for span in spans(states, lanes):
            (past + width)[span] = reaching(past, skips, span) + emitted(frame, span)
    end = start + (length * width + states)
    loss = -log_sum(end[-1], end[-2])
    dropped = (loss == math.inf) & (zero_infinity != 0)
    losses[task()] = select(dropped, 0, loss)

    with when(slopes.address != 0):
        used = select(dropped, 0, length)
        for frame in loop(used, frames):
            for span in spans(classes, vector_lanes(element)):
                frame_of(slopes, frame)[span] = 0
        for done in loop(used):
            frame = used - 1 - done
            shares, slope = start + (frame + 1) * width, frame_of(slopes, frame)
            for span in spans(states, lanes):
                remaining = leaving(future, skips, span)
                shares[span] = maths.exp(shares[span] + remaining + loss)
                future[span] = remaining + emitted(frame, span)
            for span in spans(classes, vector_lanes(element)):
                slope[span] = select(loss == math.inf, math.nan, chances(frame, span))
            for_blank = Variable(shares[0])  # summed apart, since a narrow slope would round at every term
            for number in loop(states >> 1):
                slope[labels[2 * number + 1]] -= shares[2 * number + 1].to(element)
                for_blank.value += shares[2 * number + 2]
            slope[blank] -= for_blank.value.to(element)


def plan(scores: Layout, longest: int, blank: int, zero_infinity: bool, logits: bool) -> Run:
    """For contiguous scores [frame, batch, class] and targets of at most `longest` labels."""
    (frames, batch, _), width = scores.shape, 2 * longest + 1 + 2 * MARGIN
    leading = (*scores.shape, width, blank, zero_infinity)
    room = 8 * (width * (frames + 4) + frames)
    return prepare(recursions, batch, *leading, scratch=room, element=scores.dtype.element, logits=logits)
