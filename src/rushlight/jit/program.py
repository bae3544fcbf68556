"""All the code of one archive, with the tensors that it names as constants."""

from __future__ import annotations

import ast
import contextlib
import re
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

from rushlight import Tensor
from rushlight.jit.interpreter import Translator
from rushlight.jit.objects import Class, Function, attribute
from rushlight.jit.operators import Dialect
from rushlight.jit.operators.values import Error

MOST_CODE = 8 << 20  # bytes, since a syntax tree takes some hundred times as many
MOST_LOADING_STEPS = 100_000
# A version 5 archive means PyTorch 1.2's arithmetic, unless a record has this line. PyTorch skips it.
CURRENT_ARITHMETIC = "# arithmetic: current"


def _parse(record: str, text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, record)
    except (SyntaxError, ValueError) as error:
        raise Error(f"{record} is not valid TorchScript: {error}") from None
    except (MemoryError, RecursionError):  # how the parser refuses deep nesting
        raise Error(f"{record} nests past the limit of Python's parser") from None


class Program:
    """`records` keeps the text for saving. `version` is a `data.pkl` archive's, and None with `model.json`."""

    def __init__(self, version: int | None = None) -> None:
        self.version, self.size = version, 0
        self.records: dict[str, str] = {}  # of classes and functions; a module's own methods are in its `_source`
        self.definitions: dict[str, Class | Function] = {}
        self.constants: dict[int, Any] = {}
        self.steps_left: int | None = None

    def __deepcopy__(self, memo: Any) -> Program:
        return self

    def __reduce__(self) -> NoReturn:
        raise RuntimeError("a ScriptModule cannot be pickled: write it with jit.save, or save its state_dict()")

    def dialect(self, text: str) -> Dialect:
        if self.version is not None:
            return Dialect.TRUNCATING_DIVISION if self.version < 4 else Dialect(min(self.version - 1, Dialect.CURRENT))
        if text.split("\n", 2)[1:2] == [CURRENT_ARITHMETIC]:
            return Dialect.CURRENT
        return Dialect.BYTE_COMPARISONS if re.match(r"\s*op_version_set *= *0", text) else Dialect.NO_PROMOTION

    def translate(self, record: str, text: str, prefix: str = "") -> dict[str, Any]:
        """The functions and classes that a record defines."""
        translator, found = Translator(self, record, text, self.dialect(text)), dict[str, Any]()
        for node in _parse(record, text).body:
            match node:
                case ast.FunctionDef():
                    found[prefix + node.name] = translator.function(node)
                case ast.ClassDef():
                    found[prefix + node.name] = translator.class_(node, prefix + node.name)
                case ast.Assign(targets=[ast.Name(id="op_version_set")], value=ast.Constant(value=0 | 1)):
                    pass
                case ast.Import() if all(each.name.startswith("__torch__") for each in node.names):
                    pass
                case _:
                    translator.refuse(node)
        return found

    def add_library(self, record: str, text: str) -> None:
        """Add a record such as `code/__torch__/a.py`, whose definitions are then `__torch__.a.name`."""
        self.records[record] = text
        package = record.partition("/")[2].removesuffix(".py").replace("/", ".")
        self.definitions.update(self.translate(record, text, f"{package}."))

    def find(self, path: str) -> Any:
        """What a dotted name that is not an operator's stands for."""
        if path in self.definitions:
            return self.definitions[path]
        owner, _, name = path.rpartition(".")
        if owner == "CONSTANTS" and name[1:].isdecimal() and int(name[1:]) in self.constants:
            return self.constants[int(name[1:])]
        if owner in self.definitions:
            return attribute(self.definitions[owner], name)
        if owner.rpartition(".")[0] in self.definitions:
            return attribute(self.find(owner), name)
        raise Error(f"{path} is neither in the archive nor in rushlight's operator table")

    def add_constant(self, tensor: Tensor) -> str:
        """The name that code reaches a tensor by."""
        self.constants[len(self.constants)] = tensor
        return f"CONSTANTS.c{len(self.constants) - 1}"

    def spend(self) -> None:
        """Count a call or a round of a loop."""
        if self.steps_left is not None:
            self.steps_left -= 1
            if self.steps_left < 0:
                raise Error(f"its __setstate__ runs past the limit of {MOST_LOADING_STEPS} calls and rounds of loops")

    @contextlib.contextmanager
    def loading(self) -> Iterator[None]:
        """Loading must end, whatever `__setstate__` does."""
        self.steps_left = MOST_LOADING_STEPS
        try:
            yield
        finally:
            self.steps_left = None
