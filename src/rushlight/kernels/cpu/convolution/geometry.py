"""A convolution and its transpose in one form: each result is a sum over a window of the source.

The results of a strided transpose fall into phases, one for each remainder of the stride. Within a phase they all use
the same taps, so nothing is scattered and no inserted zero is multiplied.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rushlight.codegen import Table, vector_lanes
from rushlight.kernels.cpu.iteration import ceiling, even_block
from rushlight.kernels.formulas import Window
from rushlight.runtime.layouts import Layout, Shape

# A tap's number in the filter, and where it lies in the window.
Tap = tuple[int, int]


class Sweep(NamedTuple):
    """One spatial dimension. The window at position `p` starts at `p * step + start` in the source, and gives the
    results from `p * len(phases)`, one for each phase.
    """

    results: int
    step: int
    start: int
    phases: list[list[Tap]]

    @staticmethod
    def of(results: int, taps: int, stride: int, padding: int, dilation: int, transposed: bool) -> Sweep:
        if not transposed:
            return Sweep(results, stride, -padding, [[(tap, tap * dilation) for tap in range(taps)]])
        phases: list[list[Tap]] = [[] for _ in range(min(stride, results))]
        for tap in range(taps):
            shift, phase = divmod(tap * dilation - padding, stride)
            if phase < results:
                phases[phase].append((tap, -shift))
        start = min((place for phase in phases for _, place in phase), default=0)
        return Sweep(results, 1, start, [[(tap, place - start) for tap, place in phase] for phase in phases])

    @property
    def positions(self) -> int:
        return ceiling(self.results, len(self.phases))

    @property
    def reach(self) -> int:
        return 1 + max((place for phase in self.phases for _, place in phase), default=0)


def runs_of(taps: Sequence[Tap], step: int, longest: int) -> Iterator[list[Tap]]:
    """Deal taps into runs that lie a step apart, in which neighbouring windows read the same pixels."""
    chains: dict[int, list[Tap]] = {}  # by where their next tap would lie
    for tap, place in sorted(taps, key=lambda each: each[1]):
        chains[place + step] = [*chains.pop(place, []), (tap, place)]
    for chain in chains.values():
        length = even_block(len(chain), longest)
        yield from (chain[start : start + length] for start in range(0, len(chain), length))


class Strides(NamedTuple):
    """Of a batch whose pixels are evenly spaced. Either the channels are contiguous, or else the pixels."""

    image: int
    channel: int
    pixel: int

    @property
    def planar(self) -> bool:
        return self.channel != 1


def strides_of(layout: Layout) -> Strides | None:
    (_, channels, height, width), (image, channel, row, column) = layout.shape, layout.strides
    if height * width == 1:
        return Strides(image, 1, channels) if channel == 1 or channels == 1 else Strides(image, channel, 1)
    pixel = column if width > 1 else row
    if height > 1 and row != width * pixel:
        return None
    if channels == 1:
        return Strides(image, height * width if pixel == 1 else 1, pixel)
    return Strides(image, channel, pixel) if 1 in (channel, pixel) else None


class Images(NamedTuple):
    height: int
    width: int
    strides: Strides


class Problem:
    """`channels` are summed over and `filters` are made, in each group. If `transposed`, the weight has them in that
    order, and otherwise the other way round.
    """

    def __init__(self, source: Layout, target: Layout, weight: Shape, window: Window, transposed: bool) -> None:
        self.element, self.lanes = source.dtype.element, vector_lanes(source.dtype.element)
        self.images, self.groups, self.transposed = source.shape[0], window.groups, transposed
        self.channels, self.filters = source.shape[1] // self.groups, target.shape[1] // self.groups
        self.taps = weight[2] * weight[3]
        # Each dimension's source size, result size, taps, stride, padding and dilation.
        rows, columns = zip(source.shape[2:], target.shape[2:], weight[2:], *window[:3])
        if rows[0] * columns[0] == rows[1] * columns[1] and (rows[2:5], columns[2:5]) == ((1, 1, 0),) * 2:
            rows, columns = (1, 1, 1, 1, 0, 1), (rows[0] * columns[0], rows[0] * columns[0], 1, 1, 0, 1)
        elif columns[:3] == (1, 1, 1) and not columns[4]:  # one long row suits vectors better than one long column
            rows, columns = columns, rows
        self.size = rows[2], columns[2]
        self.rows, self.columns = (self._sweep(*each) for each in (rows, columns))
        self.source, self.target = (
            Images(rows[side], columns[side], strides_of(layout))  # type: ignore[arg-type]
            for side, layout in enumerate((source, target))
        )
        self.positions = self.images * self.rows.positions * self.columns.positions
        self.phase_count = len(self.rows.phases) * len(self.columns.phases)

    def _sweep(self, sources: int, results: int, taps: int, stride: int, padding: int, dilation: int) -> Sweep:
        if self.transposed and sources == 1:  # any stride will do, and with this one no tap meets padding
            stride = max(results + padding, (taps - 1) * dilation + 1)
        return Sweep.of(results, taps, stride, padding, dilation, self.transposed)

    def phases(self) -> list[tuple[int, int, list[tuple[int, int, int]]]]:
        """Each phase's row and column, and its taps as (number, row, column)."""
        return [
            (y, x, [(high * self.size[1] + low, row, column) for high, row in down for low, column in across])
            for y, down in enumerate(self.rows.phases)
            for x, across in enumerate(self.columns.phases)
        ]

    def vectors(self, count: int) -> int:
        return ceiling(count, self.lanes)

    def whole_vectors(self, count: int) -> int:
        return self.vectors(count) * self.lanes

    @property
    def weight_strides(self) -> tuple[int, int]:
        """From one filter's taps to the next's, and from one channel's."""
        if self.transposed:
            return self.taps, self.filters * self.taps
        return self.channels * self.taps, self.taps


@functools.lru_cache(maxsize=512)
def grid(*axes: tuple[int, int], within: tuple[int, ...] = (0,)) -> Table:
    """The offsets of a grid, given each axis's count and step from the outermost. Each point adds those `within`."""
    offsets = list(within)
    for count, step in reversed(axes):
        offsets = [number * step + offset for number in range(count) for offset in offsets]
    table = Table(offsets)
    table.members.clear()  # plain numbers need not be kept alive, and would take five times the table's room
    return table
