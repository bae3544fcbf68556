"""What floating-point models use to be ready for quantisation, which is itself not supported."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.core.tensor import Tensor
from rushlight.nn.modules.linear import Identity
from rushlight.nn.modules.module import Module
from rushlight.ops.slicing import cat

__all__ = ["FloatFunctional"]


class FloatFunctional(Module):
    """Arithmetic as methods of a module. Results of two tensors pass through `activation_post_process`."""

    def __init__(self) -> None:
        super().__init__()
        self.activation_post_process = Identity()

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        """`x + y`."""
        return self.activation_post_process(x + y)

    def add_scalar(self, x: Tensor, y: float) -> Tensor:
        """`x + y`."""
        return x + y

    def add_relu(self, x: Tensor, y: Tensor) -> Tensor:
        """`relu(x + y)`."""
        return self.activation_post_process((x + y).relu())

    def mul(self, x: Tensor, y: Tensor) -> Tensor:
        """`x * y`."""
        return self.activation_post_process(x * y)

    def mul_scalar(self, x: Tensor, y: float) -> Tensor:
        """`x * y`."""
        return x * y

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        """`x @ y`."""
        return self.activation_post_process(x @ y)

    def cat(self, x: Sequence[Tensor], dim: int = 0) -> Tensor:
        """`cat(x, dim)`."""
        return self.activation_post_process(cat(x, dim))
