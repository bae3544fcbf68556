"""Resilient backpropagation (Riedmiller and Braun, 1993)."""

from __future__ import annotations

from rushlight import ops
from rushlight.codegen import Value, maximum, minimum, select
from rushlight.core.tensor import Tensor
from rushlight.optim.formulas import Values, rule
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer, count_step


@rule(writes=3)
def _rprop(
    parameter: Value, previous: Value, size: Value, gradient: Value, shorter: Value, longer: Value, least: Value,
    most: Value, *, maximize: bool,
) -> Values:  # fmt: skip
    gradient = -gradient if maximize else gradient
    agreement = gradient * previous
    size = minimum(maximum(size * select(agreement > 0, longer, select(agreement < 0, shorter, 1)), least), most)
    gradient = select(agreement < 0, 0, gradient)  # after overshooting, wait for one step
    return [parameter - select(gradient > 0, size, select(gradient < 0, -size, 0)), gradient, size]


class Rprop(RuleOptimizer):
    """Follows the gradient's sign alone, with a step that grows while the sign holds and shrinks when it flips."""

    def __init__(
        self, params: ParamsT, lr: Rate = 1e-2, etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50), *, capturable: bool = False, foreach: bool | None = None,
        maximize: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Rprop: invalid etas {etas}: the first must lie between 0 and 1, the second above 1")
        super().__init__(
            params, lr=lr, etas=etas, step_sizes=step_sizes, foreach=foreach, maximize=maximize,
            differentiable=differentiable, capturable=capturable,
        )  # fmt: skip

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        rate, shared = float(group["lr"]), (*group["etas"], *group["step_sizes"])
        for parameter in parameters:
            state = self._state(parameter, "prev")
            if "step_size" not in state:
                state["step_size"] = ops.full_like(parameter, complex(rate, rate) if parameter.is_complex() else rate)
            count_step(state)
            _rprop(parameter, state["prev"], state["step_size"], parameter._grad, *shared, maximize=group["maximize"])
