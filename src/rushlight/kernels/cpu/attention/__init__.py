"""Attention: choosing the kernel, and giving it operands that it can read.

The operands end with the query, key, value and mask, which is additive or boolean. The runs then take the scale, and
dropout's threshold and seed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Table, vector_lanes
from rushlight.kernels.cpu.attention import blocks, decoding, masks
from rushlight.kernels.cpu.attention.heads import Heads, Masking
from rushlight.kernels.cpu.iteration import Axis, collapse, table_of
from rushlight.kernels.temporaries import computed, summing_parts, through_copies
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

_NUMBERS = [float, int, int]


def _with_contiguous_rows(layout: Layout | None, dtype: dtypes.dtype, length: int | None = None) -> Any:
    if layout is None:
        return None
    shape = (*layout.shape[:-1], length or layout.shape[-1])
    fits = dtype is layout.dtype and shape == layout.shape and (layout.strides[-1] == 1 or shape[-1] == 1)
    return layout if fits else layout.new(shape, dtype)


def _masking(mask: Layout | None) -> Masking:
    return None if mask is None else "boolean" if mask.dtype is dtypes.bool else "additive"


def _heads(tensors: Sequence[Any], causal: bool) -> tuple[Heads, list[Axis]]:
    query, key, value = tensors[-4:-1]
    strides = [each.strides_for(query.shape) if each else (0,) * query.ndim for each in tensors]
    axes = collapse(query.shape[:-2], strides, range(query.ndim - 2))
    work = Heads(
        batches=table_of(axes),
        row_strides=Table(each[-2] for each in strides),
        count=math.prod(query.shape[:-2]),
        queries=query.shape[-2],
        keys=key.shape[-2],
        width=query.shape[-1],
        value_width=value.shape[-1],
        causal=causal,
    )
    return work, axes


def _readable(given: Sequence[Any]) -> list[Any]:
    dtype, keys = computed(given[-3].dtype), given[-3].shape[-2]
    return [*(_with_contiguous_rows(each, dtype) for each in given[:-1]), _with_contiguous_rows(given[-1], dtype, keys)]


def _plan_decoding(given: Sequence[Any], causal: bool) -> Run:
    (key, value, mask), wanted, masking = given[-3:], _readable(given), _masking(given[-1])
    wanted[-3:-1] = [_with_contiguous_rows(each, each.dtype) for each in (key, value)]
    if masking == "boolean":
        wanted[-1] = _with_contiguous_rows(mask, dtypes.bool, key.shape[-2])
    work, (inner, *outer) = _heads(wanted, causal)
    step, rows = work.queries, list(work.row_strides.members)
    rows[1] = 1
    if work.queries == 1 and not causal and inner.strides[3:5] == (0, 0):
        # Heads that share their keys and values are just more queries.
        work.queries = max(size for size in range(1, decoding.MOST_QUERIES + 1) if inner.size % size == 0)
        rest = Axis(inner.size // work.queries, tuple(work.queries * stride for stride in inner.strides))
        work.batches, work.count, rows = table_of([rest, *outer]), work.count // work.queries, list(inner.strides)
    work.row_strides = Table(rows if step == work.queries else [*rows[:3], *work.row_strides.members[3:5], rows[5]])
    run = decoding.plan(work, step, element=wanted[0].dtype.element, stored=key.dtype.element, masking=masking)
    return through_copies(run, [*given, *_NUMBERS], [*wanted, *_NUMBERS], 2)


def _plan_blocks(given: Sequence[Any], outputs: int, causal: bool, fills: bool = False, **fixed: bool) -> Run:
    """Forward with two outputs, and backward with three."""
    mask = given[-1] and masks.unexpanded(given[-1])
    given, dtype, keys = [*given[:-1], mask], computed(given[-3].dtype), given[-3].shape[-2]
    wanted = [*_readable(given)[:-1], mask and _with_contiguous_rows(mask, mask.dtype, keys)]
    arranged, arranging = masks.plan(wanted[-1], dtype) if mask else (None, None)
    work = _heads([*wanted[:-1], arranged], causal)[0]
    masking: Masking = None if mask is None else "filling" if fills else "additive"
    if outputs == 2:
        run = blocks.plan(work, dtype.element, masking=masking, **fixed)
    else:
        parts = max(1, min(8 // work.count, work.queries // 256))  # so that a few long heads still use several threads
        run = blocks.plan_backward(work, parts, dtype.element, masking=masking, **fixed)
        if parts > 1:
            run = summing_parts(summing_parts(run, 1, wanted[1], parts), 2, wanted[2], parts)
    if arranging is not None:
        run = arranging(run, len(given) - 1)
    return through_copies(run, [*given, *_NUMBERS], [*wanted, *_NUMBERS], outputs)


def plan(outputs: Sequence[Layout], operands: Sequence[Any], causal: bool, drops: bool) -> Run:
    """The outputs are the result and two statistics of each query."""
    if not drops and operands[0].shape[-2] <= max(2, vector_lanes(computed(outputs[0].dtype).element) // 2):
        return _plan_decoding([*outputs, *operands], causal)
    return _plan_blocks([*outputs, *operands], 2, causal, drops=drops)


def plan_backward(outputs: Sequence[Layout], operands: Sequence[Any], causal: bool, drops: bool) -> Run:
    """The outputs are the gradients of the query, key and value. The operands start with those of `plan`'s result."""
    return _plan_blocks([*outputs, *operands], 3, causal, drops=drops)


def plan_literal(outputs: Sequence[Layout], operands: Sequence[Any], drops: bool, fills: bool) -> Run:
    """`plan` or `plan_backward`, by the count of outputs, for attention that a program has spelled out."""
    forward = {"literal": True} if len(outputs) == 2 else {}
    return _plan_blocks([*outputs, *operands], len(outputs), False, fills, drops=drops, **forward)
