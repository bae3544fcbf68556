"""The generated kernel that applies a formula to every element: arithmetic, casts, copies, fills and updates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Arguments, Index, Operand, Span, Value, at_most, kernel, spans, task
from rushlight.kernels.cpu.iteration import (
    GRAIN,
    POSITION,
    Port,
    Stream,
    Tiling,
    adapted,
    ceiling,
    collapse,
    even_block,
    lanes_for,
    rows,
    tile,
)
from rushlight.kernels.formulas import Described, Formula
from rushlight.runtime.launch import Run, prepare, prepare_brief
from rushlight.runtime.layouts import Layout, dense_strides


def apply(
    formula: Formula,
    streams: Sequence[Stream],
    ports: Sequence[Port],
    offsets: Sequence[Operand],
    strides: Sequence[Operand],
    length: Value | None,
) -> None:
    """Apply the formula along one run, or to a single element if there is no `length`."""
    places = list(zip(ports, offsets, strides))
    outputs = len(ports) - len(formula.types) - formula.takes_position
    lanes = lanes_for([*formula.types, *(stream.type for stream in streams[:outputs])])
    for span in [Span(0, 1)] if length is None else spans(length, lanes):
        results = formula([port.load(offset, stride, span) for port, offset, stride in places[outputs:]])
        for (port, offset, stride), result in zip(places[:outputs], results, strict=True):
            port.store(offset, stride, span, result)


@kernel
def flat(size: Index, block: Index, arguments: Arguments, *, formula: Formula, streams: tuple[Stream, ...]) -> None:
    ports, start = [Port(stream, arguments) for stream in streams], task() * block
    offsets: list[Operand] = [0 if stream.access == "broadcast" else start for stream in streams]
    apply(formula, streams, ports, offsets, [1] * len(ports), at_most(block, size - start))


@kernel
def strided(tiling: Tiling, arguments: Arguments, *, formula: Formula, streams: tuple[Stream, ...]) -> None:
    ports = [Port(stream, arguments) for stream in streams]
    for offsets, strides, length in rows(tiling, len(ports)):
        apply(formula, streams, ports, offsets, strides, length)


def plan(formula: Formula, outputs: Sequence[Layout], operands: Sequence[Described]) -> Run:
    """The operands broadcast to the outputs' shape. The run takes the outputs' addresses, then the operands."""
    shape, everything = outputs[0].shape, [*outputs, *operands]
    strides = [each.strides_for(shape) if isinstance(each, Layout) else (0,) * len(shape) for each in everything]
    if formula.takes_position:
        strides.append(dense_strides(shape, range(len(shape))))
    inner, *others = collapse(shape, strides, outputs[0].order())
    wanted = [*(output.dtype.element for output in outputs), *formula.types]
    streams = [Stream.of(each, inner, number, type) for number, (each, type) in enumerate(zip(everything, wanted))]
    fixed: dict[str, Any] = {"formula": formula, "streams": (*streams, *[POSITION] * formula.takes_position)}
    if not others and max(inner.strides) <= 1:
        if inner.size <= GRAIN:
            return adapted(prepare_brief(flat, inner.size, inner.size, **fixed), streams)
        block = even_block(inner.size, max(2 * GRAIN, inner.size // 1024), 64)
        return adapted(prepare(flat, ceiling(inner.size, block), inner.size, block, **fixed), streams)
    crossing = [number for number, stride in enumerate(inner.strides) if stride > 1]
    others.sort(key=lambda axis: not any(axis.strides[number] == 1 for number in crossing))
    return adapted(prepare(strided, *tile([inner, *others]), **fixed), streams)
