"""The modules that `jit` gives."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import rushlight
from rushlight import Tensor
from rushlight.jit.objects import Class, Scripted
from rushlight.jit.operators.values import Error
from rushlight.jit.program import Program
from rushlight.nn import Module, Parameter
from rushlight.serialization.files import FileLike


class Savable:
    def save(self, f: FileLike, _extra_files: Mapping[str, str | bytes] | None = None) -> None:
        """`jit.save`."""
        rushlight.jit.save(self, f, _extra_files)

    def save_to_buffer(self, _extra_files: Mapping[str, str | bytes] | None = None) -> bytes:
        """The bytes that `save` would write."""
        stream = io.BytesIO()
        self.save(stream, _extra_files)
        return stream.getvalue()


class ScriptModule(Savable, Module):
    """A module that `jit.save` can write. A subclass of your own runs as Python, like the result of `jit.script`."""

    @property
    def original_name(self) -> str:
        """The name of the class that it was made from."""
        return type(self).__name__


class Opaque(NamedTuple):
    """Fields of a module's description that hold another system's code, and the records that they refer to."""

    fields: dict[str, Any]
    records: dict[str, bytes]


class RecursiveScriptModule(ScriptModule, Scripted):
    """A module that runs TorchScript, from `jit.load` or `jit.trace`. It can be trained like any other."""

    _program: Program
    _attributes: dict[str, Any]  # those that are not parameters, buffers or submodules
    _declared: dict[str, str]  # the types of a `model.json` module's attributes
    _source: str | None  # and its code record
    _opaque: Opaque

    def __init__(self, program: Program, cls: Class) -> None:
        super().__init__()
        vars(self).update(
            _program=program, _class=cls, _attributes={}, _declared={}, _source=None, _opaque=Opaque({}, {})
        )

    @property
    def original_name(self) -> str:
        return self._class.name.rpartition(".")[2]

    @property
    def code(self) -> str:
        """The text of `forward`."""
        return self._class.methods["forward"].code

    def extra_repr(self) -> str:
        return f"original_name={self.original_name}"

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        if "forward" in self._class.methods:
            return self._class.methods["forward"](self, *args, **kwargs)
        if self._opaque.fields:
            kinds = ", ".join(self._opaque.fields)
            raise Error(f"{self.original_name} has only opaque code ({kinds}), which rushlight keeps but cannot run")
        raise Error(f"{self.original_name} has no forward method: {self._class.absence}")

    def _read(self, name: str) -> Any:
        for table in (self._parameters, self._modules, self._buffers, self._attributes):
            if name in table:
                return table[name]
        return {"training": self.training}[name]

    def _write(self, name: str, value: Any) -> None:
        if name in self._parameters:
            is_plain = isinstance(value, Tensor) and not isinstance(value, Parameter)
            self._parameters[name] = Parameter(value, value.requires_grad) if is_plain else value
        elif name in self._buffers:
            self._buffers[name] = value
        elif name in self._modules:
            raise Error(f"the submodule {name!r} cannot be assigned to")
        elif name == "training":
            vars(self)[name] = bool(value)
        else:
            self._attributes[name] = value

    def __getattr__(self, name: str) -> Any:
        # An operator must never take a module for a tensor, and Python's protocols are not the archive's to answer.
        if name in ("_layout", "_storage") or name.startswith("__") or "_class" not in vars(self):
            raise AttributeError(name)
        return self._member_named(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "training":
            vars(self)[name] = value
            if self._buffers.get(name) is not None:  # where PyTorch 1.0 and 1.1 keep it
                self._buffers[name].fill_(value)  # type: ignore[union-attr]
        elif name in self._attributes:
            self._attributes[name] = value
        else:
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._attributes, *self._class.methods})

    def __getitem__(self, key: int | str) -> Any:
        """A child of what was a `Sequential`, a `ModuleList` or a `ModuleDict`."""
        return self._modules[key] if isinstance(key, str) else list(self._modules.values())[key]

    def __len__(self) -> int:
        return len(self._modules)

    def __bool__(self) -> bool:
        return True
