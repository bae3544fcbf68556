"""Weighted sums of picked elements, which is what resampling an image comes to.

A source is [tables, channels, size, inner] and a result [tables, channels, outputs, inner]. Indices and weights are
[tables, taps, outputs]. All are contiguous, and an index out of range picks zero. The transpose sorts the entries by
their indices, so that each element of the source can gather its own, in order.
"""

from __future__ import annotations

from rushlight.codegen import (
    Address,
    Arguments,
    Index,
    Indices,
    Pointer,
    Type,
    Value,
    Variable,
    constant,
    fma,
    int64,
    loop,
    repeat_while,
    select,
    when,
)
from rushlight.codegen.gpu import gpu_kernel, grid_thread
from rushlight.kernels.cuda import copy, pointwise, sort
from rushlight.kernels.cuda.cells import Cell, Spread, plan_cells
from rushlight.kernels.cuda.iteration import Divisor, blocks_for, divisor_words
from rushlight.kernels.formulas import Formula
from rushlight.kernels.operands import divide
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage


def _key(index: Value, size: Value) -> Value:
    """An index, or `size` if it is out of range."""
    return select((index >= 0) & (index < size), index, size)


@gpu_kernel
def gather(arguments: Arguments, *, element: Type, spread: Spread, index_type: Type) -> None:
    cell, channels, size, entries = Cell(arguments, spread), Divisor(arguments), arguments.index(), arguments.index()
    result, source, weights, indices = (arguments.pointer(type) for type in (element, element, element, index_type))
    first, total = channels.divide(cell.plane)[0] * entries, Variable(constant(-0.0, element, spread.lanes))
    with when(cell.exists):
        for entry in loop(first + cell.position, first + entries, cell.size):
            key, picked = _key(indices[entry].to(int64), size), Variable(total.value.like(0))
            with when(key < size):
                picked.value = cell.load(source, size, key)
            total.value = fma(picked.value, weights[entry], total.value)
        cell.store(result, total.value)


@gpu_kernel
def find_starts(count: Index, size: Index, entries: Index, starts: Indices, keys: Pointer, *, element: Type) -> None:
    """Where each table's sorted keys reach each number up to `size`, itself included."""
    table, number = divide(grid_thread(), size + 1)
    low, high = Variable(table * entries), Variable((table + 1) * entries)
    with when(grid_thread() < count):
        for _ in repeat_while(lambda: low.value < high.value):
            middle = low.value + high.value >> 1
            is_below = keys[middle].to(int64) < number
            low.value, high.value = select(is_below, middle + 1, low.value), select(is_below, high.value, middle)
        starts[grid_thread()] = low.value


@gpu_kernel
def scatter(arguments: Arguments, *, element: Type, spread: Spread) -> None:
    cell, channels, outputs = Cell(arguments, spread), Divisor(arguments), Divisor(arguments)
    result, grad, weights, starts, order = (arguments.pointer(type) for type in (*[element] * 3, int64, int64))
    own = channels.divide(cell.plane)[0] * (cell.size + 1) + cell.position
    total = Variable(constant(0, element, spread.lanes))
    with when(cell.exists):
        for rank in loop(starts[own], starts[own + 1]):
            entry = order[rank]
            total.value = fma(cell.load(grad, outputs.size, outputs.divide(entry)[1]), weights[entry], total.value)
        cell.store(result, total.value)


@gpu_kernel
def weigh(
    count: Index,
    channels: Index,
    size: Index,
    taps: Index,
    outputs: Index,
    result: Pointer,
    source: Pointer,
    grad: Pointer,
    indices: Address,
    *,
    element: Type,
    index_type: Type,
) -> None:
    """The weights' gradient, where `inner` is 1."""
    entry, total = grid_thread(), Variable(constant(0, element))
    with when(entry < count):
        (row, output), key = divide(entry, outputs), _key(indices.cast(index_type)[entry].to(int64), size)
        first = divide(row, taps)[0] * channels
        for plane in loop(first, first + channels):
            picked = source.gather(plane * size + key, key < size)
            total.value = fma(picked, grad[plane * outputs + output], total.value)
        result[entry] = total.value


def _plan_scatter(source: Layout, indices: Layout) -> Run:
    (tables, channels, size, inner), (_, taps, outputs) = source.shape, indices.shape
    if not indices.numel:
        fill = copy.plan(source, int)
        return lambda result, *_: fill(result, 0)
    keys, device, count = sort.keys_below(size, indices, (tables, taps * outputs)), source.device, tables * (size + 1)
    clamp = pointwise.plan(Formula(_key, (int64, int64)), [keys], [indices.new(keys.shape), int])
    arrange = sort.plan_keys(keys, size)
    find = prepare(find_starts, device, blocks_for(count), count, size, taps * outputs, element=keys.dtype.element)
    words = *divisor_words(channels), *divisor_words(outputs)
    add = plan_cells(scatter, (tables * channels, size, inner), [source, source], words, alike=channels)

    def run(result: int, grad: int, weights: int, indices: int) -> None:
        buffers = [Storage.on(device, nbytes) for nbytes in (keys.nbytes, keys.nbytes, 8 * keys.numel, 8 * count)]
        unsorted, ordered, order, starts = (each.address for each in buffers)
        clamp(unsorted, indices, size)
        arrange(order, ordered, unsorted)
        find(starts, ordered)
        add(result, grad, weights, starts, order)

    return run


def plan(action: str, source: Layout, indices: Layout) -> Run:
    """`action` is "gather", "scatter" or "weigh"."""
    (tables, channels, size, inner), (_, taps, outputs) = source.shape, indices.shape
    if action == "scatter":
        return _plan_scatter(source, indices)
    index_type = indices.dtype.element
    if action == "gather":
        shape, words = (tables * channels, outputs, inner), (*divisor_words(channels), size, taps * outputs)
        return plan_cells(gather, shape, [source, source], words, alike=channels, index_type=index_type)
    sizes = indices.numel, channels, size, taps, outputs
    blocks = blocks_for(indices.numel)
    return prepare(weigh, source.device, blocks, *sizes, element=source.dtype.element, index_type=index_type)
