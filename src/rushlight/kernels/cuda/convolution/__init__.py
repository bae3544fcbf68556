"""Convolution over two dimensions, its transpose, and the weight's gradient: by cuDNN wherever it can."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Value
from rushlight.kernels.cuda import copy, pointwise, reduce
from rushlight.kernels.cuda.convolution import direct, engines
from rushlight.kernels.cuda.convolution.direct import IMAGES, WEIGHT, WINDOWS
from rushlight.kernels.formulas import SUM, Formula, Window, unchanged
from rushlight.kernels.operands import ceiling, even_block
from rushlight.kernels.temporaries import computed, through_copies
from rushlight.runtime.cuda import cudnn_graphs
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, channels_last_order
from rushlight.runtime.settings import switches
from rushlight.runtime.storage import Storage


def _in_pieces(layouts: Sequence[Layout], window: Window, result: int, length: int) -> Run:
    """`length` images at a time. Each piece of the weight's gradient is stored, and then they are summed."""
    count, weight = layouts[IMAGES].shape[0], layouts[WEIGHT]
    steps = [length * each.strides[0] * each.dtype.itemsize for each in layouts]
    steps[WEIGHT] = weight.nbytes if result == WEIGHT else 0

    @functools.cache
    def plan_piece(size: int) -> Run:
        cut = [each.viewed((size, *each.shape[1:]), each.strides) for each in layouts]
        return engines.plan([cut[IMAGES], weight, cut[WINDOWS]], window, result)

    pieces = [plan_piece(min(length, count - start)) for start in range(0, count, length)]

    def run(*addresses: int) -> None:
        for number, piece in enumerate(pieces):
            piece(*(address + number * step for address, step in zip(addresses, steps)))

    if result != WEIGHT:
        return run
    stacked, formula = weight.new((len(pieces), weight.numel)), Formula(unchanged, (computed(weight.dtype).element,))
    add = reduce.plan(formula, SUM, [weight.new((1, weight.numel))], [stacked], stacked.shape, [0])

    def summing(images: int, total: int, windows: int) -> None:
        parts = Storage.on(stacked.device, stacked.nbytes)
        run(images, parts.address, windows)
        add(total, parts.address)

    return summing


def _is_ragged(layouts: Sequence[Layout], window: Window) -> bool:
    """Whether the images have room for more windows than there are, as an `output_padding` past the stride gives."""
    sides = zip(*(each.shape[2:] for each in layouts), *window[:3])
    return any(count * step + (taps - 1) * gap < size + 2 * margin for size, taps, count, step, margin, gap in sides)


def _plan_cudnn(layouts: Sequence[Layout], window: Window, result: int) -> Run:
    order = channels_last_order(4) if any(each.prefers_channels_last for each in layouts) else None
    wanted = [each.new(each.shape, None, order) for each in layouts]
    count, image_size = wanted[IMAGES].shape[0], max(wanted[IMAGES].strides[0], wanted[WINDOWS].strides[0])
    length = even_block(count, cudnn_graphs.LARGEST_SIZE // image_size)
    run = (
        _in_pieces(wanted, window, result, length)
        if ceiling(count, length) > 1
        else engines.plan(wanted, window, result)
    )
    # `through_copies` takes the result first, so the three are rotated on the way in and back on the way out.
    given, wanted = ([*each[result:], *each[:result]] for each in (layouts, wanted))
    adapted = through_copies(lambda *turned: run(*turned[-result:], *turned[:-result]), given, wanted)
    return lambda *addresses: adapted(*addresses[result:], *addresses[:result])


def _plan(layouts: Sequence[Layout], window: Window, result: int) -> Run:
    """The layouts, and the run's addresses, are the images', the weight's and the windows'. One is the `result`."""
    if layouts[result].dtype not in cudnn_graphs.DATA_TYPES or _is_ragged(layouts, window):
        return direct.plan(layouts, window, result)
    planned = functools.cache(lambda enabled, _: (_plan_cudnn if enabled else direct.plan)(layouts, window, result))
    planned(switches.cudnn_enabled, engines.is_timing())
    return lambda *addresses: planned(switches.cudnn_enabled, engines.is_timing())(*addresses)


def _sum(first: Value, second: Value) -> Value:
    return first + second


def _with_bias(layouts: Sequence[Layout], bias: Layout | None, window: Window, result: int) -> Run:
    out, channels = layouts[result], bias and bias.viewed((*bias.shape, 1, 1), (*bias.strides, 1, 1))
    if not all(each.numel for each in layouts):
        fill = copy.plan(out, channels or int)
        return lambda out, source, weight, bias=None: fill(out, bias or 0)
    convolve = _plan(layouts, window, result)
    add: Any = channels and pointwise.plan(Formula(_sum, (computed(out.dtype).element,) * 2), [out], [out, channels])

    def run(out: int, source: int, weight: int, bias: int | None) -> None:
        convolve(*((source, weight, out) if result == WINDOWS else (out, weight, source)))
        if add:
            add(out, out, bias)

    return run


def plan_forward(
    out: Layout, input: Layout, weight: Layout, bias: Layout | None, window: Window, finishing: bool = False
) -> Run:
    return _with_bias([input, weight, out], bias, window, WINDOWS)


def plan_input_gradient(
    out: Layout, input: Layout, weight: Layout, bias: Layout | None, window: Window, finishing: bool = False
) -> Run:
    """The transposed convolution, which may have a bias too."""
    return _with_bias([out, weight, input], bias, window, IMAGES)


def plan_weight_gradient(out: Layout, grad: Layout, input: Layout, window: Window) -> Run:
    if not grad.numel or not input.numel:
        fill = copy.plan(out, int)
        return lambda out, grad, input: fill(out, 0)
    run = _plan([input, out, grad], window, WEIGHT)
    return lambda out, grad, input: run(input, out, grad)
