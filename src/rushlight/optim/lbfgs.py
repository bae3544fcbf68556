"""Limited-memory BFGS (Nocedal, 1980)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import ops
from rushlight.core.modes import enable_grad, no_grad
from rushlight.core.tensor import Tensor
from rushlight.optim.line_search import Trial, strong_wolfe
from rushlight.optim.optimizer import Optimizer, ParamsT
from rushlight.optim.rules import Rate, check_options


def _real(tensor: Tensor) -> Tensor:
    return ops.view_as_real(tensor) if tensor.is_complex() else tensor


def _largest(vector: Tensor) -> float:
    return float(vector.abs().max())


class _Objective:
    """The closure, as a function of all the parameters laid end to end."""

    def __init__(self, closure: Callable[[], Any], parameters: list[Tensor]) -> None:
        self.closure, self.parameters, self.evaluations = closure, parameters, 0

    def evaluate(self) -> tuple[Any, Tensor]:
        self.evaluations += 1
        with enable_grad():
            loss = self.closure()
        gradients = [ops.zeros_like(each) if each.grad is None else each.grad for each in self.parameters]
        return loss, ops.cat([_real(each).reshape(-1) for each in gradients])

    def move(self, direction: Tensor, distance: float) -> None:
        targets = [_real(each) for each in self.parameters]
        for target, piece in zip(targets, direction.split([each.numel() for each in targets])):
            target.add_(piece.view(target.shape), alpha=distance)

    def search(self, start: Trial, direction: Tensor, guess: float, budget: int) -> Trial:
        origins = [each.clone() for each in self.parameters]

        def attempt(distance: float) -> Trial:
            self.move(direction, distance)
            loss, gradient = self.evaluate()
            for parameter, origin in zip(self.parameters, origins):
                parameter.copy_(origin)
            return Trial(distance, float(loss), float(gradient.dot(direction)), gradient)

        return strong_wolfe(attempt, start, guess, 1e-9 / _largest(direction), budget)


def _remember(state: dict[str, Any], gradient: Tensor, history_size: int) -> None:
    """Add the last move, and the change in the gradient that came with it, if they show positive curvature."""
    change, move = gradient - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = change.dot(move)
    if curvature > 1e-10:
        for name, latest in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
            state[name] = [*state[name], latest][-history_size:]
        state["H_diag"] = curvature / change.dot(change)


def _direction(state: dict[str, Any], gradient: Tensor) -> Tensor:
    """Minus the gradient times the estimated inverse Hessian, by the two-loop recursion."""
    history = list(zip(state["old_dirs"], state["old_stps"], map(float, state["ro"])))
    direction, weights = -gradient, []
    for change, move, scale in reversed(history):
        weights.append(float(move.dot(direction)) * scale)
        direction.add_(change, alpha=-weights[-1])
    direction.mul_(state["H_diag"])
    for change, move, scale in history:
        direction.add_(move, alpha=weights.pop() - float(change.dot(direction)) * scale)
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method over one group of parameters, which keeps `2 * history_size` copies of them.

    One `step` makes up to `max_iter` moves, and calls its closure up to about `max_eval` times. Each move has length
    `lr`, or is searched for with `line_search_fn="strong_wolfe"`.
    """

    def __init__(
        self, params: ParamsT, lr: Rate = 1, max_iter: int = 20, max_eval: int | None = None,
        tolerance_grad: float = 1e-7, tolerance_change: float = 1e-9, history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:  # fmt: skip
        defaults = {
            "lr": lr, "max_iter": max_iter, "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change, "history_size": history_size,
            "line_search_fn": line_search_fn,
        }  # fmt: skip
        check_options("LBFGS", defaults)
        if history_size < 1:
            raise ValueError(f"LBFGS: history_size must be at least 1, but is {history_size}")
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise ValueError("LBFGS doesn't support per-parameter options (parameter groups)")
        super().add_param_group(param_group)

    @no_grad()
    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Optimize the loss that `closure` returns after recomputing the gradients. Returns the first loss."""
        (group,) = self.param_groups
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(f"LBFGS: only 'strong_wolfe' is supported, but got {group['line_search_fn']!r}")
        objective, state = _Objective(closure, group["params"]), self.state[group["params"][0]]
        if not state.get("n_iter"):
            state.update(func_evals=state.get("func_evals", 0), n_iter=0, old_dirs=[], old_stps=[], ro=[], H_diag=1)
        first_loss, gradient = objective.evaluate()
        loss, tolerance = float(first_loss), group["tolerance_change"]
        for remaining in reversed(range(group["max_iter"])):
            if _largest(gradient) <= group["tolerance_grad"]:
                break
            distance = float(group["lr"])
            if state["n_iter"]:
                _remember(state, gradient, group["history_size"])
            else:  # nothing is known of the curvature yet
                distance *= min(1.0, 1 / float(gradient.abs().sum()))
            direction = _direction(state, gradient)
            state.update(n_iter=state["n_iter"] + 1, d=direction, t=distance, prev_flat_grad=gradient, prev_loss=loss)
            start = Trial(0.0, loss, float(gradient.dot(direction)), gradient)
            if start.slope > -tolerance:
                break
            if group["line_search_fn"]:
                budget = group["max_eval"] - objective.evaluations
                state["t"], loss, _, gradient = objective.search(start, direction, distance, budget)
            objective.move(direction, state["t"])
            if remaining and not group["line_search_fn"]:
                latest, gradient = objective.evaluate()
                loss = float(latest)
            stalled = _largest(direction) * abs(state["t"]) <= tolerance or abs(loss - start.loss) < tolerance
            if stalled or objective.evaluations >= group["max_eval"]:
                break
        state["func_evals"] += objective.evaluations
        return first_loss
