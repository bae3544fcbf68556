"""The LLVM function under construction. Imported only when a kernel is missing from the cache."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir

from rushlight.codegen.targets import GPU, Target
from rushlight.codegen.types import Type, boolean

if TYPE_CHECKING:
    from rushlight.codegen.values import Value, Variable

POINTER = ir.PointerType()
VOID = ir.VoidType()
_GLOBAL, _SHARED = 1, 3  # a GPU's memory spaces


class _TargetAttributes(ir.FunctionAttributes):
    """llvmlite knows no string attributes, and without this one LLVM may split 512-bit vectors in two."""

    def _to_list(self, result_type: Any) -> list[str]:
        return ["nounwind", '"min-legal-vector-width"="512"']


class _Literal(ir.Constant):
    """A constant in LLVM's own spelling. llvmlite would format a vector lane by lane, which is slow."""

    def __init__(self, type: Any, text: str) -> None:
        self.type, self.text, self.constant = type, text, ()

    def _get_reference(self) -> str:
        return self.text


class Emitter:
    """Owns one module with one exported function, and turns the language's types and constants into LLVM's."""

    pointer = POINTER
    void = VOID
    multiply_add = "fmuladd"
    result: Any = ir.IntType(64)

    def __init__(self, name: str, parameters: Sequence[Type | None], target: Target) -> None:
        self.target = target
        self.module = ir.Module(name)
        self._types: dict[tuple[Type, int], Any] = {}
        types = [POINTER if parameter is None else self.type(parameter) for parameter in parameters]
        self.function = ir.Function(self.module, ir.FunctionType(self.result, types), name)
        self.function.attributes = _TargetAttributes(["nounwind"])
        self._prologue = ir.IRBuilder(self.block())
        self._body = self.block()
        self.builder = ir.IRBuilder(self._body)
        self.callees: dict[str, None] = {}
        self.header: Any = None
        self.active_lanes: Value | None = None
        self.status: Variable
        self.reports = False

    def type(self, element: Type, lanes: int = 1) -> Any:
        if (element, lanes) not in self._types:
            if element.is_float:
                scalar = {2: ir.HalfType, 4: ir.FloatType, 8: ir.DoubleType}[element.size]()
            else:
                scalar = ir.IntType(1 if element == boolean else element.bits)
            self._types[element, lanes] = scalar if lanes == 1 else ir.VectorType(scalar, lanes)
        return self._types[element, lanes]

    def pointers(self, lanes: int) -> Any:
        return ir.VectorType(POINTER, lanes)

    def integer(self, bits: int) -> Any:
        return ir.IntType(bits)

    def constant(self, number: float, element: Type, lanes: int = 1) -> Any:
        if element.is_float:
            # LLVM spells a float32 as the double of the same value. The native format rounds overflow to infinity.
            exact = struct.unpack("f", struct.pack("f", number))[0] if element.size == 4 else float(number)
            text = "0x" + struct.pack(">d", exact).hex()
        elif element == boolean:
            text = "true" if number else "false"
        else:
            half = 1 << element.bits - 1
            text = str((int(number) + half) % (2 * half) - half)
        return _Literal(self.type(element, lanes), text if lanes == 1 else f"splat ({self.type(element)} {text})")

    def sequence(self, numbers: Sequence[int], element: Type) -> Any:
        scalar = str(self.type(element))
        return _Literal(self.type(element, len(numbers)), f"<{', '.join(f'{scalar} {number}' for number in numbers)}>")

    def zero(self, llvm_type: Any) -> Any:
        return _Literal(llvm_type, "zeroinitializer")

    def block(self) -> Any:
        return self.function.append_basic_block()

    def reserve(self, llvm_type: Any, count: int | None = None) -> Any:
        """Stack space, taken in the entry block so that LLVM can keep it in registers."""
        slot = self._prologue.alloca(llvm_type, count)
        slot.type = POINTER
        if count:
            slot.align = 64
        return slot

    def pointer_at(self, address: Any) -> Any:
        return self.builder.inttoptr(address, POINTER)

    def alignment(self, nbytes: int) -> int:
        return 1

    def load(self, pointer: Any, element: Type, lanes: int) -> Any:
        return self.builder.load(pointer, typ=self.type(element, lanes), align=self.alignment(element.size * lanes))

    def store(self, value: Value, pointer: Any) -> None:
        self.builder.store(value.ir, pointer, align=self.alignment(value.type.size * value.lanes))

    def call(self, name: str, result: Any, arguments: Sequence[Any]) -> Any:
        """Call an intrinsic, a C function or a subroutine, declaring it on first use."""
        callee = self.module.globals.get(name)
        if callee is None:
            callee = ir.Function(self.module, ir.FunctionType(result, [each.type for each in arguments]), name)
        return self.builder.call(callee, arguments)

    def call_address(self, address: Any, result: Any, arguments: Sequence[Any]) -> Any:
        signature = ir.FunctionType(result, [each.type for each in arguments])
        return self.builder.call(self.builder.inttoptr(address, signature.as_pointer()), arguments)

    def finish(self, result: Any) -> str:
        self.builder.ret(result)
        self._prologue.branch(self._body)
        return str(self.module)


class _ByValue(ir.values.ArgumentAttributes):
    """The kernel's one parameter is all of its words."""

    words = 0

    def _to_list(self, type: Any) -> list[str]:
        return [f"byval([{self.words} x i64])", "align 8"]


class GpuEmitter(Emitter):
    """A module with one GPU kernel."""

    multiply_add = "fma"
    result = VOID

    def __init__(self, name: str) -> None:
        super().__init__(name, [None], GPU)
        self.function.calling_convention = "ptx_kernel"
        self.function.attributes = ir.FunctionAttributes(["nounwind", "convergent"])

    def _generic(self, pointer: Any) -> Any:
        """LLVM follows such a pointer back to its memory space, and picks that space's instructions."""
        return self.builder.addrspacecast(pointer, POINTER)

    def pointer_at(self, address: Any) -> Any:
        return self._generic(self.builder.inttoptr(address, ir.PointerType(addrspace=_GLOBAL)))

    def share(self, nbytes: int, name: str) -> Any:
        symbol = f"shared_{name or len(self.module.globals)}_{nbytes}"
        if symbol not in self.module.globals:
            array = ir.GlobalVariable(self.module, ir.ArrayType(ir.IntType(8), nbytes), symbol, _SHARED)
            array.linkage, array.align, array.type = "internal", 16, ir.PointerType(addrspace=_SHARED)
        return self._generic(self.module.globals[symbol])

    def alignment(self, nbytes: int) -> int:
        """Without a promise, LLVM would move a byte at a time."""
        return min(nbytes, 16)

    def finish(self, words: int) -> str:
        parameter = self.function.args[0]
        parameter.attributes = _ByValue(["noundef"])
        parameter.attributes.words = words
        self.builder.ret_void()
        self._prologue.branch(self._body)
        return str(self.module)
