"""The module that `compile` returns for a module."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.graph.regions import Region
from rushlight.nn import Module


class OptimizedModule(Module):
    """Calls `_orig_mod` compiled, and passes attributes on to it. State-dict keys start with that name."""

    _orig_mod: Module

    def __init__(self, module: Module, compiled: Callable[..., Any] | None = None) -> None:
        super().__init__()
        self._orig_mod = module
        vars(self)["forward"] = compiled or Region().wrap(module)
        del vars(self)["training"]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._orig_mod,)

    def __getattr__(self, name: str) -> Any:
        if "_modules" not in vars(self) or "_orig_mod" not in self._modules:
            raise AttributeError(name)
        return self._modules[name] if name == "_orig_mod" else getattr(self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "forward" in vars(self) and name not in vars(self) and name != "_orig_mod":
            setattr(self._orig_mod, name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._orig_mod, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self._orig_mod)})

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    def __len__(self) -> int:
        return len(self._orig_mod)
