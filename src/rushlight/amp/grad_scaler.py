"""Scaling the loss, so that small gradients do not vanish in float16."""

from __future__ import annotations

import warnings
from typing import Any

from rushlight import ops
from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor
from rushlight.runtime import dtypes
from rushlight.runtime.cuda import driver


def _in_float32(number: float) -> float:
    return ops.tensor(number, dtype=dtypes.float64, device="cpu").float().item()


class GradScaler:
    """Use as `scaler.scale(loss).backward(); scaler.step(optimizer); scaler.update()`.

    A step whose gradients overflowed is skipped, and the scale is multiplied by `backoff_factor`. After
    `growth_interval` good steps in a row, it is multiplied by `growth_factor`.
    """

    def __init__(
        self, device: str = "cuda", init_scale: float = 2.0**16, growth_factor: float = 2.0,
        backoff_factor: float = 0.5, growth_interval: int = 2000, enabled: bool = True,
    ) -> None:  # fmt: skip
        if enabled and str(device).startswith("cuda") and not driver.count():
            warnings.warn("GradScaler is enabled for CUDA, which is not available. Disabling.", stacklevel=2)
            enabled = False
        if enabled and not backoff_factor < 1 < growth_factor:
            raise AssertionError("GradScaler: the growth factor must be > 1.0, and the backoff factor < 1.0")
        self._enabled, self._scale, self._growth_tracker = enabled, float(init_scale), 0
        self._growth_factor, self._backoff_factor, self._growth_interval = (
            growth_factor,
            backoff_factor,
            growth_interval,
        )
        # Since the last update, by the optimizers' ids: whether their gradients were finite, and which have stepped.
        self._finite: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of several, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            return outputs * ops.full((), self._scale, dtype=dtypes.float32, device=outputs.device)
        if isinstance(outputs, str) or not hasattr(outputs, "__iter__"):
            raise ValueError(f"GradScaler.scale needs a Tensor or an iterable of them, not {type(outputs).__name__}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, (list, tuple)) else scaled

    @no_grad()
    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale now, to clip them for instance. Otherwise `step` does it."""
        if not self._enabled:
            return
        if id(optimizer) in self._finite:
            raise RuntimeError("unscale_() or step() has already been called on this optimizer since the last update()")
        gradients = [each.grad for group in optimizer.param_groups for each in group["params"] if each.grad is not None]
        if any(each.dtype is dtypes.float16 for each in gradients):
            raise ValueError("Attempting to unscale FP16 gradients: keep the parameters in float32")
        for gradient in gradients:
            gradient.div_(self._scale)
        stored = [each.coalesce().values() if each.is_sparse else each for each in gradients]
        # The answers are gathered first, so that a GPU is waited for once.
        answers = [each.isfinite().all().to(stored[0].device) for each in stored]
        self._finite[id(optimizer)] = not answers or bool(ops.stack(answers).all())

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """`optimizer.step(...)` on the unscaled gradients, unless one of them is not finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("a closure is not supported while a GradScaler is enabled")
        if id(optimizer) in self._stepped:
            raise RuntimeError("step() has already been called since the last update().")
        if id(optimizer) not in self._finite:
            self.unscale_(optimizer)
        self._stepped.add(id(optimizer))
        return optimizer.step(*args, **kwargs) if self._finite[id(optimizer)] else None

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Adapt the scale, or set it, once all the optimizers have stepped."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale = _in_float32(float(new_scale))
        elif not self._finite:
            raise AssertionError("No inf checks were recorded prior to update: call step() first")
        elif not all(self._finite.values()):
            self._scale, self._growth_tracker = _in_float32(self._scale * self._backoff_factor), 0
        else:
            self._growth_tracker += 1
            if self._growth_tracker >= self._growth_interval:
                grown, self._growth_tracker = _in_float32(self._scale * self._growth_factor), 0
                self._scale = grown if grown < float("inf") else self._scale
        self._finite, self._stepped = {}, set()

    def is_enabled(self) -> bool:
        """Whether this scales at all."""
        return self._enabled

    def get_scale(self) -> float:
        """The factor on the loss."""
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by after a run of good steps."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Change `growth_factor`."""
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after an overflow."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Change `backoff_factor`."""
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """How many good steps in a row make the scale grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Change `growth_interval`."""
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The scale and its settings; nothing if this is disabled."""
        return {key: getattr(self, _attribute(key)) for key in _SAVED if self._enabled}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from a `state_dict`."""
        if self._enabled and not state_dict:
            raise RuntimeError("the state dict is empty: it may be that of a disabled GradScaler")
        vars(self).update({_attribute(key): state_dict[key] for key in _SAVED if self._enabled})


_SAVED = ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")


def _attribute(key: str) -> str:
    return "_" + key.lstrip("_")
