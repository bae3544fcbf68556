"""Walking the lines of packed tensors: what softmax, its losses and the norms share.

A team of threads takes a line, and each member takes a stretch of a few vectors at a time, whose loads overlap. A line
that is one stretch for each member stays in registers. Where lines are too few to fill a GPU they are cut into parts,
and a kernel that folds is then launched twice: to measure each part, and to merge those states and go on.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from rushlight.codegen import (
    Arguments,
    Field,
    Operand,
    Pointer,
    Record,
    Span,
    Type,
    Value,
    Variable,
    at_most,
    constant,
    float64,
    index,
    lane_numbers,
    lane_sum,
    loop,
    select,
    when,
)
from rushlight.codegen.gpu import THREADS, WARP, GpuKernel, block, thread
from rushlight.kernels.cuda.iteration import (
    BUSY_BLOCKS,
    VECTOR_BYTES,
    Divisor,
    by_alignment,
    divisor_words,
    power_of_two,
)
from rushlight.kernels.cuda.teams import across_team
from rushlight.kernels.formulas import State
from rushlight.kernels.operands import Stream, ceiling, divide, even_block
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

_MOST_SLOTS, _MOST_HELD = 4, 32  # a stretch's vectors, and its elements in all the tensors that are read
_STATE_SIZE = 2
_LEAST_PARTS = 4  # that repay a second launch


class Course(NamedTuple):
    """Where `total` lines of `length` elements lie, each `spacing` after the last.

    - "rows": the elements are neighbours.
    - "columns": they are `stride` apart, and that many lines lie side by side before the `spacing` applies.
    - "planes": runs of `area` neighbours are `stride` apart.
    """

    kind: Literal["rows", "columns", "planes"]
    total: int
    length: int
    spacing: int
    stride: int = 1
    area: int = 1

    @staticmethod
    def along(shape: Sequence[int], dim: int) -> Course:
        """The lines along one dimension of a contiguous tensor."""
        outer, length, inner = math.prod(shape[:dim]), math.prod(shape[dim : dim + 1]), math.prod(shape[dim + 1 :])
        return Course("rows" if inner == 1 else "columns", outer * inner, length, length * inner, inner)


class Lines(Record):
    """A `Course`, and how it is cut. The last three fields are a `Divisor`."""

    total: Field
    length: Field
    spacing: Field
    stride: Field
    team: Field
    teams: Field
    blocks: Field  # that cover one part of every line
    parts: Field
    part_length: Field
    area: Field
    area_multiplier: Field
    area_shift: Field


class Walk(NamedTuple):
    """What a kernel knows of its `Lines` when it is compiled."""

    kind: str
    lanes: int
    slots: int
    ragged: bool  # rows start anywhere, so the elements outside their aligned vectors go one by one
    fits: bool
    stage: Literal["whole", "measure", "merge"]


class Place:
    """A vector of a line. One that does not exist is read from the tensor's start, since a branch would delay it."""

    def __init__(self, line: Line, position: Value, lanes: int, exists: Value) -> None:
        self.position, self.lanes, self.exists = select(exists, position, 0), lanes, exists
        self._is_ragged, self._held = line.walk.ragged, dict[Pointer, Value]()
        offset = self.position * line.stride if line.walk.kind == "columns" else self.position
        if line.walk.kind == "planes":
            self.plane, within = line.area.divide(self.position)
            offset = self.plane * line.stride + within
        self._span = Span(select(exists, line.start + offset, 0), lanes)

    @property
    def positions(self) -> Value:
        return lane_numbers(self.lanes) + self.position

    def __getitem__(self, tensor: Pointer) -> Value:
        if tensor not in self._held:
            self._held[tensor] = tensor[self._span]
        return self._held[tensor]

    def __setitem__(self, tensor: Pointer, value: Value) -> None:
        with when(self.exists):
            tensor[self._span] = value

    def along(self, values: Pointer) -> Value:
        """From a vector that is as long as a line."""
        first = values + self.position
        return first.load_every(1, self.lanes) if self._is_ragged else first[Span(0, self.lanes)]

    def keep(self, value: Value, otherwise: Operand = 0) -> Value:
        return select(self.exists, value, otherwise)


class Line:
    """This thread's share of its team's line. `own` is its place in a tensor that has an element for each line."""

    def __init__(self, lines: Lines, states: Pointer, walk: Walk, element: Type) -> None:
        self.lines, self.walk, self.type, self.length = lines, walk, element.computed, lines.length
        self.stride = index(1) if walk.kind == "rows" else lines.stride
        self.area = Divisor(Arguments(lines.pointer + Lines.fields().index("area")))
        self._part, first = (index(0), block()) if walk.fits else divide(block(), lines.blocks)
        if walk.kind == "columns":
            self._member, number = divide(thread(), lines.teams)
        else:
            number, self._member = divide(thread(), lines.team)
        number = first * lines.teams + number
        self.exists = number < lines.total
        self.number = select(self.exists, number, 0)
        self.own, self.start = Span(self.number, 1), self.number * lines.spacing
        if walk.kind == "columns":
            outer, column = divide(self.number, self.stride)
            self.start = outer * lines.spacing + column
        self.leads = self.exists & (self._member == 0) & (self._part == 0)
        self._states = states + self.number * lines.parts * _STATE_SIZE
        self._head = -self.start & walk.lanes - 1 if walk.ragged else index(0)
        self._body = self.length - self._head & -walk.lanes
        self._begin = self._head + self._part * lines.part_length
        self._stop = select(self.exists, at_most(self._begin + lines.part_length, self._head + self._body), 0)
        self._begin += self._member * walk.lanes
        self._only = self._stretch(self._begin) + self._edges() if walk.fits else None

    @property
    def is_partial(self) -> bool:
        """Whether this launch ends with its fold."""
        return self.walk.stage == "measure"

    def _stretch(self, first: Value) -> list[Place]:
        positions = [first + self.lines.team * (slot * self.walk.lanes) for slot in range(self.walk.slots)]
        return [Place(self, position, self.walk.lanes, position < self._stop) for position in positions]

    def _edges(self) -> list[Place]:
        if not self.walk.ragged:
            return []
        position = select(self._member < self._head, self._member, self._member + self._body)
        return [Place(self, position, 1, self.exists & (self._part == 0) & (position < self.length))]

    def stretches(self) -> Iterator[list[Place]]:
        if self._only:
            yield self._only
            return
        for first in loop(self._begin, self._stop, self.lines.team * (self.walk.slots * self.walk.lanes)):
            yield self._stretch(first)
        if self.walk.ragged:
            yield self._edges()

    def fill(self, result: Pointer, values: Callable[[Place], Value]) -> None:
        """Store a value at each place. A stretch is computed first, so that no load waits behind a store."""
        for places in self.stretches():
            for place, value in [(place, values(place)) for place in places]:
                place[result] = value

    def fold(
        self, initial: State, measure: Callable[[list[Place]], State], merge: Callable[[State, State], State]
    ) -> State:
        """Merge the scalars that each stretch gives. A line that has parts can be folded only once."""
        lines, running = self.lines, [Variable(each) for each in initial]

        def include(state: State) -> None:
            merged = state if self.walk.fits else merge([each.value for each in running], state)
            for variable, value in zip(running, merged, strict=True):
                variable.value = value

        if self.walk.stage == "merge":
            for part in loop(self._member, lines.parts, lines.team):
                include([self._states[part * _STATE_SIZE + n].to(each.type) for n, each in enumerate(initial)])
        else:
            for places in self.stretches():
                include(measure(places))
        spacing = lines.teams if self.walk.kind == "columns" else 1
        state = across_team(merge, [each.value for each in running], lines.team, spacing)
        if self.is_partial:
            with when(self.exists & (self._member == 0)):
                for number, value in enumerate(state):
                    self._states[self._part * _STATE_SIZE + number] = value
        return state

    def sums(self, count: int, terms: Callable[[Place], State]) -> State:
        """The sums of `count` terms over the line. Stretches add up in float64, so that no length makes them stall."""

        def measure(places: list[Place]) -> State:
            each_place = [[place.keep(lane_sum(term)) for term in terms(place)] for place in places]
            return [functools.reduce(Value.__add__, each).to(float64) for each in zip(*each_place)]

        return self.fold([constant(0, float64)] * count, measure, lambda a, b: [x + y for x, y in zip(a, b)])

    def picked(self, source: Pointer, position: Value, wanted: Value) -> Value:
        """The element at a position of a row or column, or zero if it is not `wanted`."""
        return source.gather(self.start + position * self.stride, wanted)


def _lanes(course: Course, element: Type) -> int:
    most = VECTOR_BYTES // element.size
    if course.kind == "planes":
        return math.gcd(course.area, most)
    # A ragged row needs a team that has a member for each element at its edges.
    return most if course.kind == "rows" and (course.length % most == 0 or course.length >= 64 * most) else 1


def _team(course: Course, vectors: int, slots: int) -> int:
    team = power_of_two(ceiling(vectors, slots))
    if course.kind != "columns":
        return team
    # A warp stays on neighbouring lines, and teams grow only as far as it takes to fill the GPU.
    filling = power_of_two(BUSY_BLOCKS * THREADS // max(course.total, 1))
    return min(team, THREADS // power_of_two(course.stride, WARP), filling)


def plan_lines(
    kernel: GpuKernel,
    layout: Layout,
    course: Course,
    vectors: Sequence[int],
    *,
    reads: int,
    folds: int,
    **fixed: Any,
) -> Run:
    """Plan a kernel that takes the `Lines`, the parts' states, the run's arguments, and a `walk` and an `element`.

    `vectors` are the positions of the arguments that it moves as vectors: with none, it does not walk its lines. It
    holds the elements of `reads` tensors, and `folds` a line so many times.
    """
    element = layout.dtype.element

    def planner(lanes: int) -> Run:
        slots, walked = min(_MOST_SLOTS, _MOST_HELD // (lanes * reads)), course.length if vectors else 0
        team = _team(course, walked // lanes, slots)
        blocks, stretches = ceiling(course.total, THREADS // team), ceiling(walked // lanes, team * slots)
        wanted = min(BUSY_BLOCKS // max(blocks, 1), stretches // 2)
        is_split = wanted >= _LEAST_PARTS and folds <= 1
        part_length = even_block(walked, ceiling(walked, wanted if is_split else 1), team * slots * lanes)
        parts = max(1, ceiling(walked, part_length))
        lines = Lines(**course._asdict(), team=team, teams=THREADS // team, blocks=blocks)
        lines.parts, lines.part_length = parts, part_length
        lines.area, lines.area_multiplier, lines.area_shift = divisor_words(course.area)

        def launch(stage: Any) -> Run:
            walk = Walk(course.kind, lanes, slots, course.length % lanes != 0, stretches == 1, stage)
            return prepare(kernel, layout.device, blocks * parts, lines, walk=walk, element=element, **fixed)

        if parts == 1 or not folds:
            return functools.partial(launch("whole"), None)
        measure, merge = launch("measure"), launch("merge")

        def run(*arguments: Any) -> int | None:
            states = Storage.on(layout.device, course.total * parts * _STATE_SIZE * float64.size)
            return measure(states.address, *arguments) or merge(states.address, *arguments)

        return run

    streams = [Stream(element, "contiguous" if n in vectors else "absent") for n in range(max(vectors, default=0) + 1)]
    return by_alignment(planner, _lanes(course, element) if vectors else 1, streams)
