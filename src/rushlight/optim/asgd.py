"""Averaged stochastic gradient descent (Polyak and Juditsky, 1992)."""

from __future__ import annotations

from rushlight import ops
from rushlight.codegen import Value, fma, select
from rushlight.core.tensor import Tensor
from rushlight.optim.formulas import Values, blend, rule, slope
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer, count_step, scalar_state, weight_decay_of


@rule(writes=2)
def _asgd(
    parameter: Value, average: Value, gradient: Value, rate: Value, shrink: Value, share: Value, decay: Value | None,
    *, maximize: bool,
) -> Values:  # fmt: skip
    parameter = fma(slope(parameter, gradient, decay, maximize), -rate, parameter * shrink)
    return [parameter, select(share == 1, parameter, blend(average, parameter, share))]


class ASGD(RuleOptimizer):
    """Gradient descent at a falling rate. From step `t0` on, the state's "ax" averages the parameter's values."""

    def __init__(
        self, params: ParamsT, lr: Rate = 1e-2, lambd: float = 1e-4, alpha: float = 0.75, t0: float = 1e6,
        weight_decay: float = 0, foreach: bool | None = None, maximize: bool = False, differentiable: bool = False,
        capturable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, lambd=lambd, alpha=alpha, t0=t0, weight_decay=weight_decay, foreach=foreach,
            maximize=maximize, differentiable=differentiable, capturable=capturable,
        )  # fmt: skip

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        lr, lambd, decay = float(group["lr"]), group["lambd"], weight_decay_of(group)
        for parameter in parameters:
            state = self._state(parameter)
            if "ax" not in state:
                state.update(eta=scalar_state(lr), mu=scalar_state(1), ax=ops.zeros_like(parameter))
            step, rate, share = count_step(state), float(state["eta"]), float(state["mu"])
            shrink = 1 - lambd * rate
            _asgd(parameter, state["ax"], parameter._grad, rate, shrink, share, decay, maximize=group["maximize"])
            state["eta"].fill_(lr / (1 + lambd * lr * step) ** group["alpha"])
            state["mu"].fill_(1 / max(1, step - group["t0"]))
