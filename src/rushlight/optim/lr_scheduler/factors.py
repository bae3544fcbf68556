"""Schedules that multiply the rate. Most change the current one, so that several can act on one optimizer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from rushlight.optim.lr_scheduler.base import LRScheduler, Rates, callable_state, per_group
from rushlight.optim.optimizer import Optimizer, StateDict

Factor: TypeAlias = Callable[[int], float]


class _ByFunction(LRScheduler):
    def __init__(self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1) -> None:
        self.lr_lambdas = per_group("lr_lambda", optimizer, lr_lambda)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"lr_lambda should be a function, but got {lr_lambda!r}")
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"lr_lambdas": [callable_state(each) for each in self.lr_lambdas]}

    def load_state_dict(self, state_dict: StateDict) -> None:
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})
        for function, state in zip(self.lr_lambdas, state_dict["lr_lambdas"]):
            if state:
                vars(function).update(state)


class LambdaLR(_ByFunction):
    """The initial rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> Rates:
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)]


class MultiplicativeLR(_ByFunction):
    """The previous rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> Rates:
        if self._is_initial:
            return self._values()
        return [rate * factor(self.last_epoch) for rate, factor in zip(self._values(), self.lr_lambdas, strict=True)]


class _ByFactor(LRScheduler):
    def _change(self, epoch: int) -> float:
        """This epoch's rate over the previous one."""
        raise NotImplementedError

    def _factor(self, epoch: int) -> float:
        """This epoch's rate over the initial one."""
        raise NotImplementedError

    def get_lr(self) -> Rates:
        return [rate * self._change(self.last_epoch) for rate in self._values()]

    def _get_closed_form_lr(self) -> Rates:
        return [base * self._factor(self.last_epoch) for base in self.base_lrs]


class StepLR(_ByFactor):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma if epoch and not epoch % self.step_size else 1

    def _factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_ByFactor):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** sum(count for milestone, count in self.milestones.items() if milestone <= epoch)


class ExponentialLR(_ByFactor):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma

    def _factor(self, epoch: int) -> float:
        return self.gamma**epoch


class ConstantLR(_ByFactor):
    """Holds the rate at `factor` of its value for the first `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"ConstantLR: factor must lie between 0 and 1, but is {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.factor if not epoch else 1 / self.factor if epoch == self.total_iters else 1

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1


class LinearLR(_ByFactor):
    """Moves the rate evenly from `start_factor` to `end_factor` of its value, over `total_iters` epochs."""

    def __init__(
        self, optimizer: Optimizer, start_factor: float = 1 / 3, end_factor: float = 1.0, total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(
                f"LinearLR: start_factor must lie in (0, 1] and end_factor in [0, 1], not {start_factor}, {end_factor}"
            )
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        if not epoch:
            return self.start_factor
        return 1 if self._is_initial or epoch > self.total_iters else self._factor(epoch) / self._factor(epoch - 1)

    def _factor(self, epoch: int) -> float:
        progress = min(epoch / self.total_iters, 1) if self.total_iters else 0
        return self.start_factor * (1 - progress) + self.end_factor * progress


class PolynomialLR(_ByFactor):
    """Lowers the rate to zero as `(1 - epoch / total_iters) ** power`."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        left = self.total_iters - epoch
        return 1 if self._is_initial or left < 0 else (left / (left + 1)) ** self.power

    def _factor(self, epoch: int) -> float:
        return max(1 - epoch / self.total_iters, 0) ** self.power
