"""The import hook that gives every module of rushlight a second name, under `torch` or `torchvision`."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from rushlight.compat.children import call_first_in_children, customize_children
from rushlight.compat.inert import EXTENDED, extend

_ALIASES = {"torch": "rushlight", "torchvision": "rushlight.vision"}
_EXTENDED = {name.replace("torch", "rushlight"): name for name in EXTENDED}


def _is_within(name: str, package: str) -> bool:
    return name == package or name.startswith(package + ".")


def _share(package: str) -> None:
    """Import a package, and list it and its loaded submodules under their second names.

    Importing a submodule binds it on its parent. Listing it early keeps that from happening a second time, which
    would hide a function of the same name, such as `autograd.gradcheck`.
    """
    importlib.import_module(package)
    for name, module in sys.modules.copy().items():
        for alias, real in _ALIASES.items() if name.startswith(package) else ():
            if _is_within(name, package) and _is_within(name, real):
                sys.modules[alias + name.removeprefix(real)] = module


class _Loader:
    """Swaps the real module in for the empty one that the import system made, so its own `__spec__` is untouched."""

    def __init__(self, real: ModuleSpec) -> None:
        self.real = real

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _share(self.real.name)

    def get_code(self, name: str) -> Any:
        """What `python -m` asks for."""
        return self.real.loader.get_code(self.real.name)  # type: ignore[union-attr]


def _extending(name: str, path: Sequence[str] | None) -> Any:
    """The spec of a module of rushlight that gets its inert names once it has run, under whichever name."""
    spec: Any = PathFinder.find_spec(name, path)
    run = spec.loader.exec_module

    def run_and_extend(module: ModuleType) -> None:
        run(module)
        extend(module, _EXTENDED[name])

    spec.loader.exec_module = run_and_extend
    return spec


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if name in _EXTENDED:
            return PathFinder.find_spec(name, path) and _extending(name, path)
        alias, dot, rest = name.partition(".")
        real = importlib.util.find_spec(_ALIASES[alias] + dot + rest) if alias in _ALIASES else None
        if real is None:
            return None
        spec = ModuleSpec(name, _Loader(real), origin=real.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = real.submodule_search_locations
        return spec

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """The aliases are in no folder, so an installer that searches given ones does not take them for installed."""
        for alias in _ALIASES if getattr(context, "path", sys.path) is sys.path else ():
            if (getattr(context, "name", None) or alias).lower() == alias:
                from rushlight.compat.metadata import StandIn

                yield StandIn(alias)


_finder = _Finder()


def active_finder() -> _Finder:
    """Put the hook in place. It is all of `install` that may be done in the midst of an `import torch`."""
    if not is_installed():
        sys.meta_path.insert(0, _finder)
        for name in _EXTENDED.keys() & sys.modules.keys():
            extend(sys.modules[name], _EXTENDED[name])
        call_first_in_children(install)
        customize_children()
        importlib.import_module("rushlight.multiprocessing")  # as `import torch` does, so that sent tensors are shared
    return _finder


def install() -> None:
    """Make `torch`, `torchvision` and their submodules give rushlight's, in this process and in its children.

    Call it before anything imports PyTorch, whether or not that is installed. Calling it again does nothing.
    """
    present = sys.modules.get("torch")
    if present is not None and present is not sys.modules["rushlight"]:
        raise RuntimeError(
            "rushlight.compat.install(): PyTorch is already imported. Call install() before the first `import torch`, "
            "or start the program with `python -m rushlight`"
        )
    active_finder()
    _share("rushlight")


def is_installed() -> bool:
    """Whether `install` has been called."""
    return _finder in sys.meta_path
