"""A trace as the text of a TorchScript method. Names and strings from the user are only ever written as literals."""

from __future__ import annotations

import keyword
import math
import numbers
import operator
import os
import re
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.graph.calls import Call, Guard, Trace, Value
from rushlight.jit.lowering import Torch, lowered
from rushlight.jit.operators import catalogue
from rushlight.jit.program import Program

_NUMBER_FUNCTIONS: dict[Any, str] = {
    Tensor.size: "size", Tensor.dim: "dim", Tensor.numel: "numel", Tensor.detach: "detach", operator.add: "add",
    operator.sub: "sub", operator.mul: "mul", operator.truediv: "div", operator.floordiv: "floordiv",
    operator.mod: "remainder", operator.and_: "__and__", operator.or_: "__or__", operator.eq: "eq", operator.ne: "ne",
    operator.lt: "lt", operator.le: "le", operator.gt: "gt", operator.ge: "ge", operator.neg: "neg",
    operator.abs: "abs", operator.pow: "pow", math.floor: "floor", math.ceil: "ceil",
}  # fmt: skip
_RESERVED = {"CONSTANTS", "annotate", "complex", "float", "getattr", "int", "ops", "self", "torch"}
_PYTHON_TYPES = (bool, int, float, complex)


def is_name(text: str) -> bool:
    return re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII) is not None and not keyword.iskeyword(text)


def quoted(text: str) -> str:
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in text.encode())
    return '"' + "".join(escaped) + '"'


def annotation(tree: Any) -> str:
    """The type of a structure of values."""
    if isinstance(tree, tuple):
        return f"Tuple[{', '.join(map(annotation, tree)) or '()'}]"
    if isinstance(tree, list):
        return f"List[{annotation(tree[0]) if tree else 'Tensor'}]"
    if isinstance(tree, dict):
        return f"Dict[{', '.join(map(annotation, next(iter(tree.items()), ('', Value(Tensor)))))}]"
    return "None" if tree is None else (tree.kind if isinstance(tree, Value) else type(tree)).__name__


def parameter_names(wanted: Sequence[str]) -> list[str]:
    """The names themselves, where they cannot be mistaken for anything in the body."""
    usable = [is_name(name) and name not in _RESERVED and not re.fullmatch(r"_+\d+", name) for name in wanted]
    return [name if fits else f"__{number}" for number, (name, fits) in enumerate(zip(wanted, usable))]


class Printer:
    """`paths` says where each of the module's tensors is, by its identity. Other tensors become constants."""

    def __init__(self, trace: Trace, program: Program, paths: dict[int, Sequence[str]]) -> None:
        self.trace, self.program, self.paths = trace, program, paths
        self.names: dict[Value, str] = {}
        self.lines: list[str] = []
        self.guarded: set[Value] = set()
        self.count, self.checks_constants = 0, False

    def fresh(self) -> str:
        self.count += 1
        return f"_{self.count - 1}"

    def captured(self, tensor: Tensor) -> str:
        if id(tensor) not in self.paths:
            return self.program.add_constant(tensor if tensor.is_leaf else tensor.detach())
        text = "self"
        for name in self.paths[id(tensor)]:
            text = f"{text}.{name}" if is_name(name) else f"getattr({text}, {quoted(name)})"
        return text

    def text(self, value: Any) -> str:
        if isinstance(value, Value):
            if value not in self.names:
                self.names[value] = self.captured(self.trace.captured[value])
            return self.names[value]
        if isinstance(value, Torch):
            return self.call(f"torch.{value.name}", value.args, value.kwargs)
        if isinstance(value, list):
            return f"[{', '.join(map(self.text, value))}]"
        if isinstance(value, (tuple, range)):
            return f"({', '.join(map(self.text, value))}{',' * (len(value) == 1)})"
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self.text(key)}: {self.text(each)}" for key, each in value.items()) + "}"
        if isinstance(value, slice):
            return self.call("ops.rushlight.slice", (value.start, value.stop, value.step), {})
        return self.literal(value)

    def literal(self, value: Any) -> str:
        if value is None or value is ... or type(value).__name__ == "bool":
            return "..." if value is ... else str(value)
        if isinstance(value, numbers.Integral):
            return str(int(value))
        if isinstance(value, numbers.Real):
            return repr(float(value)) if math.isfinite(value) else f'float("{float(value)}")'
        if isinstance(value, numbers.Complex):
            return self.call("complex", (value.real, value.imag), {})
        if isinstance(value, str):
            return quoted(value)
        if isinstance(value, rushlight.device):
            return f"torch.device({quoted(str(value))})"
        if isinstance(value, (rushlight.dtype, rushlight.layout, rushlight.memory_format)):
            return f"ops.rushlight.constant({quoted(value.name)})"
        if any(value is each for each in _PYTHON_TYPES):
            return self.literal(rushlight.runtime.dtypes.resolve(value))
        if type(value).__name__ == "ndarray":
            return self.program.add_constant(rushlight.tensor(value, device="cpu"))
        raise RuntimeError(
            f"a trace holds tensors, numbers, strings and containers of them, not a {type(value).__name__}"
        )

    def call(self, function: str, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        keywords = (f"{name}={self.text(value)}" for name, value in kwargs.items())
        return f"{function}({', '.join([*map(self.text, args), *keywords])})"

    def bind(self, tree: Any, source: str) -> None:
        """Name the values in what an expression gives."""
        if isinstance(tree, Value):
            self.names[tree] = self.fresh()
            self.lines.append(f"{self.names[tree]} = {source}")
        elif isinstance(tree, dict):
            for key, each in tree.items():
                self.unpack(each, f"{source}[{self.text(key)}]")
        elif isinstance(tree, (tuple, list)) and tree:
            names = [self.fresh() for _ in tree]
            self.lines.append(f"{', '.join(names)}, = {source}")
            for each, name in zip(tree, names):
                self.unpack(each, name)
        else:
            self.lines.append(f"{self.fresh()} = {source}")

    def unpack(self, tree: Any, name: str) -> None:
        if isinstance(tree, Value):
            self.names[tree] = name
        elif isinstance(tree, (tuple, list, dict)):
            self.bind(tree, name)
        elif self.checks_constants:
            message = f"an argument was {tree!r} when this model was traced, and the trace holds only for that"
            self.require(
                f"torch.__isnot__({name}, None)" if tree is None else f"torch.ne({name}, {self.text(tree)})", message
            )

    def require(self, failure: str, message: str) -> None:
        self.lines += [f"if {failure}:", f"  ops.prim.RaiseException({quoted(message)})"]

    def guard(self, guard: Guard) -> None:
        if guard.value not in self.guarded:
            self.guarded.add(guard.value)
            name, example, (file, line) = self.text(guard.value), guard.value.example, guard.place
            failure = f"torch.ne({name}, {self.text(example)})"
            place = f"{os.path.basename(file)}:{line}"
            message = f"the trace does not hold for this input: {place} relied on a size or test that was {example}"
            self.require(
                {True: f"torch.__not__({name})", False: name}[example] if type(example) is bool else failure, message
            )

    def expression(self, call: Call) -> str:
        if call.function in _NUMBER_FUNCTIONS:
            text = self.call(f"torch.{_NUMBER_FUNCTIONS[call.function]}", call.args, {})
            return f"int({text})" if call.function is operator.pow and call.results.kind is int else text
        path = catalogue.path_of(call.function)
        if path is None:
            raise RuntimeError(f"{call.function.__name__}() cannot be part of an archive")
        form = lowered(path, call)
        return self.call(f"ops.rushlight.{path}", call.args, call.kwargs) if form is None else self.text(form)

    def body(self, parameters: Sequence[str], inputs: Sequence[Any]) -> list[str]:
        """The lines of the method, which leave its result in `___0`."""
        self.checks_constants = True
        for name, tree in zip(parameters, inputs):
            self.unpack(tree, name)
        self.checks_constants = False
        for step in self.trace.steps:
            if isinstance(step, Guard):
                self.guard(step)
            else:
                self.bind(step.results, self.expression(step))
        return [*self.lines, f"___0 = {self.text(self.trace.outputs)}"]


def method(name: str, parameters: Sequence[str], inputs: Sequence[Any], outputs: Any, body: Sequence[str]) -> str:
    declared = "".join(f",\n    {parameter}: {annotation(tree)}" for parameter, tree in zip(parameters, inputs))
    lines = [f"def {name}(self{declared}) -> {annotation(outputs)}:", *body, "return ___0"]
    return "\n  ".join(lines) + "\n"
