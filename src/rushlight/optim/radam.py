"""Rectified Adam (Liu et al., 2020)."""

from __future__ import annotations

import math

from rushlight.codegen import Value, maths
from rushlight.core.tensor import Tensor
from rushlight.optim.formulas import Values, blend, blend_square, rule, slope
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer, count_step, split_decay


@rule(writes=3)
def _radam(
    parameter: Value, mean: Value, square: Value, gradient: Value, rate: Value, rectifier: Value | None,
    decay: Value | None, shrink: Value | None, share1: Value, beta2: Value, share2: Value, eps: Value,
    *, maximize: bool,
) -> Values:  # fmt: skip
    gradient = slope(parameter, gradient, decay, maximize)
    mean, square = blend(mean, gradient, share1), blend_square(square, gradient, beta2, share2)
    move = rate * mean if rectifier is None else rate * mean * rectifier / (maths.sqrt(square) + eps)
    return [(parameter if shrink is None else parameter * shrink) - move, mean, square]


def _rectifier(beta2: float, step: float) -> float | None:
    """The factor on the adaptive step, or None while too few gradients have been seen to trust their variance."""
    limit, correction = 2 / (1 - beta2) - 1, 1 - beta2**step
    seen = limit - 2 * step * beta2**step / correction
    if seen <= 5:
        return None
    return math.sqrt(correction * (seen - 4) * (seen - 2) * limit / ((limit - 4) * (limit - 2) * seen))


class RAdam(RuleOptimizer):
    """`Adam` that starts as descent with momentum, and so needs no warm-up."""

    def __init__(
        self, params: ParamsT, lr: Rate = 1e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, decoupled_weight_decay: bool = False, *, foreach: bool | None = None,
        maximize: bool = False, capturable: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, maximize=maximize, foreach=foreach,
            capturable=capturable, decoupled_weight_decay=decoupled_weight_decay, differentiable=differentiable,
        )  # fmt: skip

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        rate, (beta1, beta2) = float(group["lr"]), map(float, group["betas"])
        shared = *split_decay(group), 1 - beta1, beta2, 1 - beta2, group["eps"]
        for parameter in parameters:
            state = self._state(parameter, "exp_avg", "exp_avg_sq")
            step = count_step(state)
            _radam(
                parameter, state["exp_avg"], state["exp_avg_sq"], parameter._grad, rate / (1 - beta1**step),
                _rectifier(beta2, step), *shared, maximize=group["maximize"],
            )  # fmt: skip
