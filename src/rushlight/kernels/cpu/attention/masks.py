"""A mask arranged once for all the heads that share it, as the blocks of scores are: a key to a row.

Each block of queries gets its rows in a run, and after them one more that says how many keys matter to it. So the keys
past a causal mask's diagonal, or in the padding, can be skipped.
"""

from __future__ import annotations

import math
from typing import Any

from rushlight.codegen import (
    Address,
    Index,
    Pointer,
    Span,
    Type,
    Value,
    Variable,
    any_lane,
    at_most,
    boolean,
    constant,
    int64,
    kernel,
    loop,
    select,
    task,
    uint8,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.attention.heads import query_block
from rushlight.kernels.cpu.iteration import Axes, ceiling, collapse, divide, table_of
from rushlight.kernels.cpu.packing import gather_lanes
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

# While scores stay within `TAME` of zero, a key masked by `_HIDDEN` weighs exactly nothing beside one above `-TAME`.
TAME, _HIDDEN = 1e7, -1e8


def keys_that_matter(rows: Pointer, keys: Value) -> Value:
    """For a block's rows. The others matter too if any score or value is wild."""
    return (rows + keys * query_block(rows.type)).cast(int64)[0]


@kernel
def _arrange(
    batches: Index,
    blocks: Index,
    queries: Index,
    keys: Index,
    stride: Index,
    out: Pointer,
    mask: Address,
    *,
    element: Type,
    stored: Type,
) -> None:
    panel, lanes, (batch, block) = query_block(element), vector_lanes(element), divide(task(), blocks)
    (offset,), count = Axes(batches, 1).offsets(batch, 0), at_most(panel, queries - block * panel)
    source = mask.cast(uint8 if stored == boolean else stored) + (offset + block * panel * stride)
    out += task() * (keys + 1) * panel
    types = {"element": element} | ({} if source.type == element else {"stored": source.type})
    gather_lanes(out, panel, 0, 1, panel, source, stride, count, keys, **types)
    needed = Variable(0)
    for lane in loop(0, count, lanes):
        sighted = Variable(constant(False, boolean, lanes))
        for key in loop(keys):
            place = Span(key * panel + lane, lanes)
            entries = out[place]
            if stored == boolean:
                entries = out[place] = select(entries != 0, entries.like(0), -math.inf)
            sighted.value |= entries > -TAME
            needed.value = select(any_lane(~(entries <= _HIDDEN)) & (key >= needed.value), key + 1, needed.value)
        with when(any_lane(~sighted.value)):
            needed.value = keys
    (out + keys * panel).cast(int64)[0] = needed.value


def unexpanded(mask: Layout) -> Layout:
    """With a dimension for the queries, and one entry along each that only repeats."""
    shape, strides = (1, *mask.shape)[mask.ndim > 1 :], (0, *mask.strides)[mask.ndim > 1 :]
    return mask.viewed([size if stride else 1 for size, stride in zip(shape, strides)], strides)


def plan(mask: Layout, dtype: dtypes.dtype) -> tuple[Layout, Any]:
    """The arranged form of an `unexpanded` mask with whole, contiguous rows, and what adapts a run to be given that.

    In the layout, a block starts where its first query's row would.
    """
    (*batch, queries, keys), panel = mask.shape, query_block(dtype.element)
    blocks, strides = ceiling(queries, panel), mask.strides_for(mask.shape)
    whole = mask.new((*batch, blocks * panel, keys + 1), dtype)
    sizes = table_of(collapse(batch, [strides[:-2]], range(len(batch)))), blocks, queries if queries > 1 else panel
    fixed: dict[str, Any] = {"element": dtype.element, "stored": mask.dtype.element}
    arrange = prepare(_arrange, math.prod(batch) * blocks, *sizes, keys, strides[-2], **fixed)

    def adapt(run: Run, position: int) -> Run:
        def arranging(*arguments: Any) -> int | None:
            buffer = Storage(whole.nbytes)
            arrange(buffer.address, arguments[position])
            return run(*arguments[:position], buffer.address, *arguments[position + 1 :])

        return arranging

    return whole.viewed((*batch, queries, keys + 1), whole.strides), adapt
