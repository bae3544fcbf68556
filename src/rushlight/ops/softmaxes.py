"""Softmax and its logarithm."""

from __future__ import annotations

from typing import Any

from rushlight.core.modes import thread
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.base import operator, repeatable, wrap_dim
from rushlight.ops.packing import computed_dtype, packed
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["log_softmax", "softmax"]


def _softmax_backward_data(grad_output: Tensor, output: Tensor, dim: int, input_dtype: dtypes.dtype) -> Tensor:
    """The gradient of softmax's input, in operators."""
    return ((grad_output - (grad_output * output).sum(dim, keepdim=True)) * output).to(input_dtype)


class SoftmaxBackward(Primitive):
    """`(grad, output, dim=, logarithm=)`, both contiguous."""

    def infer(self, grad: Layout, output: Layout, **_: Any) -> Layout:
        return output

    def lower(self, kernels: Kernels, outputs: Any, grad: Layout, output: Layout, *, dim: int, logarithm: bool) -> Run:
        return kernels.softmax.plan(output, dim, logarithm, backward=True)


class Softmax(Primitive):
    """`(input, dim=)`, with a contiguous input."""

    saved = (-1,)

    def __init__(self, name: str, logarithm: bool) -> None:
        super().__init__(name)
        self.logarithm = logarithm

    def infer(self, input: Layout, *, dim: int) -> Layout:
        if input.numel:
            computed_dtype(input.dtype)
        return input.new(input.shape)

    def lower(self, kernels: Kernels, outputs: Any, input: Layout, *, dim: int) -> Run:
        return kernels.softmax.plan(input, dim, self.logarithm, backward=False)

    def gradient(self, call: Call, grad: Tensor, *, dim: int) -> Gradients:
        (output,) = call.results
        if not thread.records_gradients:
            return (_backward(packed(grad), output, dim=dim, logarithm=self.logarithm),)
        if self.logarithm:
            return (grad - output.exp() * grad.sum(dim, keepdim=True),)
        return (_softmax_backward_data(grad, output, dim, output.dtype),)


_softmax, _log_softmax, _backward = Softmax("softmax", False), Softmax("log_softmax", True), SoftmaxBackward()


@operator
@repeatable
def softmax(input: Tensor, dim: int, dtype: dtypes.dtype | None = None) -> Tensor:
    """`exp(x) / sum(exp(x))` along a dimension, after converting to `dtype` if one is given."""
    return _softmax(packed(input, dtype and dtypes.resolve(dtype)), dim=wrap_dim(dim, input.ndim))


@operator
@repeatable
def log_softmax(input: Tensor, dim: int, dtype: dtypes.dtype | None = None) -> Tensor:
    """The logarithm of `softmax`, which stays accurate where that underflows."""
    return _log_softmax(packed(input, dtype and dtypes.resolve(dtype)), dim=wrap_dim(dim, input.ndim))
