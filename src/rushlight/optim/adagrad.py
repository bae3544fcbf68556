"""Adagrad (Duchi, Hazan and Singer, 2011)."""

from __future__ import annotations

from typing import Any

from rushlight import ops
from rushlight.codegen import Value, fma, maths
from rushlight.core.tensor import Tensor
from rushlight.optim.formulas import Values, rule, slope, update_entries
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer, count_step, refuse_decay, weight_decay_of


@rule(writes=2)
def _adagrad(
    parameter: Value, total: Value, gradient: Value, rate: Value, decay: Value | None, eps: Value, *, maximize: bool
) -> Values:
    gradient = slope(parameter, gradient, decay, maximize)
    total = fma(gradient, gradient, total)
    return [parameter - rate * gradient / (maths.sqrt(total) + eps), total]


class Adagrad(RuleOptimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

    def __init__(
        self, params: ParamsT, lr: Rate = 1e-2, lr_decay: float = 0, weight_decay: float = 0,
        initial_accumulator_value: float = 0, eps: float = 1e-10, foreach: bool | None = None, *,
        maximize: bool = False, differentiable: bool = False, fused: bool | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, lr_decay=lr_decay, eps=eps, weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value, foreach=foreach, maximize=maximize,
            differentiable=differentiable, fused=fused,
        )  # fmt: skip
        for group in self.param_groups:  # the state exists from the start, so that it can be shared before a step
            for parameter in group["params"]:
                self._started(parameter)

    def _started(self, parameter: Tensor) -> dict[str, Any]:
        state = self._state(parameter)
        if "sum" not in state:
            start = self.defaults["initial_accumulator_value"]
            state["sum"] = ops.full_like(parameter, complex(start, start) if parameter.is_complex() else start)
        return state

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        decay, maximize = weight_decay_of(group), group["maximize"]
        for parameter in parameters:
            state = self._started(parameter)
            rate = _next_rate(group, state)
            _adagrad(parameter, state["sum"], parameter._grad, rate, decay, group["eps"], maximize=maximize)

    def _update_sparse(self, group: Group, parameters: list[Tensor]) -> None:
        refuse_decay("Adagrad", group)
        for parameter in parameters:
            state = self._started(parameter)
            settings = _next_rate(group, state), None, group["eps"]
            update_entries(_adagrad, [parameter, state["sum"]], parameter.grad, *settings, maximize=group["maximize"])


def _next_rate(group: Group, state: dict[str, Any]) -> float:
    return float(group["lr"]) / (1 + (count_step(state) - 1) * group["lr_decay"])
