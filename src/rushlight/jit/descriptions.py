"""Reading the first layout of an archive: `model.json` with its tables."""

from __future__ import annotations

import functools
import json
import re
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.jit.loaders import Loader, check_extent
from rushlight.jit.modules import Opaque, RecursiveScriptModule
from rushlight.jit.objects import Class, Function
from rushlight.runtime.storage import Storage
from rushlight.serialization import formats
from rushlight.serialization.container import Container
from rushlight.serialization.files import BadFileError
from rushlight.serialization.rebuilding import expect, view_of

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


class DescriptionLoader(Loader):
    def __init__(self, container: Container, map_location: Any, runs: bool = True) -> None:
        super().__init__(container, map_location, runs)
        self.storages: dict[str, Storage] = {}
        self.opaque: dict[str, bytes] = {}

    def root(self) -> RecursiveScriptModule:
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
            return super().root() if "data.pkl" in self.container else self.bare_tensors()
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
        check_extent(depth, len(self.extents))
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
