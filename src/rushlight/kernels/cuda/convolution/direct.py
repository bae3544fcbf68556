"""Convolution by its definition, for what cuDNN does not take: any dtype, strides and size, but slowly.

A team of threads shares each element of the result, and sums its terms.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight.codegen import Arguments, Field, Record, Type, Value, Variable, constant, float64, int64, loop, when
from rushlight.codegen.gpu import gpu_kernel, grid_thread
from rushlight.kernels.cuda.iteration import Divisor, blocks_for, divisor_words, power_of_two
from rushlight.kernels.cuda.teams import team_sums
from rushlight.kernels.formulas import Window
from rushlight.kernels.operands import divide
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

# The three tensors, of which any may be the result. The windows are a forward convolution's result.
IMAGES, WEIGHT, WINDOWS = range(3)
_TERMS_PER_THREAD = 64


class Work(Record):
    """`channels` and `filters` are those of one group."""

    results: Field
    terms: Field
    team: Field
    channels: Field
    filters: Field
    height: Field
    width: Field
    rows: Field
    columns: Field


def _coordinates(number: Value, sizes: Sequence[Divisor]) -> list[Value]:
    """The sizes are those of all dimensions but the first."""
    found = []
    for size in reversed(sizes):
        number, coordinate = size.divide(number)
        found.append(coordinate)
    return [number, *reversed(found)]


@gpu_kernel
def convolving(work: Work, arguments: Arguments, *, element: Type, result: int) -> None:
    own_sizes, term_sizes, steps = ([Divisor(arguments) for _ in range(count)] for count in (3, 2, 2))
    paddings, dilations = ([arguments.index() for _ in range(2)] for _ in range(2))
    strides = [[arguments.index() for _ in range(4)] for _ in range(3)]
    tensors = [arguments.pointer(element) for _ in range(3)]

    def offset(tensor: int, coordinates: Sequence[Value]) -> Value:
        return sum((a * b for a, b in zip(coordinates, strides[tensor])), constant(0, int64))

    number, member = divide(grid_thread(), work.team)
    own, total = _coordinates(number, own_sizes), Variable(constant(0, float64 if element.is_float else int64))
    group = divide(own[0 if result == WEIGHT else 1], work.channels if result == IMAGES else work.filters)[0]
    with when(number < work.results):
        for term in loop(member, work.terms, work.team):
            first, *place = _coordinates(term, term_sizes)
            if result == IMAGES:
                image, filter, channel, taps = (
                    own[0],
                    group * work.filters + first,
                    own[1] - group * work.channels,
                    place,
                )
                shifted = [
                    at + padding - tap * gap for at, padding, tap, gap in zip(own[2:], paddings, taps, dilations)
                ]
                (row, row_rest), (column, column_rest) = (step.divide(at) for step, at in zip(steps, shifted))
                pixel, window = own[2:], [row, column]
                is_met = (shifted[0] >= 0) & (shifted[1] >= 0) & (row_rest == 0) & (column_rest == 0)
                is_met &= (row < work.rows) & (column < work.columns)
            else:
                image, filter, channel = (first, *own[:2]) if result == WEIGHT else (*own[:2], first)
                window, taps = (place, own[2:]) if result == WEIGHT else (own[2:], place)
                sides = zip(window, steps, paddings, taps, dilations)
                pixel = [at * step.size - padding + tap * gap for at, step, padding, tap, gap in sides]
                is_met = (pixel[0] >= 0) & (pixel[0] < work.height) & (pixel[1] >= 0) & (pixel[1] < work.width)
            places = (
                [image, group * work.channels + channel, *pixel],
                [filter, channel, *taps],
                [image, filter, *window],
            )
            with when(is_met):
                left, right = (tensors[n][offset(n, places[n])].to(total.value.type) for n in range(3) if n != result)
                total.value += left * right
    (whole,) = team_sums([total.value], work.team)
    with when((number < work.results) & (member == 0)):
        tensors[result][offset(result, own)] = whole


def plan(layouts: Sequence[Layout], window: Window, result: int) -> Run:
    """The layouts, and the run's addresses, are the images', the weight's and the windows'."""
    (count, _, height, width), (filters, channels, *taps), (_, _, rows, columns) = (each.shape for each in layouts)
    filters, out = filters // window.groups, layouts[result]
    summed = [(filters, *taps), (count, rows, columns), (channels, *taps)][result]
    work = Work(
        results=out.numel,
        terms=math.prod(summed),
        team=power_of_two(math.prod(summed) // _TERMS_PER_THREAD) if result == WEIGHT else 1,
        channels=channels,
        filters=filters,
        height=height,
        width=width,
        rows=rows,
        columns=columns,
    )
    words = [word for size in (*out.shape[1:], *summed[1:], *window.stride) for word in divisor_words(size)]
    words += [*window.padding, *window.dilation, *(stride for each in layouts for stride in each.strides)]
    blocks = blocks_for(out.numel * work.team)
    return prepare(convolving, out.device, blocks, work, *words, element=out.dtype.element, result=result)
