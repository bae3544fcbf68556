"""Atomics and calls into C, for the thread pool. Kernels never add floats atomically."""

from __future__ import annotations

from typing import Any

from rushlight.codegen.memory import Pointer
from rushlight.codegen.tracing import emitter, target
from rushlight.codegen.types import Type, boolean, int32, int64
from rushlight.codegen.values import Operand, Value, index


def atomic_load(word: Pointer) -> Value:
    return Value(emitter().builder.load_atomic(word.ir, "seq_cst", 8, typ=emitter().type(int64)), int64)


def atomic_update(operation: str, word: Pointer, operand: Operand) -> Value:
    """Apply "add", "max" or "xchg" to a 64-bit word, and return what it held."""
    return Value(emitter().builder.atomic_rmw(operation, word.ir, index(operand).ir, "seq_cst"), int64)


def compare_and_swap(word: Pointer, expected: Operand, new: Operand) -> Value:
    """Store `new` if the word holds `expected`, and return whether it did."""
    builder = emitter().builder
    outcome = builder.cmpxchg(word.ir, index(expected).ir, index(new).ir, "seq_cst", "seq_cst")
    return Value(builder.extract_value(outcome, 1), boolean)


def pause() -> None:
    """Tell the processor that this thread is spinning."""
    into = emitter()
    if target().architecture == "x86_64":
        into.call("llvm.x86.sse2.pause", into.void, [])
    else:
        into.call("llvm.aarch64.isb", into.void, [into.constant(15, int32)])


def call_c(function: str | Value, result: Type, *arguments: Operand | Pointer) -> Value:
    """Call a function of this process by name or address. A pointer result is an int64; ignore a void one."""
    into = emitter()
    passed: list[Any] = [each.ir if isinstance(each, Pointer) else index(each).ir for each in arguments]
    if isinstance(function, str):
        return Value(into.call(function, into.type(result), passed), result)
    return Value(into.call_address(function.ir, into.type(result), passed), result)


def call_cell(cell: Value, *arguments: Operand | Pointer) -> Value:
    """Call a subroutine that the planner has chosen, given its `Compiled.cell`."""
    return call_c(Pointer.at(cell, int64)[0], int64, *arguments)
