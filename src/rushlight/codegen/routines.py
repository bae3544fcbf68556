"""Kernels and subroutines: Python functions that are traced, compiled, cached and linked on first use.

Positional parameters are the arguments at run time, typed by their annotations. Keyword-only parameters are fixed
when compiling, and each combination of their values is compiled separately. LLVM works on other threads while the next
routine is traced, and a launch waits for all that it has been given.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

from rushlight.codegen import cache, cpu
from rushlight.codegen.fingerprint import fingerprint
from rushlight.codegen.memory import Pointer
from rushlight.codegen.parameters import POINTEES, Arguments, Record, Table
from rushlight.codegen.targets import Target, host_target
from rushlight.codegen.tracing import emitter, emitting, target
from rushlight.codegen.types import Type, float64, int64, uint8
from rushlight.codegen.values import Value, Variable, constant, index

# A launch's words start with: the task count, the most threads to use, the scratch address, its size per thread.
HEADER_WORDS = 4


class Compiled:
    """A function of this process. `signature` has a letter per argument: `i` or `f`.

    Asking for its `address` may wait for LLVM. The word at `cell` holds it by the time that any launch starts.
    """

    def __init__(self, signature: str) -> None:
        self.signature, self.cell = signature, Table([0])

    @property
    def address(self) -> int:
        if not self.cell.words[0]:
            link_pending()
        if not self.cell.words[0]:
            raise RuntimeError("this kernel has already failed to compile")
        return self.cell.words[0]


class _Pending(threading.Thread):
    """Turns a traced routine into an entry of the cache."""

    def __init__(self, key: str, name: str, source: str, signature: str, callees: tuple[str, ...]) -> None:
        super().__init__(name=name, daemon=False)
        self.key, self.entry = key, cache.Entry(signature, callees, b"")
        self.translation, self.error = cpu.Translation(source, host_target()), None
        try:
            self.start()
        except RuntimeError:  # no thread can be had, as when Python is shutting down
            self.run()

    def run(self) -> None:
        try:
            self.entry = self.entry._replace(code=self.translation.finish())
            cache.write(self.key, self.entry)
        except Exception as error:
            self.error = error  # type: ignore[assignment]


class _Watching(threading.local):
    """`around(name)` is entered while this thread compiles or loads a routine. The profiler sets it."""

    around: Callable[[str], AbstractContextManager[Any]] = nullcontext


watching = _Watching()
linked: dict[str, Compiled] = {}
_pending: list[_Pending] = []  # callees come before their callers
any_pending = Table([0])
compiling = threading.RLock()


def link_pending() -> None:
    """Wait for LLVM, and fill in every cell."""
    with compiling:
        while _pending:
            with watching.around(_pending[0].name):
                if _pending[0].is_alive():
                    _pending[0].join()
                done = _pending.pop(0)
                if done.error is not None:
                    raise done.error
                _link(done.key, done.entry)
        any_pending.words[0] = 0


def _before_fork() -> None:
    """The child must never inherit LLVM in mid-step."""
    compiling.acquire()
    link_pending()


os.register_at_fork(
    before=_before_fork,
    after_in_parent=compiling.release,
    after_in_child=compiling._at_fork_reinit,  # type: ignore[attr-defined]
)


def _link(key: str, entry: cache.Entry | None) -> Compiled | None:
    if entry is None:
        return None
    imports = {}
    for callee in entry.callees:
        found = linked.get(callee) or _link(callee, cache.read(callee))
        if found is None:
            return None
        imports[callee] = found.address
    address = cpu.link(entry.code, key, imports)
    linked.setdefault(key, Compiled(entry.signature)).cell.words[0] = address
    return linked[key]


class Routine:
    """What kernels and subroutines share."""

    defined: ClassVar[list[Routine]] = []

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__, self.__doc__, self.name = function, function.__doc__, function.__name__
        self.variants: dict[tuple[tuple[str, Any], ...], str] = {}
        self.defined.append(self)

    def compile(self, **fixed: Any) -> Compiled:
        """The function for these fixed parameters: from this process, from the disk cache, or from LLVM."""
        compiled = self.start(**fixed)
        compiled.address  # noqa: B018
        return compiled

    def start(self, **fixed: Any) -> Compiled:
        """`compile` without waiting for LLVM."""
        return linked[self._key(fixed)]

    def object_code(self, target: Target, /, **fixed: Any) -> bytes:
        """Compile for any target, without linking."""
        with compiling:
            return cpu.object_code(self._trace(self.name, target, fixed)[0], target)

    def assembly(self, target: Target | None = None, **fixed: Any) -> str:
        """The machine code as text, for reading."""
        target = target or host_target()
        with compiling:
            return cpu.assembly(self._trace(self.name, target, fixed)[0], target)

    def _key(self, fixed: dict[str, Any]) -> str:
        variant = tuple(fixed.items())
        if variant not in self.variants:
            with watching.around(self.name), compiling:
                key = f"{self.name}_{fingerprint(type(self), self.__wrapped__, sorted(variant), host_target())}"
                if key not in linked and _link(key, cache.read(key)) is None:
                    source, signature, callees = self._trace(key, host_target(), fixed)
                    any_pending.words[0] = 1
                    _pending.append(_Pending(key, self.name, source, signature, callees))
                    linked[key] = Compiled(signature)
                self.variants[variant] = key
        return self.variants[variant]

    def _trace(self, symbol: str, target: Target, fixed: dict[str, Any]) -> tuple[str, str, tuple[str, ...]]:
        from rushlight.codegen.emitter import Emitter

        into = Emitter(symbol, self._native_parameters(), target)
        with emitting(into):
            into.status = Variable(0)
            result, signature = self._run_body(fixed)
            source = into.finish((into.status.value if result is None else index(result)).ir)
        return source, signature, tuple(into.callees)

    def _native_parameters(self) -> list[Type | None]:
        raise NotImplementedError

    def _run_body(self, fixed: dict[str, Any]) -> tuple[Value | None, str]:
        raise NotImplementedError

    def _annotations(self) -> list[str | type[Record]]:
        """Each positional parameter's annotation: a record class, or the name of one of the language's kinds."""
        function, found = self.__wrapped__, list[str | type[Record]]()
        for name in function.__code__.co_varnames[: function.__code__.co_argcount]:
            written = function.__annotations__.get(name)
            meant = function.__globals__.get(written) if isinstance(written, str) else written
            if isinstance(meant, type) and issubclass(meant, Record):
                found.append(meant)
            elif written in ("Index", "Real", "Pointer", "Arguments", *POINTEES):
                found.append(written)
            else:
                raise TypeError(
                    f"{self.name}: annotate {name!r} as Index, Real, Pointer, Indices, Reals, Address, Arguments or a "
                    "Record, in a module that starts with `from __future__ import annotations`"
                )
        return found

    def _pointed(self, pointer: Pointer, annotation: str | type[Record], fixed: dict[str, Any]) -> Pointer | Record:
        if not isinstance(annotation, str):
            record = annotation()
            record.pointer = pointer.cast(int64)
            return record
        if annotation == "Pointer" and "element" not in fixed:
            raise TypeError(f"{self.name}: a Pointer parameter needs the keyword-only parameter `element`, its type")
        return pointer.cast(POINTEES.get(annotation) or fixed["element"])


class Kernel(Routine):
    """A function that a launch runs once for each task, on any thread and in any order."""

    def _native_parameters(self) -> list[Type | None]:
        return [None, int64, int64]

    def _run_body(self, fixed: dict[str, Any]) -> tuple[Value | None, str]:
        into = emitter()
        into.header = Pointer(into.function.args[0], int64)
        words = Arguments(into.header + HEADER_WORDS)
        readers = {"Index": words.index, "Real": words.real, "Arguments": lambda: words}
        arguments = [
            readers[each]() if each in readers else self._pointed(words.pointer(uint8), each, fixed)
            for each in self._annotations()
        ]
        return self.__wrapped__(*arguments, **fixed), words.signature


class Subroutine(Routine):
    """A function that is compiled once and called by many kernels, which keeps their own compilation short.

    It returns an index: the one its body returns, or else its status (see `report`).
    """

    def __call__(self, *arguments: Value | float | Pointer | Record, **fixed: Any) -> Value:
        into, passed = emitter(), list[Any]()
        for argument, type in zip(arguments, self._native_parameters(), strict=True):
            if isinstance(argument, Record):
                argument = argument.pointer
            if isinstance(argument, Pointer) != (type is None):
                raise TypeError(f"{self.name}: argument {len(passed) + 1} does not match its annotation")
            if type is not None and not isinstance(argument, Pointer):
                argument = argument.to(type) if isinstance(argument, Value) else constant(argument, type)
            passed.append(argument.ir)  # type: ignore[union-attr]
        symbol = self._key(fixed) if target() == host_target() else self.name
        into.callees[symbol] = None
        return Value(into.call(symbol, into.type(int64), passed), int64)

    def _native_parameters(self) -> list[Type | None]:
        return [int64 if each == "Index" else float64 if each == "Real" else None for each in self._annotations()]

    def _run_body(self, fixed: dict[str, Any]) -> tuple[Value | None, str]:
        arguments = [
            self._pointed(Pointer(native, uint8), annotation, fixed) if type is None else Value(native, type)
            for native, type, annotation in zip(emitter().function.args, self._native_parameters(), self._annotations())
        ]
        return self.__wrapped__(*arguments, **fixed), ""


kernel = Kernel
subroutine = Subroutine


def _header() -> Pointer:
    if emitter().header is None:
        raise RuntimeError("a subroutine has no task or scratch of its own: pass them to it")
    return emitter().header


def task() -> Value:
    """The number of the task being run."""
    _header()
    return Value(emitter().function.args[1], int64)


def scratch(type: Type) -> Pointer:
    """This thread's private, uninitialised, 64-byte-aligned buffer, whose size the launch gives."""
    header, thread = _header(), Value(emitter().function.args[2], int64)
    return Pointer.at(header[2] + thread * header[3], type)
