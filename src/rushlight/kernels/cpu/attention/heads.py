"""What the attention kernels share: finding one head's matrices, applying a mask, and the softmax's exponential."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

from rushlight.codegen import Field, Operand, Pointer, Record, Type, Value, at_least, fma, int64, select
from rushlight.codegen.maths.coefficients import EXP
from rushlight.codegen.maths.elementary import nearest_multiple, power_of_two
from rushlight.kernels.cpu.iteration import Axes
from rushlight.kernels.cpu.tiles import Rows, panel_width

Masking: TypeAlias = Literal["additive", "boolean", "filling"] | None


class Heads(Record):
    """`batches` walks the kernel's tensors in the order of its parameters, and `row_strides` lists their rows'."""

    batches: Field
    row_strides: Field
    count: Field
    queries: Field
    keys: Field
    width: Field
    value_width: Field
    causal: Field


def query_block(element: Type) -> int:
    """Enough queries to repay reading a block of keys, and few enough to skip most of what `causal` hides."""
    return max(panel_width(element), 128 // element.size)


def matrices(work: Heads, head: Value, tensors: Sequence[Pointer]) -> list[Rows]:
    offsets, strides = Axes(work.batches, len(tensors)).offsets(head, 0), Pointer.at(work.row_strides, int64)
    return [Rows(tensor + offset, strides[number]) for number, (tensor, offset) in enumerate(zip(tensors, offsets))]


def rows_from(matrix: Rows, row: Operand) -> Rows:
    return Rows(matrix.start + row * matrix.stride, matrix.stride)


def decayed(x: Value) -> Value:
    """e^x where x is at most 0, in half the instructions of `exp`. What would be subnormal may be zero."""
    x = at_least(x, -x.type.exponent_bias * math.log(2))
    whole, exponent = nearest_multiple(x, 1 / math.log(2))
    rest = fma(whole, -math.log(2), x)
    return fma(fma(EXP(rest), rest, 1), rest, 1) * power_of_two(exponent, x)


def masked(score: Value, mask: Value, masking: Masking) -> Value:
    if masking is None:
        return score
    if masking == "filling":
        return select(mask != 0, 0, score) + mask  # a plain choice would become a masked store, which can be slow
    return score + (mask if masking == "additive" else select(mask.to(score.type) != 0, score.like(0), -math.inf))
