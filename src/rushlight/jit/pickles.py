"""The pickles of an archive, which PyTorch writes and reads with a small pickler of its own."""

from __future__ import annotations

import ast
import io
import pickle
import struct
from collections.abc import Callable, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.jit.interpreter import split_type
from rushlight.jit.objects import Class, Member, Scripted, ScriptObject
from rushlight.jit.program import Program
from rushlight.serialization import names, pickling
from rushlight.serialization.files import BadFileError
from rushlight.serialization.rebuilding import expect
from rushlight.serialization.unpickling import RestrictedUnpickler

_HELPERS = "torch.jit._pickle"
_LISTS = {"int": "build_intlist", "float": "build_doublelist", "bool": "build_boollist", "Tensor": "build_tensorlist"}
_ANY = ast.Name("Any")


class Unpickler(RestrictedUnpickler):
    """`make(cls)` gives a blank instance of one of the archive's classes, and `fill(instance, state)` completes it."""

    make: Callable[[Class], Any]
    fill: Callable[[Any, Any], None]

    def __init__(self, stream: io.BytesIO, program: Program, tensors: Sequence[Tensor], signed_bytes: bool) -> None:
        super().__init__(stream, encoding="utf-8")
        self.program, self.tensors, self.signed_bytes = program, tensors, signed_bytes

    def tensor(self, number: Any) -> Tensor:
        if not 0 <= expect(number, int, "a tensor's number") < len(self.tensors):
            raise BadFileError(f"it is damaged: there is no tensor number {number}")
        return self.tensors[number]

    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}"
        if path in names.STANDARD:
            return super().find_class(module, name)
        found: Any = self.program.definitions.get(path)
        if module == _HELPERS and name == "build_tensor_from_id":
            found = self.tensor
        elif module == _HELPERS and name in (*_LISTS.values(), "restore_type_tag"):
            found = _untagged
        elif not isinstance(found, Class):
            raise BadFileError(f"it needs {path[:200]}, which is not a class that the archive defines")
        return self.added.setdefault(id(found), found)

    def load_binint1(self) -> None:
        self.append(int.from_bytes(self.read(1), signed=self.signed_bytes))

    def load_newobj(self) -> None:
        self.stack[-2:] = [self.make(expect(self.stack[-2], Class, "an object's class"))]

    def load_reduce(self) -> None:
        cls, value = self.stack[-2:]
        if isinstance(cls, Class):  # an enumeration is given the member's value, with no tuple around it
            expect(value, (int, float, str), "the value of an enumeration")
            self.stack[-2:] = [{each.value: each for each in cls.members.values()}[value]]
        else:
            super().load_reduce()

    def load_build(self) -> None:
        self.fill(expect(self.stack[-2], Scripted, "what it fills"), self.stack.pop())


def _untagged(value: Any, type: Any = None) -> Any:
    return value


class Pickler(pickling.Pickling):
    """Writes only the opcodes that PyTorch's reader has, and says each list's type as that reader needs.

    With `tensor_number`, it writes `attributes.pkl`; without, the `data.pkl` layout, and gathers `storages`.
    """

    def __init__(self, program: Program, tensor_number: Callable[[Tensor], int] | None = None) -> None:
        self.program, self.tensor_number, self.storages = program, tensor_number, {}
        self.parts: list[bytes] = []
        self.written: dict[int, tuple[int, Any]] = {}

    def dumps(self, value: Any, annotation: ast.expr = _ANY) -> bytes:
        self.parts, self.written = [pickle.PROTO, b"\2"], {}
        self.write(value, annotation)
        return b"".join([*self.parts, pickle.STOP])

    def write_global(self, path: str) -> None:
        self.parts.append(pickle.GLOBAL + "{0}\n{2}\n".format(*path.rpartition(".")).encode())

    def write_call(self, path: str, *arguments: Any) -> None:
        self.write_global(path)
        self.write(arguments)
        self.parts.append(pickle.REDUCE)

    def write(self, value: Any, annotation: ast.expr = _ANY) -> None:
        if isinstance(value, (list, dict, Tensor, Scripted)):  # what is shared stays so
            if id(value) not in self.written:
                self.write_shared(value, annotation)
                self.written[id(value)] = len(self.written), value
                self.parts.append(pickle.LONG_BINPUT + struct.pack("<I", len(self.written) - 1))
            else:
                self.parts.append(pickle.LONG_BINGET + struct.pack("<I", self.written[id(value)][0]))
        elif value is None or isinstance(value, bool):
            self.parts.append({None: pickle.NONE, True: pickle.NEWTRUE, False: pickle.NEWFALSE}[value])
        elif isinstance(value, int):  # never in one byte, whose sign depends on the reader
            is_short = -(1 << 31) <= value < 1 << 31
            self.parts.append(
                struct.pack("<ci", pickle.BININT, value) if is_short else struct.pack("<cBq", pickle.LONG1, 8, value)
            )
        elif isinstance(value, float):
            self.parts.append(struct.pack(">cd", pickle.BINFLOAT, value))
        elif isinstance(value, str):
            self.parts.append(struct.pack("<cI", pickle.BINUNICODE, len(value.encode())) + value.encode())
        elif isinstance(value, Member):
            owners = (each for each in self.program.definitions.values() if isinstance(each, Class))
            self.write_global(next(cls.name for cls in owners if cls.members.get(value.name) is value))
            self.write(value.value)
            self.parts.append(pickle.REDUCE)
        elif isinstance(value, tuple):
            types = self.element_types(annotation)
            self.parts.append(pickle.MARK)
            for number, each in enumerate(value):
                self.write(each, types[number] if len(types) == len(value) else _ANY)
            self.parts.append(pickle.TUPLE)
        elif isinstance(value, rushlight.device):
            self.write_call("torch.device", str(value))
        elif isinstance(value, complex):
            self.write_call("builtins.complex", value.real, value.imag)
        elif (identity := self.persistent_id(value)) is not None:
            self.write(identity)
            self.parts.append(pickle.BINPERSID)
        elif (name := names.written_name(value)) is not None:
            self.write_global(name)
        else:
            raise RuntimeError(f"jit.save(): an archive cannot hold an attribute of type {type(value).__name__}")

    def element_types(self, annotation: ast.expr) -> list[ast.expr]:
        name, inner = split_type(annotation)
        cls = self.program.definitions.get(name)
        if isinstance(cls, Class):
            return list(cls.types.values())
        return self.element_types(inner[0]) if name == "Optional" else inner

    def write_shared(self, value: Any, annotation: ast.expr) -> None:
        if isinstance(value, Scripted):
            self.write_object(value)
        elif isinstance(value, Tensor) and self.tensor_number:
            self.write_call(f"{_HELPERS}.build_tensor_from_id", self.tensor_number(value))
        elif isinstance(value, Tensor):
            rebuild, arguments = self.reduce_strided(value)
            self.write_call(names.written_name(rebuild) or "", *arguments)
        elif type(value) not in (list, dict) and not value:  # a tensor's hooks
            self.write_call("collections.OrderedDict")
        else:
            self.write_container(value, annotation)

    def write_container(self, value: Any, annotation: ast.expr) -> None:
        name, inner = split_type(annotation)
        annotation, types = (
            inner[0] if name == "Optional" else annotation,
            [*self.element_types(annotation), _ANY, _ANY],
        )
        builder = _LISTS.get(split_type(types[0])[0]) if isinstance(value, list) else None
        is_tagged = builder is None and self.tensor_number is None and split_type(annotation)[0] in ("List", "Dict")
        if builder or is_tagged:
            self.write_global(f"{_HELPERS}.{builder or 'restore_type_tag'}")
            self.parts.append(pickle.MARK)
        self.parts += [pickle.EMPTY_LIST if isinstance(value, list) else pickle.EMPTY_DICT, pickle.MARK]
        for entry in value.items() if isinstance(value, dict) else zip(value):
            for each, kind in zip(entry, types):
                self.write(each, kind)
        self.parts.append(pickle.APPENDS if isinstance(value, list) else pickle.SETITEMS)
        if is_tagged:
            self.write(ast.unparse(annotation))
        if builder or is_tagged:
            self.parts += [pickle.TUPLE, pickle.REDUCE]

    def write_object(self, value: Scripted) -> None:
        cls = value._class
        self.write_global(cls.name)
        self.parts += [pickle.EMPTY_TUPLE, pickle.NEWOBJ]
        if "__getstate__" in cls.methods:
            self.write(cls.methods["__getstate__"](value), cls.methods["__getstate__"].returns or _ANY)
        else:
            self.parts += [pickle.EMPTY_DICT, pickle.MARK]
            for name in cls.types or (value._attributes if isinstance(value, ScriptObject) else ()):
                self.write(name)
                self.write(value._read(name), cls.types.get(name, _ANY))
            self.parts.append(pickle.SETITEMS)
        self.parts.append(pickle.BUILD)
