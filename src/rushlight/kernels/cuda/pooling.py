"""Maximum and average pooling of packed tensors [outer, *sizes, inner].

A thread walks an output's window. Backward, it walks the outputs whose windows hold an input, so no sums compete.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight.codegen import Arguments, Type, Value, Variable, at_least, constant, index, int64, loop, select, when
from rushlight.codegen.gpu import gpu_kernel
from rushlight.kernels.cuda import reduce
from rushlight.kernels.cuda.cells import Cell, Spread, plan_cells
from rushlight.kernels.cuda.iteration import Divisor, divisor_words
from rushlight.kernels.formulas import Fold, Formula, State
from rushlight.kernels.windows import Window, WindowAxis, average, beats, outer_and_inner
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


class _Windows:
    """A cell is an output, or if `backward` an input. `others` is the size of a plane on the other side."""

    def __init__(self, arguments: Arguments, spread: Spread, adaptive: bool, backward: bool) -> None:
        self.cell, self.others, self.backward = Cell(arguments, spread), arguments.index(), backward
        self.axes = [WindowAxis(arguments.run(len(Window._fields)), adaptive) for _ in range(spread.rank)]
        self.strides = [Divisor(arguments) for _ in self.axes]

    def walk(self) -> Iterator[tuple[Value, list[Value]]]:
        """The position and the coordinates of each element on the other side that the cell meets."""
        places = list(zip(self.axes, self.cell.coordinates, self.strides))
        ranges: list[tuple[Value, Sequence[Value]]]
        if self.backward:
            ranges = [(axis.outputs, axis.holding(input, stride.divide)) for axis, input, stride in places]
        else:
            ranges = [(axis.size, axis.inside(output)) for axis, output, _ in places]
        return _nested(ranges, index(0), [])

    def divisor(self, outputs: Sequence[Value], counts_padding: Value, override: Value, type: Type) -> Value:
        # A window can lie wholly in the padding.
        counts = [at_least(axis.count(output, counts_padding), 1) for axis, output in zip(self.axes, outputs)]
        return select(override != 0, override, functools.reduce(Value.__mul__, counts)).to(type)


def _nested(ranges: Sequence[Any], position: Value, coordinates: list[Value]) -> Iterator[tuple[Value, list[Value]]]:
    if not ranges:
        yield position, coordinates
        return
    (size, steps), *others = ranges
    for coordinate in loop(*steps):
        yield from _nested(others, position * size + coordinate, [*coordinates, coordinate])


@gpu_kernel
def max_pool(arguments: Arguments, *, element: Type, spread: Spread, adaptive: bool, index_type: Type | None) -> None:
    windows, counter = _Windows(arguments, spread, adaptive, backward=False), index_type or int64
    result, indices, source = (arguments.pointer(type) for type in (element, counter, element))
    best = Variable(constant(element.lowest, element, spread.lanes))
    where = Variable(constant(-1, counter, spread.lanes))
    with when(windows.cell.exists):
        for position, _ in windows.walk():
            value = windows.cell.load(source, windows.others, position)
            better = beats(value, best.value)
            where.value = select(better | (where.value < 0), position.to(counter), where.value)
            best.value = select(better, value, best.value)
        windows.cell.store(result, best.value)
        if index_type is not None:
            windows.cell.store(indices, where.value)


@gpu_kernel
def max_pool_backward(arguments: Arguments, *, element: Type, spread: Spread, adaptive: bool, index_type: Type) -> None:
    windows, total = _Windows(arguments, spread, adaptive, backward=True), Variable(constant(0, element, spread.lanes))
    result, grad, indices = (arguments.pointer(type) for type in (element, element, index_type))
    with when(windows.cell.exists):
        for position, _ in windows.walk():
            share, chosen = (windows.cell.load(each, windows.others, position) for each in (grad, indices))
            total.value += select(chosen == windows.cell.position.to(index_type), share, 0)
        windows.cell.store(result, total.value)


@gpu_kernel
def average_pool(arguments: Arguments, *, element: Type, spread: Spread, adaptive: bool, backward: bool) -> None:
    windows, total = _Windows(arguments, spread, adaptive, backward), Variable(constant(0, element, spread.lanes))
    divisor = functools.partial(windows.divisor, counts_padding=arguments.index(), override=arguments.index())
    result, source, cell = arguments.pointer(element), arguments.pointer(element), windows.cell
    with when(cell.exists):
        for position, outputs in windows.walk():
            value = cell.load(source, windows.others, position)
            total.value += value / divisor(outputs, type=element) if backward else value
        cell.store(result, total.value if backward else average(total.value, divisor(cell.coordinates, type=element)))


def _numbered(value: Value, *, position: Value) -> State:
    return value, position


def _winner(first: State, second: State) -> State:
    """As if the two had met in the order of their positions."""
    is_later = first[1] > second[1]
    wins = select(is_later, beats(first[0], second[0]), ~beats(second[0], first[0]))
    return [select(wins, a, b) for a, b in zip(first, second)]


_MAXIMUM = Fold(lambda type: [(type.lowest, type), (int64.highest, int64)], _winner)


def _plan(
    kernel: Any, tensors: Sequence[Any], windows: Sequence[Window], is_backward: bool, *words: int, **fixed: Any
) -> Run:
    outer, inner = outer_and_inner(tensors[0 if is_backward else -1], len(windows))
    sides = [each.size for each in windows], [each.outputs for each in windows]
    own, other = sides if is_backward else sides[::-1]
    strides = [word for each in windows for word in divisor_words(each.stride)]
    leading = math.prod(other), *(field for each in windows for field in each), *strides, *words
    adaptive = any(each.adaptive for each in windows)
    return plan_cells(kernel, (outer, *own, inner), tensors, leading, adaptive=adaptive, **fixed)


def plan_max(input: Layout, windows: Sequence[Window], indices: Layout | None) -> Run:
    if not all(each == Window(each.size, 1, each.size, each.stride) for each in windows):
        index_type = indices and indices.dtype.element
        return _plan(max_pool, [input, indices, input], windows, False, index_type=index_type)
    # A window that is the whole plane deserves a team.
    maxima, dims = input.new(input.shape[: -len(windows)] + (1,) * len(windows)), range(input.ndim)[-len(windows) :]
    outputs = [maxima] if indices is None else [maxima, maxima.like(indices.dtype)]
    run = reduce.plan(Formula(_numbered, (input.dtype.element,)), _MAXIMUM, outputs, [input], input.shape, dims)
    return run if indices else lambda result, _, source: run(result, source)


def plan_max_backward(input: Layout, windows: Sequence[Window], indices: Layout) -> Run:
    return _plan(max_pool_backward, [input, input, indices], windows, True, index_type=indices.dtype.element)


def plan_average(input: Layout, windows: Sequence[Window], counts_padding: bool, override: int, backward: bool) -> Run:
    """`input` is the layout of what is pooled, in either direction. An `override` of zero is none."""
    return _plan(average_pool, [input, input], windows, backward, counts_padding, override, backward=backward)
