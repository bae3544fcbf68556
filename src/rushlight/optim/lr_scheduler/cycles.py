"""Schedules that anneal the rate along a cosine or a line, once or in cycles."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight.optim.lr_scheduler.base import LRScheduler, Rates, callable_state, checked, per_group, set_rate
from rushlight.optim.optimizer import Group, Optimizer, StateDict

# How far a value has moved from its start to its end, by the fraction of the time that has passed.
ANNEALINGS: dict[str, Callable[[float], float]] = {
    "cos": lambda time: (1 - math.cos(math.pi * time)) / 2,
    "linear": lambda time: time,
}


def annealed(start: Any, end: Any, time: float, strategy: str = "cos") -> Any:
    return end + (start - end) * (1 - ANNEALINGS[strategy](time))


def check_strategy(strategy: str) -> str:
    if strategy not in ANNEALINGS:
        raise ValueError(f"anneal_strategy must be one of 'cos' or 'linear', but got {strategy!r}")
    return strategy


def _check_positive(**counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, int) or count <= 0:
            raise ValueError(f"Expected positive integer {name}, but got {count}")


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine of `T_max` epochs, and then follows the cosine on."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        if self._is_initial:
            return self._values()
        if self._step_count == 1 and self.last_epoch > 0:
            return self._get_closed_form_lr()
        before, now = (annealed(1, 0, epoch / self.T_max) for epoch in (self.last_epoch - 1, self.last_epoch))
        if (self.last_epoch - 1) % (2 * self.T_max) == self.T_max:  # no ratio leads up from the bottom
            return [rate + (base - self.eta_min) * now for rate, base in zip(self._values(), self.base_lrs)]
        return [(rate - self.eta_min) * now / before + self.eta_min for rate in self._values()]

    def _get_closed_form_lr(self) -> Rates:
        return [annealed(base, self.eta_min, self.last_epoch / self.T_max) for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines down to `eta_min`. The first lasts `T_0` epochs, and each is `T_mult` times as long as the last."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        _check_positive(T_0=T_0, T_mult=T_mult)
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        return [annealed(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: Any = None) -> None:
        """Move on by one epoch, or to the given one, which may be fractional."""
        if epoch is None and self.last_epoch >= 0:
            epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            epoch = epoch or 0
            if not 0 <= epoch < math.inf:
                raise ValueError(f"Expected non-negative epoch, but got {epoch}")
            self.T_cur, self.T_i = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
            while self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._update_lr(math.floor(epoch))


class _WithMomentum(LRScheduler):
    """A schedule that can move the momentum (or Adam's first beta) against the rate."""

    def _start_momentum(self, optimizer: Optimizer, cycles: bool, low: Any, high: Any, last_epoch: int) -> None:
        self.cycle_momentum = cycles
        if not cycles:
            return
        if "momentum" not in optimizer.defaults and "betas" not in optimizer.defaults:
            raise ValueError("optimizer must support momentum or beta1 with `cycle_momentum` option enabled")
        self.use_beta1 = "betas" in optimizer.defaults
        lows, highs = per_group("base_momentum", optimizer, low), per_group("max_momentum", optimizer, high)
        if last_epoch == -1:
            for group, lowest, highest in zip(optimizer.param_groups, lows, highs):
                group.update(max_momentum=highest, base_momentum=lowest)

    def _set_momentum(self, group: Group, momentum: float) -> None:
        group.update({"betas": (momentum, *group["betas"][1:])} if self.use_beta1 else {"momentum": momentum})


class CyclicLR(_WithMomentum):
    """Moves the rate up and down in straight lines, between `base_lr` and `max_lr`, stepping after each batch.

    The height stays ("triangular"), halves each cycle ("triangular2"), shrinks by `gamma` each step ("exp_range"),
    or is `scale_fn` of the cycle's number or, with `scale_mode="iterations"`, of the step's.
    """

    def __init__(
        self, optimizer: Optimizer, base_lr: Any, max_lr: Any, step_size_up: int = 2000,
        step_size_down: int | None = None, mode: str = "triangular", gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None, scale_mode: str = "cycle", cycle_momentum: bool = True,
        base_momentum: Any = 0.8, max_momentum: Any = 0.9, last_epoch: int = -1,
    ) -> None:  # fmt: skip
        if scale_fn is None and mode not in ("triangular", "triangular2", "exp_range"):
            raise ValueError(f"CyclicLR: mode {mode!r} is invalid and scale_fn is None")
        base_lrs, self.max_lrs = per_group("base_lr", optimizer, base_lr), per_group("max_lr", optimizer, max_lr)
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self._scale_fn_custom = mode, gamma, scale_fn
        self.scale_mode = scale_mode if scale_fn else "iterations" if mode == "exp_range" else "cycle"
        self._start_momentum(optimizer, cycle_momentum, base_momentum, max_momentum, last_epoch)
        if cycle_momentum:
            self.base_momentums = per_group("base_momentum", optimizer, base_momentum)
            self.max_momentums = per_group("max_momentum", optimizer, max_momentum)
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, base_lrs):
                set_rate(group, rate)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """The fraction of its full height that the wave has in cycle (or step) `x`."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        return self.gamma**x if self.mode == "exp_range" else 0.5 ** (x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> Rates:
        finished, time = divmod(self.last_epoch / self.total_size, 1)
        height = time / self.step_ratio if time <= self.step_ratio else (1 - time) / (1 - self.step_ratio)
        height *= self.scale_fn(int(finished) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            for group, low, high in zip(self.optimizer.param_groups, self.base_momentums, self.max_momentums):
                self._set_momentum(group, high - (high - low) * height)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs)]

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"_scale_fn_custom": callable_state(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: StateDict) -> None:
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})
        if state_dict["_scale_fn_custom"]:
            vars(self._scale_fn_custom).update(state_dict["_scale_fn_custom"])


class OneCycleLR(_WithMomentum):
    """Raises the rate from `max_lr / div_factor` to `max_lr`, then lowers it to `final_div_factor` below its start.

    It steps after each batch: `total_steps` times, or `epochs * steps_per_epoch`.
    """

    def __init__(
        self, optimizer: Optimizer, max_lr: Any, total_steps: int | None = None, epochs: int | None = None,
        steps_per_epoch: int | None = None, pct_start: float = 0.3, anneal_strategy: str = "cos",
        cycle_momentum: bool = True, base_momentum: Any = 0.85, max_momentum: Any = 0.95, div_factor: float = 25.0,
        final_div_factor: float = 1e4, three_phase: bool = False, last_epoch: int = -1,
    ) -> None:  # fmt: skip
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("OneCycleLR: you must define either total_steps or (epochs and steps_per_epoch)")
            _check_positive(epochs=epochs, steps_per_epoch=steps_per_epoch)
            total_steps = epochs * steps_per_epoch
        _check_positive(total_steps=total_steps)
        if not 0 <= pct_start <= 1:
            raise ValueError(f"OneCycleLR: pct_start must lie between 0 and 1, but is {pct_start}")
        self.total_steps, self._anneal_func_type = total_steps, check_strategy(anneal_strategy)
        corners = [
            (0, "initial_lr", "max_momentum"),
            (float(pct_start * total_steps) - 1, "max_lr", "base_momentum"),
            *[(float(2 * pct_start * total_steps) - 2, "initial_lr", "max_momentum")] * bool(three_phase),
            (total_steps - 1, "min_lr", "max_momentum"),
        ]
        self._schedule_phases: list[dict[str, Any]] = [
            {"end_step": step, "start_lr": start[1], "end_lr": rate, "start_momentum": start[2], "end_momentum": last}
            for start, (step, rate, last) in zip(corners, corners[1:])
        ]
        for group, peak in zip(checked(optimizer).param_groups, per_group("max_lr", optimizer, max_lr)):
            if last_epoch == -1:
                group.update(initial_lr=peak / div_factor, max_lr=peak, min_lr=peak / div_factor / final_div_factor)
        self._start_momentum(optimizer, cycle_momentum, base_momentum, max_momentum, last_epoch)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        step, start = self.last_epoch, 0.0
        if step > self.total_steps:
            raise ValueError(f"Tried to step {step} times. The specified number of total steps is {self.total_steps}")
        for phase in self._schedule_phases:
            if step <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            start = phase["end_step"]
        time = (step - start) / (phase["end_step"] - start) if phase["end_step"] != start else 1.0

        def value(group: Group, option: str) -> Any:
            return annealed(
                group[phase[f"start_{option}"]], group[phase[f"end_{option}"]], time, self._anneal_func_type
            )

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            self._set_momentum(group, value(group, "momentum"))
        return [value(group, "lr") for group in self.optimizer.param_groups]
