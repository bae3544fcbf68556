"""The module that stands in for the user's."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, NoReturn

from rushlight.nn import Module
from rushlight.ortmodule.errors import ORTModuleTorchModelException
from rushlight.ortmodule.execution import ENGINES, Execution
from rushlight.ortmodule.options import DebugOptions

_SHARED = ("training", "_parameters", "_buffers", "_non_persistent_buffers_set", "_modules")
_FORWARDED = (
    "_apply", "_load_from_state_dict", "apply", "buffers", "get_buffer", "get_parameter", "load_state_dict", "modules",
    "named_buffers", "named_children", "named_modules", "named_parameters", "parameters", "register_buffer",
    "register_parameter", "state_dict", "train",
)  # fmt: skip


class ORTModule(Module):
    """Runs a module's forward and backward as optimised graphs. Its parameters, state dict and attributes stay its own.

    >>> model = ORTModule(model)

    The "rushlight" engine is `compile`. With "onnxruntime", ONNX Runtime runs a forward and a gradient graph. A model
    that cannot run that way runs eagerly, after one warning that says why.
    """

    _execution: Execution

    def __init__(self, module: Module, debug_options: DebugOptions | None = None, *, engine: str = "rushlight") -> None:
        if not isinstance(module, Module):
            raise TypeError(f"ORTModule(): expected a module, but got {type(module).__name__}")
        if not isinstance(debug_options, (DebugOptions, type(None))):
            raise TypeError(f"ORTModule(): expected DebugOptions, but got {type(debug_options).__name__}")
        if engine not in ENGINES:
            raise ValueError(f"ORTModule(): the engine must be one of {', '.join(ENGINES)}, but got {engine!r}")
        super().__init__()
        execution = Execution(module, debug_options or DebugOptions(), engine)
        for name in _SHARED:
            del vars(self)[name]

        @functools.wraps(module.forward)  # trainers read the signature
        def forward(*args: Any, **kwargs: Any) -> Any:
            return execution(args, kwargs)

        vars(self).update(_execution=execution, forward=forward)
        for name, own in inspect.getmembers_static(type(module), inspect.isfunction):
            is_overridden = not own.__module__.startswith("rushlight.") and hasattr(ORTModule, name)
            if is_overridden and not name.startswith("__") and name not in (*_FORWARDED, "forward", "extra_repr"):
                execution.options._warn(f"the wrapper has its own {name}(): call the model's as .module.{name}()")

    @property
    def module(self) -> Module:
        """The original."""
        return self._execution.module

    def __getattr__(self, name: str) -> Any:
        if "_execution" not in vars(self):
            raise AttributeError(name)
        found = getattr(self.module, name)
        # The model's methods are bound to the wrapper, so that their calls of `self` use the engine. `super()` would
        # refuse it.
        is_own = inspect.ismethod(found) and found.__self__ is self.module and inspect.isfunction(found.__func__)
        if is_own and "__class__" not in inspect.unwrap(found.__func__).__code__.co_freevars:
            return types.MethodType(found.__func__, self)
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or name == "_compiled_call_impl":
            vars(self)[name] = value
        else:
            setattr(self.module, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.module, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self.module)})

    def __repr__(self) -> str:
        return f"ORTModule({self.module!r})"

    def __reduce__(self) -> Any:
        return functools.partial(type(self), engine=self._execution.engine), (self.module, self._execution.options)

    def add_module(self, name: str, module: Module | None) -> NoReturn:
        """It is refused: add to `.module`."""
        raise ORTModuleTorchModelException("ORTModule does not take new submodules: add them to .module")


def _forwarded(name: str) -> Callable[..., Any]:
    @functools.wraps(getattr(Module, name))
    def method(self: ORTModule, *args: Any, **kwargs: Any) -> Any:
        result = getattr(self.module, name)(*args, **kwargs)
        return self if result is self.module else result

    return method


for _name in _FORWARDED:
    setattr(ORTModule, _name, _forwarded(_name))
