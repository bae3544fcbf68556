"""Operators that a program defines in Python, with a gradient and a form for the meta device."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from rushlight import ops
from rushlight.core.function import Function
from rushlight.core.modes import no_grad, thread
from rushlight.core.tensor import Tensor
from rushlight.utils._pytree import tree_flatten, tree_leaves

__all__ = ["CustomOpDef", "custom_op", "register_autograd", "register_fake", "register_kernel"]

Python = Callable[..., Any]
_defined: dict[str, CustomOpDef] = {}


class CustomOpDef:
    """What `custom_op` returns. It is also at `ops.namespace.name`."""

    def __init__(self, name: str, function: Python, mutates: Iterable[str], devices: Any) -> None:
        self._name, self._signature, self._mutates = name, inspect.signature(function), mutates
        self._kernels: dict[str | None, Python] = {}
        self._gradient: tuple[Python, Python | None] | None = None
        self.default = self
        self.register_kernel(devices, function)
        functools.update_wrapper(self, function)

    def register_kernel(self, device_types: str | Sequence[str] | None, fn: Python | None = None, /) -> Any:
        """Give the implementation for some types of device, or with None for all that hold data."""
        if fn is None:
            return functools.partial(self.register_kernel, device_types)
        devices: Any = [device_types] if device_types is None or isinstance(device_types, str) else device_types
        self._kernels.update(dict.fromkeys(devices, fn))
        return fn

    def register_fake(self, fn: Python, /) -> Python:
        """Give the function that makes results of the right shapes from tensors on the meta device."""
        return self.register_kernel("meta", fn)

    def register_autograd(self, backward: Python, /, *, setup_context: Python | None = None) -> None:
        """Give `backward(ctx, *gradients)`, and `setup_context(ctx, inputs, output)` to save what it needs."""
        if self._mutates:
            raise RuntimeError(f"{self._name} writes to its arguments, and so cannot have a gradient")
        self._gradient = backward, setup_context

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        leaves, spec = tree_flatten(bound.args)
        tensors = [each for each in leaves if isinstance(each, Tensor)]
        device = tensors[0].device.type if tensors else "cpu"
        kernel = self._kernels.get(device) or self._kernels.get("meta" if device == "meta" else None)
        if kernel is None:
            raise NotImplementedError(f"{self._name} has no implementation for the {device} device")
        if not (thread.records_gradients and any(each.requires_grad for each in tensors)):
            with no_grad():
                return kernel(*bound.args, **bound.kwargs)
        return _Recorded.apply(SimpleNamespace(owner=self, kernel=kernel, spec=spec, keywords=bound.kwargs), *leaves)


class _Recorded(Function):
    """It takes the leaves of the arguments, so that tensors in lists get gradients too."""

    @staticmethod
    def forward(ctx: Any, call: Any, *leaves: Any) -> Any:
        inputs, (_, setup) = call.spec.unflatten(leaves), call.owner._gradient or (None, None)
        output, ctx._call, ctx._all_needs = call.kernel(*inputs, **call.keywords), call, ctx.needs_input_grad
        if isinstance(output, list):
            raise NotImplementedError(f"{call.owner._name} returns a list: return a tuple to have it differentiated")
        ctx.needs_input_grad = call.spec.unflatten(ctx._all_needs[1:])
        if setup is not None:
            setup(ctx, inputs, **{"keyword_only_inputs": call.keywords} if call.keywords else {}, output=output)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        call = ctx._call
        if call.owner._gradient is None:
            raise RuntimeError(f"{call.owner._name} has no gradient: give it one with register_autograd")
        ctx.needs_input_grad = call.spec.unflatten(ctx._all_needs[1:])
        found = call.owner._gradient[0](ctx, *gradients)
        found = found if isinstance(found, tuple) else (found,)
        specs = call.spec.children()
        if len(found) != len(specs):
            raise RuntimeError(
                f"the backward of {call.owner._name} gave {len(found)} gradients for {len(specs)} inputs"
            )
        parts = [[None] * spec.num_leaves if each is None else tree_leaves(each) for each, spec in zip(found, specs)]
        return None, *(each for part in parts for each in part)


def custom_op(
    name: str,
    fn: Python | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: str | Sequence[str] | None = None,
    schema: str | None = None,
) -> Any:
    """Define the operator "namespace::name". Without `fn`, a decorator.

    The function runs as Python, also under `compile`, so its own signature stands for the `schema`.
    """
    if fn is None:
        return functools.partial(custom_op, name, mutates_args=mutates_args, device_types=device_types, schema=schema)
    space, _, own = name.partition("::")
    if not (space.isidentifier() and own.isidentifier()):
        raise ValueError(f"custom_op(): expected a name like 'namespace::name', but got {name!r}")
    namespace = vars(ops).setdefault(space, SimpleNamespace())
    if not isinstance(namespace, SimpleNamespace):
        raise ValueError(f"custom_op(): the namespace {space!r} is rushlight's own")
    _defined[name] = vars(namespace)[own] = CustomOpDef(name, fn, mutates_args, device_types)
    return _defined[name]


def _found(op: str | CustomOpDef) -> CustomOpDef:
    if isinstance(op, str) and op not in _defined:
        raise RuntimeError(f"the operator {op} does not exist: rushlight has only those that custom_op defines")
    return _defined[op] if isinstance(op, str) else op


def register_kernel(op: str | CustomOpDef, device_types: Any, func: Python | None = None, /) -> Any:
    """`CustomOpDef.register_kernel` of an operator or its name."""
    return _found(op).register_kernel(device_types, func)


def register_fake(op: str | CustomOpDef, func: Python | None = None, /) -> Any:
    """`CustomOpDef.register_fake` of an operator or its name. Without `func`, a decorator."""
    return register_kernel(op, "meta", func)


def register_autograd(op: str | CustomOpDef, backward: Python, /, *, setup_context: Python | None = None) -> None:
    """`CustomOpDef.register_autograd` of an operator or its name."""
    _found(op).register_autograd(backward, setup_context=setup_context)
