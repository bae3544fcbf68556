"""Adam (Kingma and Ba, 2015), with AMSGrad as an option."""

from __future__ import annotations

from rushlight.codegen import Value, fma, maths, maximum
from rushlight.core.tensor import Tensor
from rushlight.optim.formulas import Values, blend, blend_square, present, rule, slope
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer, buffer, count_step, split_decay


@rule(writes=4)
def _adam(
    parameter: Value, mean: Value, square: Value, peak: Value | None, gradient: Value, rate: Value, unbias: Value,
    decay: Value | None, shrink: Value | None, share1: Value, beta2: Value, share2: Value, eps: Value,
    *, maximize: bool,
) -> Values:  # fmt: skip
    gradient = slope(parameter, gradient, decay, maximize)
    mean, square = blend(mean, gradient, share1), blend_square(square, gradient, beta2, share2)
    peak = None if peak is None else maximum(peak, square)
    spread = fma(maths.sqrt(square if peak is None else peak), unbias, eps)
    return present((parameter if shrink is None else parameter * shrink) - rate * mean / spread, mean, square, peak)


class Adam(RuleOptimizer):
    """Steps by the running mean of the gradient over the root of the running mean of its square."""

    def __init__(
        self, params: ParamsT, lr: Rate = 1e-3, betas: tuple[Rate, Rate] = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, amsgrad: bool = False, *, foreach: bool | None = None, maximize: bool = False,
        capturable: bool = False, differentiable: bool = False, fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, betas=tuple(betas), eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize,
            foreach=foreach, capturable=capturable, differentiable=differentiable, fused=fused,
            decoupled_weight_decay=decoupled_weight_decay,
        )  # fmt: skip

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        rate, (beta1, beta2) = float(group["lr"]), map(float, group["betas"])
        shared = *split_decay(group), 1 - beta1, beta2, 1 - beta2, float(group["eps"])
        amsgrad, maximize = group["amsgrad"], group["maximize"]
        for parameter in parameters:
            state = self._state(parameter, "exp_avg", "exp_avg_sq")
            step, peak = count_step(state), buffer(state, "max_exp_avg_sq", parameter) if amsgrad else None
            _adam(
                parameter, state["exp_avg"], state["exp_avg_sq"], peak, parameter._grad, rate / (1 - beta1**step),
                (1 - beta2**step) ** -0.5, *shared, maximize=maximize,
            )  # fmt: skip
