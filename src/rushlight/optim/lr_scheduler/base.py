"""What all schedulers share."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from types import FunctionType
from typing import Any, TypeAlias

from rushlight.core.tensor import Tensor
from rushlight.optim.optimizer import Group, Optimizer, StateDict

Rates: TypeAlias = list[Any]  # one for each parameter group: a number, or a tensor of one element


class LRScheduler:
    """The base of all schedulers. A subclass defines `get_lr`, for the epoch `last_epoch`.

    To resume by `last_epoch`, the optimizer's groups must already have their "initial_lr".
    """

    _is_initial = False
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = checked(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", snapshot(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f"param 'initial_lr' is not specified in param_groups[{number}] when resuming")
        self.base_lrs = self._values("initial_lr")
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def _values(self, option: str = "lr") -> Rates:
        return [snapshot(group[option]) for group in self.optimizer.param_groups]

    def state_dict(self) -> StateDict:
        """Everything but the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Continue from a `state_dict`."""
        vars(self).update(state_dict)

    def get_last_lr(self) -> Rates:
        """The rate that the latest step gave each group."""
        return self._last_lr

    def get_lr(self) -> Rates:
        """The rates for `last_epoch`, which `step` asks for once. To read the rates, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} must implement get_lr")

    def step(self, epoch: Any = None) -> None:
        """Move on to the next epoch, or (deprecated) jump to the given one."""
        if self._step_count == 1 and not getattr(self.optimizer, "_opt_called", False):
            message = "lr_scheduler.step() was called before optimizer.step(), which skips the schedule's first rate"
            warnings.warn(message, stacklevel=2)
        self._step_count += 1
        if epoch is not None:
            warnings.warn("the epoch parameter of scheduler.step() is deprecated: call it with none", stacklevel=2)
        self._update_lr(epoch)

    def _update_lr(self, epoch: Any = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True
        try:
            rates = self.get_lr() if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr)()
        finally:
            self._get_lr_called_within_step = False
        self._apply(rates)

    def _apply(self, rates: Iterable[Any]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            set_rate(group, rate)
        self._last_lr = self._values()


class _LRScheduler(LRScheduler):
    """The older name of `LRScheduler`."""


def checked(optimizer: Any) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
    return optimizer


def snapshot(rate: Any) -> Any:
    return rate.clone() if isinstance(rate, Tensor) else rate


def set_rate(group: Group, rate: Any) -> None:
    """A rate that is a tensor is changed in place, as others may hold it."""
    if isinstance(group["lr"], Tensor):
        group["lr"].fill_(float(rate))
    else:
        group["lr"] = rate


def per_group(name: str, optimizer: Optimizer, given: Any) -> list[Any]:
    """An option for each group, from one for all or a list."""
    count = len(checked(optimizer).param_groups)
    if isinstance(given, (list, tuple)) and len(given) != count:
        raise ValueError(f"{name} must have one value for each of the {count} parameter groups, but has {len(given)}")
    return [snapshot(each) for each in (given if isinstance(given, (list, tuple)) else [given] * count)]


def callable_state(function: Any) -> dict[str, Any] | None:
    """What a state dict keeps of a user's function: the attributes of a callable object, and no code."""
    return None if isinstance(function, FunctionType) or not hasattr(function, "__dict__") else dict(vars(function))
