"""Cutting a convolution into tasks, and laying out a task's scratch memory."""

from __future__ import annotations

from collections.abc import Callable

from rushlight.codegen import Field, Record, Type, Value, at_most, task
from rushlight.kernels.cpu import reduce
from rushlight.kernels.cpu.iteration import ceiling, divide, even_block
from rushlight.kernels.cpu.tiles import LINE_BYTES
from rushlight.kernels.formulas import SUM, Formula, unchanged
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.pool import get_num_threads
from rushlight.runtime.storage import Storage

# What starting a task costs. Estimates count vector multiplications.
_TASK_COST = 2000


class Banded(Record):
    """A band of windows is several whole images, some rows of one image, or a part of one row. So a table of a full
    band's offsets also serves the last, shorter one. Subclasses add what their kernel needs.
    """

    images: Field
    rows: Field
    columns: Field
    band_images: Field
    band_rows: Field
    band_columns: Field
    row_bands: Field
    column_bands: Field
    bands: Field
    channels: Field
    filters: Field
    channel_block: Field
    filter_block: Field
    filter_blocks: Field

    def cut(self, most: int, multiple: int = 1) -> int:
        """Aim at bands of `most` windows, and return how many they have. A row is cut at a `multiple`."""
        self.band_images = even_block(self.images, most // (self.rows * self.columns))
        self.band_rows = even_block(self.rows, most // self.columns)
        self.band_columns = min(self.columns, even_block(self.columns, max(most, multiple), multiple))
        self.row_bands = ceiling(self.rows, self.band_rows)
        self.column_bands = ceiling(self.columns, self.band_columns)
        self.bands = ceiling(self.images, self.band_images) * self.row_bands * self.column_bands
        return self.band_images * self.band_rows * self.band_columns

    def share(self, most: int, groups: int, panel: int, cost: Callable[[int, int], float], multiple: int = 1) -> int:
        """Choose the bands and the blocks of filters that the threads will finish soonest, and return the task count.

        `cost` is that of a task with so many windows and filters. No sum is cut, so the bits do not depend on this.
        """
        threads, panels, choices = get_num_threads(), ceiling(self.filters, panel), []
        total = self.images * self.rows * self.columns
        most = min(most, total)
        for bound in {ceiling(most, parts) for parts in (1, 2, 3, 4, 6, 8, 12, 16, 32)}:
            windows = self.cut(bound, multiple)
            for block in {ceiling(panels, parts) * panel for parts in (1, 2, 4, threads, 2 * threads)}:
                blocks = ceiling(self.filters, block)
                tasks = groups * self.bands * blocks
                full = cost(windows, min(block, self.filters)) + _TASK_COST
                mean = cost(ceiling(total, self.bands), ceiling(self.filters, blocks)) + _TASK_COST
                # Threads never run quite in step, so the last one is left alone with a part of a task.
                time = (ceiling(tasks, threads) - 1) * mean + (1 + 0.15 * (threads > 1)) * full
                choices.append((time, tasks, bound, block))
        _, tasks, bound, self.filter_block = min(choices)
        self.cut(bound, multiple)
        self.filter_blocks = ceiling(self.filters, self.filter_block)
        return tasks

    def own_task(self) -> tuple[Value, Value, Value, Value]:
        """Inside a kernel: this task's group, band, first filter and filter count."""
        rest, block = divide(task(), self.filter_blocks)
        first = block * self.filter_block
        return *divide(rest, self.bands), first, at_most(self.filter_block, self.filters - first)


class Summed(Banded):
    """A task of a weight gradient sums a block of channels by a block of filters over one part of the bands."""

    groups: Field
    channel_blocks: Field
    part_bands: Field

    def divide_sums(self, least: int) -> tuple[int, int]:
        """Return the counts of tasks and of parts. The shape alone decides them, so the bits never vary.

        Each part is a whole gradient to write and add, so it should have `least` windows.
        """
        self.channel_blocks = ceiling(self.channels, self.channel_block)
        self.filter_blocks = ceiling(self.filters, self.filter_block)
        blocks = self.groups * self.channel_blocks * self.filter_blocks
        wanted = max(1, min(ceiling(16, blocks), self.images * self.rows * self.columns // least))
        self.part_bands = ceiling(self.bands, 1 << wanted.bit_length() - 1)
        parts = ceiling(self.bands, self.part_bands)
        return blocks * parts, parts


class Share:
    """What one task of a weight gradient sums, inside a kernel. `number` counts the groups of all the parts."""

    def __init__(self, work: Summed) -> None:
        rest, filter = divide(task(), work.filter_blocks)
        self.number, channel = divide(rest, work.channel_blocks)
        part, self.group = divide(self.number, work.groups)
        self.filter, self.channel = filter * work.filter_block, channel * work.channel_block
        self.filters = at_most(work.filter_block, work.filters - self.filter)
        self.channels = at_most(work.channel_block, work.channels - self.channel)
        self.first_band = part * work.part_bands
        self.last_band = at_most(self.first_band + work.part_bands, work.bands)


class Band:
    """One band, inside a kernel."""

    def __init__(self, work: Banded, number: Value) -> None:
        rest, column = divide(number, work.column_bands)
        image, row = divide(rest, work.row_bands)
        self.first_image = image * work.band_images
        self.top, self.left = row * work.band_rows, column * work.band_columns
        self.images = at_most(work.band_images, work.images - self.first_image)
        self.rows = at_most(work.band_rows, work.rows - self.top)
        self.columns = at_most(work.band_columns, work.columns - self.left)
        self.windows = self.images * self.rows * self.columns


class Regions:
    """Lays a task's scratch memory out. Each region starts on a cache line, and can be used a little past its end."""

    def __init__(self, element: Type) -> None:
        self.element, self.nbytes = element, 0

    def take(self, count: int) -> int:
        start = self.nbytes // self.element.size
        self.nbytes += (ceiling(count * self.element.size, LINE_BYTES) + 5) * LINE_BYTES
        return start


def summing_parts(run: Run, parts: int, gradient: Layout) -> Run:
    """Adapt a weight-gradient run that writes `parts` whole gradients one after another."""
    if parts == 1:
        return run
    stacked, total = gradient.new((parts, gradient.numel)), gradient.new((1, gradient.numel))
    add = reduce.plan(Formula(unchanged, (gradient.dtype.element,)), SUM, [total], [stacked], stacked.shape, [0])

    def summed(out: int, *operands: int) -> int | None:
        buffer = Storage(stacked.nbytes)
        return run(buffer.address, *operands) or add(out, buffer.address)

    return summed
