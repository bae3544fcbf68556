"""The Adam that takes only sparse gradients."""

from __future__ import annotations

from rushlight.core.tensor import Tensor
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer


class SparseAdam(RuleOptimizer):
    """Adam for sparse gradients. rushlight's gradients are all dense, so a step with any gradient raises."""

    def __init__(
        self, params: ParamsT, lr: Rate = 1e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, lr=lr, betas=betas, eps=eps, maximize=maximize)

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        if parameters:
            raise RuntimeError("SparseAdam does not support dense gradients, please consider Adam instead")
