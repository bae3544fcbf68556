"""Muon (Jordan et al., 2024)."""

from __future__ import annotations

import math
from collections.abc import Callable

from rushlight.core.tensor import Tensor
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer, buffer

# The factor on the rate for a matrix of so many rows and columns.
_ADJUSTMENTS: dict[str, Callable[[int, int], float]] = {
    "original": lambda rows, columns: math.sqrt(max(1, rows / columns)),
    "match_rms_adamw": lambda rows, columns: 0.2 * math.sqrt(max(rows, columns)),
}


def _orthogonalized(matrix: Tensor, group: Group) -> Tensor:
    """Newton-Schulz steps, which bring every singular value near 1. They are stable in bfloat16."""
    if matrix.shape[0] > matrix.shape[1]:  # the wide form has the smaller Gram matrix
        return _orthogonalized(matrix.t(), group).t()
    linear, cubic, quintic = group["ns_coefficients"]
    matrix = matrix.bfloat16()
    matrix = matrix / matrix.norm().clamp(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = matrix @ matrix.t()
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(RuleOptimizer):
    """Descent with momentum, along the orthogonal matrix nearest to the step. It is for 2-D parameters only."""

    def __init__(
        self, params: ParamsT, lr: Rate = 1e-3, weight_decay: float = 0.1, momentum: float = 0.95,
        nesterov: bool = True, ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7, ns_steps: int = 5, adjust_lr_fn: str | None = None,
    ) -> None:  # fmt: skip
        if (adjust_lr_fn or "original") not in _ADJUSTMENTS:
            raise ValueError(f"Muon: adjust_lr_fn must be one of {list(_ADJUSTMENTS)}, but got {adjust_lr_fn!r}")
        super().__init__(
            params, lr=lr, weight_decay=weight_decay, momentum=momentum, nesterov=nesterov,
            ns_coefficients=ns_coefficients, eps=eps, ns_steps=ns_steps, adjust_lr_fn=adjust_lr_fn,
        )  # fmt: skip

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        for parameter in param_group["params"]:
            if parameter.ndim != 2:
                self.param_groups.pop()
                raise ValueError(f"Muon only supports 2D parameters, but got one of shape {list(parameter.shape)}")

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        lr, momentum = float(group["lr"]), group["momentum"]
        for parameter in parameters:
            if parameter.is_complex():
                raise RuntimeError("Muon does not support complex parameters")
            velocity = buffer(self.state[parameter], "momentum_buffer", parameter).lerp_(parameter.grad, 1 - momentum)
            move = _orthogonalized(parameter.grad.lerp(velocity, momentum) if group["nesterov"] else velocity, group)
            rate = lr * _ADJUSTMENTS[group["adjust_lr_fn"] or "original"](*parameter.shape)
            parameter.mul_(1 - lr * group["weight_decay"]).add_(move, alpha=-rate)
