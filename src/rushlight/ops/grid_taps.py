"""The table of pixels and weights with which `gather_taps` samples an image at given points."""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight.codegen import Value, int64, select
from rushlight.codegen.maths import floor, polynomial, rint
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Formula
from rushlight.ops.taps import index_dtype
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, Shape

# The weight of each of a dimension's taps, as a polynomial in the position's fraction with the constant term first.
WEIGHTS: dict[str, list[list[float]]] = {
    "nearest": [[1]],
    "bilinear": [[1, -1], [0, 1]],
    "bicubic": [[0, -0.75, 1.5, -0.75], [1, 0, -2.25, 1.25], [0, 0.75, 1.5, -1.25], [0, 0, -0.75, 0.75]],
}


class Sampling(NamedTuple):
    """`orders` says how often the weights are differentiated by each coordinate."""

    mode: str
    padding_mode: str
    aligns: bool
    orders: Shape


def _padded(position: Value, size: Value, sampling: Sampling) -> tuple[Value, Value]:
    """Where the padding takes a position's value from, and the slope of that."""
    slope = position.like(1)
    if sampling.padding_mode == "zeros":
        return position, slope
    if sampling.padding_mode == "reflection":
        low, span = (0, size - 1) if sampling.aligns else (-0.5, size)
        distance = abs(position - low)
        folded = distance - floor(distance / (2 * span)) * (2 * span)
        slope = select((position < low) == (folded < span), -slope, slope)
        position = select(folded < span, folded, 2 * span - folded) + low
    inside = (position > 0) & (position < size - 1)
    return select(inside, position, select(position > 0, size - 1, 0)), select(inside, slope, 0)


def _along(coordinate: Value, size: Value, tap: Value, order: int, sampling: Sampling) -> tuple[Value, Value]:
    """A tap's pixel and weight in one dimension."""
    slope = (size - 1) * 0.5 if sampling.aligns else size * 0.5
    position = (coordinate + 1) * slope - (0 if sampling.aligns else 0.5)
    if sampling.mode != "bicubic":
        position, direction = _padded(position, size, sampling)
        slope = slope * direction
    base, weight = rint(position) if sampling.mode == "nearest" else floor(position), position.like(0)
    for number, coefficients in enumerate(WEIGHTS[sampling.mode]):
        for _ in range(order):
            coefficients = [power * each for power, each in enumerate(coefficients)][1:]
        weight = select(tap == number, polynomial(position - base, coefficients or [0]), weight)
    for _ in range(order):
        weight = weight * slope
    pixel = base + tap.to(base.type)
    return _padded(pixel - 1, size, sampling)[0] if sampling.mode == "bicubic" else pixel, weight


def _entry(tap: Value, *operands: Value, sampling: Sampling) -> tuple[Value, Value]:
    """A tap's weight and index, from each dimension's coordinate and then its size, the innermost first."""
    dims, bits = len(sampling.orders), len(WEIGHTS[sampling.mode]).bit_length() - 1
    weight, index, inside = operands[0].like(1), tap.like(0), tap == tap
    for dim in reversed(range(dims)):
        coordinate, size, own_tap = operands[dim], operands[dims + dim], tap >> dim * bits & (1 << bits) - 1
        pixel, factor = _along(coordinate, size.to(coordinate.type), own_tap, sampling.orders[dim], sampling)
        inside = inside & (pixel >= 0) & (pixel < size.to(pixel.type))
        weight, index = weight * factor, index * size + select(inside, pixel, 0).to(int64)
    return weight, select(inside, index, -1)


class GridTaps(Primitive):
    """`(taps, *coordinates, sizes=, sampling=)` gives weights and indices [batch, taps, points].

    `taps` is a column of their numbers. Coordinates are [batch, 1, points]; they and `sizes` start with the width.
    """

    def infer(self, taps: Layout, first: Layout, *others: Layout, sizes: Shape, sampling: Sampling) -> Any:
        shape = (first.shape[0], taps.numel, first.shape[2])
        return first.new(shape), first.new(shape, index_dtype(*sizes))

    def lower(self, kernels: Kernels, outputs: Any, *operands: Layout, sizes: Shape, sampling: Sampling) -> Run:
        types = (int64, *[outputs[0].dtype.element] * len(sizes), *[int64] * len(sizes))
        formula = Formula(_entry, types, (("sampling", sampling),))
        run = kernels.pointwise.plan(formula, outputs, [*operands, *[int] * len(sizes)])
        return lambda *arguments: run(*arguments, *sizes)

    def saves(self, needs: Any) -> range:
        return range(len(needs))

    def gradient(self, call: Call, grad: Tensor, *, sizes: Shape, sampling: Sampling) -> Gradients:
        gradients: list[Tensor | None] = [None]
        for dim in range(len(sizes)):
            orders = tuple(order + (own == dim) for own, order in enumerate(sampling.orders))
            slopes = self(*call.operands, sizes=sizes, sampling=sampling._replace(orders=orders))[0]
            gradients.append((grad * slopes).sum(1, keepdim=True))
        return gradients


grid_taps = GridTaps()
