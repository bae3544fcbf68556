"""Stochastic gradient descent."""

from __future__ import annotations

from rushlight.codegen import Value, fma
from rushlight.core.tensor import Tensor
from rushlight.optim.formulas import Values, present, rule, slope
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer, buffer, refuse_decay, weight_decay_of


@rule(writes=2)
def _sgd(
    parameter: Value, velocity: Value | None, gradient: Value, rate: Value, decay: Value | None, momentum: Value,
    share: Value, *, nesterov: bool, maximize: bool,
) -> Values:  # fmt: skip
    direction = slope(parameter, gradient, decay, maximize)
    if velocity is not None:
        velocity = fma(direction, share, velocity * momentum)
        direction = fma(velocity, momentum, direction) if nesterov else velocity
    return present(fma(direction, -rate, parameter), velocity)


class SGD(RuleOptimizer):
    """Gradient descent: `velocity = momentum * velocity + (1 - dampening) * gradient; parameter -= lr * velocity`."""

    def __init__(
        self, params: ParamsT, lr: Rate = 1e-3, momentum: float = 0, dampening: float = 0, weight_decay: Rate = 0,
        nesterov: bool = False, *, maximize: bool = False, foreach: bool | None = None, differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:  # fmt: skip
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("SGD: Nesterov momentum requires a momentum and zero dampening")
        super().__init__(
            params, lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay, nesterov=nesterov,
            maximize=maximize, foreach=foreach, differentiable=differentiable, fused=fused,
        )  # fmt: skip

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        rate, decay, momentum = float(group["lr"]), weight_decay_of(group), float(group["momentum"])
        nesterov, maximize, damped = group["nesterov"], group["maximize"], 1.0 - group["dampening"]
        for parameter in parameters:
            velocity, share = self.state[parameter].get("momentum_buffer") if momentum else None, damped
            if momentum and velocity is None:  # the first gradient is taken whole
                velocity, share = buffer(self.state[parameter], "momentum_buffer", parameter), 1.0
            gradient = parameter._grad
            _sgd(parameter, velocity, gradient, rate, decay, momentum, share, nesterov=nesterov, maximize=maximize)

    def _update_sparse(self, group: Group, parameters: list[Tensor]) -> None:
        refuse_decay("SGD", group)
        momentum = float(group["momentum"])
        for parameter in parameters:
            direction = -parameter.grad if group["maximize"] else parameter.grad
            if momentum:
                # Coalesced sums hold each row once, so the velocity never outgrows the parameter.
                direction, state = direction.coalesce() if direction.is_sparse else direction, self.state[parameter]
                if (velocity := state.get("momentum_buffer")) is None:
                    velocity = state["momentum_buffer"] = direction.clone()
                else:
                    velocity.mul_(momentum).add_(direction, alpha=1 - group["dampening"])
                direction = direction.add(velocity, alpha=momentum) if group["nesterov"] else velocity
            parameter.add_(direction, alpha=-float(group["lr"]))
