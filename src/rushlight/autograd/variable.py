"""The wrapper that older programs put around a tensor before differentiating it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from rushlight.core.modes import thread
from rushlight.core.tensor import Tensor


class _Engine:
    @staticmethod
    def queue_callback(callback: Callable[[], Any]) -> None:
        """From a hook: call `callback()` when the backward pass in progress has ended."""
        if thread.backward_pass is None:
            raise RuntimeError("Final callbacks can only be installed during backward pass.")
        thread.backward_pass.callbacks.append(callback)


class _VariableType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_VariableType):
    """`Variable(data, requires_grad)` is `data.detach().requires_grad_(requires_grad)`. Every tensor counts as one."""

    _execution_engine = _Engine()

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"Variable data has to be a tensor, but got {type(data).__name__}")
        if volatile:
            warnings.warn("volatile has no effect: use `with no_grad():` instead", stacklevel=2)
        return (Tensor() if data is None else data).detach().requires_grad_(requires_grad)
