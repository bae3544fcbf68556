"""The base of the built-in optimizers, with the checks of their options and the state that they keep."""

from __future__ import annotations

import ctypes
import numbers
from collections.abc import Callable
from typing import Any, TypeAlias

from rushlight import ops
from rushlight.core.modes import enable_grad, intercepted, no_grad
from rushlight.core.saved import note_write
from rushlight.core.tensor import Tensor
from rushlight.optim.optimizer import Group, Optimizer, ParamsT
from rushlight.runtime import devices, dtypes
from rushlight.runtime.cuda import driver
from rushlight.runtime.layouts import Layout

Rate: TypeAlias = float | Tensor

_FRACTIONS = ("betas", "rho")
_NON_NEGATIVE = (
    "lr", "eps", "weight_decay", "momentum", "momentum_decay", "lr_decay", "initial_accumulator_value", "max_iter",
)  # fmt: skip
_float_at = ctypes.c_float.from_address


class RuleOptimizer(Optimizer):
    """An optimizer that updates each parameter from its own gradient and state.

    PyTorch's `foreach` and `fused` choose among implementations of the same step. Here there is one, which is fused,
    so they are only kept for the state dict. `capturable` and `differentiable` are refused.
    """

    def __init__(self, params: ParamsT, **defaults: Any) -> None:
        check_options(type(self).__name__, defaults)
        super().__init__(params, defaults)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Older checkpoints lack the newer options, and count steps in Python numbers.
        for group in self.param_groups:
            for option, default in self.defaults.items():
                group.setdefault(option, default)
        for held in self.state.values():
            for name in ("step", "mu_product", "eta", "mu") if isinstance(held, dict) else ():
                if isinstance(held.get(name), numbers.Real):
                    held[name] = scalar_state(held[name])
                elif isinstance(held.get(name), Tensor) and not held[name].is_meta:
                    held[name] = held[name].cpu()  # or each step would wait for the GPU to read it

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `closure`, if given, computes them first and returns the loss."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        with no_grad():
            for group in self.param_groups:
                if group.get("differentiable"):
                    raise NotImplementedError(f"{type(self).__name__}: differentiable=True is not supported")
                parameters = [each for each in group["params"] if each._grad is not None]
                # Only a sparse tensor has another class of layout, and this is the cheapest test for one.
                if sparse := [each for each in parameters if each._grad._layout.__class__ is not Layout]:
                    parameters = [each for each in parameters if each._grad._layout.__class__ is Layout]
                    self._update_sparse(group, sparse)
                self._update(group, parameters)
        return loss

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        raise NotImplementedError

    def _update_sparse(self, group: Group, parameters: list[Tensor]) -> None:
        raise RuntimeError(f"{type(self).__name__} does not support sparse gradients: use SparseAdam, Adagrad or SGD")

    def _state(self, parameter: Tensor, *buffers: str) -> dict[str, Any]:
        """A parameter's state, which starts as a step count of zero and buffers of zeros."""
        state = self.state[parameter]
        if not state:
            state["step"] = scalar_state(0)
            state.update({name: ops.zeros_like(parameter) for name in buffers})
        return state


def check_options(optimizer: str, options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name in ("capturable", "differentiable") and value:
            raise NotImplementedError(f"{optimizer}: {name}=True is not supported")
        for member in value if isinstance(value, (tuple, list)) else [value]:
            if isinstance(member, Tensor) and member.numel() != 1:
                raise ValueError(f"{optimizer}: a Tensor {name} must have one element, but has {member.numel()}")
            if name in _NON_NEGATIVE and member is not None and not member >= 0:
                raise ValueError(f"{optimizer}: invalid {name} {value}, which must not be negative")
            if name in _FRACTIONS and not (0 <= member < 1 or (name, member) == ("rho", 1)):
                raise ValueError(f"{optimizer}: invalid {name} {value}, which must lie between 0 and 1")


def refuse_decay(optimizer: str, group: Group) -> None:
    if weight_decay_of(group):
        raise RuntimeError(f"{optimizer}: weight_decay reaches every element, so it does not go with sparse gradients")


def scalar_state(value: float) -> Tensor:
    """A number that the state holds as a tensor, on the host whatever the parameter's device."""
    wide = dtypes.get_default_dtype() is dtypes.float64
    return ops.full((), value, dtype=dtypes.float64 if wide else dtypes.float32, device=devices.cpu)


def count_step(state: dict[str, Any]) -> float:
    """Add one to the step count and return it, without the cost of two operators for each parameter."""
    if driver.current.capture is not None:
        raise RuntimeError("this optimizer counts its steps on the host, so a CUDA graph cannot capture its step")
    count = state["step"]
    layout, storage = count._layout, count._storage
    plain = layout.dtype is dtypes.float32 and layout.device is devices.cpu and layout.numel == 1
    if not plain or storage.readonly or intercepted:
        return float(count.add_(1))
    cell = _float_at(storage.address + count._offset)
    cell.value += 1
    note_write(count)
    return cell.value


def buffer(state: dict[str, Any], name: str, parameter: Tensor) -> Tensor:
    """A buffer that only some options need, which may be turned on at any step."""
    if state.get(name) is None:
        state[name] = ops.zeros_like(parameter)
    return state[name]


def weight_decay_of(group: Group) -> float | None:
    """None for no decay, which leaves it out of the kernel: zero times an infinite weight would be NaN."""
    return float(group["weight_decay"]) or None


def split_decay(group: Group) -> tuple[float | None, float | None]:
    """The decay that joins the gradient, or else the factor that shrinks the parameter directly."""
    decay = weight_decay_of(group)
    return (None, 1 - float(group["lr"]) * decay) if decay and group["decoupled_weight_decay"] else (decay, None)
