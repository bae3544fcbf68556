"""`rushlight inspect FILE`: the tree, shapes, dtypes and sizes in a model file. Nothing of the file is run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

import rushlight
from rushlight import Tensor
from rushlight.jit.loading import loader_for
from rushlight.jit.modules import RecursiveScriptModule
from rushlight.jit.objects import ScriptObject
from rushlight.serialization import BadFileError, checkpoints
from rushlight.serialization.container import Container
from rushlight.serialization.files import reading
from rushlight.serialization.unpickling import MOST_NESTING, InertUnpickler, Placeholder

_WIDTH = 100  # of a name or a value, past which it is cut
_FORMATS = {
    "zip": "zip checkpoint",
    "stream": "stream checkpoint",
    "tar": "tar checkpoint",
    "safetensors": "safetensors",
}
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")


def _size(nbytes: int) -> str:
    return tqdm.format_sizeof(nbytes, "B") if nbytes >= 1000 else f"{nbytes}B"


def _shown(text: str) -> str:
    """A file's text, with nothing in it that a terminal would act on."""
    cut = text if len(text) <= _WIDTH else text[: _WIDTH - 3] + "..."
    return cut if cut.isprintable() else repr(cut)[1:-1]


def _is_leaf(value: Any) -> bool:
    return not isinstance(
        value, (Tensor, Placeholder, RecursiveScriptModule, ScriptObject, dict, list, tuple, set, frozenset)
    )


def _plain(value: Any) -> str:
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    if rushlight.is_storage(value):
        return f"storage, {_size(value.nbytes())}"
    return _shown(repr(value[:_WIDTH] if isinstance(value, (str, bytes, bytearray)) else value))


def _members(value: Any) -> tuple[str, list[tuple[Any, Any]]]:
    """A container's title and its contents."""
    if isinstance(value, RecursiveScriptModule):
        methods, opaque = ", ".join(value._class.methods), ", ".join(value._opaque.fields)
        title = "module" + f" {value.original_name}" * (value._program.version is not None)
        title += f", methods: {methods}" * bool(methods) + f", opaque: {opaque}" * bool(opaque)
        return title, [*{**value._parameters, **value._buffers, **value._attributes, **value._modules}.items()]
    if isinstance(value, ScriptObject):
        return value._class.name, [*value._attributes.items()]
    if isinstance(value, Placeholder):
        state = (
            value.state if isinstance(value.state, dict) else {} if value.state is None else {"(state)": value.state}
        )
        if all(isinstance(state.get(table), dict) for table in _MODULE_TABLES):
            state = {name: each for table in _MODULE_TABLES for name, each in state[table].items()}
        return type(value).__name__, [*enumerate(value.arguments), *state.items(), *value.items.items()]
    return f"{type(value).__name__} of {len(value)}", [
        *(value.items() if isinstance(value, dict) else enumerate(value))
    ]


class Listing:
    def __init__(self) -> None:
        self.seen: dict[int, Any] = {}
        self.tensors = self.elements = 0
        self.storages: set[Any] = set()

    def tensor(self, tensor: Any) -> str:
        if tensor.layout is rushlight.strided:
            parts, kind = [tensor._integers if tensor.is_quantized else tensor], ""
        else:
            parts, kind = [*tensor._storage.pattern.stored, tensor._storage.values], f", {tensor.layout.name}"
        is_shared = parts[-1]._storage in self.storages
        self.storages.update(each._storage for each in parts)
        self.tensors, self.elements = self.tensors + 1, self.elements + tensor.numel()
        notes = ", requires grad" * tensor.requires_grad + ", shares memory with an earlier tensor" * is_shared
        return f"{tensor.dtype.name} {list(tensor.shape)}{kind}, {_size(sum(each.nbytes for each in parts))}{notes}"

    def lines(self, root: Any) -> Iterator[str]:
        pending = [(0, "", root)]
        while pending:
            depth, label, value = pending.pop()
            if depth > MOST_NESTING:
                raise BadFileError(f"its objects nest past the limit of {MOST_NESTING} levels")
            if _is_leaf(value):
                text = _plain(value)
            elif isinstance(value, Tensor):
                text = self.tensor(value)
            elif isinstance(value, (list, tuple)) and id(value) not in self.seen and all(map(_is_leaf, value)):
                if len(value) > 8:
                    self.seen[id(value)] = value
                text = _shown(f"[{', '.join(map(_plain, value[:_WIDTH]))}]") + f" ({len(value)} items)" * (
                    len(value) > 8
                )
            elif id(value) in self.seen:
                text = "the same object as above"
            else:
                self.seen[id(value)], (title, members) = value, _members(value)
                text = _shown(title)
                for key, each in reversed(members):
                    name = _shown(key) if isinstance(key, str) else _plain(key) if _is_leaf(key) else type(key).__name__
                    pending.append((depth + 1, f"{name}: ", each))
            yield "  " * depth + label + text
        stored = sum(each.nbytes for each in self.storages)
        yield f"{self.tensors} tensors, {self.elements:,} elements, {_size(stored)}"


def describe(path: str) -> list[str]:
    """The lines that the command prints."""
    with reading("inspect", path) as source:
        format, extras = _FORMATS[source.format()], list[str]()

        def archive(container: Container) -> Any:
            nonlocal format
            loader = loader_for(container, "meta", runs=False)
            module = loader.load()
            layout = f"model.json version {loader.proto_version}" if loader.proto_version else "data.pkl layout"
            format = f"TorchScript archive, {layout}"
            extras.extend(
                f"{_shown(name)}: {_size(container.size(name))}"
                for name in container.entries
                if name.startswith("extra/")
            )
            return module

        root = checkpoints.read(source, "meta", InertUnpickler, archive)
        *tree, total = Listing().lines(root)
        return [f"{path}: {format}, {_size(source.end)}", *tree, *extras, total]
