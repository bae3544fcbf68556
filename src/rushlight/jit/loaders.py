"""Building an archive's modules: what both layouts need, and the later one, `data.pkl`."""

from __future__ import annotations

import io
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.jit import pickles
from rushlight.jit.interpreter import dotted
from rushlight.jit.modules import RecursiveScriptModule
from rushlight.jit.objects import Class, Scripted, ScriptObject
from rushlight.jit.operators.values import Error
from rushlight.jit.program import MOST_CODE, Program
from rushlight.nn import Parameter
from rushlight.serialization import formats
from rushlight.serialization.container import Container
from rushlight.serialization.files import BadFileError
from rushlight.serialization.rebuilding import expect

MOST_MODULES, MOST_DEPTH = 100_000, 100


def check_extent(depth: int, count: int) -> None:
    if depth > MOST_DEPTH or count > MOST_MODULES:
        raise BadFileError(f"it is past the limit of {MOST_MODULES} modules, nested {MOST_DEPTH} deep")


class Loader:
    """One reading of an archive. Unless it `runs`, a state meant for `__setstate__` is just kept as an attribute."""

    def __init__(self, container: Container, map_location: Any, runs: bool = True) -> None:
        self.container, self.map_location, self.runs = container, map_location, runs
        self.program, self.proto_version = Program(), 0
        self.tensors: list[Tensor] = []
        self.parameters: dict[int, tuple[Tensor, Parameter]] = {}  # by the identity of the tensor that each is made of
        self.extents: dict[Any, tuple[int, int]] = {}  # the depth and the count of modules under each finished one

    def load(self) -> RecursiveScriptModule:
        with self.program.loading(), rushlight.no_grad():
            try:
                return self.root()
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
        check_extent(depth, count)
        self.extents[module] = depth, count
        return module

    def root(self) -> RecursiveScriptModule:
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
