"""Hooks on the gradients that enter and leave one call of a module."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.core.function import Function
from rushlight.core.modes import is_grad_enabled
from rushlight.core.tensor import Tensor


class _Tap(Function):
    """The identity, whose gradients pass through a callback."""

    @staticmethod
    def forward(ctx: Any, callback: Callable[..., Any], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.callback = callback
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return None, *ctx.callback(gradients)


def _tapped(values: tuple[Any, ...], callback: Callable[[tuple[Any, ...]], Sequence[Any]]) -> tuple[Any, ...]:
    """`values`, whose gradients (None for those that have none) go through `callback`; itself if none has any."""
    places = [place for place, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad]
    if not places or not is_grad_enabled():
        return values
    count = len(values)

    def relay(gradients: tuple[Any, ...]) -> list[Any]:
        known = dict(zip(places, gradients))
        replaced = callback(tuple(known.get(place) for place in range(count)))
        return [replaced[place] for place in places]

    taps = dict(zip(places, _Tap.apply(relay, *[values[place] for place in places])))
    tapped = [taps.get(place, value) for place, value in enumerate(values)]
    return type(values)(*tapped) if hasattr(values, "_fields") else tuple(tapped)


def _replaced(gradients: tuple[Any, ...], returned: Any, kind: str) -> tuple[Any, ...]:
    if returned is not None and len(returned) != len(gradients):
        raise RuntimeError(
            f"Backward hook returned an invalid number of {kind}, got {len(returned)}, but expected {len(gradients)}"
        )
    return gradients if returned is None else tuple(returned)


class BackwardHook:
    """Runs full backward hooks for one call: pass its arguments and then its result through this."""

    def __init__(self, module: Any, user_hooks: Sequence[Any], user_pre_hooks: Sequence[Any]) -> None:
        self.module, self.user_hooks, self.user_pre_hooks = module, user_hooks, user_pre_hooks
        self.grad_outputs: tuple[Any, ...] | None = None
        self.input_count, self.inputs_are_tapped = 0, False

    def setup_input_hook(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        tapped = _tapped(args, self._on_inputs)
        self.input_count, self.inputs_are_tapped = len(args), tapped is not args
        return tapped

    def setup_output_hook(self, args: Any) -> Any:
        return _tapped(args, self._on_outputs) if isinstance(args, tuple) else _tapped((args,), self._on_outputs)[0]

    def _on_outputs(self, gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        for hook in self.user_pre_hooks:
            gradients = _replaced(gradients, hook(self.module, gradients), "grad_output")
        self.grad_outputs = gradients
        if not self.inputs_are_tapped and any(each is not None for each in self._on_inputs((None,) * self.input_count)):
            raise RuntimeError("a backward hook must return None for the gradients of inputs that require none")
        return gradients

    def _on_inputs(self, gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        grad_outputs, self.grad_outputs = self.grad_outputs, None
        if grad_outputs is not None:  # otherwise the gradient did not come through the module's result
            for hook in self.user_hooks:
                gradients = _replaced(gradients, hook(self.module, gradients, grad_outputs), "grad_input")
        return gradients


def hook_last_node(module: Any, result: Any, hooks: Sequence[Any]) -> None:
    """Attach hooks of the older kind, which see only the operator that made the first tensor of the result."""
    while not isinstance(result, Tensor):
        if isinstance(result, dict):
            result = [each for each in result.values() if isinstance(each, Tensor)]
        result = result[0]
    if result.grad_fn is not None:
        for hook in hooks:
            result.grad_fn.register_hook(functools.partial(hook, module))
