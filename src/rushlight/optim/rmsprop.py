"""RMSprop (Tieleman and Hinton, 2012), with Graves's centred form as an option."""

from __future__ import annotations

from rushlight.codegen import Value, fma, maths
from rushlight.core.tensor import Tensor
from rushlight.optim.formulas import Values, blend, blend_square, present, rule, slope
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer, buffer, count_step, weight_decay_of


@rule(writes=4)
def _rmsprop(
    parameter: Value, square: Value, velocity: Value | None, mean: Value | None, gradient: Value, rate: Value,
    decay: Value | None, alpha: Value, share: Value, momentum: Value, eps: Value, *, maximize: bool,
) -> Values:  # fmt: skip
    gradient = slope(parameter, gradient, decay, maximize)
    square = blend_square(square, gradient, alpha, share)
    mean = None if mean is None else blend(mean, gradient, share)
    move = gradient / (maths.sqrt(square if mean is None else fma(mean, -mean, square)) + eps)
    if velocity is not None:
        move = velocity = fma(velocity, momentum, move)
    return present(fma(move, -rate, parameter), square, velocity, mean)


class RMSprop(RuleOptimizer):
    """Divides the gradient by the root of the running mean of its square, or by its running deviation."""

    def __init__(
        self, params: ParamsT, lr: Rate = 1e-2, alpha: float = 0.99, eps: float = 1e-8, weight_decay: float = 0,
        momentum: float = 0, centered: bool = False, capturable: bool = False, foreach: bool | None = None,
        maximize: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        if not alpha >= 0:
            raise ValueError(f"RMSprop: invalid alpha {alpha}, which must not be negative")
        super().__init__(
            params, lr=lr, momentum=momentum, alpha=alpha, eps=eps, centered=centered, weight_decay=weight_decay,
            capturable=capturable, foreach=foreach, maximize=maximize, differentiable=differentiable,
        )  # fmt: skip

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        alpha, momentum, maximize = group["alpha"], group["momentum"], group["maximize"]
        shared = float(group["lr"]), weight_decay_of(group), alpha, 1 - alpha, momentum, group["eps"]
        for parameter in parameters:
            state = self._state(parameter, "square_avg")
            count_step(state)
            velocity = buffer(state, "momentum_buffer", parameter) if momentum > 0 else None
            mean = buffer(state, "grad_avg", parameter) if group["centered"] else None
            _rmsprop(parameter, state["square_avg"], velocity, mean, parameter._grad, *shared, maximize=maximize)
