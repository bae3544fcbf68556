"""Three ways to read a pickle: trusting it, allowing it a list of globals, and running nothing of it at all.

They extend the standard library's Python unpickler. Its C twin has no hook for `BUILD`, with which a file could
rewrite a tensor's address or a shared constant, and it takes whatever memory a memo index asks for.
"""

from __future__ import annotations

import _codecs
import _compat_pickle
import importlib
import pickle
import struct
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, ClassVar

from rushlight.core.tensor import Tensor
from rushlight.nn.parameter import Parameter
from rushlight.runtime.devices import device
from rushlight.runtime.layouts import Size
from rushlight.serialization import names, rebuilding
from rushlight.serialization.files import BadFileError

MOST_NESTING = 500
_MOST_IN_TUPLE = 1 << 24  # counting nested tuples as often as they occur, which is what hashing one costs
_CONTAINERS = (dict, list, tuple)

_Base: Any = pickle._Unpickler


def _modern(module: str, name: str) -> tuple[str, str]:
    """Protocol 2 uses the names of Python 2."""
    return _compat_pickle.NAME_MAPPING.get((module, name), (_compat_pickle.IMPORT_MAPPING.get(module, module), name))


class Renaming:
    """Mixed into an unpickler, it finds PyTorch's globals in rushlight."""

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" in names.OURS:
            return names.OURS[f"{module}.{name}"]
        ours, find = names.our_module(module), super().find_class  # type: ignore[misc]
        while ours != module and "." in ours:  # a class may live in another file of the same package
            try:
                return getattr(importlib.import_module(ours), name)
            except (ImportError, AttributeError):
                ours = ours.rpartition(".")[0]
        return find(names.our_module(module), name)


class Unpickler(Renaming, _Base):
    """Imports and calls whatever the file names."""

    dispatch: ClassVar[dict[int, Callable[[Any], None]]]

    def __init_subclass__(cls) -> None:
        cls.gather()

    @classmethod
    def gather(cls) -> None:
        """Put the methods that a class overrides in its table of opcodes."""
        cls.dispatch = {code: getattr(cls, method.__name__) for code, method in _Base.dispatch.items()}

    def load(self) -> Any:
        try:
            return super().load()
        except EOFError:
            raise BadFileError("it is cut short: a pickle ends early") from None

    def load_build(self) -> None:
        if isinstance(self.stack[-2], Tensor):
            rebuilding.restore_state(self.stack[-2], self.stack.pop())
        else:
            super().load_build()


Unpickler.gather()


def check_nesting(root: Any) -> None:
    level, seen = [root], {id(root)}
    for _ in range(MOST_NESTING):
        members = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, _CONTAINERS))
        fresh = {id(each): each for group in members for each in group if isinstance(each, _CONTAINERS)}
        level = [each for key, each in fresh.items() if key not in seen]
        seen.update(fresh)
        if not level:
            return
    raise BadFileError(f"its containers nest past the limit of {MOST_NESTING} levels")


def _measuring(load: Callable[[Any], None]) -> Callable[[Any], None]:
    """Hashing a tuple recurses with no limit, so tuples are measured as they are made."""

    def measured(self: RestrictedUnpickler) -> None:
        load(self)
        made, depth, count = self.stack[-1], 1, len(self.stack[-1])
        for each in made:
            if type(each) is tuple:
                _, inner_depth, inner_count = self.measures.get(id(each), (each, 1, len(each)))
                depth, count = max(depth, inner_depth + 1), count + inner_count
        if depth > 1:
            self.measures[id(made)] = made, depth, count
            if depth > MOST_NESTING or count > _MOST_IN_TUPLE:
                raise BadFileError(f"its tuples nest past the limit of {MOST_NESTING} levels or {_MOST_IN_TUPLE} items")

    return measured


def _is_harmless(function: Any, arguments: tuple[Any, ...]) -> bool:
    """Whether a call of a standard global takes no more time and memory than its arguments already have."""
    if function is _codecs.encode:
        return len(arguments) == 2 and type(arguments[1]) is str and arguments[1] in ("latin1", "latin-1")
    if function in (bytearray, bytes):
        return not arguments or type(arguments[0]) is bytes or _is_harmless(_codecs.encode, arguments)
    if function is Size or function in names.PLAIN_TYPES:
        plain = all(type(each) in (*_CONTAINERS, float) for each in arguments)
        pairs = arguments[0] if plain and arguments and function is OrderedDict else ()
        return plain and (type(pairs) is dict or all(type(each) in (list, tuple) for each in pairs))
    if function is Tensor or function in names.TENSOR_TYPES.values():
        return not arguments
    return function in (Parameter, device) or not isinstance(function, type)


class RestrictedUnpickler(Unpickler):
    """Builds tensors, plain containers and what `add_safe_globals` allows, and nothing else."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.measures: dict[int, tuple[Any, int, int]] = {}
        self.standard: dict[int, Any] = {}  # the globals that the file has named, by identity
        self.added: dict[int, Any] = {}

    def load(self) -> Any:
        loaded = super().load()
        check_nesting(loaded)
        return loaded

    def find_class(self, module: str, name: str) -> Any:
        module, name = _modern(module, name)
        if (found := names.STANDARD.get(f"{module}.{name}")) is not None:
            return self.standard.setdefault(id(found), found)
        if (found := names.added_global(module, name)) is not None:
            return self.added.setdefault(id(found), found)
        raise BadFileError(
            f"Weights only load failed: it names {f'{module}.{name}'[:200]}, which could run code. If you trust that, "
            "allow it with serialization.add_safe_globals; if you trust the whole file, pass weights_only=False"
        )

    def check_call(self, function: Any, arguments: Any) -> None:
        is_standard = id(function) in self.standard
        if type(arguments) is not tuple or not (
            _is_harmless(function, arguments) if is_standard else id(function) in self.added
        ):
            what = function.__name__ if is_standard and callable(function) else f"a {type(function).__name__}"
            raise BadFileError(f"it calls {what} in a way that no checkpoint needs")

    def check_target(self, target: Any, kind: type | tuple[type, ...]) -> None:
        if not isinstance(target, kind) and not any(type(target) is each for each in names._added.values()):
            raise BadFileError(
                f"it changes a {type(target).__name__}. If you trust that type, allow it with add_safe_globals"
            )

    def _instantiate(self, cls: Any, arguments: list[Any]) -> None:
        self.check_call(cls, tuple(arguments))
        super()._instantiate(cls, arguments)

    def load_reduce(self) -> None:
        self.check_call(*self.stack[-2:])
        super().load_reduce()

    def load_newobj(self) -> None:
        self.check_call(*self.stack[-2:])
        if id(self.stack[-2]) in self.added:
            super().load_newobj()
        else:  # a standard class is never left without its `__init__`
            super().load_reduce()

    def load_newobj_ex(self) -> None:
        self.check_call(self.stack[-3] if id(self.stack[-3]) in self.added else None, self.stack[-2])
        super().load_newobj_ex()

    def get_extension(self, code: int) -> None:
        raise BadFileError("it names a global by an extension code")

    def load_build(self) -> None:
        target, state = self.stack[-2:]
        self.check_target(target, (OrderedDict, Tensor))
        attributes = rebuilding.expect(state, dict, "a dict's state") if type(target) is OrderedDict else ()
        if any(hasattr(OrderedDict, name) for name in attributes):
            raise BadFileError("it replaces a method of a dict")
        super().load_build()

    def load_append(self) -> None:
        self.check_target(self.stack[-2], list)
        super().load_append()

    def load_appends(self) -> None:
        self.check_target(self.metastack[-1][-1], list)
        super().load_appends()

    def load_setitem(self) -> None:
        self.check_target(self.stack[-3], dict)
        super().load_setitem()

    def load_setitems(self) -> None:
        self.check_target(self.metastack[-1][-1], dict)
        super().load_setitems()

    def load_additems(self) -> None:
        self.check_target(self.metastack[-1][-1], set)
        super().load_additems()

    def load_bytearray8(self) -> None:
        self.append(bytearray(self.read(struct.unpack("<Q", self.read(8))[0])))

    load_tuple, load_tuple1 = _measuring(_Base.load_tuple), _measuring(_Base.load_tuple1)
    load_tuple2, load_tuple3 = _measuring(_Base.load_tuple2), _measuring(_Base.load_tuple3)


class Placeholder:
    """What stands for an object that was not built. Its class has the name of the global that would have built it."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Placeholder:
        self = super().__new__(cls)
        self.arguments, self.state, self.items = arguments, None, {}
        return self

    arguments: tuple[Any, ...]
    state: Any
    items: dict[Any, Any]

    def __call__(self, *arguments: Any) -> Placeholder:
        return type(self)(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def append(self, value: Any) -> None:
        self.items[len(self.items)] = value

    add = append


class InertUnpickler(RestrictedUnpickler):
    """Puts placeholders for all globals but those in `known`, and lists their names in `unknown`."""

    known: dict[str, Any] = names.STANDARD

    def __init__(self, file: Any, **options: Any) -> None:
        super().__init__(file, errors="replace", encoding="utf-8")
        self.unknown: dict[str, type] = {}

    def find_class(self, module: str, name: str) -> Any:
        full = ".".join(_modern(module, name))
        if full in self.known:
            return self.standard.setdefault(id(self.known[full]), self.known[full])
        if full not in self.unknown:
            self.unknown[full] = type(full, (Placeholder,), {})
        return self.added.setdefault(id(self.unknown[full]), self.unknown[full])

    def check_call(self, function: Any, arguments: Any) -> None:
        if not isinstance(function, Placeholder) or type(arguments) is not tuple:
            super().check_call(function, arguments)

    def check_target(self, target: Any, kind: type | tuple[type, ...]) -> None:
        rebuilding.expect(target, (kind, Placeholder), "what it fills")

    def load_reduce(self) -> None:
        function, arguments = self.stack[-2:]
        if function is rebuilding._rebuild_from_type_v2 and len(arguments) == 4:  # a subclass is shown as a tensor
            self.stack[-1] = (arguments[0], Tensor, arguments[2], None)
        super().load_reduce()
