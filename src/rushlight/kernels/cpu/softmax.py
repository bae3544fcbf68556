"""Softmax and its logarithm. Each line is read from memory once, and then from the cache."""

from __future__ import annotations

from rushlight.codegen import Pointer, Span, Type, Value, fma, kernel
from rushlight.codegen.maths import exp, log
from rushlight.kernels.cpu.lines import Lines, cut, each_line
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout


@kernel
def softmax(lines: Lines, result: Pointer, source: Pointer, *, element: Type, across: int, logarithm: bool) -> None:
    # A narrow result would round the exponentials before they are scaled, so then they are computed twice.
    keeps_exponentials = not logarithm and not element.is_narrow
    for line in each_line(lines, element, across):
        largest = line.largest(source)

        def exponential(span: Span, along: Span, largest: Value = largest) -> list[Value]:
            value = exp(source[span] - largest)
            if keeps_exponentials:
                result[span] = value
            return [value]

        total = line.sums(1, exponential, [source, result])[0].to(element)
        correction = log(total) if logarithm else 1 / total
        for span, _ in line:
            if logarithm:
                result[span] = source[span] - largest - correction
            else:
                result[span] = (result[span] if keeps_exponentials else exp(source[span] - largest)) * correction


@kernel
def softmax_backward(
    lines: Lines, result: Pointer, grad: Pointer, output: Pointer, *, element: Type, across: int, logarithm: bool
) -> None:
    def term(span: Span, along: Span) -> list[Value]:
        return [grad[span] if logarithm else grad[span] * output[span]]

    for line in each_line(lines, element, across):
        total = line.sums(1, term, [grad, output, result])[0].to(element)
        for span, _ in line:
            if logarithm:
                result[span] = fma(exp(output[span]), -total, grad[span])
            else:
                result[span] = (grad[span] - total) * output[span]


def plan(layout: Layout, dim: int, logarithm: bool, backward: bool) -> Run:
    """All operands have this contiguous layout."""
    tasks, lines, across = cut(layout.shape, dim)
    chosen = softmax_backward if backward else softmax
    return prepare(chosen, tasks, lines, element=layout.dtype.element, across=across, logarithm=logarithm)
