"""A module's parameters, buffers and submodules: registering them, finding them and walking the tree."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from rushlight.core.hooks import RemovableHandle, register
from rushlight.core.tensor import Tensor
from rushlight.nn.parameter import Buffer, Parameter

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

Hook = Callable[..., Any]

_global_parameter_registration_hooks: dict[int, Hook] = OrderedDict()
_global_buffer_registration_hooks: dict[int, Hook] = OrderedDict()
_global_module_registration_hooks: dict[int, Hook] = OrderedDict()

_TABLES = ("_parameters", "_buffers", "_modules")
_REGISTRATION_HOOKS = {
    "_parameters": _global_parameter_registration_hooks,
    "_buffers": _global_buffer_registration_hooks,
    "_modules": _global_module_registration_hooks,
}


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, parameter)` whenever any module registers one. It may return a replacement."""
    return register(_global_parameter_registration_hooks, hook)


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, buffer)` whenever any module registers one. It may return a replacement."""
    return register(_global_buffer_registration_hooks, hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, submodule)` whenever any module registers one. It may return a replacement."""
    return register(_global_module_registration_hooks, hook)


def _check_name(module: Members, table: str, kind: str, name: str) -> None:
    if table not in vars(module):
        raise AttributeError(f"cannot assign {kind} before Module.__init__() call")
    if not isinstance(name, str):
        raise TypeError(f"{kind} name should be a string, but got {type(name).__name__}")
    if not name or "." in name:
        raise KeyError(f'{kind} name can\'t be empty or contain ".", but got {name!r}')
    if hasattr(module, name) and name not in vars(module)[table]:
        raise KeyError(f"attribute '{name}' already exists")


def _check_value(value: Any, wanted: type, kind: str, name: str) -> None:
    if value is not None and not isinstance(value, wanted):
        expected = "Module" if wanted is Members else wanted.__name__
        raise TypeError(f"cannot assign '{type(value).__name__}' as {kind} '{name}' ({expected} or None expected)")


def _store(module: Members, table: str, name: str, value: Any) -> None:
    for hook in tuple(_REGISTRATION_HOOKS[table].values()):
        replacement = hook(module, name, value)
        value = value if replacement is None else replacement
    vars(module)[table][name] = value


def _make_room(module: Members, name: str, table: str) -> None:
    """Drop whatever has this name outside `table`."""
    state = vars(module)
    if table not in state:
        raise AttributeError(f"cannot assign {table[1:]} before Module.__init__() call")
    state.pop(name, None)
    for other in _TABLES:
        if other != table and name in state[other]:
            del state[other][name]
    state["_non_persistent_buffers_set"].discard(name)


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class QuickParameter:
    """Put on a layer's class under a parameter's name, it finds the parameter several times faster than `__getattr__`,
    which runs only once Python has raised an error. Anything else of that name is found as if this were not there.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, module: Any, owner: type | None = None) -> Any:
        try:
            return module._parameters[self.name]
        except KeyError:
            raise AttributeError(self.name) from None


class Members:
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]

    def _get_name(self) -> str:
        return type(self).__name__

    def __getattr__(self, name: str) -> Any:
        # Libraries write to these tables directly, so they are the only record and nothing is cached.
        state = self.__dict__
        try:
            if name in (table := state["_parameters"]):
                return table[name]
            if name in (table := state["_modules"]):
                return table[name]
            if name in (table := state["_buffers"]):
                return table[name]
        except KeyError:  # before `__init__`, as while unpickling
            pass
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        state = self.__dict__
        is_tensor = isinstance(value, Tensor)
        if is_tensor and isinstance(value, Parameter):
            _make_room(self, name, "_parameters")
            self.register_parameter(name, value)
        elif name in state.get("_parameters", ()):
            _check_value(value, Parameter, "parameter", name)
            self.register_parameter(name, value)
        elif isinstance(value, Members) or name in state.get("_modules", ()):
            _check_value(value, Members, "child module", name)
            _make_room(self, name, "_modules")
            _store(self, "_modules", name, value)
        elif is_tensor and isinstance(value, Buffer):
            _make_room(self, name, "_buffers")
            self.register_buffer(name, value, value.persistent)
        elif name in state.get("_buffers", ()):
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        for table in _TABLES:
            if name in vars(self)[table]:
                del vars(self)[table][name]
                self._non_persistent_buffers_set.discard(name)
                return
        super().__delattr__(name)

    def __dir__(self) -> list[str]:
        names = {*dir(type(self)), *vars(self), *self._parameters, *self._buffers, *self._modules.keys()}
        return sorted(name for name in names if not name[0].isdigit())

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name, and is left out of `parameters` and the state dict."""
        _check_name(self, "_parameters", "parameter", name)
        _check_value(param, Parameter, "parameter", name)
        if param is None:
            self._parameters[name] = None
        elif not param.is_leaf:
            raise ValueError(f"Cannot assign non-leaf Tensor to parameter '{name}': compute it in forward() instead")
        else:
            _store(self, "_parameters", name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that moves with the module but is not learnt. It is in the state dict if it is `persistent`."""
        _check_name(self, "_buffers", "buffer", name)
        _check_value(tensor, Tensor, "buffer", name)
        _store(self, "_buffers", name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child module."""
        _check_value(module, Members, "child module", name)
        _check_name(self, "_modules", "module", name)
        _store(self, "_modules", name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """`add_module`."""
        self.add_module(name, module)

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path such as `"encoder.layers.0"`; this one for the empty path."""
        module: Any = self
        for name in target.split(".") if target else ():
            module = module._member(name)
            if not isinstance(module, Members):
                raise AttributeError(f"`{name}` is not an nn.Module")
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put a module at a dotted path, whose parent must exist. If `strict`, so must the module it replaces."""
        if not target:
            raise ValueError("Cannot set the submodule without a target name!")
        if not isinstance(module, Members):
            raise ValueError(f"`module` is not an nn.Module, found {type(module)}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        path, _, name = target.rpartition(".")
        parameter = self.get_submodule(path)._member(name)
        if not isinstance(parameter, Parameter):
            raise AttributeError(f"`{name}` is not an nn.Parameter")
        return parameter

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        module = self.get_submodule(path)
        buffer = module._member(name)
        if name not in module._buffers:
            raise AttributeError(f"`{name}` is not a buffer")
        return buffer

    def _member(self, name: str) -> Any:
        if not hasattr(self, name):
            raise AttributeError(f"{self._get_name()} has no attribute `{name}`")
        return getattr(self, name)

    def _named_members(
        self,
        get_members_fn: Callable[[Any], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen: dict[int, Any] = {}  # holds the members too, so that no id is reused meanwhile
        modules = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate) if recurse else [(prefix, self)]
        for path, module in modules:
            for name, member in get_members_fn(module):
                if member is not None and not (remove_duplicate and id(member) in seen):
                    seen[id(member)] = member
                    yield f"{path}.{name}" if path else name, member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter with its dotted path. A shared one comes once, unless `remove_duplicate` is off."""
        return self._named_members(lambda module: module._parameters.items(), prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter of this module and, with `recurse`, of those below it."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each buffer with its dotted path."""
        return self._named_members(lambda module: module._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer of this module and, with `recurse`, of those below it."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Each distinct direct submodule with its name."""
        return self._named_members(lambda module: module._modules.items(), recurse=False)

    def children(self) -> Iterator[Module]:
        """Each distinct direct submodule."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, parents first, with their dotted paths. Those in `memo` are skipped."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self  # type: ignore[misc]
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and all below it, parents first."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))
