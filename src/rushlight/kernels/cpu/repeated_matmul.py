"""Many small products with one right operand, as in a recurrent layer. That operand is packed only once."""

from __future__ import annotations

from collections.abc import Callable

from rushlight.codegen import Field, Index, Pointer, Record, Type, at_most, blocks, kernel, select, task
from rushlight.kernels.cpu.iteration import ceiling, divide, even_block
from rushlight.kernels.cpu.packing import pack_panels
from rushlight.kernels.cpu.tiles import TILE_ROWS, Rows, multiply, panel_width
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

# Multiplications in a task: enough to repay waking a thread.
_TASK_WORK = 1 << 18


class Blocks(Record):
    rows: Field
    columns: Field
    depth: Field
    row_block: Field
    column_block: Field
    row_blocks: Field


@kernel
def pack(
    work: Blocks, depth_stride: Index, column_stride: Index, panels: Pointer, right: Pointer, *, element: Type
) -> None:
    column = task() * work.column_block
    out, source = panels + column * work.depth, right + column * column_stride
    columns = at_most(work.column_block, work.columns - column)
    pack_panels(out, source, depth_stride, column_stride, work.depth, columns, element=element)


@kernel
def product(work: Blocks, out: Pointer, left: Pointer, panels: Pointer, bias: Pointer, *, element: Type) -> None:
    first, row = divide(task(), work.row_blocks)
    first, row, width = first * work.column_block, row * work.row_block, panel_width(element)
    rows, sources = at_most(work.row_block, work.rows - row), Rows(left + row * work.depth, work.depth)
    for start, columns in blocks(at_most(work.column_block, work.columns - first), width):
        column = first + start
        targets, panel = Rows(out + (row * work.columns + column), work.columns), panels + column * work.depth
        initial = Rows(Pointer.at(select(bias.address == 0, 0, (bias + column).address), element))
        multiply(targets, sources, panel, rows, columns, work.depth, initial=initial, ahead=panel + width * work.depth)


def plan(rows: int, right: Layout) -> tuple[Callable[[int], Storage], Run]:
    """A function that packs `right`, a float32 or float64 matrix with a stride of 1, and the run of a product.

    That run takes the contiguous result and left operand, the packed operand, and a row to add or None.
    """
    element, (depth, columns) = right.dtype.element, right.shape
    width = panel_width(element)
    row_block = even_block(rows, max(8 * TILE_ROWS, _TASK_WORK // (depth * width)), TILE_ROWS)
    column_block = even_block(columns, _TASK_WORK // (depth * row_block), width)
    row_blocks, column_blocks = ceiling(rows, row_block), ceiling(columns, column_block)
    work = Blocks(
        rows=rows, columns=columns, depth=depth, row_block=row_block, column_block=column_block, row_blocks=row_blocks
    ).table()
    fill = prepare(pack, column_blocks, work, *right.strides, element=element)

    def packed(address: int) -> Storage:
        panels = Storage(ceiling(columns, width) * width * depth * element.size)
        fill(panels.address, address)
        return panels

    return packed, prepare(product, row_blocks * column_blocks, work, element=element)
