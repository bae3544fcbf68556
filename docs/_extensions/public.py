"""Which modules, names and members are public. The rules follow the code, so nothing has to be listed twice."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Container, Iterator
from types import ModuleType
from typing import Any

import rushlight

INTERNAL = (
    "command", "core", "graph", "inspection", "kernels", "ops", "runtime", "codegen", "distributions.maps",
    "jit.operators", "nn.modules.base", "onnx.exporting", "onnx.importing", "utils.extensions",
)  # fmt: skip
# Programs import these by PyTorch's path, but their packages do not.
UNANNOUNCED = (
    "cpu.amp", "cuda.amp", "distributed.run", "nn.utils.prune", "optim.optimizer", "utils.bottleneck",
    "vision.datasets.folder",
)  # fmt: skip


def is_ours(value: Any) -> bool:
    value = value.func if isinstance(value, functools.partial) else value
    return str(getattr(value, "__module__", "")).partition(".")[0] == "rushlight"


def modules(package: ModuleType = rushlight) -> Iterator[ModuleType]:
    """The packages, the modules at the top, and the deeper ones that have `__all__` or that their package passes on."""
    yield package
    passed_on = [vars(package).get(name) for name in {each.name for each in _imports(package)} - _borrowed(package)]
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        path = found.name.removeprefix("rushlight.")
        if path in INTERNAL or "._" in found.name:
            continue
        module = importlib.import_module(found.name)
        if found.ispkg:
            yield from modules(module)
        elif package is rushlight or hasattr(module, "__all__") or path in UNANNOUNCED or module in passed_on:
            yield module


@functools.cache
def _nodes(module: ModuleType) -> list[ast.AST]:
    return list(ast.walk(ast.parse(inspect.getsource(module))))


def _imports(module: ModuleType) -> list[ast.alias]:
    return [each for node in _nodes(module) if isinstance(node, ast.ImportFrom) for each in node.names]


def _borrowed(module: ModuleType) -> set[str]:
    """The names that a module imports for its own code. `import name as name` marks one that it also passes on."""
    used = {node.id for node in _nodes(module) if isinstance(node, ast.Name)}
    return {each.asname or each.name for each in _imports(module) if each.asname != each.name} & {*used, "annotations"}


@functools.cache
def names(module: ModuleType) -> dict[str, Any]:
    """`__all__`. A package, or a module without that, offers what it defines and what it imports only to pass on."""
    found = {}
    if hasattr(module, "__path__") or not hasattr(module, "__all__"):
        borrowed = set() if module is rushlight else _borrowed(module)
        # Names that arrive on first use are not in the namespace yet, but are imported for type checkers.
        lazy = {each.name for each in _imports(module) if "__getattr__" in vars(module) and hasattr(module, each.name)}
        lazy.update(*getattr(module, "_LAZY_MEMBERS", {}).values())
        found = {name: getattr(module, name) for name in {*dir(module), *lazy} - borrowed}
        found = {name: value for name, value in found.items() if is_ours(value) or not callable(value)}
    found.update({name: getattr(module, name) for name in getattr(module, "__all__", ())})
    return {name: found[name] for name in sorted(found, key=str.lower) if _is_public(name, found[name])}


def _is_public(name: str, value: Any) -> bool:
    return not name.startswith("_") and not inspect.ismodule(value) and name != "TYPE_CHECKING"


def own_names(module: ModuleType) -> dict[str, Any]:
    """The names, less those that a package around the module offers too. A namespace such as `linalg` stays whole."""
    parts = module.__name__.split(".")
    first = 2 if len(parts) == 2 or hasattr(module, "__path__") else 1
    packages = [names(sys.modules[".".join(parts[:end])]) for end in range(first, len(parts))]
    return {
        name: value
        for name, value in names(module).items()
        if not any(name in package and package[name] is value for package in packages)
    }


def members(cls: type, documented: Container[type]) -> dict[str, Any]:
    """A class's methods and properties, less those that are described under a base class."""
    described = [base for base in cls.__mro__[1:] if base in documented or not is_ours(base)]
    found = {}
    for name in dir(cls):
        owner = next((base for base in cls.__mro__ if name in vars(base)), None)
        if name.startswith("_") or owner is None or any(owner in base.__mro__ for base in described):
            continue
        member = vars(owner)[name]
        if not (inspect.isroutine(member) or isinstance(member, property)) or member.__doc__ is type(member).__doc__:
            continue  # data, or a descriptor that stands for some
        if inspect.isfunction(member) and not is_ours(member):
            continue
        is_new = not any(_declares(base, name) for base in described)
        inherited = [docstring(getattr(base, name)) for base in described if hasattr(base, name)]
        if is_new or docstring(member) not in ("", *inherited):
            found[name] = member
    return found


def _declares(cls: type, name: str) -> bool:
    return hasattr(cls, name) or name in inspect.get_annotations(cls)


def function_of(member: Any) -> Any:
    """The function behind a property, a static method or the like."""
    return next((getattr(member, name) for name in ("fget", "__func__", "func") if hasattr(member, name)), member)


def docstring(value: Any) -> str:
    """What was written for this very object: not a base class's text, nor the signature that a dataclass makes up."""
    text = vars(value).get("__doc__") if inspect.isclass(value) else value.__doc__
    if not isinstance(text, str) or inspect.isclass(value) and text.startswith(f"{value.__name__}("):
        return ""
    return inspect.cleandoc(text)
