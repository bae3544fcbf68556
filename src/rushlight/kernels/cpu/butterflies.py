"""Fourier transforms of many lines of a contiguous tensor, with a line in each lane of a vector.

A task copies its lines into scratch memory, where a point is a vector of real parts and then one of imaginary parts.
Stockham's passes move them between two such buffers, which leaves the frequencies in order with no shuffle.
"""

from __future__ import annotations

import array
import cmath
import functools
import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

from rushlight.codegen import (
    Complex,
    Field,
    Index,
    Indices,
    Operand,
    Pointer,
    Real,
    Record,
    Span,
    Table,
    Type,
    Value,
    Variable,
    at_most,
    kernel,
    loop,
    scratch,
    select,
    subroutine,
    task,
    vector_lanes,
    when,
)
from rushlight.codegen.types import complex64, complex128, float32
from rushlight.kernels.cpu.iteration import ceiling, divide
from rushlight.kernels.cpu.packing import gather_lanes, scatter_lanes
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

# Complex lines that are rows or columns, real rows in, or real rows out.
Form: TypeAlias = Literal["rows", "columns", "from_real", "to_real"]

_RADICES = (8, 4, 2, 3, 5, 7)
_MOST_POINTS = 1 << 15
_FEWEST_LINES = 4


class Work(Record):
    """Each slice of the tensor has `lines` lines of `points` complex numbers, which `groups` tasks share."""

    points: Field
    lines: Field
    groups: Field
    radices: Field
    inverse: Field


class _Points:
    """A buffer of points. Reading it with the parts `swapped` turns a forward transform into an inverse one."""

    def __init__(self, start: Pointer, swapped: Operand = 0) -> None:
        self.lanes = vector_lanes(start.type)
        self.real, self.imag = start + swapped * self.lanes, start + (1 - swapped) * self.lanes

    def __getitem__(self, point: Operand) -> Value:
        span = Span(point * (2 * self.lanes), self.lanes)
        return Complex(self.real[span], self.imag[span])

    def __setitem__(self, point: Operand, value: Value) -> None:
        span = Span(point * (2 * self.lanes), self.lanes)
        self.real[span], self.imag[span] = value.real, value.imag


def _times_i(value: Value) -> Value:
    return Complex(-value.imag, value.real)


def _small_transform(points: Sequence[Value]) -> list[Value]:
    count, half = len(points), len(points) // 2
    if count == 1:
        return list(points)
    if count % 2 == 0:
        even, odd = _small_transform(points[::2]), _small_transform(points[1::2])
        for k in range(1, half):
            odd[k] = -_times_i(odd[k]) if 4 * k == count else odd[k] * cmath.rect(1, -math.tau * k / count)
        return [a + b for a, b in zip(even, odd)] + [a - b for a, b in zip(even, odd)]
    sums = [points[j] + points[-j] for j in range(1, half + 1)]
    differences = [points[j] - points[-j] for j in range(1, half + 1)]
    results = [sum(sums, points[0])] * count
    for k in range(1, half + 1):
        angles = [math.tau * j * k / count for j in range(1, half + 1)]
        cosines = sum((each * math.cos(angle) for each, angle in zip(sums, angles)), points[0])
        first, *rest = (each * math.sin(angle) for each, angle in zip(differences, angles))
        sines = _times_i(sum(rest, first))
        results[k], results[-k] = cosines - sines, cosines + sines
    return results


def _root(roots: Pointer, number: Value, scale: Operand = 1) -> Value:
    return Complex(roots[2 * number] * scale, roots[2 * number + 1] * scale).splat(vector_lanes(roots.type))


@subroutine
def _pass(
    target: Pointer,
    source: Pointer,
    roots: Pointer,
    root_step: Index,
    rest: Index,
    done: Index,
    inverse: Index,
    scale: Real,
    *,
    element: Type,
    radix: int,
) -> None:
    """Split each of `done` interleaved transforms of `radix * rest` points into `radix` transforms of `rest`."""
    out, points, factor = _Points(target, inverse), _Points(source, inverse), scale.to(element)
    for place in loop(rest):
        turns = [factor, *(_root(roots, place * done * root_step * k, factor) for k in range(1, radix))]
        for each in loop(done):
            results = _small_transform([points[each + done * (place + j * rest)] for j in range(radix)])
            for k, (result, turn) in enumerate(zip(results, turns)):
                out[each + done * (radix * place + k)] = result * turn


@kernel
def transform(
    work: Work, roots: Pointer, scale: Real, target: Pointer, source: Pointer, *, element: Type, form: Form
) -> None:
    """A real line is transformed as half as many complex numbers, whose even and odd parts are then told apart."""
    lanes, count = vector_lanes(element), work.points
    slice, first = divide(task(), work.groups)
    first *= lanes
    width, start = at_most(lanes, work.lines - first), slice * count * work.lines + first
    taken, given = (2 * (count + (form == each)) for each in ("to_real", "from_real"))
    pairs, columns = complex64 if element == float32 else complex128, Span(0, lanes, width)
    buffers = [Variable((scratch(element) + number * 2 * lanes * (count + 1)).address) for number in (0, 1)]

    def buffer(number: int) -> Pointer:
        return Pointer.at(buffers[number].value, element)

    def exchange() -> None:
        buffers[0].value, buffers[1].value = buffers[1].value, buffers[0].value

    if form == "columns":
        for point in loop(count):
            _Points(buffer(0))[point] = (source.cast(pairs) + (start + point * work.lines))[columns]
    else:
        gather_lanes(buffer(0), lanes, lanes, 1, lanes, source + first * taken, taken, width, taken, element=element)
    if form == "to_real":
        points = _Points(buffer(0))
        for end in (0, count):
            points[end] = Complex(points[end].real, 0)
        for point in loop(count):
            own, mirrored = points[point], points[count - point].conjugate()
            _Points(buffer(1))[point] = own + mirrored + _times_i(_root(roots, point).conjugate() * (own - mirrored))
        exchange()
    radices: Indices = Pointer.at(work.radices, count.type)
    rest, done, step = Variable(count), Variable(1), 1 if form in ("rows", "columns") else 2
    for number in loop(1, radices[0] + 1):
        rest.value = divide(rest.value, radices[number])[0]
        settings = roots, step, rest.value, done.value, work.inverse, select(rest.value == 1, scale, 1)
        for radix in _RADICES:
            with when(radices[number] == radix):
                _pass(buffer(1), buffer(0), *settings, element=element, radix=radix)
        done.value *= radices[number]
        exchange()
    if form == "from_real":
        points = _Points(buffer(0))
        points[count] = points[0]
        for point in loop(count + 1):
            own, mirrored = points[point] * 0.5, points[count - point].conjugate() * 0.5
            _Points(buffer(1))[point] = own + mirrored - _times_i(_root(roots, point) * (own - mirrored))
        exchange()
    if form == "columns":
        for point in loop(count):
            (target.cast(pairs) + (start + point * work.lines))[columns] = _Points(buffer(0))[point]
    else:
        scatter_lanes(target + first * given, given, width, given, buffer(0), lanes, lanes, 1, element=element)


def _radices(points: int) -> list[int] | None:
    found = []
    for radix in _RADICES:
        while points % radix == 0:
            found.append(radix)
            points //= radix
    return found if points == 1 else None


@functools.lru_cache(64)
def _roots(count: int, code: str) -> array.array[float]:
    """The powers of `exp(-2 pi i / count)`, as pairs. Rounding makes those on the axes exact."""
    powers = [cmath.rect(1, -math.tau * k / count) for k in range(count)]
    return array.array(code, [part * (abs(part) > 1e-15) for each in powers for part in (each.real, each.imag)])


def plan(target: Layout, source: Layout, dim: int, inverse: bool, power: float) -> Run | None:
    """One dimension of `fourier.plan` for contiguous layouts, or None if this kernel does not suit them."""
    shape = (source if target.dtype.is_complex else target).shape
    outer, length, inner = math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])
    is_real, element = target.dtype is not source.dtype, target.dtype.to_real().element
    points, (slices, lines) = length // 2 if is_real else length, (1, outer) if inner == 1 else (outer, inner)
    if not 1 < points <= _MOST_POINTS or lines < _FEWEST_LINES or (is_real and (length % 2 or inner > 1)):
        return None
    if (radices := _radices(points)) is None:
        return None
    form = ("to_real" if inverse else "from_real") if is_real else "rows" if inner == 1 else "columns"
    lanes, roots = vector_lanes(element), _roots(length, "f" if element == float32 else "d")
    groups = ceiling(lines, lanes)
    work = Work(points=points, lines=lines, groups=groups, radices=Table([len(radices), *radices]), inverse=inverse)
    room = 4 * (points + 1) * lanes * element.size
    run = prepare(transform, slices * groups, work.table(), scratch=room, element=element, form=form)
    return lambda *addresses: run(roots.buffer_info()[0], length**-power, *addresses)
