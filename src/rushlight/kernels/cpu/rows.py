"""Adding chosen rows of a table into chosen rows of a total, with no temporary for the rows in between.

Each task owns a range of the total's rows and reads every entry in order, so the cut cannot change a bit.
"""

from __future__ import annotations

from typing import Any

from rushlight.codegen import (
    Address,
    Field,
    Index,
    Indices,
    Pointer,
    Record,
    Type,
    Variable,
    at_most,
    blocks,
    int64,
    kernel,
    local_array,
    loop,
    report,
    spans,
    task,
    uint64,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.iteration import GRAIN, ceiling
from rushlight.runtime import pool
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

_STRETCH = 512
_AHEAD = 8


class Work(Record):
    entries: Field
    width: Field
    total_rows: Field
    table_rows: Field


@kernel
def add_rows(
    work: Work,
    block: Index,
    total: Address,
    table: Pointer,
    targets: Indices,
    sources: Indices,
    weights: Pointer,
    *,
    element: Type,
    chosen: bool,
    weighted: bool,
) -> None:
    total, width, lanes = total.cast(element.computed), work.width, vector_lanes(element.computed)
    first = task() * block
    owned = at_most(block, work.total_rows - first)
    for span in spans(owned * width, lanes):
        (total + first * width)[span] = 0
    entries, places = local_array(int64, _STRETCH), local_array(int64, _STRETCH)
    for start, length in blocks(work.entries, _STRETCH):
        kept = Variable(0)
        for entry in loop(start, start + length):  # no branch here: whose row comes next is unpredictable
            place = targets[entry]
            report(place.to(uint64) >= work.total_rows.to(uint64))
            entries[kept.value], places[kept.value] = entry, place
            kept.value += ((place - first).to(uint64) < owned.to(uint64)).to(int64)
        for number in loop(kept.value):
            entry, into, soon = (
                entries[number],
                total + places[number] * width,
                at_most(number + _AHEAD, kept.value - 1),
            )
            source = sources[entry] if chosen else entry
            upcoming = table + sources[entries[soon]] * width if chosen else total + places[soon] * width
            valid = source.to(uint64) < work.table_rows.to(uint64)
            report(~valid)
            with when(valid):
                weight = weights[entry] if weighted else None
                for span in spans(width, lanes):
                    (upcoming + span.start).prefetch()
                    row = (table + source * width)[span]
                    into[span] += row if weight is None else row * weight


def plan(total: Layout, table: Layout, targets: Layout, chosen: bool, weighted: bool) -> Run:
    """All are contiguous, and the total has the type that the table's elements are computed in."""
    (rows, width), entries = total.shape, targets.numel
    work = Work(entries=entries, width=width, total_rows=rows, table_rows=table.shape[0]).table()
    fixed: dict[str, Any] = {"element": table.dtype.element, "chosen": chosen, "weighted": weighted}
    most_tasks, runs = ceiling((rows + entries) * width, 2 * GRAIN), dict[int, Run]()

    def run(*arguments: Any) -> int | None:
        block = ceiling(rows, min(most_tasks, pool.get_num_threads()))
        if block not in runs:
            runs[block] = prepare(add_rows, ceiling(rows, block), work, block, **fixed)
        return runs[block](*arguments)

    return run
