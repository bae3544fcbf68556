"""Averages of a model's weights over training: stochastic weight averaging and exponential moving averages."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from rushlight import ops
from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor
from rushlight.nn.modules.batchnorm import _BatchNorm
from rushlight.nn.modules.module import Module
from rushlight.optim.lr_scheduler.base import LRScheduler, Rates, per_group
from rushlight.optim.lr_scheduler.cycles import ANNEALINGS, check_strategy
from rushlight.optim.optimizer import Optimizer
from rushlight.runtime.devices import DeviceLike

# Given the average, the current value and how many values the average holds: the new average, or its update in place.
Average: TypeAlias = Callable[[Tensor, Tensor, Any], Tensor]
AverageAll: TypeAlias = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def get_swa_avg_fn() -> Average:
    """The rule that weighs all values equally."""
    return lambda average, current, count: average + (current - average) / (count + 1)


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """The rule that keeps `decay` of the average each time."""
    if not 0 <= decay <= 1:
        raise ValueError(f"Invalid decay value {decay}, which must lie between 0 and 1")
    return lambda average, current, count: decay * average + (1 - decay) * current


def _for_all(average_one: Average, share: Callable[[Any], float] | None = None) -> AverageAll:
    @no_grad()
    def average_all(averages: Sequence[Tensor], currents: Sequence[Tensor], count: Any) -> None:
        weight = None if share is None else share(count)
        for average, current in zip(averages, currents, strict=True):
            if weight is not None and average.is_floating_point():
                average.lerp_(current.to(average.dtype), weight)
            else:
                average.copy_(average_one(average, current, count))

    return average_all


def get_swa_multi_avg_fn() -> AverageAll:
    """`get_swa_avg_fn` for lists of tensors, in place."""
    return _for_all(get_swa_avg_fn(), lambda count: 1 / (float(count) + 1))


def get_ema_multi_avg_fn(decay: float = 0.999) -> AverageAll:
    """`get_ema_avg_fn` for lists of tensors, in place."""
    return _for_all(get_ema_avg_fn(decay), lambda count: 1 - decay)


class AveragedModel(Module):
    """A copy of a model whose parameters average the values given to `update_parameters`, by default equally.

    Buffers are averaged too with `use_buffers`, and are otherwise copied.
    """

    n_averaged: Tensor

    def __init__(
        self, model: Module, device: DeviceLike = None, avg_fn: Average | None = None,
        multi_avg_fn: AverageAll | None = None, use_buffers: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("Only one of avg_fn and multi_avg_fn should be provided")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", ops.tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def _averaged(self, model: Module) -> list[Tensor]:
        return [each.detach() for each in (*model.parameters(), *(model.buffers() if self.use_buffers else ()))]

    def update_parameters(self, model: Module) -> None:
        """Take the model's current values into the average."""
        averages = self._averaged(self.module)
        currents = [each.to(own.device) for own, each in zip(averages, self._averaged(model), strict=True)]
        copied = [] if self.use_buffers else list(zip(self.module.buffers(), model.buffers(), strict=True))
        if self.n_averaged:
            average_all = self.multi_avg_fn or (_for_all(self.avg_fn) if self.avg_fn else get_swa_multi_avg_fn())
            average_all(averages, currents, self.n_averaged)
        else:
            copied += zip(averages, currents)
        for target, source in copied:
            target.detach().copy_(source.detach())
        self.n_averaged += 1


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: DeviceLike = None) -> None:
    """Recompute a model's batch norm statistics over one pass of a loader, whose batches start with the input."""
    momenta = {module: module.momentum for module in model.modules() if isinstance(module, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    model.train()
    for module in momenta:
        module.reset_running_stats()
        module.momentum = None
    try:
        for batch in loader:
            input = batch[0] if isinstance(batch, (list, tuple)) else batch
            model(input if device is None else input.to(device))
    finally:
        for module, momentum in momenta.items():
            module.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Anneals the rate to `swa_lr` over `anneal_epochs`, and then holds it."""

    def __init__(
        self, optimizer: Optimizer, swa_lr: Any, anneal_epochs: int = 10, anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"anneal_epochs must be an integer of at least 0, but got {anneal_epochs}")
        self._anneal_strategy, self.anneal_epochs = check_strategy(anneal_strategy), anneal_epochs
        for rate, group in zip(per_group("swa_lr", optimizer, swa_lr), optimizer.param_groups):
            group["swa_lr"] = rate
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        step, annealing = self._step_count - 1, ANNEALINGS[self._anneal_strategy]
        if step >= self.anneal_epochs:
            return self._values("swa_lr")
        before, now = (1 - annealing(max(each, 0) / self.anneal_epochs) for each in (step - 1, step))
        return [end + (rate - end) * now / before for rate, end in zip(self._values(), self._values("swa_lr"))]
