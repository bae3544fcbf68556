"""Schedules made of others."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from rushlight.optim.lr_scheduler.base import LRScheduler, set_rate
from rushlight.optim.lr_scheduler.plateau import ReduceLROnPlateau
from rushlight.optim.optimizer import Optimizer, StateDict


class _Combined(LRScheduler):
    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} expects at least one scheduler, but got no scheduler")
        for scheduler in schedulers:
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"{name} expects schedulers, but got a {type(scheduler).__name__}")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{name} does not support ReduceLROnPlateau, whose step needs a metric")
            if scheduler.optimizer is not (optimizer or schedulers[0].optimizer):
                raise ValueError(f"{name} expects all schedulers to belong to the same optimizer")
        self.optimizer, self._schedulers = schedulers[0].optimizer, schedulers
        self._last_lr = self._values()

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"_schedulers": [each.state_dict() for each in self._schedulers]}

    def load_state_dict(self, state_dict: StateDict) -> None:
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)


class ChainedScheduler(_Combined):
    """Steps all of the schedulers, in order, each epoch."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(optimizer, schedulers)

    def step(self) -> None:  # type: ignore[override]
        """Move on to the next epoch."""
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._values()


class SequentialLR(_Combined):
    """Follows one scheduler after another. At each milestone, the next starts from its own epoch 0."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(f"SequentialLR: {len(schedulers)} schedulers need {len(schedulers) - 1} milestones")
        self._milestones, self.last_epoch = milestones, last_epoch + 1
        # Each scheduler took a step when it was made, which only the first should keep.
        for group in optimizer.param_groups:
            set_rate(group, group["initial_lr"])
        _rewind(self)
        _begin(schedulers[0])
        self._last_lr = self._values()

    def step(self) -> None:  # type: ignore[override]
        """Move on to the next epoch."""
        self.last_epoch += 1
        scheduler = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            _restart(scheduler)
        else:
            scheduler.step()
        self._last_lr = self._values()


def _rewind(scheduler: LRScheduler) -> None:
    if isinstance(scheduler, _Combined):
        for member in scheduler._schedulers:
            _rewind(member)
    else:
        scheduler.last_epoch -= 1


def _restart(scheduler: LRScheduler) -> None:
    if isinstance(scheduler, SequentialLR):
        _restart(scheduler._schedulers[0])
    elif isinstance(scheduler, ChainedScheduler):
        _restart(scheduler._schedulers[0])
        for member in scheduler._schedulers[1:]:
            _begin(member)
    else:
        scheduler._update_lr(0)


def _begin(scheduler: LRScheduler) -> None:
    if isinstance(scheduler, _Combined):
        for member in scheduler._schedulers[: 1 if isinstance(scheduler, SequentialLR) else None]:
            _begin(member)
    else:
        scheduler._initial_step()
