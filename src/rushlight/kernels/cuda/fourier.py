"""Discrete Fourier transforms by cuFFT, which is given packed signals, up to three dimensions at a time."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from rushlight.codegen import Value
from rushlight.kernels.cuda import copy, pointwise
from rushlight.kernels.formulas import Formula
from rushlight.kernels.temporaries import through_copies
from rushlight.runtime.cuda import cufft
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage


def _innermost(like: Layout, dims: Sequence[int]) -> Layout:
    return like.new(like.shape, None, [*(dim for dim in range(like.ndim) if dim not in dims), *dims])


def _plan_real_ends(spectra: Layout, length: int) -> Run:
    """Clear the imaginary parts that no real signal has. NumPy ignores them, but cuFFT's result is undefined."""
    frequencies, real = length // 2 + 1, spectra.dtype.to_real()
    clear = copy.plan(
        Layout((spectra.numel // frequencies, 2 - length % 2), (2 * frequencies, length), real, spectra.device), int
    )
    return lambda address: clear(address + real.itemsize, 0)


def _plan_pass(output: Layout, source: Layout, dims: Sequence[int], inverse: bool) -> Run:
    result, packed, is_to_real = _innermost(output, dims), _innermost(source, dims), not output.dtype.is_complex
    lengths = tuple((output if is_to_real else source).shape[dim] for dim in dims)
    count = output.numel // math.prod(output.shape[dim] for dim in dims)
    alignment, fill = source.dtype.to_complex().itemsize, functools.cache(lambda: copy.plan(packed, source))
    clear = is_to_real and _plan_real_ends(packed, lengths[-1])

    def run(target: int, signals: int) -> None:
        if is_to_real or signals % alignment or not source.follows(packed.order()):
            buffer = Storage.on(packed.device, packed.nbytes)
            fill()(buffer.address, signals)
            signals = buffer.address
        if clear:
            clear(signals)
        cufft.transform(output.device, source.dtype, output.dtype, lengths, count)(target, signals, inverse)

    return through_copies(run, [output, source], [result, source])


def _scaled(value: Value, scale: Value) -> Value:
    return value.from_parts(*(part * scale for part in value.parts))


def plan(output: Layout, source: Layout, dims: Sequence[int], inverse: bool, power: float) -> Run:
    """Transform along each of `dims`, dividing by its length to the `power` of 0, 0.5 or 1.

    If the source or the output is real, the other holds only the non-negative frequencies of the last of `dims`.
    """
    spectrum, signal = (output, source) if output.dtype.is_complex else (source, output)
    order = sorted(dims) if signal.dtype.is_complex else [*sorted(dims[:-1]), dims[-1]]
    # A real result comes from a pass of its own: only then is the spectrum's symmetry a matter of its ends alone.
    last = [] if output.dtype.is_complex else [[order.pop()]]
    groups = [order[:stop][-cufft.MOST_DIMENSIONS :] for stop in range(len(order), 0, -cufft.MOST_DIMENSIONS)] + last
    stages = [source, *(_innermost(spectrum, group) for group in groups[:-1]), output]
    passes = [_plan_pass(*each, inverse) for each in zip(stages[1:], stages, groups)]
    element, scale = output.dtype.element, math.prod(signal.shape[dim] for dim in dims) ** -power
    multiply = scale != 1 and pointwise.plan(Formula(_scaled, (element, element.component)), [output], [output, float])

    def run(target: int, origin: int) -> None:
        for step, stage in zip(passes[:-1], stages[1:]):
            buffer = Storage.on(stage.device, stage.nbytes)
            step(buffer.address, origin)
            origin, _kept = buffer.address, buffer
        passes[-1](target, origin)
        if multiply:
            multiply(target, target, scale)

    return run
