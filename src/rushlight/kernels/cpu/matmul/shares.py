"""A batch of matrix products, and each task's share of it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from rushlight.codegen import Field, Kernel, Operand, Pointer, Record, Value, at_most, loop, select, task
from rushlight.kernels.cpu.epilogue import finish
from rushlight.kernels.cpu.iteration import Axes, ceiling, collapse, divide, even_block, table_of
from rushlight.kernels.cpu.tiles import Rows, shifted
from rushlight.runtime.launch import Run, prepare, prepare_brief
from rushlight.runtime.layouts import Layout
from rushlight.runtime.pool import get_num_threads

# Multiplications that repay waking another thread.
_PARALLEL_WORK = 1 << 18


class Product(Record):
    """Sizes, strides and blocks. `batches` walks the result, the left, the right and the addend.

    The depth may be cut into `parts`, each with a result of its own. Only the first gets the addend.
    """

    batches: Field
    batch_count: Field
    rows: Field
    columns: Field
    depth: Field
    left_row: Field
    left_depth: Field
    right_depth: Field
    right_column: Field
    addend_row: Field
    parts: Field
    part_depth: Field
    batch_block: Field
    row_block: Field
    column_block: Field
    batch_blocks: Field
    row_blocks: Field
    column_blocks: Field

    def describe(self, out: Layout, left: Layout, right: Layout, addend: Layout | None) -> None:
        strides = [each.strides_for(out.shape) if each else (0,) * out.ndim for each in (out, left, right, addend)]
        # Batches that share the right operand and follow each other evenly are just more rows.
        walked = [each[:-1] for each in strides]
        walked[2] = (*walked[2][:-1], 0)
        merged, *batches = collapse(out.shape[:-1], walked, range(out.ndim - 1))
        if merged.strides[2]:  # each product has one row
            merged, batches = merged._replace(size=1, strides=(0,) * 4), [merged, *batches]
        self.rows, self.columns, self.depth = merged.size, out.shape[-1], left.shape[-1]
        self.batches, self.batch_count = table_of(batches), out.numel // (self.rows * self.columns)
        self.left_row, self.addend_row = merged.strides[1], merged.strides[3]
        self.left_depth, self.right_depth = (1, 1) if self.depth == 1 else (strides[1][-1], strides[2][-2])
        self.right_column = 1 if self.columns == 1 else strides[2][-1]

    def split_depth(self, parts: int) -> None:
        """The shape alone must decide this cut, since it changes the order of a sum."""
        self.part_depth = min(self.depth, even_block(self.depth, ceiling(self.depth, max(parts, 1)), 16))
        self.parts = ceiling(self.depth, self.part_depth)

    def cost(self) -> int:
        """What one part of one product takes, counted in multiplications. Fetching an element is worth several."""
        return (self.rows + 8) * (self.columns + 8) * self.part_depth + 2048

    def threads(self) -> int:
        return max(1, min(get_num_threads(), self.parts * self.batch_count * self.cost() // _PARALLEL_WORK))

    def cut(self, row_block: int, column_block: int) -> None:
        self.batch_block = even_block(self.batch_count, _PARALLEL_WORK // self.cost())
        self.batch_blocks = ceiling(self.batch_count, self.batch_block)
        self.row_block, self.row_blocks = row_block, ceiling(self.rows, row_block)
        self.column_block, self.column_blocks = column_block, ceiling(self.columns, column_block)

    def prepare(self, kernel: Kernel, scratch: int = 0, **fixed: Any) -> Run:
        tasks = self.parts * self.batch_blocks * self.row_blocks * self.column_blocks
        if tasks == 1 and not scratch and self.cost() < 4 * _PARALLEL_WORK:
            return prepare_brief(kernel, self.table(), **fixed)
        return prepare(kernel, tasks, self.table(), scratch=scratch, **fixed)


class Share(NamedTuple):
    """A block of one product, in a kernel. `offset` is its place in the result."""

    offset: Value
    out: Rows
    left: Pointer
    right: Pointer
    addend: Rows
    rows: Value
    columns: Value
    depth: Value

    def finish(self, epilogue: Pointer, row: Operand, column: Operand, rows: Operand, columns: Value) -> None:
        finish(epilogue, self.offset + row * self.out.stride + column, self.out.stride, rows, columns)


def shares(work: Product, out: Pointer, left: Pointer, right: Pointer, addend: Pointer) -> Iterator[Share]:
    """This task's blocks."""
    rest, row = divide(task(), work.row_blocks)
    rest, column = divide(rest, work.column_blocks)
    part, batch = divide(rest, work.batch_blocks)
    batch, row, column = batch * work.batch_block, row * work.row_block, column * work.column_block
    start, addend = part * work.part_depth, Pointer.at(select(part == 0, addend.address, 0), addend.type)
    for number in loop(batch, at_most(batch + work.batch_block, work.batch_count)):
        out_at, left_at, right_at, addend_at = Axes(work.batches, 4).offsets(number, 0)
        offset = out_at + (part * work.batch_count * work.rows + row) * work.columns + column
        yield Share(
            offset,
            Rows(out + offset, work.columns),
            left + (left_at + row * work.left_row + start * work.left_depth),
            right + (right_at + start * work.right_depth + column * work.right_column),
            Rows(shifted(addend, addend_at + row * work.addend_row + column), work.addend_row),
            at_most(work.row_block, work.rows - row),
            at_most(work.column_block, work.columns - column),
            at_most(work.part_depth, work.depth - start),
        )
