"""Adamax (Kingma and Ba, 2015)."""

from __future__ import annotations

from rushlight.codegen import Value, maximum
from rushlight.core.tensor import Tensor
from rushlight.optim.formulas import Values, blend, rule, slope
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer, count_step, weight_decay_of


@rule(writes=3)
def _adamax(
    parameter: Value, mean: Value, peak: Value, gradient: Value, rate: Value, decay: Value | None, share1: Value,
    beta2: Value, eps: Value, *, maximize: bool,
) -> Values:  # fmt: skip
    gradient = slope(parameter, gradient, decay, maximize)
    mean, peak = blend(mean, gradient, share1), maximum(peak * beta2, abs(gradient) + eps)
    return [parameter - rate * mean / peak, mean, peak]


class Adamax(RuleOptimizer):
    """`Adam` that divides by a fading maximum of the gradient's magnitude."""

    def __init__(
        self, params: ParamsT, lr: Rate = 2e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, foreach: bool | None = None, *, maximize: bool = False, differentiable: bool = False,
        capturable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, foreach=foreach, maximize=maximize,
            differentiable=differentiable, capturable=capturable,
        )  # fmt: skip

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        beta1, beta2 = map(float, group["betas"])
        shared, maximize = (weight_decay_of(group), 1 - beta1, beta2, group["eps"]), group["maximize"]
        for parameter in parameters:
            state = self._state(parameter, "exp_avg", "exp_inf")
            rate = float(group["lr"]) / (1 - beta1 ** count_step(state))
            _adamax(parameter, state["exp_avg"], state["exp_inf"], parameter._grad, rate, *shared, maximize=maximize)
