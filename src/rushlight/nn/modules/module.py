"""The base class of every layer and model."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any, Self

import rushlight

# The names that are not used here are those that other libraries look for in this module.
from rushlight.nn.modules.base.calls import (  # noqa: F401
    Calls,
    _forward_unimplemented,
    _global_backward_hooks,
    _global_backward_pre_hooks,
    _global_forward_hooks,
    _global_forward_hooks_always_called,
    _global_forward_hooks_with_kwargs,
    _global_forward_pre_hooks,
    register_module_backward_hook,
    register_module_forward_hook,
    register_module_forward_pre_hook,
    register_module_full_backward_hook,
    register_module_full_backward_pre_hook,
)
from rushlight.nn.modules.base.conversions import Conversions
from rushlight.nn.modules.base.members import (  # noqa: F401
    _global_buffer_registration_hooks,
    _global_module_registration_hooks,
    _global_parameter_registration_hooks,
    register_module_buffer_registration_hook,
    register_module_module_registration_hook,
    register_module_parameter_registration_hook,
)
from rushlight.nn.modules.base.state import (  # noqa: F401
    _EXTRA_STATE_KEY_SUFFIX,
    State,
    _IncompatibleKeys,
    _WrappedHook,
)

__all__ = ["Module"]

_HOOK_TABLES = (
    "_backward_pre_hooks", "_backward_hooks", "_forward_hooks", "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called", "_forward_pre_hooks", "_forward_pre_hooks_with_kwargs", "_state_dict_hooks",
    "_state_dict_pre_hooks", "_load_state_dict_pre_hooks", "_load_state_dict_post_hooks",
)  # fmt: skip


def _fresh_state() -> dict[str, Any]:
    return {
        "training": True,
        "_parameters": {},
        "_buffers": {},
        "_non_persistent_buffers_set": set(),
        "_is_full_backward_hook": None,
        **{name: OrderedDict() for name in _HOOK_TABLES},
        "_modules": {},
    }


def _addindent(s_: str, numSpaces: int) -> str:
    return s_.replace("\n", "\n" + " " * numSpaces)


class Module(Calls, State, Conversions):
    """A layer or a model. Subclass it, assign parameters and submodules in `__init__`, and define `forward`.

    >>> class Scale(Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.factor = Parameter(ones(1))
    ...
    ...     def forward(self, input):
    ...         return input * self.factor
    """

    training: bool
    dump_patches: bool = False
    call_super_init: bool = False  # whether `__init__` passes on to the next class of a multiple inheritance

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__}.__init__() got unexpected arguments: {[*args, *kwargs]}")
        self.__dict__.update(_fresh_state())
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def compile(self, **options: Any) -> None:
        """Compile this module's calls in place, with the keywords of `rushlight.compile`."""
        self._compiled_call_impl = rushlight.compile(self._call_impl, **options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_compiled_call_impl"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({**_fresh_state(), **state})  # older files lack the newer tables

    def train(self, mode: bool = True) -> Self:
        """Put this module and all below it in training mode, which dropout and batch norm act on, or out of it."""
        if not isinstance(mode, bool):
            raise ValueError("training mode is expected to be boolean")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def apply(self, fn: Callable[[Any], Any]) -> Self:
        """Call `fn` on every module of this tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Thaw or freeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or fill it with zeros."""
        for parameter in self.parameters():
            gradient = parameter._grad
            parameter._grad = None if set_to_none or gradient is None else gradient.detach_().zero_()

    def extra_repr(self) -> str:
        """The settings that `repr` shows. Override it in a layer that has some."""
        return ""

    def __repr__(self) -> str:
        return self._describe((name, repr(child)) for name, child in self._modules.items())

    def _describe(self, children: Iterable[tuple[str, str]]) -> str:
        settings = self.extra_repr()
        lines = [f"({name}): {_addindent(text, 2)}" for name, text in children]
        if not lines and "\n" not in settings:
            return f"{self._get_name()}({settings})"
        body = "\n  ".join([*(settings.split("\n") if settings else ()), *lines])
        return f"{self._get_name()}(\n  {body}\n)"
