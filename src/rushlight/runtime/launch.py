"""Calling kernels from Python, through one compiled built-in function."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from rushlight.codegen import (
    Index,
    Indices,
    Kernel,
    Pointer,
    Table,
    Value,
    branches,
    float64,
    int32,
    int64,
    leave,
    local_array,
    loop,
    subroutine,
    when,
)
from rushlight.codegen.routines import HEADER_WORDS, Compiled, any_pending, link_pending
from rushlight.codegen.system import call_c
from rushlight.runtime import pool
from rushlight.runtime.allocator import HUGE_PAGE, LARGE
from rushlight.runtime.storage import Storage

# Takes addresses and scalars, and returns the launch's status: 0 or None unless the kernel reported something.
Run: TypeAlias = Callable[..., "int | None"]


class Preparable:
    """A run that is quicker with one operand in another form, such as a packed weight, which the caller may keep.

    `prepare` makes that form from the address at `position` among the run's arguments, and `prepared` takes the
    form's address there instead. Both runs give the same bits. Equal `form`s of the same memory are interchangeable.
    """

    def __init__(
        self, plain: Run, prepared: Run, prepare: Callable[[int], Storage], position: int, form: Hashable
    ) -> None:
        self.plain, self.prepared, self.prepare, self.position, self.form = plain, prepared, prepare, position, form

    def __call__(self, *arguments: Any) -> int | None:
        return self.plain(*arguments)


class _Kept(threading.local):
    """A Python thread's launches follow one another, so all but the largest share one block of scratch memory."""

    scratch: Storage | None = None


_kept = _Kept()
_MOST_WORDS = 256
_METH_FASTCALL = 0x80
_POOL, _CELL, _ANY_PENDING, _LINK_PENDING, _NONE, _COUNT, _IS_REAL = range(7)


@subroutine
def _trampoline(self: Index, objects: Indices, count: Index) -> Value:
    """A METH_FASTCALL function. `self` is the address of the kernel's description; None counts as zero."""
    description = Pointer.at(call_c("PyLong_AsLong", int64, self), int64)
    with when(Pointer.at(description[_ANY_PENDING], int64)[0] != 0):
        nothing = call_c("PyObject_CallNoArgs", int64, description[_LINK_PENDING])
        with when(nothing == 0):
            leave(0)
        call_c("Py_DecRef", int32, nothing)
    entry = Pointer.at(description[_CELL], int64)[0]
    with when((count != description[_COUNT]) | (entry == 0)):
        call_c("PyErr_BadArgument", int32)
        leave(0)
    words = local_array(int64, _MOST_WORDS)
    for position in loop(count):
        words[position] = 0
        with when(objects[position] != description[_NONE]):
            for is_real in branches(description[_IS_REAL + position] != 0):
                reader, type = ("PyFloat_AsDouble", float64) if is_real else ("PyLong_AsLong", int64)
                number = call_c(reader, type, objects[position])
                with when(number == -1), when(call_c("PyErr_Occurred", int64) != 0):
                    leave(0)
                words.cast(type)[position] = number
    with when(words[1] == 0):  # brief, and so not worth releasing the GIL for
        leave(call_c("PyLong_FromLong", int64, call_c(entry, int64, words, 0, 0)))
    thread = call_c("PyEval_SaveThread", int64)
    status = pool.run_tasks(Pointer.at(description[_POOL], int64), entry, words)
    call_c("PyEval_RestoreThread", int32, thread)
    return call_c("PyLong_FromLong", int64, status)


@functools.cache
def _method_definition() -> Table:
    """A PyMethodDef: name, function, flags, docstring. It must outlive every function made from it."""
    definition = Table([Table([int.from_bytes(b"kernel", "little")]), _trampoline.compile().address, _METH_FASTCALL, 0])
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    return definition


@functools.cache
def _callable(compiled: Compiled) -> Run:
    kinds = [False] * HEADER_WORDS + [letter == "f" for letter in compiled.signature]
    if len(kinds) > _MOST_WORDS:
        raise RuntimeError(f"a kernel takes at most {_MOST_WORDS - HEADER_WORDS} arguments")
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    description = Table([pool.address(), compiled.cell, any_pending, id(link_pending), id(None), len(kinds), *kinds])
    return prototype(("PyCFunction_NewEx", ctypes.pythonapi))(_method_definition(), description, None)


def prepare(kernel: Kernel, tasks: int, /, *leading: Any, scratch: int = 0, **fixed: Any) -> Run:
    """Compile a kernel and bind its task count and leading arguments. The result takes the rest, and releases the GIL.

    `scratch` is the bytes of private memory that each thread needs; `fixed` are the compile-time parameters.
    """
    function = _callable(kernel.start(**fixed))
    if not tasks:
        return nothing
    if not scratch:
        return functools.partial(function, tasks, tasks, None, None, *leading)
    size = -(-scratch // 128) * 128
    threads = min(tasks, pool.get_num_threads())
    room, fitting = threads * size, HUGE_PAGE * threads

    def run(*arguments: Any) -> int | None:
        buffer = _kept.scratch
        if buffer is None or buffer.nbytes < room:
            # On a huge page, a packed block spreads evenly over the cache's sets and needs one address translation.
            buffer = Storage(room if room < 2 * LARGE else max(room, HUGE_PAGE))
            if room <= fitting:
                _kept.scratch = buffer
        return function(tasks, threads, buffer.address, size, *leading, *arguments)

    return run


def prepare_brief(kernel: Kernel, /, *leading: Any, **fixed: Any) -> Run:
    """`prepare` for a single task that takes only microseconds."""
    return functools.partial(_callable(kernel.start(**fixed)), None, None, None, None, *leading)


def nothing(*arguments: Any) -> None:
    """The run of a plan that has no elements to compute."""
