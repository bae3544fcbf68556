"""The Adam that takes only sparse gradients."""

from __future__ import annotations

import math

from rushlight import ops
from rushlight.codegen import Value, maths
from rushlight.core.tensor import Tensor
from rushlight.optim.formulas import Values, blend, rule, update_entries
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer, count_step


@rule(writes=3)
def _sparse_adam(
    parameter: Value, average: Value, square: Value, gradient: Value, rate: Value, first_share: Value,
    second_share: Value, eps: Value, *, maximize: bool,
) -> Values:  # fmt: skip
    average = blend(average, -gradient if maximize else gradient, first_share)
    square = blend(square, gradient * gradient, second_share)
    return [parameter - rate * (average / (maths.sqrt(square) + eps)), average, square]


class SparseAdam(RuleOptimizer):
    """Adam for dense parameters with sparse gradients. Elements without an entry keep their value and moments."""

    def __init__(
        self, params: ParamsT, lr: Rate = 1e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, lr=lr, betas=betas, eps=eps, maximize=maximize)
        if any(each.layout is not ops.strided for group in self.param_groups for each in group["params"]):
            raise ValueError("SparseAdam: the parameters must be dense, and only their gradients sparse")

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        if parameters:
            raise RuntimeError("SparseAdam does not support dense gradients, please consider Adam instead")

    def _update_sparse(self, group: Group, parameters: list[Tensor]) -> None:
        first, second = map(float, group["betas"])
        for parameter in parameters:
            state = self._state(parameter, "exp_avg", "exp_avg_sq")
            step = count_step(state)
            rate = float(group["lr"]) * math.sqrt(1 - second**step) / (1 - first**step)
            update_entries(
                _sparse_adam, [parameter, state["exp_avg"], state["exp_avg_sq"]], parameter.grad, rate, 1 - first,
                1 - second, group["eps"], maximize=group["maximize"],
            )  # fmt: skip
