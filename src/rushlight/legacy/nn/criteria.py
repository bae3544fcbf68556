"""Lua Torch's losses. With `sizeAverage` each is a mean, and otherwise a sum."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.legacy.nn.adapter import gradients, tracked
from rushlight.legacy.nn.module import Stateful, Table, mapped
from rushlight.nn import functional as F

__all__ = [
    "AbsCriterion", "BCECriterion", "ClassNLLCriterion", "CosineEmbeddingCriterion", "Criterion",
    "CrossEntropyCriterion", "DistKLDivCriterion", "HingeEmbeddingCriterion", "MSECriterion", "MarginCriterion",
    "MarginRankingCriterion", "SmoothL1Criterion", "SoftMarginCriterion",
]  # fmt: skip


class Criterion(Stateful):
    """A loss. A hand-written subclass defines `updateOutput` and `updateGradInput`."""

    def __init__(self, sizeAverage: bool = True) -> None:
        super().__init__()
        self.sizeAverage = sizeAverage

    def _reduction(self) -> str:
        return "mean" if self.sizeAverage else "sum"

    def _loss(self, input: Table, target: Any) -> Tensor:
        raise NotImplementedError(f"{self!r} does not define updateOutput and updateGradInput")

    def updateOutput(self, input: Table, target: Any) -> float:
        """Compute the loss as the number `output`, and return it."""
        self.output = self._loss(input, target).item()
        return self.output

    def updateGradInput(self, input: Table, target: Any) -> Table:
        """Compute the loss's gradient as `gradInput`, and return it."""
        source = mapped(tracked, input)
        with rushlight.enable_grad():
            loss = self._loss(source, target)
        self.gradInput = gradients(loss, rushlight.ones_like(loss), source)
        return self.gradInput

    def forward(self, input: Table, target: Any) -> float:
        """`updateOutput`."""
        return self.updateOutput(input, target)

    def backward(self, input: Table, target: Any) -> Table:
        """`updateGradInput`."""
        return self.updateGradInput(input, target)


def _classes(scores: Tensor, target: Any) -> Tensor:
    """Programs of that time kept classes in floats too."""
    shape = scores.shape[:1] + scores.shape[2:] if scores.ndim > 1 else ()
    return rushlight.as_tensor(target, device=scores.device).long().reshape(shape)


class MSECriterion(Criterion):
    """The squared difference."""

    def _loss(self, input: Tensor, target: Any) -> Tensor:
        return F.mse_loss(input, target.reshape(input.shape), reduction=self._reduction())


class AbsCriterion(Criterion):
    """The absolute difference."""

    def _loss(self, input: Tensor, target: Any) -> Tensor:
        return F.l1_loss(input, target.reshape(input.shape), reduction=self._reduction())


class SmoothL1Criterion(Criterion):
    """Half the squared difference up to 1, and linear beyond."""

    def _loss(self, input: Tensor, target: Any) -> Tensor:
        return F.smooth_l1_loss(input, target.reshape(input.shape), reduction=self._reduction())


class SoftMarginCriterion(Criterion):
    """`log(1 + exp(-target * input))`."""

    def _loss(self, input: Tensor, target: Any) -> Tensor:
        return F.soft_margin_loss(input, target.reshape(input.shape), reduction=self._reduction())


class DistKLDivCriterion(Criterion):
    """The divergence of log-probabilities from the target's probabilities."""

    def _loss(self, input: Tensor, target: Any) -> Tensor:
        return getattr(F.kl_div(input, target, reduction="none"), self._reduction())()


class BCECriterion(Criterion):
    """The binary cross entropy of probabilities."""

    def __init__(self, weights: Tensor | None = None, sizeAverage: bool = True) -> None:
        super().__init__(sizeAverage)
        self.weights = weights

    def _loss(self, input: Tensor, target: Any) -> Tensor:
        return F.binary_cross_entropy(input, target.reshape(input.shape), self.weights, reduction=self._reduction())


class ClassNLLCriterion(Criterion):
    """Minus the target class's log-probability."""

    def __init__(self, weights: Tensor | None = None, sizeAverage: bool = True) -> None:
        super().__init__(sizeAverage)
        self.weights = weights

    def _loss(self, input: Tensor, target: Any) -> Tensor:
        return F.nll_loss(input, _classes(input, target), self.weights, reduction=self._reduction())


class CrossEntropyCriterion(Criterion):
    """`LogSoftMax` and `ClassNLLCriterion` in one."""

    def __init__(self, weights: Tensor | None = None, sizeAverage: bool = True) -> None:
        super().__init__(sizeAverage)
        self.weights = weights

    def _loss(self, input: Tensor, target: Any) -> Tensor:
        return F.cross_entropy(input, _classes(input, target), self.weights, reduction=self._reduction())


class MarginCriterion(Criterion):
    """`max(0, margin - target * input)`."""

    def __init__(self, margin: float = 1, sizeAverage: bool = True) -> None:
        super().__init__(sizeAverage)
        self.margin = margin

    def _loss(self, input: Tensor, target: Any) -> Tensor:
        return getattr((self.margin - input * target.reshape(input.shape)).relu(), self._reduction())()


class HingeEmbeddingCriterion(Criterion):
    """`input` where the target is 1, and `max(0, margin - input)` where it is -1."""

    def __init__(self, margin: float = 1, sizeAverage: bool = True) -> None:
        super().__init__(sizeAverage)
        self.margin = margin

    def _loss(self, input: Tensor, target: Any) -> Tensor:
        return F.hinge_embedding_loss(input, target.reshape(input.shape), self.margin, reduction=self._reduction())


class MarginRankingCriterion(Criterion):
    """`max(0, margin - target * (first - second))`, of a list of two."""

    def __init__(self, margin: float = 0, sizeAverage: bool = True) -> None:
        super().__init__(sizeAverage)
        self.margin = margin

    def _loss(self, input: list[Tensor], target: Any) -> Tensor:
        return F.margin_ranking_loss(input[0], input[1], target, self.margin, reduction=self._reduction())


class CosineEmbeddingCriterion(Criterion):
    """Draws a list's two batches together where the target is 1, and apart where it is -1."""

    def __init__(self, margin: float = 0, sizeAverage: bool = True) -> None:
        super().__init__(sizeAverage)
        self.margin = margin

    def _loss(self, input: list[Tensor], target: Any) -> Tensor:
        return F.cosine_embedding_loss(input[0], input[1], target, self.margin, reduction=self._reduction())
