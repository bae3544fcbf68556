"""The schedule that watches a metric."""

from __future__ import annotations

import math
from typing import Any, SupportsFloat

from rushlight.optim.lr_scheduler.base import LRScheduler, checked, per_group
from rushlight.optim.optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has gone more than `patience` epochs without improving.

    An improvement must beat the best value by `threshold`, relatively ("rel") or absolutely ("abs"). After a cut,
    `cooldown` epochs are not counted. No cut goes below `min_lr`, and one smaller than `eps` is not made.
    """

    def __init__(
        self, optimizer: Optimizer, mode: str = "min", factor: float = 0.1, patience: int = 10,
        threshold: float = 1e-4, threshold_mode: str = "rel", cooldown: int = 0, min_lr: Any = 0, eps: float = 1e-8,
    ) -> None:  # fmt: skip
        if factor >= 1:
            raise ValueError(f"ReduceLROnPlateau: factor should be < 1.0, but is {factor}")
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError(f"ReduceLROnPlateau: mode {mode!r} or threshold_mode {threshold_mode!r} is unknown")
        self.optimizer, self.factor, self.patience, self.cooldown = checked(optimizer), factor, patience, cooldown
        self.mode, self.threshold, self.threshold_mode, self.eps = mode, threshold, threshold_mode, eps
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.min_lrs = per_group("min_lr", optimizer, min_lr)
        self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch, self._last_lr = 0, self._values()
        self._reset()

    def _reset(self) -> None:
        self.best, self.cooldown_counter, self.num_bad_epochs = self.mode_worse, 0, 0

    @property
    def in_cooldown(self) -> bool:
        """Whether epochs without improvement are going uncounted."""
        return self.cooldown_counter > 0

    def _is_better(self, value: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return value < bar if self.mode == "min" else value > bar

    def step(self, metrics: SupportsFloat, epoch: Any = None) -> None:  # type: ignore[override]
        """Take in this epoch's value of the metric."""
        value = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self._is_better(value, self.best):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._values()

    def _reduce_lr(self, epoch: int) -> None:
        rates = [float(rate) for rate in self._values()]
        if len(rates) != len(self.min_lrs):
            if self.default_min_lr is None:
                raise RuntimeError("the optimizer has gained parameter groups: give `min_lrs` an entry for each")
            self.min_lrs = [self.default_min_lr] * len(rates)
        cut = [max(rate * self.factor, least) for rate, least in zip(rates, self.min_lrs)]
        self._apply(lower if rate - lower > self.eps else rate for rate, lower in zip(rates, cut))
