"""Sliding windows over a tensor, and adding such windows back together."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from operator import index
from typing import Any, NamedTuple

from rushlight.codegen import Value
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.core.views import View
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Formula
from rushlight.ops.base import method, wrap_dim
from rushlight.ops.conversion import convert
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__: list[str] = []


class Window(NamedTuple):
    """Along `dim`, `size` positions `dilation` apart, which move on by `step`."""

    dim: int
    size: int
    step: int
    dilation: int = 1

    def fitting(self, length: int) -> int:
        """How many windows fit."""
        return (length - self.dilation * (self.size - 1) - 1) // self.step + 1


def _windowed(source: Layout, windows: Sequence[Window]) -> Layout:
    shape, strides = list(source.shape), list(source.strides)
    for window in windows:
        length, stride = shape[window.dim], strides[window.dim]
        if window.size < 0 or min(window.step, window.dilation) <= 0 or window.fitting(length) < 1:
            raise RuntimeError(
                f"windows of size {window.size} and step {window.step} do not fit a dimension of size {length}"
            )
        shape[window.dim], strides[window.dim] = window.fitting(length), stride * window.step
        shape.append(window.size)
        strides.append(stride * window.dilation)
    return source.viewed(shape, strides)


class Unfold(View):
    """Each window's dimension counts the windows, and a new last one runs along them."""

    def infer(self, source: Layout, *, windows: tuple[Window, ...]) -> tuple[Layout, int]:
        return _windowed(source, windows), 0

    def gradient(self, call: Call, grad: Tensor, *, windows: tuple[Window, ...]) -> Gradients:
        return (overlap_add(grad, layout=call.layouts[0].like(grad.dtype), windows=windows),)


def _sum(total: Value, value: Value) -> Value:
    return total + value


class OverlapAdd(Primitive):
    """The adjoint of `Unfold`: a tensor of the given layout, in which each element sums the windows that cover it."""

    name = "fold"

    def infer(self, values: Layout, *, layout: Layout, windows: tuple[Window, ...]) -> Layout:
        if _windowed(layout, windows).shape != values.shape or layout.dtype is not values.dtype:
            raise RuntimeError(f"windows of shape {list(values.shape)} do not come from shape {list(layout.shape)}")
        return layout

    def lower(self, kernels: Kernels, outputs: Any, values: Layout, *, layout: Layout, windows: Any) -> Run:
        target, clear = _windowed(layout, windows), convert.lower(kernels, outputs, int, layout=layout)
        formula, unit = Formula(_sum, (layout.dtype.element.computed,) * 2), layout.dtype.itemsize

        @functools.cache
        def plan(*widths: int) -> Run:
            into, piece = (each.viewed(each.shape[: layout.ndim] + widths, each.strides) for each in (target, values))
            return kernels.pointwise.plan(formula, [into], [into, piece])

        # A pass takes as much of every window as it can without two of them meeting.
        widths, passes = [max(1, each.step // each.dilation) for each in windows], list[Any]()
        for starts in itertools.product(*[range(0, each.size, width) for each, width in zip(windows, widths)]):
            shifts = [sum(map(int.__mul__, starts, each.strides[layout.ndim :])) * unit for each in (target, values)]
            passes.append((plan(*[min(w, each.size - s) for each, w, s in zip(windows, widths, starts)]), *shifts))

        def run(output: int, source: int) -> None:
            clear(output, 0)
            for add, place, start in passes:
                add(output + place, output + place, source + start)

        return run

    def gradient(self, call: Call, grad: Tensor, *, layout: Layout, windows: tuple[Window, ...]) -> Gradients:
        return (slide(grad, windows=windows),)


slide, overlap_add = Unfold(), OverlapAdd()


@method
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of the windows of `size` positions, `step` apart, along a dimension. They run along a new last one."""
    windows = (Window(wrap_dim(dimension, input.ndim), index(size), index(step)),)
    return slide(input, windows=windows) if input.ndim else slide(input.view(1), windows=windows)[0]
