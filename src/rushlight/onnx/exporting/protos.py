"""From wires to ONNX's messages and files."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy

import rushlight
from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.graphs import Wire, nodes_for
from rushlight.onnx.exporting.schemas import element, package
from rushlight.ops.exchange import borrowed_array
from rushlight.serialization.replacing import write_all, writing

LARGEST_MESSAGE = (1 << 31) - (1 << 24)  # protobuf's limit, less room for the nodes
_SMALLEST_EXTERNAL = 1024  # bytes; shape inference needs the small constants in the model
_ALIGNMENT = 4096  # so that a runtime can map the weights


def array_of(tensor: rushlight.Tensor) -> Any:
    """Over the tensor's own memory if that is contiguous, so it is to be used at once."""
    return borrowed_array(tensor.detach().cpu().contiguous())


def _described(name: str, wire: Wire) -> Any:
    shape = [
        size if isinstance(size, int) else str(size) if sizes.follows_inputs(size) else None for size in wire.shape
    ]
    return package().helper.make_tensor_value_info(name, element(wire.dtype), shape)


class Model:
    """A graph's message, whose initializers' contents stay in their tensors until it is written."""

    def __init__(
        self, inputs: Mapping[str, Wire], outputs: Mapping[str, Wire], opset: int, keeps_defaults: bool = True
    ) -> None:
        helper = package().helper
        self.names, self.taken = {wire: name for name, wire in inputs.items()}, {*inputs, *outputs}
        self.weights = {
            name: wire.tensor for name, wire in inputs.items() if wire.tensor is not None and keeps_defaults
        }
        for output, wire in outputs.items():
            if wire.node is not None:
                self.names.setdefault(wire, output)
        nodes = []
        for node in nodes_for(outputs.values(), inputs.values()):
            module = node.origin.partition(" in ")[2]
            stem = re.sub(r"[^\w.]", "_", f"{module}.{node.kind}".lstrip("."))
            sources = ["" if each is None else self.name(each, "constant") for each in node.inputs]
            targets = [self.fresh(stem) if each in inputs.values() else self.name(each, stem) for each in node.outputs]
            attributes = {
                key: element(x) if isinstance(x, rushlight.dtype) else x for key, x in node.attributes.items()
            }
            pairs = zip(zip(sources), zip(targets)) if node.kind == "Identity" else [(sources, targets)]
            for source, target in pairs:
                label = self.fresh(node.label) if node.label else target[0]
                nodes.append(helper.make_node(node.kind, source, target, label, node.origin or None, **attributes))
        for output, wire in outputs.items():
            if self.name(wire, "constant") != output:
                nodes.append(helper.make_node("Identity", [self.names[wire]], [output], output))
        ends = ([_described(*pair) for pair in each.items()] for each in (inputs, outputs))
        imports = [helper.make_opsetid("", opset)]
        self.outline = helper.make_model(
            helper.make_graph(nodes, "main", *ends),
            opset_imports=imports,
            ir_version=helper.find_min_ir_version_for(imports),
            producer_name="rushlight",
            producer_version=rushlight.__version__,
        )

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self.taken:
            name = f"{name}_{len(self.taken)}"
        self.taken.add(name)
        return name

    def name(self, wire: Wire, stem: str) -> str:
        if wire not in self.names:
            self.names[wire] = self.fresh(wire.name or stem)
            if wire.tensor is not None:
                if wire.dtype.is_complex:
                    raise OnnxExporterError("ONNX's operators do not take complex numbers")
                self.weights[self.names[wire]] = wire.tensor
        return self.names[wire]

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.weights.values())

    def message(self, data: Any = None, location: str = "") -> Any:
        """The whole `ModelProto`. Given an open file, the large initializers are written there."""
        onnx = package()
        model = onnx.ModelProto()
        model.CopyFrom(self.outline)
        for name, tensor in self.weights.items():
            entry = model.graph.initializer.add(name=name, data_type=element(tensor.dtype), dims=tensor.shape)
            tensor = tensor.detach().contiguous()
            contents = array_of(tensor).reshape(-1).view(numpy.uint8)
            if data is None or tensor.nbytes < _SMALLEST_EXTERNAL:
                entry.raw_data = contents.tobytes()
                continue
            data.write(bytes(-data.tell() % _ALIGNMENT))
            entry.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (("location", location), ("offset", data.tell()), ("length", tensor.nbytes)):
                entry.external_data.add(key=key, value=str(value))
            write_all(data, memoryview(contents))
        return model

    def save(self, destination: Any, external_data: bool | None = None) -> None:
        """`external_data=None` uses a second file only where one cannot hold it all."""
        is_large, is_path = self.nbytes > LARGEST_MESSAGE, isinstance(destination, (str, os.PathLike))
        if (is_large or external_data) and not is_path:
            raise OnnxExporterError("external data, which a model past 2 GB needs, takes a path and not an open file")
        with writing("export", destination) as file:
            if is_large or external_data:
                beside = Path(f"{os.fspath(destination)}.data")
                with writing("export", beside) as data:
                    write_all(file, self.message(data, beside.name).SerializeToString())
            else:
                write_all(file, self.message().SerializeToString())
