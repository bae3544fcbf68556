"""Products of a few elements each, as in geometry, for which setting up a register tile would be most of the cost."""

from __future__ import annotations

from rushlight.codegen import (
    Arguments,
    Pointer,
    Span,
    Type,
    Variable,
    branches,
    constant,
    fma,
    int64,
    kernel,
    lane_numbers,
    local_array,
    loop,
    when,
)
from rushlight.kernels.cpu.iteration import GRAIN, even_block
from rushlight.kernels.cpu.matmul.shares import Product, shares
from rushlight.runtime.launch import Run

_LANES = 4


@kernel
def tiny(
    work: Product,
    out: Pointer,
    left: Pointer,
    right: Pointer,
    addend: Pointer,
    more: Arguments,
    *,
    element: Type,
    finishing: bool,
) -> None:
    epilogue = more.pointer(int64) if finishing else None
    for share in shares(work, out, left, right, addend):
        place, factors = Span(0, _LANES, share.columns), local_array(element, _LANES * _LANES)
        left_row, left_depth, addend_row, out_row = (
            work.left_row,
            work.left_depth,
            share.addend.stride,
            share.out.stride,
        )
        for step in loop(share.depth):
            source = share.right + step * work.right_depth
            for is_row in branches(work.right_column == 1):
                factors[Span(step * _LANES, _LANES)] = (
                    source[place] if is_row else source.gather(lane_numbers(_LANES) * work.right_column, place.mask)
                )
        for row in loop(share.rows):
            total = Variable(constant(0, element, _LANES))
            for step in loop(share.depth):
                total.value = fma(
                    share.left[row * left_row + step * left_depth], factors[Span(step * _LANES, _LANES)], total.value
                )
            with when(share.addend.start.address != 0):
                total.value += (share.addend.start + row * addend_row)[place]
            (share.out.start + row * out_row)[place] = total.value
        if epilogue is not None:
            share.finish(epilogue, 0, 0, share.rows, share.columns)


def suits(work: Product) -> bool:
    return work.columns <= _LANES and work.depth <= _LANES


def split_depth(work: Product) -> None:
    work.split_depth(1)


def plan(work: Product, element: Type, result: Type, finishing: bool) -> Run:
    work.cut(even_block(work.rows, GRAIN // _LANES), work.columns)
    return work.prepare(tiny, element=element, finishing=finishing)
