"""Saving a module's tensors to a state dict, and loading them from one."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

from rushlight.core.hooks import RemovableHandle
from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor
from rushlight.nn.modules.base.calls import Hooks, add_hook
from rushlight.nn.modules.base.members import Hook, Members
from rushlight.nn.parameter import Parameter, is_lazy

_EXTRA_STATE_KEY_SUFFIX = "_extra_state"


class _IncompatibleKeys(NamedTuple):
    """What `load_state_dict` did not find, and what it had no place for."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


class _WrappedHook:
    """A hook that is given its module first, if there is one. Copies of the module get hooks bound to themselves."""

    def __init__(self, hook: Hook, module: Any = None) -> None:
        self.hook, self.module, self.with_module = hook, module, module is not None

    def __call__(self, *args: Any) -> Any:
        return self.hook(self.module, *args) if self.with_module else self.hook(*args)


class State(Members):
    _version: int = 1  # saved in the metadata, so that `_load_from_state_dict` can upgrade older layouts
    _state_dict_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks

    def get_extra_state(self) -> Any:
        """Override this, with `set_extra_state`, to keep any picklable object in the state dict."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Override this to take back what `get_extra_state` returned."""
        raise RuntimeError(f"{type(self).__name__} does not define set_extra_state")

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before this module is saved."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)` once this module is saved, to edit the dict."""
        return add_hook(self._state_dict_hooks, hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, *arguments)` before loading, with the arguments of `_load_from_state_dict`."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(self, hook: Hook, with_module: bool = False) -> RemovableHandle:
        return add_hook(self._load_state_dict_pre_hooks, _WrappedHook(hook, self if with_module else None))

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)` once this module is loaded. It may edit both lists of keys."""
        return add_hook(self._load_state_dict_post_hooks, hook)

    def _persistent_tensors(self) -> dict[str, Tensor]:
        buffers = [pair for pair in self._buffers.items() if pair[0] not in self._non_persistent_buffers_set]
        return {name: tensor for name, tensor in [*self._parameters.items(), *buffers] if tensor is not None}

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Add this module's own state, without its children's."""
        for name, tensor in self._persistent_tensors().items():
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if type(self).get_extra_state is not State.get_extra_state:
            destination[prefix + _EXTRA_STATE_KEY_SUFFIX] = self.get_extra_state()

    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
        """Every parameter and persistent buffer by dotted path, sharing memory; detached unless `keep_vars`."""
        if destination is None:
            destination = OrderedDict()
            destination._metadata = OrderedDict()
        metadata = {"version": self._version}
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] = metadata
        for hook in tuple(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in tuple(self._state_dict_hooks.values()):
            returned = hook(self, destination, prefix, metadata)
            destination = destination if returned is None else returned
        return destination

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own state, without its children's, and add what went wrong to the three lists."""
        for hook in tuple(self._load_state_dict_pre_hooks.values()):
            hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        own = [*self._persistent_tensors()]
        if type(self).set_extra_state is not State.set_extra_state:
            own.append(_EXTRA_STATE_KEY_SUFFIX)
        assign = local_metadata.get("assign_to_params_buffers", False)
        for name in own:
            key = prefix + name
            if key not in state_dict:
                missing_keys += [key] if strict else []
            elif name == _EXTRA_STATE_KEY_SUFFIX:
                self.set_extra_state(state_dict[key])
            elif problem := self._load_tensor(name, key, state_dict[key], assign):
                error_msgs.append(problem)
        for key in state_dict if strict else ():
            if key.startswith(prefix):
                name, is_nested, _ = key[len(prefix) :].partition(".")
                if name not in (self._modules if is_nested else own):
                    unexpected_keys.append(key)

    def _load_tensor(self, name: str, key: str, source: Any, assign: bool) -> str | None:
        """Load one parameter or buffer, or say why not."""
        target: Any = self._parameters[name] if name in self._parameters else self._buffers[name]
        if not isinstance(source, Tensor):
            return f'While copying the parameter named "{key}", expected a Tensor but received {type(source)}'
        if is_lazy(source):
            return None if is_lazy(target) else f'The checkpoint holds no values for "{key}"'
        if not is_lazy(target):
            if not target.ndim and source.shape == (1,):  # files from before there were 0-d tensors
                source = source[0]
            if source.shape != target.shape:
                return (
                    f"size mismatch for {key}: copying a param with shape {source.shape} from checkpoint, "
                    f"the shape in current model is {target.shape}."
                )
        if target.is_meta and not source.is_meta and not assign:
            warnings.warn(f"for {key}: copying to a meta tensor does nothing; pass assign=True", stacklevel=2)
        try:
            if not assign:
                with no_grad():
                    target.copy_(source)
            elif isinstance(target, Parameter):
                parameter = source if isinstance(source, Parameter) else Parameter(source, False)
                setattr(self, name, parameter.requires_grad_(target.requires_grad))
            else:
                setattr(self, name, source)
        except (RuntimeError, ValueError, TypeError) as error:
            return f'While copying the parameter named "{key}", an exception occurred: {error}'
        return None

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copy in the tensors of a state dict or, with `assign`, adopt them. If `strict`, the keys must match."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"Expected state_dict to be dict-like, got {type(state_dict)}.")
        metadata = getattr(state_dict, "_metadata", None) or {}
        keys = _IncompatibleKeys([], [])
        errors: list[str] = []

        def load(module: State, entries: dict[str, Any], prefix: str) -> None:
            local = {**metadata.get(prefix[:-1], {}), "assign_to_params_buffers": assign}
            module._load_from_state_dict(entries, prefix, local, True, *keys, errors)
            for name, child in module._modules.items():
                if child is not None:
                    path = f"{prefix}{name}."
                    load(child, {key: value for key, value in entries.items() if key.startswith(path)}, path)
            for hook in tuple(module._load_state_dict_post_hooks.values()):
                hook(module, keys)

        load(self, OrderedDict(state_dict), "")
        for kind, names in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
            if strict and names:
                listed = ", ".join(f'"{name}"' for name in names)
                errors.insert(0, f"{kind} key(s) in state_dict: {listed}. ")
        if errors:
            raise RuntimeError("\n\t".join([f"Error(s) in loading state_dict for {type(self).__name__}:", *errors]))
        return keys
