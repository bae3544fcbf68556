"""Winograd's algorithm along one dimension, for any filter, stride or transpose.

A run of `r` evenly spaced taps gives `m` results from `m + r - 1` multiplications, one for each interpolation point.
Any other filter is a sum of such runs: a stride deals its taps into several, and a long one is cut.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from rushlight.kernels.cpu.convolution.geometry import Sweep, Tap, runs_of

# More points would magnify rounding further. These are closer to 1 than the usual whole numbers, which helps too.
_PAIRS = (0.5**0.5, -(0.5**0.5), 2**0.5, -(2**0.5))
MOST_POINTS = len(_PAIRS) + 2

Matrix = tuple[tuple[float, ...], ...]


class Scheme(NamedTuple):
    """A term is its row of `inputs` applied to a tile's pixels, times its row of `taps` applied to the filter.

    Product `p` adds the terms from `bounds[p]` to `bounds[p + 1]`, and goes into the results by its row of `outputs`.
    """

    windows: int
    inputs: Matrix
    taps: Matrix
    outputs: Matrix
    bounds: tuple[int, ...]

    def terms_of(self, product: int) -> range:
        return range(self.bounds[product], self.bounds[product + 1])


def _points(count: int) -> list[float]:
    """Shorter runs take the first few, and so share the longest one's products."""
    return [*_PAIRS[: count - 1 & -2], 0, math.inf][:count]


def _powers(point: float, count: int) -> list[float]:
    return [power == count - 1 if point == math.inf else point**power for power in range(count)]


def _vanishing(point: float, points: Sequence[float]) -> tuple[list[float], float]:
    """The monic polynomial that is zero at the other finite points, and its value at this one."""
    roots, coefficients = [each for each in points if each not in (point, math.inf)], [1.0]
    for root in roots:
        coefficients = [low - root * high for low, high in zip([0, *coefficients], [*coefficients, 0])]
    return coefficients, 1 if point == math.inf else math.prod(point - root for root in roots)


def _row(size: int, places: Sequence[int], values: Sequence[float], scale: float = 1) -> tuple[float, ...]:
    """Rounding makes the zeros and ones exact, and so free."""
    given = dict(zip(places, values))
    return tuple(round(given.get(place, 0) * scale, 12) + 0.0 for place in range(size))


@functools.lru_cache(maxsize=256)
def _scheme(phases: tuple[tuple[Tap, ...], ...], step: int, reach: int, windows: int) -> Scheme:
    pixels, size, results = (windows - 1) * step + reach, sum(map(len, phases)), windows * len(phases)
    inputs, taps, outputs, bounds = [], [], [], [0]
    for phase, own in enumerate(phases):
        runs = sorted(runs_of(own, step, MOST_POINTS + 1 - windows), key=len, reverse=True)
        points = _points(windows + len(runs[0]) - 1)
        for point in points:
            # The results take the longest run's divisor, since their transform multiplies anyway.
            divisor = _vanishing(point, points)[1]
            outputs.append(_row(results, range(phase, results, len(phases)), _powers(point, windows), 1 / divisor))
            for run in runs:
                if point in (used := points[: windows + len(run) - 1]):
                    coefficients, value = _vanishing(point, used)
                    inputs.append(_row(pixels, range(run[0][1], pixels, step), coefficients))
                    taps.append(_row(size, [tap for tap, _ in run], _powers(point, len(run)), divisor / value))
            bounds.append(len(inputs))
    return Scheme(windows, tuple(inputs), tuple(taps), tuple(outputs), tuple(bounds))


def scheme_of(sweep: Sweep, windows: int) -> Scheme:
    """For a tile of so many windows. Each phase must have a tap, and each tap a phase."""
    return _scheme(tuple(map(tuple, sweep.phases)), sweep.step, sweep.reach, windows)
