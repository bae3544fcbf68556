"""Calling a module, and the hooks around its forward and backward passes."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from rushlight.core.hooks import RemovableHandle
from rushlight.nn.modules.base.backward_hooks import BackwardHook, hook_last_node
from rushlight.nn.modules.base.members import Hook, Members

Hooks = OrderedDict[int, Hook]
Flags = OrderedDict[int, bool]

_global_forward_pre_hooks: Hooks = OrderedDict()
_global_forward_hooks: Hooks = OrderedDict()
_global_forward_hooks_with_kwargs: Flags = OrderedDict()
_global_forward_hooks_always_called: Flags = OrderedDict()
_global_backward_pre_hooks: Hooks = OrderedDict()
_global_backward_hooks: Hooks = OrderedDict()
_global_full_backward_hooks: Flags = OrderedDict()


def add_hook(hooks: Hooks, hook: Hook, prepend: bool = False, *flags: tuple[Flags, bool]) -> RemovableHandle:
    """Enter a hook in its table, and in each table of `flags` whose condition holds."""
    marked = [table for table, wanted in flags if wanted]
    handle = RemovableHandle(hooks, extra_dict=marked)
    while handle.id in hooks:  # an unpickled module brings the numbers of another process
        handle = RemovableHandle(hooks, extra_dict=marked)
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    for table in marked:
        table[handle.id] = True
    return handle


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_forward_pre_hook` for every module."""
    return add_hook(_global_forward_pre_hooks, hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`Module.register_forward_hook` for every module."""
    flags = (_global_forward_hooks_with_kwargs, with_kwargs), (_global_forward_hooks_always_called, always_call)
    return add_hook(_global_forward_hooks, hook, False, *flags)


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_full_backward_pre_hook` for every module."""
    return add_hook(_global_backward_pre_hooks, hook)


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_full_backward_hook` for every module."""
    return add_hook(_global_backward_hooks, hook, False, (_global_full_backward_hooks, True))


def register_module_backward_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_backward_hook` for every module."""
    return add_hook(_global_backward_hooks, hook)


def _forward_unimplemented(self: Any, *input: Any, **kwargs: Any) -> Any:
    """The computation, which every subclass defines. Call the module itself, so that hooks run."""
    raise NotImplementedError(f'Module [{type(self).__name__}] is missing the required "forward" function')


class Calls(Members):
    _forward_pre_hooks: Hooks
    _forward_pre_hooks_with_kwargs: Flags
    _forward_hooks: Hooks
    _forward_hooks_with_kwargs: Flags
    _forward_hooks_always_called: Flags
    _backward_pre_hooks: Hooks
    _backward_hooks: Hooks
    _is_full_backward_hook: bool | None
    _compiled_call_impl: Callable[..., Any] | None = None

    forward: Callable[..., Any] = _forward_unimplemented

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        state = self.__dict__
        try:
            is_special = (
                state["_forward_hooks"] or state["_forward_pre_hooks"] or state["_backward_hooks"]
                or state["_backward_pre_hooks"] or _global_forward_hooks or _global_forward_pre_hooks
                or _global_backward_hooks or _global_backward_pre_hooks or "_compiled_call_impl" in state
            )  # fmt: skip
        except KeyError:
            raise AttributeError(f"{type(self).__name__} was called before Module.__init__()") from None
        if is_special:
            return (self._compiled_call_impl or self._call_impl)(*args, **kwargs)
        return self.forward(*args, **kwargs) if kwargs else self.forward(*args)

    _wrapped_call_impl = __call__

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run `forward` between the hooks. Each table is copied first, since a hook may remove itself."""
        result, finished = None, set()
        try:
            for number, hook in [*_global_forward_pre_hooks.items(), *self._forward_pre_hooks.items()]:
                args, kwargs = self._run_pre_hook(number, hook, args, kwargs)
            full, partial = self._get_backward_hooks()
            before = [*_global_backward_pre_hooks.values(), *self._backward_pre_hooks.values()]
            tap = BackwardHook(self, full, before) if full or before else None
            args = tap.setup_input_hook(args) if tap else args
            result = self.forward(*args, **kwargs)
            for number, hook in [*_global_forward_hooks.items(), *self._forward_hooks.items()]:
                finished.add(number)
                result = self._run_hook(number, hook, args, kwargs, result)
        except Exception:
            always = {*_global_forward_hooks_always_called, *self._forward_hooks_always_called} - finished
            for number, hook in [*_global_forward_hooks.items(), *self._forward_hooks.items()]:
                try:
                    result = self._run_hook(number, hook, args, kwargs, result) if number in always else result
                except Exception as error:
                    warnings.warn(f"a hook with always_call=True failed after another error: {error}", stacklevel=3)
            raise
        result = tap.setup_output_hook(result) if tap else result
        if partial:
            hook_last_node(self, result, partial)
        return result

    def _run_pre_hook(self, number: int, hook: Hook, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if number not in self._forward_pre_hooks_with_kwargs:
            returned = hook(self, args)
            return args if returned is None else returned if isinstance(returned, tuple) else (returned,), kwargs
        returned = hook(self, args, kwargs)
        if returned is not None and not (isinstance(returned, tuple) and len(returned) == 2):
            raise RuntimeError(f"forward pre-hook must return None or (new_args, new_kwargs), but got {returned}")
        return returned or (args, kwargs)

    def _run_hook(self, number: int, hook: Hook, args: Any, kwargs: dict[str, Any], result: Any) -> Any:
        with_kwargs = number in self._forward_hooks_with_kwargs or number in _global_forward_hooks_with_kwargs
        returned = hook(self, args, kwargs, result) if with_kwargs else hook(self, args, result)
        return result if returned is None else returned

    def _get_backward_hooks(self) -> tuple[list[Hook], list[Hook]]:
        """The full backward hooks, and those of the older kind."""
        full: list[Hook] = []
        partial: list[Hook] = []
        for number, hook in _global_backward_hooks.items():
            (full if number in _global_full_backward_hooks else partial).append(hook)
        (full if self._is_full_backward_hook else partial).extend(self._backward_hooks.values())
        return full, partial

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. It may return new arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and may return a new `(args, kwargs)`.
        """
        return add_hook(self._forward_pre_hooks, hook, prepend, (self._forward_pre_hooks_with_kwargs, with_kwargs))

    def register_forward_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, result)` after `forward`. It may return a new result.

        With `with_kwargs` it is `hook(module, args, kwargs, result)`. With `always_call` it also runs after an error.
        """
        flags = (self._forward_hooks_with_kwargs, with_kwargs), (self._forward_hooks_always_called, always_call)
        return add_hook(self._forward_hooks, hook, prepend, *flags)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` once the results' gradients are known. It may return replacements."""
        return add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` once the positional arguments' gradients are known.

        It may return a new `grad_input`. While it is registered, arguments and results cannot be changed in place.
        """
        return self._add_backward_hook(hook, prepend, full=True)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """An older form of `register_full_backward_hook`, which sees the gradients of the last operator only."""
        return self._add_backward_hook(hook, prepend=False, full=False)

    def _add_backward_hook(self, hook: Hook, prepend: bool, full: bool) -> RemovableHandle:
        if self._backward_hooks and self._is_full_backward_hook is not full:
            raise RuntimeError("Cannot use both regular backward hooks and full backward hooks on a single Module")
        self._is_full_backward_hook = full
        return add_hook(self._backward_hooks, hook, prepend)
