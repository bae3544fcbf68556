"""Reading an archive: `model.json` with its tables, or the later `data.pkl`."""

from __future__ import annotations

import functools
import io
import json
import re
from collections.abc import MutableMapping
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.jit import pickles
from rushlight.jit.interpreter import dotted
from rushlight.jit.modules import Opaque, RecursiveScriptModule
from rushlight.jit.objects import Class, Function, Scripted, ScriptObject
from rushlight.jit.operators.values import Error
from rushlight.jit.program import MOST_CODE, Program
from rushlight.nn import Parameter
from rushlight.runtime.storage import Storage
from rushlight.serialization import checkpoints, formats
from rushlight.serialization.container import Container
from rushlight.serialization.files import BadFileError, FileLike, reading
from rushlight.serialization.rebuilding import expect, view_of

MOST_MODULES, MOST_DEPTH = 100_000, 100
DATA_TYPES = {
    "FLOAT": (1, rushlight.float32), "INT32": (2, rushlight.int32), "BYTE": (3, rushlight.uint8),
    "BOOL": (5, rushlight.bool), "UINT8": (6, rushlight.uint8), "INT8": (7, rushlight.int8),
    "UINT16": (8, rushlight.uint16), "INT16": (9, rushlight.int16), "INT64": (10, rushlight.int64),
    "FLOAT16": (12, rushlight.float16), "DOUBLE": (13, rushlight.float64),
}  # fmt: skip
_DTYPES = {key: dtype for name, (number, dtype) in DATA_TYPES.items() for key in (name, number)}
_OPAQUE = ("caffe2Nets", "pickleArena", "cppArena")


class Message:
    """An object of protobuf's JSON mapping, where a field has two spellings and a number may be a string."""

    def __init__(self, fields: Any) -> None:
        named = expect(fields, dict, "a part of model.json").items()
        self.fields = {re.sub("_(.)", lambda match: match[1].upper(), name): v for name, v in named if v is not None}

    def get(self, name: str, kind: type, default: Any = None) -> Any:
        """A field. One with no default is required."""
        if name not in self.fields and default is None:
            raise BadFileError(f"it is damaged: model.json lacks a {name}")
        value = self.fields.get(name, default)
        return _number(value, kind, name) if kind in (int, float) else expect(value, kind, f"a {name} in model.json")

    def numbers(self, name: str) -> list[int]:
        return [_number(each, int, name) for each in self.get(name, list, [])]

    def messages(self, name: str) -> list[Message]:
        return [Message(each) for each in self.get(name, list, [])]

    def key(self, name: str) -> str:
        """Of the record that a field refers to."""
        return Message(self.get(name, dict)).get("key", str)


def _number(value: Any, kind: type, name: str) -> Any:
    if kind is int and isinstance(value, float) and value.is_integer():
        return int(value)
    return kind(expect(value, (kind, int, str), f"a {name} in model.json"))


class Loader:
    """One reading of an archive. Unless it `runs`, a state meant for `__setstate__` is just kept as an attribute."""

    def __init__(self, container: Container, map_location: Any, runs: bool = True) -> None:
        self.container, self.map_location, self.runs = container, map_location, runs
        self.program, self.proto_version = Program(), 0
        self.tensors: list[Tensor] = []
        self.storages: dict[str, Storage] = {}
        self.parameters: dict[int, tuple[Tensor, Parameter]] = {}  # by the identity of the tensor that each is made of
        self.extents: dict[Any, tuple[int, int]] = {}  # the depth and the count of modules under each finished one
        self.opaque: dict[str, bytes] = {}

    def load(self) -> RecursiveScriptModule:
        with self.program.loading(), rushlight.no_grad():
            try:
                return self.from_description() if "model.json" in self.container else self.from_pickle()
            except Error as error:
                raise BadFileError(str(error)) from error

    def text(self, record: str) -> str:
        self.program.size += self.container.size(record)
        if self.program.size > MOST_CODE:
            raise BadFileError(f"its code is past the limit of {MOST_CODE} bytes")
        return self.container.read(record).decode("utf-8-sig")

    def add_libraries(self, *folders: str) -> None:
        for record in self.container.entries:
            if record.startswith(folders) and record.endswith(".py"):
                self.program.add_library(record, self.text(record))

    def unpickle(self, root: str) -> Any:
        def unpickler(stream: io.BytesIO) -> pickles.Unpickler:
            made = pickles.Unpickler(stream, self.program, self.tensors, signed_bytes=root == "attributes")
            made.make, made.fill = self.make, self.fill
            return made

        return formats.Reader(self.container.source, self.map_location, unpickler).zip(self.container, root)

    def parameter(self, tensor: Any) -> Any:
        if tensor is None:
            return None
        if id(expect(tensor, Tensor, "a parameter")) not in self.parameters:
            made = tensor if tensor.is_quantized else Parameter(tensor, tensor.requires_grad)
            self.parameters[id(tensor)] = tensor, made
        return self.parameters[id(tensor)][1]

    def restore(self, instance: Scripted, state: Any) -> None:
        if "__setstate__" not in instance._class.methods:
            raise BadFileError(f"it is damaged: {instance._class.name} has a state but no __setstate__")
        if self.runs:
            instance._class.methods["__setstate__"](instance, state)
        else:
            instance._write("(state)", state)

    def finish(self, module: RecursiveScriptModule) -> RecursiveScriptModule:
        """Children are finished first, so none can be its own ancestor."""
        if module in self.extents or any(child not in self.extents for child in module._modules.values()):
            raise BadFileError("it is damaged: its modules do not form a tree")
        extents = [self.extents[child] for child in module._modules.values()]
        depth, count = 1 + max((each[0] for each in extents), default=0), 1 + sum(each[1] for each in extents)
        if depth > MOST_DEPTH or count > MOST_MODULES:
            raise BadFileError(f"it is past the limit of {MOST_MODULES} modules, nested {MOST_DEPTH} deep")
        self.extents[module] = depth, count
        return module

    # The data.pkl layout.

    def from_pickle(self) -> RecursiveScriptModule:
        if "constants.pkl" not in self.container and not self.proto_version:
            raise BadFileError(
                "it is a checkpoint, not an archive, or the record 'constants.pkl' is missing: try load()"
            )
        version = ".data/version" if ".data/version" in self.container else "version"
        self.program.version = int(self.container.read(version))
        self.add_libraries("code/", "libs/")
        constants = self.tensors if self.proto_version else expect(self.unpickle("constants"), tuple, "the constants")
        self.program.constants = dict(enumerate(constants))
        root = expect(self.unpickle("data"), RecursiveScriptModule, "the main module")
        if root not in self.extents:
            raise BadFileError("it is damaged: its main module has no state")
        return root

    def make(self, cls: Class) -> Scripted:
        if cls.base != "Module":
            return ScriptObject(cls)
        module = RecursiveScriptModule(self.program, cls)
        module._parameters.update(dict.fromkeys(cls.lists.get("__parameters__", [])))
        tensors = (name for name, kind in cls.types.items() if getattr(kind, "id", "") == "Tensor")
        buffers = cls.lists.get("__buffers__", [name for name in tensors if name not in module._parameters])
        module._buffers.update(dict.fromkeys(buffers))
        for kind in ("forward_pre", "forward"):
            for name in cls.lists.get(f"__{kind}_hooks__", []):
                getattr(module, f"register_{kind}_hook")(cls.methods[name])
        return module

    def fill(self, instance: Scripted, state: Any) -> None:
        if "__setstate__" in instance._class.methods:
            self.restore(instance, state)
        else:
            if missing := instance._class.types.keys() - expect(state, dict, "an object's state").keys():
                raise BadFileError(f"it is damaged: {instance._class.name} lacks its attribute {min(missing)!r}")
            for name, value in state.items():
                if isinstance(instance, RecursiveScriptModule) and isinstance(value, RecursiveScriptModule):
                    instance._modules[expect(name, str, "a name")] = value
                else:
                    instance._write(expect(name, str, "a name"), self.member(instance, name, value))
        if isinstance(instance, RecursiveScriptModule):
            self.finish(instance)

    def member(self, owner: Scripted, name: str, value: Any) -> Any:
        """The value as its owner holds it. A named tuple is pickled as a plain one."""
        if isinstance(owner, RecursiveScriptModule) and name in owner._parameters:
            return self.parameter(value)
        if isinstance(owner, RecursiveScriptModule) and name in owner._buffers:
            return expect(value, (Tensor, type(None)), "a buffer")
        cls = self.program.definitions.get(dotted(owner._class.types.get(name)) or "")
        return cls(*value) if isinstance(cls, Class) and cls.base == "NamedTuple" else value

    # The model.json layout.

    def from_description(self) -> RecursiveScriptModule:
        try:
            model = Message(json.loads(self.container.read("model.json")))
        except RecursionError:
            raise BadFileError("its model.json nests past the limit of Python's parser") from None
        except json.JSONDecodeError as error:
            raise BadFileError(f"it is damaged: model.json is not valid JSON: {error}") from None
        self.proto_version = model.get("protoVersion", int)
        if not 1 <= self.proto_version <= 6:
            raise BadFileError(f"its protoVersion is {self.proto_version}, and rushlight reads 1 to 6")
        self.tensors = [self.tensor(each) for each in model.messages("tensors")]
        if self.proto_version == 6 and not model.get("mainModule", dict, {}):
            return self.from_pickle() if "data.pkl" in self.container else self.bare_tensors()
        self.add_libraries("libs/")
        self.program.constants = dict(enumerate(self.tensors))
        root = self.module(Message(model.get("mainModule", dict)), 1)
        texts = [*self.program.records.values(), *(each._source or "" for each in self.extents)]
        used = {int(number) for text in texts for number in re.findall(r"CONSTANTS\.c(\d+)", text)}
        self.program.constants = {
            number: self.parameters.get(id(tensor), (None, tensor))[1]
            for number, tensor in enumerate(self.tensors)
            if number in used
        }
        return root

    def bare_tensors(self) -> RecursiveScriptModule:
        cls = Class("tensors")
        cls.absence = "this version 6 archive has only its tensors, which are the buffers, and no module tree"
        module = RecursiveScriptModule(self.program, cls)
        module._buffers.update({str(number): tensor for number, tensor in enumerate(self.tensors)})
        return module

    def tensor(self, message: Message) -> Tensor:
        key, kind = message.key("data"), message.get("dataType", object, "FLOAT")
        if not isinstance(kind, (str, int)) or kind not in _DTYPES:
            raise BadFileError(f"a tensor has the dataType {kind}, which is not a type of number")
        if key not in self.storages:
            read = functools.partial(self.container.storage, key)
            location = message.get("device", str, "") or "cpu"
            self.storages[key] = formats.placed(self.map_location, location, self.container.size(key), read)
        place = message.get("offset", int, 0), message.numbers("dims"), message.numbers("strides")
        tensor = view_of(self.storages[key], _DTYPES[kind], *place)
        if message.get("isQuantized", bool, False):
            quantizer = message.get("scale", float, 0.0), message.get("zeroPoint", int, 0)
            return rushlight._make_per_tensor_quantized_tensor(tensor, *quantizer)
        return tensor.requires_grad_(message.get("requiresGrad", bool, False))

    @functools.cached_property
    def attributes(self) -> Any:
        return expect(self.unpickle("attributes"), (tuple, list), "the table of attributes")

    def module(self, message: Message, depth: int) -> RecursiveScriptModule:
        if depth > MOST_DEPTH or len(self.extents) > MOST_MODULES:
            raise BadFileError(f"it is past the limit of {MOST_MODULES} modules, nested {MOST_DEPTH} deep")
        module = RecursiveScriptModule(self.program, Class(message.get("name", str, "")))
        members = [message.messages(kind) for kind in ("submodules", "parameters", "attributes")]
        names = [each.get("name", str) for group in members for each in group]
        if len(set(names)) < len(names):
            raise BadFileError(f"it is damaged: two members of the module {module.original_name!r} have the same name")
        for each in members[0]:
            module._modules[each.get("name", str)] = self.module(each, depth + 1)
        has_state = "getStateAttributeId" in message.fields
        for each in members[1]:
            tensor = _entry(self.tensors, each, "tensorId", has_state)
            if each.get("isBuffer", bool, False):
                module._buffers[each.get("name", str)] = tensor
            else:
                module._parameters[each.get("name", str)] = self.parameter(tensor)
        for each in members[2]:
            name, value = each.get("name", str), _entry(self.attributes, each, "id", has_state)
            module._declared[name] = each.get("type", str)
            if module._declared[name] == "Tensor":
                module._buffers[name] = expect(value, (Tensor, type(None)), "a buffer")
            elif value is not None or name != "training":
                module._write(name, value)
        flag = module._buffers.get("training")
        if flag is not None and not flag.is_meta:
            vars(module)["training"] = bool(flag)
        if "torchscriptArena" in message.fields:
            self.add_methods(module, message.key("torchscriptArena"))
        module._opaque = self.opaque_parts(message)
        if has_state:
            self.restore(module, _entry(self.attributes, message, "getStateAttributeId", False))
        return self.finish(module)

    def add_methods(self, module: RecursiveScriptModule, record: str) -> None:
        module._source = self.text(record)
        defined = self.program.translate(record, module._source)
        module._class.methods = {name: expect(each, Function, "a method") for name, each in defined.items()}

    def opaque_parts(self, message: Message) -> Opaque:
        fields = {name: message.fields[name] for name in _OPAQUE if message.fields.get(name)}
        parts = [each for value in fields.values() for each in (value if isinstance(value, list) else [value])]
        keys = [each["key"] for each in parts if isinstance(each, dict) and each.get("key")]
        for key in keys:
            if key not in self.opaque:
                self.opaque[key] = self.container.read(key)
        return Opaque(fields, {key: self.opaque[key] for key in keys})


def _entry(table: Any, message: Message, field: str, may_be_absent: bool) -> Any:
    """A number of -1 marks what `__setstate__` is to provide."""
    number = message.get(field, int, 0)
    if number == -1 and may_be_absent:
        return None
    if not 0 <= number < len(table):
        raise BadFileError(f"it is damaged: the {field} {number} is not among the {len(table)} that there are")
    return table[number]


def load(f: FileLike, map_location: Any = None, _extra_files: MutableMapping[str, Any] | None = None) -> Any:
    """The module in a TorchScript archive from any release of PyTorch since 1.0, or from `jit.save`.

    Its code is interpreted, and can reach only tensor operators and the module itself. `map_location` is as for
    `rushlight.load`. Each key of `_extra_files` is given the bytes of the extra file of that name, if there is one.
    """
    checkpoints.check_location("jit.load", map_location)
    with reading("jit.load", f) as source:
        if source.format() != "zip":
            raise BadFileError("it is a checkpoint, not an archive: open it with load()")
        container = Container(source)
        for name in _extra_files or ():
            if _extra_files is not None and f"extra/{name}" in container:
                _extra_files[name] = container.read(f"extra/{name}")
        return Loader(container, map_location).load()
