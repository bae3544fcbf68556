"""Batch norm and group norm of contiguous tensors [batch, channels, area].

Statistics are taken over a set of planes: one channel's through the batch or, if `grouped`, neighbouring channels'
in one sample. A task measures a set and then transforms it at once, while it is still in the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rushlight.codegen import (
    Address,
    Field,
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
    constant,
    float64,
    fma,
    index,
    kernel,
    lane_sum,
    loop,
    spans,
    task,
    vector_lanes,
)
from rushlight.kernels.cpu.convolution.lanes import overlapping_spans
from rushlight.kernels.cpu.iteration import GRAIN, ceiling, divide, even_block
from rushlight.kernels.cpu.moments import add_parts
from rushlight.kernels.moments import inverse_deviation, mean_and_variance, parameter, powers
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage


class Sets(Record):
    """`count` sets of `planes` planes each. A task takes a block of sets."""

    count: Field
    block: Field
    planes: Field
    area: Field
    channels: Field
    set_stride: Field
    plane_stride: Field
    ahead: Field  # from an element to one that is needed soon, where the processor would not guess it


class _Set:
    def __init__(self, sets: Sets, number: Value, element: Type, grouped: bool) -> None:
        self.number, self.grouped, self.lanes = number, grouped, vector_lanes(element)
        self.planes, self.area, self.stride = sets.planes, sets.area, sets.plane_stride
        self.start, self.size, self.ahead = number * sets.set_stride, self.planes * self.area, sets.ahead
        self.sample, self.first_channel = divide(number * self.planes, sets.channels) if grouped else (index(0), number)

    def channel(self, plane: Value) -> Value:
        return self.first_channel + plane if self.grouped else self.first_channel

    def spans(self, plane: Value, cover: Callable[[Value, int], Iterator[Span]] = spans) -> Iterator[Span]:
        for span in cover(self.area, self.lanes):
            yield span.at(self.start + plane * self.stride + span.start)

    def sums(
        self, start: Operand, stop: Operand, terms: Callable[[Span], Sequence[Value]], fetches: Sequence[Pointer]
    ) -> list[Value]:
        """The sums of two terms over a range of planes. Meanwhile the tensors in `fetches` are sent for."""
        totals = [Variable(constant(0, float64, self.lanes)) for _ in range(2)]
        for plane in loop(start, stop):
            for span in self.spans(plane):
                for pointer in fetches:
                    (pointer + span.start + self.ahead).prefetch(2)
                for total, term in zip(totals, terms(span)):
                    total.value += span.keep(term).to(float64)
        return [lane_sum(total.value) for total in totals]


def _for_each_set(sets: Sets, element: Type, grouped: bool, work: Callable[[_Set], None]) -> None:
    for number in loop(task() * sets.block, at_most((task() + 1) * sets.block, sets.count)):
        work(_Set(sets, number, element, grouped))


@kernel
def channel_norm(
    sets: Sets,
    result: Pointer,
    means: Address,
    variances: Address,
    source: Pointer,
    weight: Address,
    bias: Address,
    epsilon: Real,
    given_means: Address,
    given_variances: Address,
    *,
    element: Type,
    grouped: bool,
    measures: bool,
) -> None:
    type = element.computed

    def normalise(members: _Set) -> None:
        if measures:
            origin = source.gather(members.start, members.size > 0)
            total, squares = members.sums(0, members.planes, lambda at: powers(source[at], origin), [source, result])
            mean, variance = mean_and_variance(total, squares, origin, members.size)
        else:
            mean, variance = given_means.cast(type)[members.number], given_variances.cast(type)[members.number]
        means.cast(type)[members.number], variances.cast(type)[members.number] = mean, variance
        mean, inverse = mean.to(type), inverse_deviation(variance, epsilon).to(type)
        for plane in loop(members.planes):
            scale = inverse * parameter(weight.cast(type), members.channel(plane), 1)
            shift = parameter(bias.cast(type), members.channel(plane), 0)
            for span in members.spans(plane, overlapping_spans):
                result[span] = fma(source[span] - mean, scale, shift)

    _for_each_set(sets, element, grouped, normalise)


@kernel
def channel_norm_backward(
    sets: Sets,
    result: Pointer,
    weight_grad: Address,
    bias_grad: Address,
    grad: Pointer,
    source: Pointer,
    weight: Address,
    means: Address,
    variances: Address,
    epsilon: Real,
    *,
    element: Type,
    grouped: bool,
    measures: bool,
) -> None:
    """If `grouped`, each sample's share of the parameters' gradients lies two rows of channels after the last's."""
    type = element.computed

    def differentiate(members: _Set) -> None:
        mean = means.cast(type)[members.number]
        inverse = inverse_deviation(variances.cast(type)[members.number], epsilon)
        offset, slope = Variable(constant(0, float64)), Variable(constant(0, float64))
        together = 1 if grouped else members.planes

        def terms(span: Span) -> list[Value]:
            return [grad[span], grad[span] * (source[span] - mean)]

        for plane in loop(members.planes if grouped else 1):
            total, moment = members.sums(plane, plane + together, terms, [grad, source, result])
            place = members.sample * 2 * sets.channels + members.channel(plane)
            weight_grad.cast(type)[place], bias_grad.cast(type)[place] = moment * inverse, total
            factor = parameter(weight.cast(type), members.channel(plane), 1).to(float64)
            offset.value += factor * total
            slope.value += factor * moment
        share = -inverse / members.size.to(float64)
        shift, tilt = (offset.value * share).to(type), (slope.value * share * inverse * inverse).to(type)
        for plane in loop(members.planes):
            scale = inverse.to(type) * parameter(weight.cast(type), members.channel(plane), 1)
            for span in members.spans(plane, overlapping_spans):
                result[span] = fma(grad[span], scale, fma(source[span] - mean, tilt, shift) if measures else 0)

    _for_each_set(sets, element, grouped, differentiate)


def _cut(layout: Layout, groups: int | None) -> tuple[int, Table]:
    batch, channels, area = layout.shape
    if groups is None:
        sets = Sets(count=channels, planes=batch, set_stride=area, plane_stride=channels * area)
    else:
        planes = channels // groups
        sets = Sets(count=batch * groups, planes=planes, set_stride=planes * area, plane_stride=area)
    if groups is not None or area > 4096:
        sets.ahead = 512
    else:  # a small plane's neighbour belongs to the next set
        sets.ahead = sets.plane_stride if area >= 512 else max(area, 32)
    sets.area, sets.channels = area, max(channels, 1)
    sets.block = even_block(sets.count, max(GRAIN // max(sets.planes * area, 1), sets.count // 1024))
    return max(1, ceiling(sets.count, sets.block)), sets.table()


def plan(layout: Layout, groups: int | None, measures: bool) -> Run:
    """With no `groups` this is batch norm."""
    fixed: dict[str, Any] = {"element": layout.dtype.element, "grouped": groups is not None, "measures": measures}
    return prepare(channel_norm, *_cut(layout, groups), **fixed)


def plan_backward(layout: Layout, groups: int | None, weighted: bool, measures: bool) -> Run:
    """The kernel serves `weighted` norms and others alike."""
    (batch, channels, _), element = layout.shape, layout.dtype.element
    fixed: dict[str, Any] = {"element": element, "grouped": groups is not None, "measures": measures}
    first = prepare(channel_norm_backward, *_cut(layout, groups), **fixed)
    if groups is None:
        return first
    second, row = prepare(add_parts, 1, batch, channels, element=element.computed), channels * element.computed.size

    def run(result: int, weight: int, bias: int, *operands: Any) -> int | None:
        parts = Storage(2 * batch * row)
        return first(result, parts.address, parts.address + row, *operands) or second(weight, bias, parts.address)

    return run
