"""The primitives behind resampling: `result[t, c, p] = sum(weights[t, :, p] * source[t, c, indices[t, :, p]])`.

A source is [tables, channels, size, inner], and indices and weights are [tables, taps, outputs]. All are contiguous,
and an index out of range picks zero. The three primitives are each other's gradients, so every order follows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.packing import packed, saved_operands
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


class _Bilinear(Primitive):
    def saves(self, needs: Sequence[bool]) -> list[int]:
        return [2, *[1] * needs[0], *[0] * needs[1]]


class GatherTaps(_Bilinear):
    """`(source, weights, indices)`."""

    def infer(self, source: Layout, weights: Layout, indices: Layout) -> Layout:
        return source.new((*source.shape[:2], indices.shape[2], source.shape[3]))

    def lower(self, kernels: Kernels, outputs: Any, source: Layout, weights: Layout, indices: Layout) -> Run:
        return kernels.taps.plan("gather", source, indices)

    def gradient(self, call: Call, grad: Tensor) -> Gradients:
        (source, weights, indices), grad = saved_operands(call), packed(grad)
        return (
            _scatter(grad, weights, indices, size=call.layouts[0].shape[2]) if call.needs[0] else None,
            _weigh(source, grad, indices) if call.needs[1] else None,
        )


class ScatterTaps(_Bilinear):
    """`(result, weights, indices, size=)`: the source's gradient."""

    def infer(self, result: Layout, weights: Layout, indices: Layout, *, size: int) -> Layout:
        return result.new((*result.shape[:2], size, result.shape[3]))

    def lower(self, kernels: Kernels, outputs: Any, result: Layout, weights: Layout, indices: Layout, size: int) -> Run:
        return kernels.taps.plan("scatter", outputs[0], indices)

    def gradient(self, call: Call, grad: Tensor, *, size: int) -> Gradients:
        (result, weights, indices), grad = saved_operands(call), packed(grad)
        return (
            gather_taps(grad, weights, indices) if call.needs[0] else None,
            _weigh(grad, result, indices) if call.needs[1] else None,
        )


class WeighTaps(_Bilinear):
    """`(source, result, indices)`: the weights' gradient."""

    def infer(self, source: Layout, result: Layout, indices: Layout) -> Layout:
        if source.shape[3] != 1:
            raise NotImplementedError("weights that several elements of a channel share have no gradient")
        return source.new(indices.shape)

    def lower(self, kernels: Kernels, outputs: Any, source: Layout, result: Layout, indices: Layout) -> Run:
        return kernels.taps.plan("weigh", source, indices)

    def gradient(self, call: Call, grad: Tensor) -> Gradients:
        (source, result, indices), grad = saved_operands(call), packed(grad)
        return (
            _scatter(result, grad, indices, size=call.layouts[0].shape[2]) if call.needs[0] else None,
            gather_taps(source, grad, indices) if call.needs[1] else None,
        )


gather_taps, _scatter, _weigh = GatherTaps(), ScatterTaps(), WeighTaps()


def index_dtype(*sizes: int) -> dtypes.dtype:
    """The dtype for indices into a plane of these sizes. Narrow ones are quicker to gather by."""
    return dtypes.int32 if math.prod(sizes) < 1 << 31 else dtypes.int64
