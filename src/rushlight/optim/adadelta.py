"""Adadelta (Zeiler, 2012)."""

from __future__ import annotations

from rushlight.codegen import Value, fma, maths
from rushlight.core.tensor import Tensor
from rushlight.optim.formulas import Values, blend_square, rule, slope
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer, count_step, weight_decay_of


@rule(writes=3)
def _adadelta(
    parameter: Value, square: Value, moved: Value, gradient: Value, rate: Value, decay: Value | None, rho: Value,
    share: Value, eps: Value, *, maximize: bool,
) -> Values:  # fmt: skip
    gradient = slope(parameter, gradient, decay, maximize)
    square = blend_square(square, gradient, rho, share)
    move = maths.sqrt(moved + eps) / maths.sqrt(square + eps) * gradient
    return [fma(move, -rate, parameter), square, blend_square(moved, move, rho, share)]


class Adadelta(RuleOptimizer):
    """Scales the gradient by the ratio of the recent steps' size to the recent gradients' size."""

    def __init__(
        self, params: ParamsT, lr: Rate = 1.0, rho: float = 0.9, eps: float = 1e-6, weight_decay: float = 0,
        foreach: bool | None = None, *, capturable: bool = False, maximize: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize, capturable=capturable,
            foreach=foreach, differentiable=differentiable,
        )  # fmt: skip

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        shared = float(group["lr"]), weight_decay_of(group), group["rho"], 1 - group["rho"], group["eps"]
        for parameter in parameters:
            state = self._state(parameter, "square_avg", "acc_delta")
            count_step(state)
            _adadelta(
                parameter, state["square_avg"], state["acc_delta"], parameter._grad, *shared, maximize=group["maximize"]
            )
