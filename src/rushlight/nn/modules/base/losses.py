"""The base classes of the losses."""

from __future__ import annotations

from rushlight.core.tensor import Tensor
from rushlight.nn._reduction import legacy_get_string
from rushlight.nn.modules.module import Module


class _Loss(Module):
    def __init__(self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = (
            reduction if size_average is None and reduce is None else legacy_get_string(size_average, reduce)
        )


class _WeightedLoss(_Loss):
    weight: Tensor | None

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)
