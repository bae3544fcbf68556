"""Making a module's tensor a function of others, computed whenever it is read."""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor
from rushlight.nn.modules.container import ModuleDict, ModuleList
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = [
    "ParametrizationList", "cached", "is_parametrized", "register_parametrization", "remove_parametrizations",
    "transfer_parametrizations_and_params", "type_before_parametrizations",
]  # fmt: skip


class _Cache(threading.local):
    values: dict[tuple[Module, str], Tensor] | None = None


_cache = _Cache()


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Compute each parametrized tensor at most once inside this block."""
    outer = _cache.values
    _cache.values = {} if outer is None else outer
    try:
        yield
    finally:
        _cache.values = outer


def _register(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _check_alike(found: Any, wanted: Tensor, source: str) -> None:
    if not isinstance(found, Tensor):
        raise ValueError(f"{source} must return a Tensor, but returned {type(found).__name__}")
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        raise ValueError(
            f"{source} may not change the shape or dtype of the tensor, unless unsafe=True: "
            f"{list(wanted.shape)} of {wanted.dtype} became {list(found.shape)} of {found.dtype}"
        )


class ParametrizationList(ModuleList):
    """The parametrizations of one tensor, in order, and what they start from: `original`, or `original0` and so on."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("ParametrizationList requires one or more modules.")
        super().__init__(modules)
        self.unsafe, before, start = unsafe, original.detach(), original
        with no_grad():
            for module in list(self)[::-1]:
                with contextlib.suppress(NotImplementedError):
                    start = module.right_inverse(start) if hasattr(module, "right_inverse") else start
        starts: Any = [start] if isinstance(start, Tensor) else start
        if not isinstance(starts, Sequence) or not all(isinstance(each, Tensor) for each in starts):
            raise ValueError("'right_inverse' must return a Tensor or a sequence of them")
        self.is_tensor, self.ntensors = isinstance(start, Tensor), len(starts)
        if self.is_tensor:
            original.data = start  # the same object, which an optimizer may hold
            _register(self, "original", original)
        else:
            for number, each in enumerate(starts):
                each = Parameter(each, original.requires_grad) if isinstance(original, Parameter) else each
                _register(self, f"original{number}", each)
        if not unsafe:
            _check_alike(self(), before, "A parametrization")

    def _originals(self) -> list[Tensor]:
        return [self.original] if self.is_tensor else [getattr(self, f"original{n}") for n in range(self.ntensors)]

    @no_grad()
    def right_inverse(self, value: Any) -> None:
        """Set the originals so that the parametrized tensor becomes `value`, as nearly as it can."""
        for module in list(self)[::-1]:
            if not hasattr(module, "right_inverse"):
                raise RuntimeError(f"parametrization {type(module).__name__} does not implement right_inverse.")
            value = module.right_inverse(value)
        values = [value] if self.is_tensor else value
        if [getattr(each, "dtype", None) for each in values] != [each.dtype for each in self._originals()]:
            raise ValueError(f"'right_inverse' must return {self.ntensors} Tensors of the originals' dtypes")
        for original, each in zip(self._originals(), values):
            original.data = each

    def forward(self) -> Tensor:
        values = self._originals()
        for module in self:
            values = [module(*values)]
        return values[0]


def _refuse_pickling(module: Module) -> None:
    raise RuntimeError("a parametrized module cannot be pickled: save its state_dict() instead")


def _deep_copy(module: Module, memo: dict[int, Any]) -> Module:
    copied = memo[id(module)] = object.__new__(type(module))
    vars(copied).update(copy.deepcopy(vars(module), memo))
    return copied


def _property(name: str) -> property:
    def read(module: Module) -> Tensor:
        values = {} if _cache.values is None else _cache.values
        if (module, name) not in values:
            values[module, name] = module.parametrizations[name]()
        return values[module, name]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _reclass(module: Module, base: type) -> None:
    """Give a module a class with a property for each parametrized tensor. Its copies keep the class that they have."""
    members = {name: _property(name) for name in module.parametrizations}
    special = {"__getstate__": _refuse_pickling, "__deepcopy__": getattr(base, "__deepcopy__", _deep_copy)}
    module.__class__ = type(f"Parametrized{base.__name__}", (base,), {**members, **special}) if members else base
    if not members:
        del module.parametrizations


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether the named tensor, or any tensor of this module, is parametrized."""
    found = getattr(module, "parametrizations", None)
    return isinstance(found, ModuleDict) and (len(found) > 0 if tensor_name is None else tensor_name in found)


def type_before_parametrizations(module: Module) -> type:
    """The class that the module was made with."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(
    module: Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Module:
    """Make `module.<tensor_name>` read as `parametrization` of what it was.

    If the parametrization has a `right_inverse`, that gives the starting value and lets the tensor be assigned to.
    Unless `unsafe`, the result is computed once now, to check that it keeps the shape and dtype.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            before = getattr(module, tensor_name)
            _check_alike(parametrization(before), before, "A parametrization")
        module.parametrizations[tensor_name].append(parametrization).unsafe |= unsafe
        return module
    original = module._parameters.get(tensor_name, module._buffers.get(tensor_name))
    if original is None:
        raise ValueError(f"{module._get_name()} has no parameter or buffer named {tensor_name!r}")
    chain, base = ParametrizationList([parametrization], original, unsafe), type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = chain
    _reclass(module, base)
    return module


def remove_parametrizations(module: Module, tensor_name: str, leave_parametrized: bool = True) -> Module:
    """Make a tensor plain again, with its present value or, unless `leave_parametrized`, its original one."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{module._get_name()} does not have a parametrization on {tensor_name}")
    chain, base = module.parametrizations[tensor_name], type_before_parametrizations(module)
    original = chain._originals()[0]
    if not (chain.is_tensor or leave_parametrized):
        raise ValueError("Cannot leave unparametrized a tensor that is parametrized in terms of several")
    if leave_parametrized:
        value = getattr(module, tensor_name).detach()
        if chain.is_tensor:
            original.data = value
        else:
            original = Parameter(value, original.requires_grad) if isinstance(original, Parameter) else value
    del module.parametrizations[tensor_name]
    _reclass(module, base)
    _register(module, tensor_name, original)
    return module


def transfer_parametrizations_and_params(
    from_module: Module, to_module: Module, tensor_name: str | None = None
) -> Module:
    """Give another module the parametrizations, and the originals, of one tensor or of all."""
    for name, chain in from_module.parametrizations.items() if is_parametrized(from_module) else ():
        if tensor_name in (None, name):
            if not hasattr(to_module, name):
                setattr(to_module, name, Parameter(getattr(from_module, name)))
            for parametrization in chain:
                register_parametrization(to_module, name, parametrization)
            for key, original in [*chain._parameters.items(), *chain._buffers.items()]:
                setattr(to_module.parametrizations[name], key, original)
    return to_module
