"""The kernel language on a GPU, where a kernel describes one thread of a block.

Values are mostly scalars. A short vector is a way to move up to 16 bytes at once: its address must be a multiple of
its size, and it takes no mask. Every block has `THREADS` threads, with which any use of registers can be launched.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.codegen import cache, nvptx
from rushlight.codegen.control import when
from rushlight.codegen.fingerprint import fingerprint
from rushlight.codegen.memory import Pointer
from rushlight.codegen.parameters import Arguments
from rushlight.codegen.routines import Routine, compiling, watching
from rushlight.codegen.targets import GPU
from rushlight.codegen.tracing import emitter, emitting
from rushlight.codegen.types import Type, int32, int64, uint8, uint32, uint64
from rushlight.codegen.values import Operand, Value, Variable, constant, index

THREADS, WARP = 256, 32
_EVERY_LANE = -1


class GpuKernel(Routine):
    """A function that every thread of a launch runs. Blocks run in any order, and not all at once.

    Arguments travel by value, a record's fields too. Where the body can `report`, the signature ends with `s`, for the
    address of the status word.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._entries: dict[tuple[tuple[str, Any], ...], tuple[str, cache.Entry]] = {}

    def entry(self, **fixed: Any) -> tuple[str, cache.Entry]:
        """The symbol and the PTX for these fixed parameters: from this process, from the disk cache, or from LLVM."""
        variant = tuple(fixed.items())
        if variant not in self._entries:
            with watching.around(self.name), compiling:
                key = f"{self.name}_{fingerprint(nvptx.ptx, self.__wrapped__, sorted(variant), GPU)}"
                entry = cache.read(key)
                if entry is None:
                    source, signature = self._source(key, fixed)
                    entry = cache.Entry(signature, (), nvptx.ptx(source))
                    cache.write(key, entry)
                self._entries[variant] = key, entry
        return self._entries[variant]

    def _source(self, symbol: str, fixed: dict[str, Any]) -> tuple[str, str]:
        from rushlight.codegen.emitter import GpuEmitter

        into = GpuEmitter(symbol)
        with emitting(into):
            words = Arguments(Pointer(into.function.args[0], int64))
            readers = {"Index": words.index, "Real": words.real, "Arguments": lambda: words}
            arguments = []
            for each in self._annotations():
                if isinstance(each, str):
                    read = readers.get(each)
                    arguments.append(read() if read else self._pointed(words.pointer(uint8), each, fixed))
                else:
                    arguments.append(self._pointed(words.run(len(each.fields())), each, fixed))
            into.status = Variable(0)
            self.__wrapped__(*arguments, **fixed)
            if into.reports:
                with when(into.status.value != 0):
                    words.pointer(int64)[0] = into.status.value
            return into.finish(len(words.signature)), words.signature[:-1] + "s" if into.reports else words.signature


gpu_kernel = GpuKernel


def _register(name: str) -> Value:
    into = emitter()
    return Value(into.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", into.type(uint32), []), uint32).to(int64)


def thread() -> Value:
    """This thread's number in its block. Each `WARP` consecutive ones are a warp."""
    return _register("tid")


def block() -> Value:
    """The number of this thread's block."""
    return _register("ctaid")


def grid_thread() -> Value:
    """This thread's number in the whole launch."""
    return block() * THREADS + thread()


def barrier() -> None:
    """Wait for the block's threads, and see their writes. All of them must reach this same call."""
    into = emitter()
    into.call("llvm.nvvm.barrier.cta.sync.aligned.all", into.void, [into.constant(0, int32)])


def shared_array(type: Type, size: int, name: str = "") -> Pointer:
    """Uninitialised memory that a block's threads share, 48 KB at most in all. Arrays of one name and size are one."""
    return Pointer(emitter().share(type.size * size, name), type)  # type: ignore[attr-defined]


def from_lane(value: Value, lane: Operand) -> Value:
    """The scalar as another thread of the warp has it. All of the warp must reach this same call."""
    if value.type.is_complex:
        return value.from_parts(*(from_lane(part, lane) for part in value.parts))
    if value.type.size == 8:
        bits = value.view(uint64)
        high, low = (from_lane(half.to(uint32), lane).to(uint64) for half in (bits >> 32, bits))
        return (high << 32 | low).view(value.type)
    if value.type.size < 4:
        return from_lane(value.to(int32), lane).to(value.type)
    arguments = constant(_EVERY_LANE, int32), value.view(int32), index(lane).to(int32), constant(WARP - 1, int32)
    moved = emitter().call("llvm.nvvm.shfl.sync.idx.i32", emitter().type(int32), [each.ir for each in arguments])
    return Value(moved, int32).view(value.type)


def ballot(condition: Value) -> Value:
    """A uint32 with a bit for each thread of the warp where the condition holds. All of them must reach this call."""
    into = emitter()
    every_lane = into.constant(_EVERY_LANE, int32)
    return Value(into.call("llvm.nvvm.vote.ballot.sync", into.type(uint32), [every_lane, condition.ir]), uint32)


def atomic(operation: str, cell: Pointer, operand: Operand) -> Value:
    """Apply "add", "max", "min", "or" or "xchg" to a signed integer of 32 or 64 bits, and return what it held."""
    if cell.type not in (int32, int64):
        raise TypeError(f"only int32 and int64 change atomically, not {cell.type}: sums must not depend on timing")
    value = operand.to(cell.type) if isinstance(operand, Value) else constant(operand, cell.type)
    return Value(emitter().builder.atomic_rmw(operation, cell.ir, value.ir, "monotonic"), cell.type)


def high_product(left: Value, right: Value) -> Value:
    """The upper half of the product of two uint64 scalars."""
    into = emitter()
    builder, double = into.builder, into.integer(128)
    product = builder.mul(builder.zext(left.ir, double), builder.zext(right.ir, double))
    return Value(builder.trunc(builder.lshr(product, double(64)), into.type(uint64)), uint64)
