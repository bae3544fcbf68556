"""Adam with Nesterov momentum (Dozat, 2016)."""

from __future__ import annotations

from rushlight.codegen import Value, fma, maths
from rushlight.core.tensor import Tensor
from rushlight.optim.formulas import Values, blend, blend_square, rule, slope
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer, count_step, scalar_state, split_decay


@rule(writes=3)
def _nadam(
    parameter: Value, mean: Value, square: Value, gradient: Value, gradient_rate: Value, mean_rate: Value,
    unbias: Value, decay: Value | None, shrink: Value | None, share1: Value, beta2: Value, share2: Value, eps: Value,
    *, maximize: bool,
) -> Values:  # fmt: skip
    gradient = slope(parameter, gradient, decay, maximize)
    mean, square = blend(mean, gradient, share1), blend_square(square, gradient, beta2, share2)
    move = fma(gradient, gradient_rate, mean * mean_rate) / fma(maths.sqrt(square), unbias, eps)
    return [(parameter if shrink is None else parameter * shrink) - move, mean, square]


class NAdam(RuleOptimizer):
    """`Adam` that looks one step ahead, with a momentum that rises towards `betas[0]`."""

    def __init__(
        self, params: ParamsT, lr: Rate = 2e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, momentum_decay: float = 4e-3, decoupled_weight_decay: bool = False, *,
        foreach: bool | None = None, maximize: bool = False, capturable: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, momentum_decay=momentum_decay,
            decoupled_weight_decay=decoupled_weight_decay, maximize=maximize, foreach=foreach, capturable=capturable,
            differentiable=differentiable,
        )  # fmt: skip

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        rate, (beta1, beta2) = float(group["lr"]), map(float, group["betas"])
        shared = *split_decay(group), 1 - beta1, beta2, 1 - beta2, group["eps"]
        for parameter in parameters:
            state = self._state(parameter, "exp_avg", "exp_avg_sq")
            if "mu_product" not in state:
                state["mu_product"] = scalar_state(1)
            step = count_step(state)
            now, ahead = (beta1 * (1 - 0.5 * 0.96 ** (each * group["momentum_decay"])) for each in (step, step + 1))
            product = float(state["mu_product"].mul_(now))
            _nadam(
                parameter, state["exp_avg"], state["exp_avg_sq"], parameter._grad, rate * (1 - now) / (1 - product),
                rate * ahead / (1 - product * ahead), (1 - beta2**step) ** -0.5, *shared, maximize=group["maximize"],
            )  # fmt: skip
