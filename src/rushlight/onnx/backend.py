"""ONNX's standard backend interface, which takes and returns NumPy arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import rushlight
from rushlight.onnx.importing import ImportedModel, load
from rushlight.onnx.importing.values import from_array, to_array

import onnx  # isort: skip  (after `importing`, which says what to install if it is missing)
from onnx.backend import base  # isort: skip

__all__ = ["prepare", "run_model", "run_node", "supports_device"]


def _each(convert: Any, value: Any) -> Any:
    if isinstance(value, list):
        return [_each(convert, member) for member in value]
    return None if value is None else convert(value)


class Prepared(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, module: ImportedModel) -> None:
        self.module, self._outputs = module, base.namedtupledict("Outputs", module.output_names)

    def run(self, inputs: Any) -> tuple[Any, ...]:  # type: ignore[override]
        """The outputs, by position or name, for one array, a list of the inputs, or a dict of them."""
        named = inputs if isinstance(inputs, Mapping) else {}
        listed = () if inputs is named else inputs if isinstance(inputs, (list, tuple)) else [inputs]
        with rushlight.no_grad():
            results = self.module(
                *_each(from_array, list(listed)), **{name: _each(from_array, named[name]) for name in named}
            )
        return self._outputs(*_each(to_array, list(results) if isinstance(results, tuple) else [results]))


def supports_device(device: str) -> bool:
    """Whether `device` is "CPU"."""
    return device.partition(":")[0] == "CPU"


def prepare(model: Any, device: str = "CPU") -> Prepared:
    """Load a `ModelProto`, or the model at a path."""
    if not supports_device(device):
        raise ValueError(f"onnx.backend: the device must be 'CPU', not {device!r}")
    return Prepared(load(model))


def run_model(model: Any, inputs: Any, device: str = "CPU") -> tuple[Any, ...]:
    """`prepare(model, device).run(inputs)`."""
    return prepare(model, device).run(inputs)


def run_node(node: onnx.NodeProto, inputs: Any, device: str = "CPU", *, opset_version: int | None = None) -> Any:
    """Run one node, by default at the newest opset."""
    sides = [
        [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(side) if name] for side in (node.input, node.output)
    ]
    graph = onnx.helper.make_graph([node], "node", sides[0], sides[1])
    opsets = [onnx.helper.make_opsetid("", opset_version or onnx.defs.onnx_opset_version())]
    return run_model(onnx.helper.make_model(graph, opset_imports=opsets), inputs, device)
