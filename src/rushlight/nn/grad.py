"""A convolution's gradients with respect to its input and its weight, as functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core import engine
from rushlight.core.modes import enable_grad, is_grad_enabled
from rushlight.core.tensor import Tensor
from rushlight.nn import functional as F

__all__ = ["conv1d_input", "conv1d_weight", "conv2d_input", "conv2d_weight", "conv3d_input", "conv3d_weight"]


def _gradient(name: str, operands: list[Any], wanted: int, grad_output: Tensor, *settings: Any) -> Tensor:
    """The gradient for the operand that is given as a shape. A convolution is linear, so any value will do for it."""
    operands[wanted] = grad_output.new_zeros(operands[wanted], requires_grad=True)
    is_recorded = is_grad_enabled()
    with enable_grad():
        output = getattr(F, name)(*operands, None, *settings)
    return engine.grad(output, operands[wanted], grad_output, create_graph=is_recorded)[0]


def _gradients_of(name: str) -> tuple[Any, Any]:
    def for_input(
        input_size: Sequence[int], weight: Tensor, grad_output: Tensor, stride: Any = 1, padding: Any = 0,
        dilation: Any = 1, groups: int = 1,
    ) -> Tensor:  # fmt: skip
        """The gradient of a convolution's input."""
        return _gradient(name, [input_size, weight], 0, grad_output, stride, padding, dilation, groups)

    def for_weight(
        input: Tensor, weight_size: Sequence[int], grad_output: Tensor, stride: Any = 1, padding: Any = 0,
        dilation: Any = 1, groups: int = 1,
    ) -> Tensor:  # fmt: skip
        """The gradient of a convolution's weight."""
        return _gradient(name, [input, weight_size], 1, grad_output, stride, padding, dilation, groups)

    return for_input, for_weight


conv1d_input, conv1d_weight = _gradients_of("conv1d")
conv2d_input, conv2d_weight = _gradients_of("conv2d")
conv3d_input, conv3d_weight = _gradients_of("conv3d")
