"""The LLVM function under construction. Imported only when a kernel is missing from the cache."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir

from rushlight.codegen.targets import Target
from rushlight.codegen.types import Type, boolean

if TYPE_CHECKING:
    from rushlight.codegen.values import Value, Variable

POINTER = ir.PointerType()
VOID = ir.VoidType()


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

    def __init__(self, name: str, parameters: Sequence[Type | None], target: Target) -> None:
        self.target = target
        self.module = ir.Module(name)
        self._types: dict[tuple[Type, int], Any] = {}
        types = [POINTER if parameter is None else self.type(parameter) for parameter in parameters]
        self.function = ir.Function(self.module, ir.FunctionType(ir.IntType(64), types), name)
        self.function.attributes = _TargetAttributes(["nounwind"])
        self._prologue = ir.IRBuilder(self.block())
        self._body = self.block()
        self.builder = ir.IRBuilder(self._body)
        self.callees: dict[str, None] = {}
        self.header: Any = None
        self.active_lanes: Value | None = None
        self.status: Variable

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
