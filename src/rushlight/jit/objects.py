"""The functions, classes and instances of an archive's code. Their members are in tables, never Python attributes."""

from __future__ import annotations

import ast
import functools
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight.jit.operators.values import Error

Scope = dict[str, Any]
Evaluate = Callable[[Scope], Any]


@dataclass(eq=False, repr=False)
class Function:
    """A function or a method. `run` takes the values of its parameters."""

    name: str
    parameters: list[str]
    defaults: dict[str, Evaluate]
    returns: ast.expr | None
    run: Evaluate
    code: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        scope = dict(zip(self.parameters, args))
        if kwargs or len(args) != len(self.parameters):
            self.complete(scope, len(args), kwargs)
        return self.run(scope)

    def complete(self, scope: Scope, count: int, keywords: Scope) -> None:
        if count > len(self.parameters):
            raise Error(f"{self.name}() expected at most {len(self.parameters)} arguments, but received {count}")
        for name in self.parameters[count:]:
            if name not in keywords and name not in self.defaults:
                raise Error(f"{self.name}() is missing a value for the argument {name!r}")
            scope[name] = keywords.pop(name) if name in keywords else self.defaults[name]({})
        if keywords:
            raise Error(f"{self.name}() got the unknown or repeated argument {min(keywords)!r}")


class Member(NamedTuple):
    """Of an enumeration."""

    name: str
    value: Any


class Class:
    """A module's class, a plain one, a named tuple or an enumeration, as `base` says."""

    absence = "the archive has no code for it"  # why there is no `forward`

    def __init__(self, name: str, base: str = "") -> None:
        self.name, self.base = name, base
        self.methods: dict[str, Function] = {}
        self.types: dict[str, ast.expr] = {}  # of the attributes
        self.constants: dict[str, Evaluate] = {}
        self.lists: dict[str, list[str]] = {}  # such as `__parameters__`
        self.members: dict[str, Member] = {}

    def __deepcopy__(self, memo: Any) -> Class:
        return self

    @functools.cached_property
    def as_tuple(self) -> Any:
        return namedtuple("ScriptTuple", list(self.types), rename=True)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.base != "NamedTuple":
            raise Error(f"{self.name} cannot be called")
        return self.as_tuple(*args, **kwargs)


class Scripted:
    """What has attributes and methods that an archive's code can reach."""

    _class: Class

    def _read(self, name: str) -> Any:
        """An attribute. KeyError if there is none."""
        raise NotImplementedError

    def _write(self, name: str, value: Any) -> None:
        raise NotImplementedError

    def _member_named(self, name: str) -> Any:
        try:
            return self._read(name)
        except KeyError:
            cls = self._class
        if name in cls.methods:
            return functools.partial(cls.methods[name], self)
        if f"__{name}_getter" in cls.methods:
            return cls.methods[f"__{name}_getter"](self)
        if name in cls.constants:
            return cls.constants[name]({})
        raise AttributeError(f"{cls.name} has no attribute {name!r}")


class ScriptObject(Scripted):
    """An instance of a plain class."""

    def __init__(self, cls: Class) -> None:
        self._class, self._attributes = cls, dict[str, Any]()

    def _read(self, name: str) -> Any:
        return self._attributes[name]

    def _write(self, name: str, value: Any) -> None:
        self._attributes[name] = value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # an operator must never take one of these for a tensor
            raise AttributeError(name)
        return self._member_named(name)


def attribute(owner: Any, name: str) -> Any:
    """`owner.name`, in an archive's code."""
    if isinstance(owner, Scripted):
        return owner._member_named(name)
    if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
        return getattr(owner, name)
    if isinstance(owner, Class) and name in owner.members:
        return owner.members[name]
    if isinstance(owner, Class) and name == "__new__" and not owner.base:
        return lambda cls: ScriptObject(owner)
    raise Error(f"the attribute {name!r} of a {type(owner).__name__} is out of reach of TorchScript")
