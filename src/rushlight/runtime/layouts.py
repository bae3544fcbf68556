"""Shapes and strides."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from rushlight.runtime import devices, dtypes, plans
from rushlight.runtime.allocator import LargeBin, SmallBin, bin_for

Shape: TypeAlias = tuple[int, ...]


class NotStridedError(NotImplementedError):
    """The strides or the memory of a sparse tensor were asked for. Catching this costs dense tensors nothing."""

    def redirect(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of the public operator that was interrupted, by its sparse form. It raises if there is none."""
        raise self


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple of integers."""

    __slots__ = ()

    def __new__(cls, sizes: Iterable[int] = ()) -> Size:
        return tuple.__new__(cls, map(operator.index, sizes))

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"

    def __getitem__(self, where: Any) -> Any:
        found = tuple.__getitem__(self, where)
        return tuple.__new__(Size, found) if where.__class__ is slice else found

    def __add__(self, other: Any) -> Any:
        return Size((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        if not isinstance(other, tuple):
            return NotImplemented
        return Size((*other, *self)) if all(isinstance(size, int) for size in other) else (*other, *self)

    def __mul__(self, count: Any) -> Size:
        return Size(tuple(self) * count)

    __rmul__ = __mul__

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)


_known: dict[Any, Layout] = {}


class Layout:
    """All that a plan needs to know of a tensor: shape, strides (in elements), dtype and device.

    Equal layouts are nearly always one object, so tables of plans hash them by identity. Since the table that
    ensures it is bounded, `is` may speed a comparison up but never replaces it.
    """

    __slots__ = ("bin", "contiguous", "dense", "device", "dtype", "nbytes", "ndim", "numel", "shape", "size", "strides")
    shape: Shape
    size: Size
    strides: Shape
    dtype: dtypes.dtype
    device: devices.device
    ndim: int
    numel: int
    nbytes: int  # from the first element to the end of the last
    bin: SmallBin | LargeBin | None  # of the pool that has host memory of that size
    contiguous: bool
    dense: bool  # contiguous in some order of its dimensions

    def __new__(cls, shape: Shape, strides: Shape | None, dtype: dtypes.dtype, device: devices.device) -> Layout:
        """`strides` of None means contiguous."""
        key = (shape, strides, dtype, device.type, device.index)
        return _known.get(key) or plans.remember(_known, key, cls._build(shape, strides, dtype, device))

    @classmethod
    def _build(cls, shape: Shape, strides: Shape | None, dtype: dtypes.dtype, device: devices.device) -> Layout:
        size = Size(shape)
        if any(length < 0 for length in size):
            raise RuntimeError(f"cannot make a tensor with a negative dimension: {list(size)}")
        if strides is None:
            return cls(tuple(size), dense_strides(size, range(len(size))), dtype, device)
        if len(strides) != len(size) or any(stride < 0 for stride in strides):
            raise RuntimeError(f"shape {list(size)} needs {len(size)} strides, none negative, but got {list(strides)}")
        self = object.__new__(cls)
        self.shape, self.size, self.strides = tuple(size), size, tuple(map(operator.index, strides))
        self.dtype, self.device, self.ndim, self.numel = dtype, device, len(size), math.prod(size)
        last = sum((length - 1) * stride for length, stride in zip(size, self.strides))
        self.nbytes = (last + 1) * dtype.itemsize if self.numel else 0
        if max(self.numel, self.nbytes, *size, *self.strides) >= 1 << 63:
            raise RuntimeError(f"the size of a tensor of shape {list(size)} overflows 64 bits")
        self.bin = bin_for(self.nbytes) if device is devices.cpu else None
        self.contiguous = self.follows(range(self.ndim))
        self.dense = self.contiguous or self.follows(self.order())
        return self

    def __repr__(self) -> str:
        return f"Layout({self.shape}, {self.strides}, {self.dtype}, {self.device})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.shape, self.strides, self.dtype, self.device)

    def follows(self, order: Iterable[int]) -> bool:
        """Whether the elements are packed with the dimensions in this order, outermost first."""
        expected = dense_strides(self.shape, order)
        return not self.numel or all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, expected))

    def order(self) -> list[int]:
        """The dimensions, outermost in memory first."""
        return memory_order(self.shape, [self.strides])

    @property
    def repeats(self) -> bool:
        """Whether several elements are plainly one memory location, as after `expand`."""
        return self.numel > 0 and any(length > 1 and not stride for length, stride in zip(self.shape, self.strides))

    @property
    def prefers_channels_last(self) -> bool:
        """Whether convolution, pooling and their kin should give this input a channels-last result."""
        if self.ndim not in (4, 5) or not self.numel or not self.strides[1]:
            return False
        reach = 0
        for dim in reversed(channels_last_order(self.ndim)):
            # An image of one channel and one pixel fits either format, and counts as contiguous.
            if self.strides[dim] < reach or (dim == 0 and reach == self.strides[1]):
                return False
            reach = self.strides[dim] * self.shape[dim]
        return True

    def new(
        self, shape: Sequence[int], dtype: dtypes.dtype | None = None, order: Iterable[int] | None = None
    ) -> Layout:
        """A packed layout on the same device: contiguous unless an `order` is given."""
        strides = None if order is None else dense_strides(shape, order)
        return Layout(tuple(shape), strides, dtype or self.dtype, self.device)

    def like(self, dtype: dtypes.dtype | None = None, device: devices.device | None = None) -> Layout:
        """A packed layout of the same shape, with the dimensions in the same order."""
        strides = self.strides if self.dense else dense_strides(self.shape, self.order())
        return Layout(self.shape, strides, dtype or self.dtype, device or self.device)

    def image_like(self, shape: Sequence[int], dtype: dtypes.dtype | None = None) -> Layout:
        """A packed layout for a batch of images that is channels-last if this one is."""
        return self.new(shape, dtype, channels_last_order(self.ndim) if self.prefers_channels_last else None)

    def viewed(self, shape: Sequence[int], strides: Sequence[int]) -> Layout:
        return Layout(tuple(shape), tuple(strides), self.dtype, self.device)

    def strides_for(self, shape: Sequence[int]) -> Shape:
        """The strides that broadcast this layout to `shape`."""
        own = [0 if length == 1 else stride for length, stride in zip(self.shape, self.strides)]
        return (0,) * (len(shape) - self.ndim) + tuple(own)


def _restore(shape: Shape, strides: Shape, dtype: dtypes.dtype, device: devices.device) -> Layout:
    return Layout(shape, strides, dtype, devices.resolve(device))


def dense_strides(shape: Sequence[int], order: Iterable[int]) -> Shape:
    strides, step = [0] * len(shape), 1
    for dim in reversed(list(order)):
        strides[dim] = step
        step *= max(shape[dim], 1)
    return tuple(strides)


def channels_last_order(ndim: int) -> list[int]:
    return [0, *range(2, ndim), 1]


def memory_order(shape: Sequence[int], operands: Sequence[Sequence[int]]) -> list[int]:
    """The dimensions, outermost first, as the operands' strides order them.

    The first operand that tells two dimensions apart decides. A stride of zero says nothing.
    """

    def outside(first: int, second: int) -> bool | None:
        for strides in operands:
            if strides[first] and strides[second]:
                if strides[first] != strides[second]:
                    return strides[first] > strides[second]
                if shape[first] > shape[second]:
                    return True
        return None

    inward = list(reversed(range(len(shape))))
    for moving in range(1, len(shape)):
        for place in reversed(range(moving)):
            verdict = outside(inward[place], inward[moving])
            if verdict:
                inward[place], inward[moving], moving = inward[moving], inward[place], place
            elif verdict is not None:
                break
    return inward[::-1]


class Axis(NamedTuple):
    """One loop: its length, and the step of each operand."""

    size: int
    strides: tuple[int, ...]


def collapse(shape: Sequence[int], strides: Sequence[Sequence[int]], order: Iterable[int]) -> list[Axis]:
    """The fewest loops, innermost first, that visit the dimensions in `order` (outermost first)."""
    axes: list[Axis] = []
    for dim in reversed(list(order)):
        steps = tuple(each[dim] for each in strides)
        if axes and steps == tuple(step * axes[-1].size for step in axes[-1].strides):
            axes[-1] = Axis(axes[-1].size * shape[dim], axes[-1].strides)
        elif shape[dim] != 1:
            axes.append(Axis(shape[dim], steps))
    return axes or [Axis(1, (0,) * len(strides))]


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, length in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = length
            elif length not in (1, result[dim]):
                raise RuntimeError(
                    f"The size of tensor a ({result[dim]}) must match the size of tensor b ({length}) at non-singleton "
                    f"dimension {dim}: shapes {' and '.join(str(list(each)) for each in shapes)} do not broadcast"
                )
    return tuple(result)


def view_strides(layout: Layout, shape: Shape) -> Shape | None:
    """The strides that give the same elements another shape, or None if that takes a copy."""
    if not layout.numel or not layout.ndim:
        return layout.strides if shape == layout.shape else dense_strides(shape, range(len(shape)))
    # Runs of dimensions that step evenly through memory, innermost first, as [length, stride].
    runs = [[1, layout.strides[-1]]]
    for length, stride in zip(reversed(layout.shape), reversed(layout.strides)):
        if length == 1 or stride == runs[-1][0] * runs[-1][1]:
            runs[-1][0] *= length
        else:
            runs.append([length, stride])
    strides: list[int] = []
    pending = list(shape)
    for length, stride in runs:
        covered = 1
        while pending and (covered < length or pending[-1] == 1):
            strides.append(covered * stride)
            covered *= pending.pop()
        if covered != length:
            return None
    return tuple(reversed(strides))
