"""The primitives behind the norms.

Each takes `(input, weight, bias, eps)`, packed, with the parameters in the dtype that the input is computed in. It
gives the output, and the mean and biased variance that it used.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from rushlight.core.modes import thread
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels, column_norm
from rushlight.ops.packing import computed_dtype, packed_as, saved_operands
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, Shape


class Geometry(NamedTuple):
    """A shape for the input in which statistics are taken over `dims`, and the parameters' shape beside that one."""

    shape: Shape
    dims: Shape
    parameters: Shape


class NormBackward(Primitive):
    """`(grad, input, weight, mean, variance, eps, learns=, ...)`: the gradients of the input, weight and bias."""

    def __init__(self, forward: Norm) -> None:
        super().__init__(f"{forward.name}_backward")
        self.forward, self.one_format = forward, forward.one_format

    def infer(self, grad: Layout, input: Layout, *_: Any, learns: Shape | None, **attributes: Any) -> Any:
        parameter = None if learns is None else input.new(learns, computed_dtype(input.dtype))
        return self.forward.output_layout(input), parameter, parameter

    def lower(
        self, kernels: Kernels, outputs: Any, grad: Layout, input: Layout, weight: Any, *_: Any, **rest: Any
    ) -> Run:
        return self.forward.lower_backward(kernels, input, weight is not None, **rest)


class Norm(Primitive):
    """What the norms share. A subclass gives the `geometry`, and lowers both directions."""

    saved = (0, 1, -2, -1)
    geometry: Any
    lower_backward: Any

    def __init__(self, name: str, centred: bool = True) -> None:
        super().__init__(name)
        self.centred, self.backward = centred, NormBackward(self)

    def output_layout(self, input: Layout) -> Layout:
        return input.new(input.shape) if input.contiguous else input.like()

    def parameter_shape(self, input: Layout, **attributes: Any) -> Shape:
        return input.shape[1:2]

    def learned_shape(self, call: Call, **attributes: Any) -> Shape | None:
        """The shape of the parameters' gradients, or None if the backward kernel is to leave them out."""
        return call.layouts[0].shape[1:2]

    def infer(self, input: Layout, weight: Any, bias: Any, eps: Any, *given: Any, **attributes: Any) -> Any:
        (shape, dims, _), wanted = self.geometry(input, **attributes), self.parameter_shape(input, **attributes)
        for name, layout in zip(("weight", "bias", "running_mean", "running_var"), (weight, bias, *given)):
            if layout is not None and layout.shape != wanted:
                raise RuntimeError(
                    f"Expected {name} to be of shape {list(wanted)} for an input of shape {list(input.shape)}, but "
                    f"got {name} of shape {list(layout.shape)}"
                )
        statistic = input.new([size for dim, size in enumerate(shape) if dim not in dims], computed_dtype(input.dtype))
        return self.output_layout(input), statistic, statistic

    def gradient(self, call: Call, grad: Tensor, **attributes: Any) -> Gradients:
        (input, weight, _, eps, *_), (_, mean, variance) = saved_operands(call), call.results
        if thread.records_gradients:
            return self._composed_gradient(call, grad, attributes)
        grad, learns = packed_as(grad, call.layouts[0]), self.learned_shape(call, **attributes)
        gradients = self.backward(grad, input, weight, mean, variance, eps, learns=learns, **attributes)
        return [gradient if need else None for gradient, need in zip(gradients, call.needs)]

    def _composed_gradient(self, call: Call, grad: Tensor, attributes: dict[str, Any]) -> Gradients:
        (input, weight, _, eps, *_), (_, mean, variance) = call.operands, call.results
        shape, dims, parameters = self.geometry(input._layout, **attributes)
        values, grad = (each.reshape(shape).to(mean.dtype) for each in (input, grad))
        measures = attributes.get("measures", True)
        if measures:
            values = values - values.mean(dims, keepdim=True) if self.centred else values
            variance = (values * values).mean(dims, keepdim=True)
        else:
            values, variance = values - mean.view(parameters), variance.view(parameters)
        inverse = (variance + eps).rsqrt()
        normal, upstream = values * inverse, grad if weight is None else grad * weight.view(parameters)
        if measures:
            projection = normal * (upstream * normal).mean(dims, keepdim=True)
            upstream = (upstream - upstream.mean(dims, keepdim=True) if self.centred else upstream) - projection
        learned = [
            terms.sum_to_size(parameters).reshape(layout.shape) if need else None
            for terms, layout, need in zip((grad * normal, grad), call.layouts[1:], call.needs[1:])
        ]
        return [(upstream * inverse).reshape(input.shape), *learned]


class LayerNorm(Norm):
    """Normalises over the last dimensions, whose shape is `over`."""

    def geometry(self, input: Layout, *, over: Shape) -> Geometry:
        if not over or input.shape[-len(over) :] != over:
            raise RuntimeError(
                f"Given normalized_shape={list(over)}, expected it not to be empty and an input of shape "
                f"[*, {str(list(over))[1:]}, but got input of size {list(input.shape)}"
            )
        return Geometry((math.prod(input.shape[: -len(over)]), math.prod(over)), (1,), (math.prod(over),))

    def parameter_shape(self, input: Layout, **attributes: Any) -> Shape:
        return attributes["over"]

    def learned_shape(self, call: Call, **attributes: Any) -> Shape | None:
        return attributes["over"] if call.needs[1] or call.needs[2] else None

    def lower(
        self, kernels: Kernels, outputs: Any, input: Layout, weight: Any, bias: Any, eps: Any, over: Shape
    ) -> Run:
        matrix = input.new(self.geometry(input, over=over).shape)
        return kernels.layer_norm.plan(
            matrix, centred=self.centred, weighted=weight is not None, biased=bias is not None
        )

    def lower_backward(self, kernels: Kernels, input: Layout, weighted: bool, *, learns: Any, over: Shape) -> Run:
        matrix = input.new(self.geometry(input, over=over).shape)
        return kernels.layer_norm.plan_backward(matrix, learns is not None, centred=self.centred, weighted=weighted)


def _planes(input: Layout) -> Layout:
    return input.new((*input.shape[:2], math.prod(input.shape[2:])))


def _pixels(input: Layout) -> Layout:
    return input.new((input.shape[0], math.prod(input.shape[2:]), input.shape[1]))


def _columns(input: Layout) -> Layout | None:
    """The input as a matrix with a column for each channel, if that is how it lies."""
    if not input.numel or (input.contiguous and math.prod(input.shape[2:]) > 1):
        return None
    return input.new((input.numel // input.shape[1], input.shape[1]))


class BatchNorm(Norm):
    """Takes a mean and a variance as well, which are None if it `measures` them. The input may be channels-last."""

    one_format = True

    def geometry(self, input: Layout, *, measures: bool) -> Geometry:
        return Geometry(_planes(input).shape, (0, 2), (input.shape[1], 1))

    def lower(self, kernels: Kernels, outputs: Any, input: Layout, *operands: Any, measures: bool) -> Run:
        if matrix := _columns(input):
            return column_norm.plan(matrix, operands[0] is not None, operands[1] is not None, measures)
        return kernels.channel_norm.plan(_planes(input), None, measures)

    def lower_backward(self, kernels: Kernels, input: Layout, weighted: bool, *, learns: Any, measures: bool) -> Run:
        if matrix := _columns(input):
            return column_norm.plan_backward(matrix, weighted, measures)
        return kernels.channel_norm.plan_backward(_planes(input), None, weighted, measures)


class GroupNorm(Norm):
    """Normalises each of a sample's `groups` of channels. The input may be channels-last."""

    one_format = True

    def geometry(self, input: Layout, *, groups: int) -> Geometry:
        if groups <= 0 or input.shape[1] % groups:
            raise RuntimeError(
                "Expected number of channels in input to be divisible by a positive num_groups, but got input of "
                f"shape {list(input.shape)} and num_groups={groups}"
            )
        batch, channels, area = _planes(input).shape
        return Geometry((batch, groups, channels // groups, area), (2, 3), (groups, channels // groups, 1))

    def lower(
        self, kernels: Kernels, outputs: Any, input: Layout, weight: Any, bias: Any, eps: Any, groups: int
    ) -> Run:
        if not input.contiguous:
            return column_norm.plan_grouped(_pixels(input), groups, weight is not None, bias is not None)
        run = kernels.channel_norm.plan(_planes(input), groups, measures=True)
        return lambda *arguments: run(*arguments, None, None)

    def lower_backward(self, kernels: Kernels, input: Layout, weighted: bool, *, learns: Any, groups: int) -> Run:
        if not input.contiguous:
            return column_norm.plan_grouped_backward(_pixels(input), groups, weighted)
        return kernels.channel_norm.plan_backward(_planes(input), groups, weighted, measures=True)


layer_norm, rms_norm = LayerNorm("native_layer_norm"), LayerNorm("rms_norm", centred=False)
batch_norm, group_norm = BatchNorm("native_batch_norm"), GroupNorm("native_group_norm")
