"""Pairing anchors with objects, and suppressing overlapping boxes. A block takes an image."""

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
    constant,
    loop,
    repeat_while,
    select,
    when,
)
from rushlight.codegen.gpu import THREADS, barrier, block, gpu_kernel, thread
from rushlight.kernels.boxes import LEAST_OVERLAP, boxes_at, overlap
from rushlight.kernels.cuda.teams import across_team
from rushlight.kernels.formulas import State
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage


def _better(first: State, second: State) -> State:
    """Of two states (overlap, anchor, ...), the one that overlaps more, or else has the earlier numbers."""
    wins = first[-1] < second[-1]
    for a, b in zip(first[-2:0:-1], second[-2:0:-1]):
        wins = select(a == b, wins, a < b)
    wins = select(first[0] == second[0], wins, first[0] > second[0])
    return [select(wins, a, b) for a, b in zip(first, second)]


class _Best:
    """The `_better` of the states that a block's threads offer."""

    def __init__(self, *initial: Value | int) -> None:
        self._held = [Variable(each) for each in initial]

    def offer(self, *state: Value) -> None:
        for variable, value in zip(self._held, _better([each.value for each in self._held], state)):
            variable.value = value

    def found(self) -> State:
        return across_team(_better, [each.value for each in self._held], THREADS)


@gpu_kernel
def match(
    count: Index,
    most_objects: Index,
    choices: Indices,
    scores: Pointer,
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
    objects, overlaps, paired = (each + block() * count for each in (objects, overlaps, paired))
    first = block() * most_objects
    choices, scores, labels = choices + first, scores + first, labels + 5 * first
    present, nothing = counts[block()], constant(0, element)
    for anchor in loop(thread(), count, THREADS):
        objects[anchor], overlaps[anchor], paired[anchor] = 0, 0, 0

    def choose(number: Value, is_first: bool) -> None:
        box, best = [labels[5 * number + side] for side in range(1, 5)], _Best(nothing, 0)
        for anchor in loop(thread(), count, THREADS):
            found = overlap(boxes_at(anchors, count, anchor), box)
            if is_first:
                objects[anchor] = select(found > overlaps[anchor], number, objects[anchor])
                overlaps[anchor] = at_least(overlaps[anchor], found)
            best.offer(select((paired[anchor] == 0) & (found > 0), found, 0), anchor)
        score, choice = best.found()  # its barriers let every thread read the old choice first
        with when(thread() == 0):
            scores[number], choices[number] = score, choice

    for number in loop(present):
        choose(number, is_first=True)
    goes_on = Variable(present > 0)
    for _ in repeat_while(lambda: goes_on.value):
        barrier()
        best = _Best(nothing, 0, 0)
        for number in loop(thread(), present, THREADS):
            best.offer(scores[number], choices[number], number)
        score, anchor, winner = best.found()
        goes_on.value = score > LEAST_OVERLAP
        with when(goes_on.value):
            with when(thread() == anchor & THREADS - 1):
                objects[anchor], paired[anchor], scores[winner] = winner, 1, 0
            barrier()
            for number in loop(present):
                with when((choices[number] == anchor) & (scores[number] > 0)):
                    choose(number, is_first=False)


@gpu_kernel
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
    result, classes, boxes = result + block() * count, classes + block() * count, boxes + 4 * block() * count
    for number in loop(thread(), count, THREADS):
        result[number] = classes[number]
    barrier()
    for first in loop(counts[block()]):
        own = result[first]
        with when(own >= 0):
            box = boxes_at(boxes, count, first)
            for later in loop(first + 1 + thread(), counts[block()], THREADS):
                is_close = overlap(boxes_at(boxes, count, later), box) >= threshold.to(element)
                with when(is_close & ((result[later] == own) | (force != 0))):
                    result[later] = -1
            barrier()


def plan_match(anchors: Layout, labels: Layout) -> Run:
    """For contiguous anchors [4, count] and labels [images, objects, 5] of one dtype."""
    images, objects, _ = labels.shape
    launch = prepare(match, labels.device, images, anchors.shape[1], objects, element=anchors.dtype.element)

    def run(*arguments: int) -> int | None:
        buffer = Storage.on(labels.device, 16 * images * objects)
        return launch(buffer.address, buffer.address + buffer.nbytes // 2, *arguments)

    return run


def plan_suppress(classes: Layout) -> Run:
    """For contiguous classes [images, count] and boxes [images, 4, count] of one dtype."""
    return prepare(suppress, classes.device, *classes.shape, element=classes.dtype.element)
