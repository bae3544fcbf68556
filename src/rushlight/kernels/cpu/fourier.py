"""Discrete Fourier transforms, by our own kernel where it suits the lengths, and otherwise by NumPy's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight.kernels.cpu import butterflies
from rushlight.kernels.cpu.arrays import viewer
from rushlight.kernels.temporaries import through_copies
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

_MOST_ELEMENTS_WIDENED = 1024
_MOST_ELEMENTS_UNCOMPILED = 1024


def plan(output: Layout, source: Layout, dims: Sequence[int], inverse: bool, power: float) -> Run:
    """Transform along each of `dims`, dividing by its length to the `power` of 0, 0.5 or 1.

    If the source or the output is real, the other holds only the non-negative frequencies of the last of `dims`.
    """
    compiled = output.numel > _MOST_ELEMENTS_UNCOMPILED and _plan_compiled(output, source, dims, inverse, power)
    return compiled or _plan_numpy(output, source, dims, inverse, power)


def _plan_compiled(output: Layout, source: Layout, dims: Sequence[int], inverse: bool, power: float) -> Run | None:
    packed = source.new(source.shape)
    spectrum = output if output.dtype.is_complex else packed
    order = dims[::-1] if output.dtype.is_complex else dims  # the real side is at one end
    stages = [packed, *[spectrum] * (len(dims) - 1), output]
    planned = [butterflies.plan(*each, inverse, power) for each in zip(stages[1:], stages, order)]
    steps = [step for step in planned if step]
    if len(steps) < len(planned):
        return None

    def run(output_address: int, source_address: int) -> None:
        spare = Storage(spectrum.nbytes) if spectrum is not output and len(steps) > 1 else None
        places = [source_address, *[output_address if spare is None else spare.address] * (len(steps) - 1)]
        for step, target, origin in zip(steps, [*places[1:], output_address], places):
            step(target, origin)

    return through_copies(run, [output, source], [output, packed])


def _plan_numpy(output: Layout, source: Layout, dims: Sequence[int], inverse: bool, power: float) -> Run:
    read, target = viewer(source), viewer(output)
    restored = 1
    if not power and output.dtype.to_real().itemsize == 4 and output.numel > _MOST_ELEMENTS_WIDENED:
        # NumPy stays in single precision only for a scaled transform, which is several times as quick.
        power, restored = 1, math.prod((source if output.dtype.is_complex else output).shape[dim] for dim in dims)
    norm: Any = "ortho" if power == 0.5 else "forward" if bool(power) != inverse else "backward"
    transform, (*others, last) = np.fft.ifft if inverse else np.fft.fft, dims

    def run(output_address: int, source_address: int) -> None:
        values, result = read(source_address), target(output_address)
        with np.errstate(all="ignore"):
            if output.dtype.is_complex:
                (transform if source.dtype.is_complex else np.fft.rfft)(values, None, last, norm, result)
                for dim in others:
                    transform(result, None, dim, norm, result)
            else:
                for dim in others:
                    values = transform(values, None, dim, norm)
                np.fft.irfft(values, output.shape[last], last, norm, result)
            if restored > 1:
                parts = result.view(output.dtype.to_real().name)
                parts *= restored

    return run
