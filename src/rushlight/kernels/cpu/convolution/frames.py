"""Where the pixels that a band of windows reads or writes lie: in their tensor, and staged in scratch memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rushlight.codegen import Field, Record, Table, Value, at_least, at_most, loop, select
from rushlight.kernels.cpu.convolution.bands import Band, Banded
from rushlight.kernels.cpu.convolution.geometry import Images, Problem, Sweep, grid
from rushlight.kernels.cpu.iteration import ceiling
from rushlight.kernels.cpu.tiles import padded


class Cover(NamedTuple):
    """Along one dimension, `n` windows from `p` cover `n * scale + extra` pixels from `p * scale + start`."""

    scale: int
    start: int = 0
    extra: int = 0

    @staticmethod
    def reading(sweep: Sweep) -> Cover:
        return Cover(sweep.step, sweep.start, sweep.reach - sweep.step)

    @staticmethod
    def writing(sweep: Sweep) -> Cover:
        return Cover(len(sweep.phases))

    def times(self, windows: int) -> Cover:
        """For tiles of so many windows."""
        return self._replace(scale=windows * self.scale)

    def pixels(self, windows: int) -> int:
        return windows * self.scale + self.extra


class Frame(Record):
    """Strides are the tensor's and pitches the staged copy's. `in_place`, there is no copy and they are the same."""

    height: Field
    width: Field
    image_stride: Field
    channel_stride: Field
    pixel_stride: Field
    row_scale: Field
    row_start: Field
    row_extra: Field
    column_scale: Field
    column_start: Field
    column_extra: Field
    image_pitch: Field
    channel_pitch: Field
    row_pitch: Field
    pixel_pitch: Field
    in_place: Field
    pads: Field
    whole_rows: Field  # so that the band's part of an image is one run of the tensor
    places: Field  # of a run's pixels, once staged
    # Planes may be split into phases, each of every so many rows and columns.
    row_step: Field
    column_step: Field
    row_phases: Field
    column_phases: Field
    phase_pitch: Field
    ahead: Field

    @classmethod
    def of(cls, work: Banded, images: Images, rows: Cover, columns: Cover) -> Frame:
        """A frame in place. `as_pixels` and `as_planes` make it a staged one, and give it a `size`."""
        frame = cls(height=images.height, width=images.width, in_place=True, places=0, phase_pitch=0, ahead=0, size=0)
        frame.image_stride, frame.channel_stride, frame.pixel_stride = images.strides
        frame.image_pitch, frame.channel_pitch, frame.pixel_pitch = images.strides
        frame.row_pitch = images.width * images.strides.pixel
        frame.pads = any(
            cover.start < 0 or cover.start + cover.pixels(windows) > size
            for cover, windows, size in ((rows, work.rows, images.height), (columns, work.columns, images.width))
        )
        frame.whole_rows = work.column_bands == 1 and columns.start <= 0
        if frame.whole_rows:
            missing = images.width - columns.start - columns.pixels(work.columns)
            columns = columns._replace(extra=columns.extra + max(missing, 0))
        frame.row_scale, frame.row_start, frame.row_extra = rows
        frame.column_scale, frame.column_start, frame.column_extra = columns
        frame.row_step = frame.column_step = frame.row_phases = frame.column_phases = 1
        vars(frame)["box"] = work.band_images, rows.pixels(work.band_rows), columns.pixels(work.band_columns)
        return frame

    @classmethod
    def reading(cls, work: Banded, problem: Problem) -> Frame:
        return cls.of(work, problem.source, Cover.reading(problem.rows), Cover.reading(problem.columns))

    @classmethod
    def writing(cls, work: Banded, problem: Problem) -> Frame:
        return cls.of(work, problem.target, Cover.writing(problem.rows), Cover.writing(problem.columns))

    def as_pixels(self, pitch: int) -> Frame:
        """With the channels innermost. `pitch` is whole vectors, or else all the channels of a tensor that is so."""
        images, rows, columns = self.box
        self.in_place, self.channel_pitch, self.pixel_pitch, self.row_pitch = False, 1, pitch, columns * pitch
        self.image_pitch = rows * self.row_pitch
        vars(self)["size"] = images * self.image_pitch
        if self.channel_stride != 1:
            run = [(rows, self.row_pitch), (self.width, pitch)] if self.whole_rows else [(columns, pitch)]
            self.places = grid(*run)
        return self

    def as_planes(
        self,
        problem: Problem,
        channels: int,
        steps: tuple[int, int],
        phases: tuple[int, int],
        like: Frame | None = None,
    ) -> Frame:
        """With the pixels innermost, as the tensor has them. `like` is a frame whose planes' shape to take."""
        images, rows, columns = self.box
        (self.row_step, self.column_step), (self.row_phases, self.column_phases) = steps, phases
        self.in_place, self.pixel_pitch = False, 1
        self.row_pitch = like.row_pitch if like else ceiling(columns, steps[1])
        self.image_pitch = like.image_pitch if like else ceiling(rows, steps[0]) * self.row_pitch
        self.channel_pitch = padded(images * self.image_pitch, problem.element)
        self.phase_pitch = channels * self.channel_pitch
        self.ahead = self.channel_stride * ceiling(512, rows * columns)
        vars(self)["size"] = phases[0] * phases[1] * self.phase_pitch
        return self

    def offset(self, row: int, column: int) -> int:
        """Of a pixel, from the first one staged."""
        (row, down), (column, across) = divmod(row, self.row_step), divmod(column, self.column_step)
        phase = down * self.column_phases + across
        return phase * self.phase_pitch + row * self.row_pitch + column * self.pixel_pitch

    def corners(self, work: Banded) -> Table:
        """Where each window of a band starts."""
        down, across = self.offset(self.row_scale, 0), self.offset(0, self.column_scale)
        return grid((work.band_images, self.image_pitch), (work.band_rows, down), (work.band_columns, across))


class Box:
    """A band's pixels, inside a kernel. `height` by `width` of them, from `(y, x)`, exist in each image."""

    def __init__(self, frame: Frame, band: Band) -> None:
        self.frame, self.band = frame, band
        self.top = band.top * frame.row_scale + frame.row_start
        self.left = band.left * frame.column_scale + frame.column_start
        self.rows = band.rows * frame.row_scale + frame.row_extra
        self.y, self.x = at_least(self.top, 0), at_least(self.left, 0)
        right = self.left + band.columns * frame.column_scale + frame.column_extra
        self.width = at_least(at_most(right, frame.width) - self.x, 0)
        self.height = select(self.width > 0, at_least(at_most(self.top + self.rows, frame.height) - self.y, 0), 0)

    def start(self, image: Value | int) -> Value:
        """The offset in the tensor of the first pixel that exists."""
        frame = self.frame
        pixel = self.y * frame.width + self.x
        return (self.band.first_image + image) * frame.image_stride + pixel * frame.pixel_stride

    def runs(self) -> Iterator[tuple[Value, Value]]:
        """The first row and the length of each run of pixels that follow one another in the tensor."""
        joined = select(self.frame.whole_rows != 0, self.height, 1)
        for row in loop(0, self.height, joined):
            yield row, joined * self.width
