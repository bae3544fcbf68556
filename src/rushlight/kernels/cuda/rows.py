"""Adding chosen rows of a table into chosen rows of a total, with no temporary for the rows in between."""

from __future__ import annotations

from rushlight.codegen import Index, Indices, Pointer, Type, report, select, when
from rushlight.codegen.gpu import gpu_kernel, grid_thread
from rushlight.kernels.cuda import copy, runs, sort
from rushlight.kernels.cuda.iteration import blocks_for
from rushlight.kernels.indices import resolved
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Axis, Layout
from rushlight.runtime.storage import Storage

_ONE_BY_ONE = 128  # entries of a row. It is low because most batches have a token that is very common


@gpu_kernel
def find_keys(
    size: Index, rows: Index, table_rows: Index, keys: Pointer, targets: Indices, sources: Indices,
    *, element: Type, chosen: bool,
) -> None:  # fmt: skip
    """Without sources, the targets are those of a lookup that has checked them, so the host need not wait."""
    with when(grid_thread() < size):
        target, valid = resolved(targets[grid_thread()], rows)
        valid &= resolved(sources[grid_thread()] if chosen else grid_thread(), table_rows)[1]
        keys[grid_thread()] = select(valid, target, rows)
        if chosen:
            report(~valid)


def plan(total: Layout, table: Layout, targets: Layout, chosen: bool, weighted: bool) -> Run:
    """All are contiguous, and the total has the type that the table's elements are computed in."""
    (rows, width), count, clear = total.shape, targets.numel, copy.plan(total, int)
    if not count:
        return lambda total, *rest: clear(total, 0)
    keys, loops = sort.keys_below(rows, total, (1, count)), ([Axis(count, (width,))], [Axis(width, (1, 1))])
    find = prepare(
        find_keys,
        total.device,
        blocks_for(count),
        count,
        rows,
        table.shape[0],
        element=keys.dtype.element,
        chosen=chosen,
    )
    fold = runs.plan(total, table, keys, *loops, rows, width, "add", _ONE_BY_ONE, chosen, weighted)

    def run(total: int, table: int, targets: int, sources: int | None, weights: int | None) -> int | None:
        buffer = Storage.on(keys.device, keys.nbytes)
        status = find(buffer.address, targets, sources)
        return status or clear(total, 0) or fold(total, table, sources, weights, buffer.address)

    return run
