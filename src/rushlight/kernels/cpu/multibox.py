"""Pairing anchors with objects, and suppressing overlapping boxes. A task takes an image."""

from __future__ import annotations

from rushlight.codegen import (
    Address,
    Index,
    Indices,
    Pointer,
    Real,
    Type,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    fold,
    int64,
    kernel,
    leave,
    loop,
    scratch,
    select,
    spans,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.boxes import LEAST_OVERLAP, boxes_at, overlap
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout


@kernel
def match(
    count: Index,
    most_objects: Index,
    objects: Indices,
    overlaps: Pointer,
    paired: Address,
    anchors: Pointer,
    labels: Pointer,
    counts: Indices,
    *,
    element: Type,
) -> None:
    """Each object remembers its best free anchor, and looks again only once another has taken that."""
    objects, overlaps, paired = (each + task() * count for each in (objects, overlaps, paired))
    labels, present, lanes = labels + task() * most_objects * 5, counts[task()], vector_lanes(int64)
    choices, scores = scratch(int64), (scratch(int64) + most_objects).cast(element)
    for span in spans(count, lanes):
        objects[span], overlaps[span], paired[span] = 0, 0, 0

    def choose(number: Value, is_first: bool) -> None:
        box = [labels[5 * number + side] for side in range(1, 5)]
        best, place = Variable(constant(0, element, lanes)), Variable(constant(0, int64, lanes))
        for span in spans(count, lanes):
            found = overlap(boxes_at(anchors, count, span), box)
            if is_first:
                objects[span] = select(found > overlaps[span], number, objects[span])
                overlaps[span] = at_least(overlaps[span], found)
            better = (found > best.value) & (paired[span] == 0) & span.exists
            best.value, place.value = select(better, found, best.value), select(better, span.positions, place.value)
        scores[number] = fold(at_least, best.value)
        choices[number] = fold(at_most, select(best.value == scores[number], place.value, count))

    for number in loop(present):
        choose(number, is_first=True)
    for _ in loop(present):
        winner = Variable(0)
        for number in loop(1, present):
            is_earlier = (scores[number] == scores[winner.value]) & (choices[number] < choices[winner.value])
            winner.value = select((scores[number] > scores[winner.value]) | is_earlier, number, winner.value)
        with when(~(scores[winner.value] > LEAST_OVERLAP)):
            leave()
        anchor = choices[winner.value]
        objects[anchor], paired[anchor], scores[winner.value] = winner.value, 1, 0
        for number in loop(present):
            with when((choices[number] == anchor) & (scores[number] > 0)):
                choose(number, is_first=False)


@kernel
def suppress(
    count: Index,
    result: Pointer,
    classes: Pointer,
    boxes: Pointer,
    counts: Indices,
    threshold: Real,
    force: Index,
    *,
    element: Type,
) -> None:
    result, classes, boxes = result + task() * count, classes + task() * count, boxes + 4 * task() * count
    lanes = vector_lanes(element)
    for span in spans(count, lanes):
        result[span] = classes[span]
    for first in loop(counts[task()]):
        own, box = result[first], boxes_at(boxes, count, first)
        with when(own >= 0):
            for span in spans(counts[task()] - first - 1, lanes):
                later = span.at(span.start + first + 1)
                is_close = overlap(boxes_at(boxes, count, later), box) >= threshold.to(element)
                result[later] = select(is_close & ((result[later] == own) | (force != 0)), -1, result[later])


def plan_match(anchors: Layout, labels: Layout) -> Run:
    """For contiguous anchors [4, count] and labels [images, objects, 5] of one dtype."""
    images, objects, _ = labels.shape
    return prepare(match, images, anchors.shape[1], objects, scratch=16 * objects + 16, element=anchors.dtype.element)


def plan_suppress(classes: Layout) -> Run:
    """For contiguous classes [images, count] and boxes [images, 4, count] of one dtype."""
    return prepare(suppress, *classes.shape, element=classes.dtype.element)
