"""A digest of everything that decides a kernel's code, found without building any of it."""

from __future__ import annotations

import functools
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import llvmlite

_PLAIN = (bool, int, float, complex, str, bytes, range, type(None), type(...))

# The package's own functions and classes never change while it runs, so each is described once.
_described: dict[Any, tuple[str, list[Any]]] = {}


def fingerprint(*roots: Any) -> str:
    """Digest the roots and every function, class and constant that their code can reach by name."""
    words, reached, numbers = [_engine_digest()], [list(roots)], dict[int, int]()
    for item in reached:  # grows, and keeps each item alive so that its id stays its own
        text, links = _describe(item)
        for link in links:
            if id(link) not in numbers:
                numbers[id(link)] = len(reached)
                reached.append(link)
        words += text, repr([numbers[id(link)] for link in links])
    return hashlib.blake2b("\0".join(words).encode(), digest_size=16).hexdigest()


@functools.cache
def _engine_digest() -> str:
    """The language and the runtime are digested as files, which is quicker than walking them for each kernel."""
    folders = [Path(__file__).parents[1] / name for name in ("codegen", "runtime")]
    sources = b"".join(path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py")))
    # An llvmlite release embeds one version of LLVM.
    return f"{hashlib.blake2b(sources).hexdigest()} {llvmlite.__version__} {sys.version_info[:2]} {sys.platform}"


def _is_opaque(module: str | None) -> bool:
    """Whether a module's definitions are already covered: by the engine's digest or by Python's version."""
    package, _, leaf = (module or "").rpartition(".")
    in_engine = package in ("rushlight.codegen", "rushlight.runtime") and leaf != "maths"
    return in_engine or (module or "").partition(".")[0] in sys.stdlib_module_names


def _describe(item: Any) -> tuple[str, list[Any]]:
    """An item's plain contents as text, and the other items that it links to."""
    is_definition = isinstance(item, type) or (isinstance(item, FunctionType) and not item.__closure__)
    if is_definition and item in _described:
        return _described[item]
    words, links, pending = [], [], [item if isinstance(item, list) else _contents(item)]
    while pending:
        part = pending.pop()
        if isinstance(part, _PLAIN):
            words.append(repr(part))
        elif isinstance(part, (tuple, list, set, frozenset)):
            words.append(f"({len(part)}")
            pending += part if isinstance(part, (tuple, list)) else sorted(part, key=repr)
            if hasattr(part, "_fields"):
                pending.append(type(part))
        elif isinstance(part, CodeType):
            pending.append(_contents(part))
        else:
            words.append("@")
            links.append(part)
    description = hashlib.blake2b("\0".join(words).encode(), digest_size=16).hexdigest(), links
    if is_definition and (item.__module__ or "").startswith("rushlight."):
        _described[item] = description
    return description


def _contents(item: Any) -> Any:
    if isinstance(item, dict):
        return list(item.items())
    if isinstance(item, CodeType):
        return item.co_code, item.co_consts, item.co_names, item.co_varnames, item.co_argcount, item.co_freevars
    if isinstance(item, ModuleType):
        return item.__name__
    if isinstance(item, functools.partial):
        return item.func, item.args, item.keywords
    if isinstance(item, MethodType):
        return item.__func__, item.__self__
    if isinstance(item, property):
        return item.fget, item.fset
    if isinstance(item, functools.cached_property):
        return item.func
    if isinstance(item, (FunctionType, type)) and hasattr(item, "_never_in_kernels"):  # it only shares a name
        return item.__qualname__
    if isinstance(item, FunctionType) and not _is_opaque(item.__globals__.get("__name__")):
        return _function_contents(item)
    if hasattr(item, "__wrapped__"):
        return item.__wrapped__
    if isinstance(item, type) and not _is_opaque(item.__module__):
        members = [(name, member) for name, member in vars(item).items() if name[:2] != "__" or callable(member)]
        return item.__bases__, list(getattr(item, "__annotations__", ())), members
    if hasattr(item, "__qualname__"):
        return getattr(item, "__module__", None), item.__qualname__
    if hasattr(item, "tobytes"):
        return repr(item), item.tobytes()
    return type(item), repr(item) if _is_opaque(type(item).__module__) else getattr(item, "__dict__", repr(item))


def _function_contents(function: FunctionType) -> Any:
    written = [each for each in function.__annotations__.values() if isinstance(each, str)]
    names = list(dict.fromkeys([*_names(function.__code__), *written]))
    reached = [function.__globals__[name] for name in names if name in function.__globals__]
    reached += [cell.cell_contents for cell in function.__closure__ or ()]
    for item in reached:  # grows, so that `package.module.name` is followed to its end
        if isinstance(item, ModuleType):
            members = [vars(item)[name] for name in names if name in vars(item)]
            reached += [member for member in members if not any(member is known for known in reached)]
    annotations = list(function.__annotations__.items())
    return function.__code__, function.__defaults__, function.__kwdefaults__, annotations, reached


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
