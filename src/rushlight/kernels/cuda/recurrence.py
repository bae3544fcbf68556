"""A recurrent cell over time: at each step, cuBLAS's product of the hidden state and one kernel of gate arithmetic.

A thread takes one unit of one sequence. The kernels are given the addresses of one step's matrices.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.codegen import Index, Pointer, Type, Value, Variable, when
from rushlight.codegen.gpu import GpuKernel, gpu_kernel, grid_thread
from rushlight.kernels.cuda import matmul
from rushlight.kernels.cuda.iteration import blocks_for
from rushlight.kernels.operands import divide
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage


def _shares(size: Value, gates: int) -> tuple[list[Value], list[Value]]:
    """This thread's places in a step's gates, and in one row of them."""
    row, unit = divide(grid_thread(), size)
    columns = [gate * size + unit for gate in range(gates)]
    return [row * size * gates + column for column in columns], columns


@gpu_kernel
def forward(
    count: Index,
    size: Index,
    output: Pointer,
    state: Pointer,
    hiddens: Pointer,
    carries: Pointer,
    recurrent: Pointer,
    fed: Pointer,
    hidden: Pointer,
    carry: Pointer,
    bias: Pointer,
    *,
    element: Type,
    cell: Callable[..., Any],
    gates: int,
) -> None:
    """The bias is added to the product here. Without `hiddens` nothing is kept."""
    own, (shares, columns) = grid_thread(), _shares(size, gates)
    with when(own < count):
        carried, products = carry[own], [Variable(recurrent[share]) for share in shares]
        with when(bias.address != 0):
            for product, column in zip(products, columns):
                product.value += bias[column]
        with when(hiddens.address != 0):
            hiddens[own], carries[own] = hidden[own], carried
            for product, share in zip(products, shares):
                recurrent[share] = product.value
        output[own], state[own] = cell(carried, *(fed[share] for share in shares), *(each.value for each in products))


@gpu_kernel
def backward(
    count: Index,
    size: Index,
    for_fed: Pointer,
    for_hidden: Pointer,
    for_carry: Pointer,
    for_recurrent: Pointer,
    for_output: Pointer,
    for_next_carry: Pointer,
    fed: Pointer,
    recurrent: Pointer,
    carries: Pointer,
    *,
    element: Type,
    cell: Callable[..., Any],
    gates: int,
) -> None:
    """`for_hidden` is what the next step passes back, if there is one."""
    own, (shares, _) = grid_thread(), _shares(size, gates)
    with when(own < count):
        upstream = Variable(for_output[own])
        with when(for_hidden.address != 0):
            upstream.value += for_hidden[own]
        saved = [each[share] for each in (fed, recurrent) for share in shares]
        for_carry[own], *found = cell(upstream.value, for_next_carry[own], carries[own], *saved)
        for (target, share), value in zip(
            [(each, share) for each in (for_fed, for_recurrent) for share in shares], found
        ):
            target[share] = value


def _prepared(kernel: GpuKernel, fed: Layout, size: int, cell: Any, reverse: bool) -> tuple[Run, list[tuple[int, int]]]:
    """The kernel, and each step's offsets among the states and among the gates."""
    (steps, batch, width), itemsize = fed.shape, fed.dtype.itemsize
    fixed = {"element": fed.dtype.element, "cell": cell, "gates": width // size}
    offsets = [(time * batch * size * itemsize, time * batch * width * itemsize) for time in range(steps)]
    return prepare(kernel, fed.device, blocks_for(batch * size), batch * size, size, **fixed), offsets[
        :: -1 if reverse else 1
    ]


def plan(fed: Layout, weight: Layout, bias: Layout | None, cell: Callable[..., Any], reverse: bool) -> Run:
    """All are contiguous. The run takes the tensors of `forward` for all steps, with the weight before the bias."""
    (width, size), gates = weight.shape, fed.new(fed.shape[1:])
    multiply = matmul.plan(gates, fed.new((fed.shape[1], size)), weight.viewed((size, width), (1, size)), None)
    step, offsets = _prepared(forward, fed, size, cell, reverse)

    def run(output: int, state: int, hiddens: Any, carries: Any, recurrent: Any, *operands: Any) -> None:
        (fed, hidden, carry, weight, bias), spare = operands, Storage.on(gates.device, 0 if hiddens else gates.nbytes)
        for now, wide in offsets:
            kept = (hiddens + now, carries + now, recurrent + wide) if hiddens else (0, 0, spare.address)
            multiply(kept[2], hidden, weight, None)
            step(output + now, state, *kept, fed + wide, hidden, carry, bias or 0)
            hidden, carry = output + now, state

    return run


def plan_backward(fed: Layout, weight: Layout, cell: Callable[..., Any], reverse: bool) -> Run:
    """The run takes the tensors of `backward` for all steps, and then the weight."""
    multiply = matmul.plan(fed.new((fed.shape[1], weight.shape[1])), fed.new(fed.shape[1:]), weight, None)
    step, offsets = _prepared(backward, fed, weight.shape[1], cell, not reverse)

    def run(for_fed: int, for_hidden: int, for_carry: int, for_recurrent: int | None, *operands: Any) -> None:
        (for_output, for_next_carry, fed, recurrent, carries, weight), passed_back = operands, 0
        for now, wide in offsets:
            for_product, saved = (for_recurrent or for_fed) + wide, (fed + wide, recurrent + wide, carries + now)
            step(for_fed + wide, passed_back, for_carry, for_product, for_output + now, for_next_carry, *saved)
            multiply(for_hidden, for_product, weight, None)
            passed_back, for_next_carry = for_hidden, for_carry

    return run
