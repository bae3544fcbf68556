"""Writing an archive: version 5 of `model.json`, or the `data.pkl` layout for a module that was read from that."""

from __future__ import annotations

import ast
import itertools
import json
from collections.abc import Mapping
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.jit import pickles, scripting
from rushlight.jit.descriptions import DATA_TYPES
from rushlight.jit.modules import RecursiveScriptModule
from rushlight.runtime.storage import Storage
from rushlight.serialization.container import write_container
from rushlight.serialization.files import FileLike
from rushlight.serialization.replacing import writing

Records = dict[str, bytes | Storage]

_TYPE_NAMES = {dtype: name for name, (_, dtype) in DATA_TYPES.items()}
_PLAIN_TYPES = {bool: "bool", int: "int", float: "float", str: "str", type(None): "None"}


class Describer:
    """Gathers the records of a version 5 archive."""

    def __init__(self, root: RecursiveScriptModule) -> None:
        self.root, self.program = root, root._program
        self.records: Records = {"version": b"1\n"}
        self.tensors = dict(self.program.constants)  # code names these by their places, which they therefore keep
        self.numbers = {id(tensor): number for number, tensor in self.tensors.items()}
        self.free_numbers = (number for number in itertools.count() if number not in self.tensors)
        self.keys: dict[Storage, tuple[str, rushlight.dtype]] = {}
        self.attributes: list[tuple[Any, ast.expr]] = []

    def add_record(self, key: str, content: bytes | Storage) -> dict[str, str]:
        while key in self.records:  # opaque records keep their keys
            key = "{0}/_{2}".format(*key.rpartition("/"))
        self.records[key] = content
        return {"key": key}

    def number(self, tensor: Tensor) -> int:
        if id(tensor) not in self.numbers:
            self.numbers[id(tensor)] = next(self.free_numbers)
            self.tensors[self.numbers[id(tensor)]] = tensor
        return self.numbers[id(tensor)]

    def attribute(self, value: Any, annotation: ast.expr | None) -> str:
        self.attributes.append((value, annotation or ast.Name("Any")))
        return str(len(self.attributes) - 1)

    def tensor(self, number: int, tensor: Any) -> dict[str, Any]:
        is_per_tensor = tensor.is_quantized and tensor.qscheme() is rushlight.per_tensor_affine
        plain = tensor._integers if is_per_tensor else tensor
        if plain.dtype not in _TYPE_NAMES or plain.layout is not rushlight.strided or plain.is_meta:
            kind = f"{tensor.dtype}, layout {tensor.layout} and device {tensor.device}"
            raise RuntimeError(f"jit.save(): a version 5 archive cannot hold a tensor of dtype {kind}")
        # PyTorch takes a record to have one dtype.
        if self.keys.get(plain._storage, ("", plain.dtype))[1] is not plain.dtype or plain._offset % plain.itemsize:
            plain = plain.detach().clone()
        if plain._storage not in self.keys:
            self.keys[plain._storage] = self.add_record(f"tensors/{number}", plain._storage)["key"], plain.dtype
        quantizer = {"scale": tensor.q_scale(), "zeroPoint": str(tensor.q_zero_point())} if is_per_tensor else {}
        return {
            "dims": [str(each) for each in plain.shape],
            "offset": str(plain.storage_offset()),
            "strides": [str(each) for each in plain.stride()],
            "requiresGrad": tensor.requires_grad,
            "dataType": _TYPE_NAMES[plain.dtype],
            "data": {"key": self.keys[plain._storage][0]},
            "device": str(plain.device),
            "isQuantized": is_per_tensor,
            **quantizer,
        }

    def module(self, module: Any, name: str) -> dict[str, Any]:
        if not isinstance(module, RecursiveScriptModule) or module._program is not self.program:
            raise RuntimeError(
                f"jit.save(): the submodule {name!r} was added after loading or tracing: trace the whole"
            )
        described: dict[str, Any] = {"name": name, "optimize": True, **module._opaque.fields}
        get_state = module._class.methods.get("__getstate__")
        if get_state:
            described["getStateAttributeId"] = self.attribute(get_state(module), get_state.returns)
        if module._source is not None:
            described["torchscriptArena"] = self.add_record(f"code/{len(self.records)}.py", module._source.encode())
        values = {"training": module.training, **module._attributes, **module._buffers}
        types = {
            key: module._declared.get(key) or _PLAIN_TYPES.get(type(value), "Tensor") for key, value in values.items()
        }
        described["parameters"] = [
            {"isBuffer": False, "tensorId": "-1" if get_state else str(self.number(tensor)), "name": key}
            for key, tensor in module._parameters.items()
            if tensor is not None
        ]
        described["attributes"] = [
            {"type": types[key], "name": key, "id": "-1" if get_state else self.attribute(value, _parsed(types[key]))}
            for key, value in values.items()
            if not (get_state and key == "training" and key not in module._declared)
        ]
        described["submodules"] = [self.module(child, key) for key, child in module._modules.items()]
        return described

    def gather(self) -> Records:
        for module in self.root.modules():
            self.records.update(getattr(module, "_opaque", ({}, {}))[1])
        self.records.update({key: text.encode() for key, text in self.program.records.items()})
        main = self.module(self.root, self.root.original_name)
        values, types = zip(*self.attributes)
        annotation = ast.Subscript(ast.Name("Tuple"), ast.Tuple(list(types)))
        self.records["attributes.pkl"] = pickles.Pickler(self.program, self.number).dumps(values, annotation)
        filler = rushlight.empty(0, device="cpu")
        count = max(self.tensors, default=-1) + 1
        tensors = [self.tensor(number, self.tensors.get(number, filler)) for number in range(count)]
        model = {"protoVersion": "5", "mainModule": main, "tensors": tensors}
        producer = {"producerName": "rushlight", "producerVersion": rushlight.version.__version__}
        return {**self.records, "model.json": json.dumps({**model, **producer}, separators=(",", ":")).encode()}


def _parsed(annotation: str) -> ast.expr:
    return ast.parse(annotation, mode="eval").body


def _pickled(module: RecursiveScriptModule) -> Records:
    program = module._program
    for name, each in module.named_modules():
        declared = each._class.types if getattr(each, "_program", None) is program else {}
        members = (*each._parameters, *each._buffers, *each._modules)
        if not declared or not all(member in declared for member in members):
            raise RuntimeError(f"jit.save(): {name or 'the module'} has gained members since loading: trace the whole")
    records: Records = {key: text.encode() for key, text in program.records.items()}
    for root, value in (("data", module), ("constants", tuple(program.constants.values()))):
        pickler = pickles.Pickler(program)
        records[f"{root}.pkl"] = pickler.dumps(value)
        records.update({f"{root}/{key}": storage for storage, (key, _) in pickler.storages.items()})
    return {**records, "byteorder": b"little", "version": f"{program.version}\n".encode()}


def save(m: Any, f: FileLike, _extra_files: Mapping[str, str | bytes] | None = None) -> None:
    """Write the result of `trace`, `script` or `load` as an archive, which `load` opens without the model's source.

    A path is replaced atomically. `_extra_files` maps names to contents to store beside the model.
    """
    module = m if isinstance(m, RecursiveScriptModule) else scripting.recorded(m)
    records = Describer(module).gather() if module._program.version is None else _pickled(module)
    for name, content in (_extra_files or {}).items():
        records[f"extra/{name}"] = content.encode() if isinstance(content, str) else bytes(content)
    with writing("jit.save", f) as stream:
        write_container(stream, records, always_sums=True)
