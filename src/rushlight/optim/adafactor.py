"""Adafactor (Shazeer and Stern, 2018)."""

from __future__ import annotations

import math

from rushlight.core.tensor import Tensor
from rushlight.optim.optimizer import Group, ParamsT
from rushlight.optim.rules import Rate, RuleOptimizer, count_step


def _root_mean_square(values: Tensor, least: float) -> Tensor:
    """A tensor, so that no GPU is waited for. NaN counts as `least`."""
    size = values.norm().double() / math.sqrt(max(values.numel(), 1))
    return size.where(size > least, least)


class Adafactor(RuleOptimizer):
    """Like `RMSprop`, but keeps a matrix's mean squares only by row and by column, and scales steps to the weights.

    `eps` bounds the gradients' size (by default, at the dtype's precision) and the weights' size from below. A step's
    root mean square is clipped at `d`.
    """

    def __init__(
        self, params: ParamsT, lr: Rate = 1e-2, beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3), d: float = 1.0, weight_decay: float = 0.0, *,
        foreach: bool | None = None, maximize: bool = False,
    ) -> None:  # fmt: skip
        if not (beta2_decay <= 0 and d >= 1):
            raise ValueError(f"Adafactor: needs beta2_decay <= 0 and d >= 1, but got {beta2_decay} and {d}")
        super().__init__(
            params, lr=lr, beta2_decay=beta2_decay, eps=eps, d=d, weight_decay=weight_decay, foreach=foreach,
            maximize=maximize,
        )  # fmt: skip

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        lr, (least, least_weight) = float(group["lr"]), group["eps"]
        for parameter in parameters:
            if parameter.is_complex():
                raise RuntimeError("Adafactor does not support complex parameters")
            state, gradient = self._state(parameter), parameter.grad
            step, squares = count_step(state), gradient * gradient
            floor = 2.0**-parameter.dtype.element.mantissa_bits if least is None else least
            latest = {"variance": squares}
            if parameter.ndim > 1:
                latest = {"row_var": squares.mean(-1, keepdim=True), "col_var": squares.mean(-2, keepdim=True)}
            for name, value in latest.items():
                if name not in state:
                    state[name] = value.new_zeros(value.shape)
                state[name].lerp_(value, step ** group["beta2_decay"])
            if parameter.ndim > 1:
                rows = state["row_var"]
                variance = rows / rows.mean(-2, keepdim=True).clamp(min=floor) * state["col_var"]
            else:
                variance = state["variance"]
            move = variance.clamp(min=floor * floor).rsqrt_().mul_(gradient)
            rate = _root_mean_square(parameter, least_weight) * (min(lr, step**-0.5) * group["d"])
            rate /= _root_mean_square(move, group["d"])
            if group["weight_decay"]:
                parameter.mul_(1 - lr * group["weight_decay"])
            parameter.addcmul_(move, rate, value=1 if group["maximize"] else -1)
