"""The module that an ONNX model becomes."""

from __future__ import annotations

import functools
from typing import Any

import onnx

from rushlight import Tensor, nn
from rushlight.onnx.importing.graphs import Context, Graph, opsets_of
from rushlight.onnx.importing.patterns import fuse_layers
from rushlight.onnx.importing.specialising import Specialised
from rushlight.onnx.importing.values import InvalidModelError, Known, constant, dtype_of

# The inputs that say how an operator works, which training must leave alone.
_SETTINGS = {
    "BatchNormalization": (3, 4), "Clip": (1, 2), "DequantizeLinear": (1,), "Dropout": (1,), "OneHot": (1, 2),
    "Pad": (2,), "Pow": (1,), "QuantizeLinear": (1,), "Resize": (1, 2), "RotaryEmbedding": (1, 2), "Upsample": (1,),
}  # fmt: skip


class ImportedModel(nn.Module):
    """An ONNX graph. It takes the inputs in `input_names`, by position or name, and returns those in `output_names`."""

    def __init__(self, model: onnx.ModelProto, path: str | None = None) -> None:
        super().__init__()
        if not model.graph.output:
            raise InvalidModelError("it has no graph, or a graph with no outputs")
        functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        self._graph = graph = Graph.read(model.graph, Context(opsets_of(model), functions, path=path))
        if graph.free:
            raise InvalidModelError(f"it uses the value {min(graph.free)!r} before anything makes it")
        self.input_names, self.output_names = list(graph.inputs), list(graph.outputs)
        self._declared = {each.name: _declaration(each.type) for each in model.graph.input}
        settings = {
            name
            for each in graph.nested()
            for step in each.steps
            for place, name in enumerate(step.inputs)
            if place in _SETTINGS.get(step.operator, ())
        }
        for each in graph.nested():
            self._adopt(each, settings)
            fuse_layers(each)

    def _adopt(self, graph: Graph, settings: set[str]) -> None:
        """Move a graph's initializers into this module. Sizes, scalars and small settings stay constants."""
        for name, tensor in graph.initializers.items():
            is_floats = tensor.is_floating_point() and tensor.ndim > 0
            is_weight = is_floats and name not in settings
            is_statistic = is_floats and not is_weight and _is_statistic(graph, name)
            if not is_weight and not is_statistic and type(known := constant(tensor)) is Known:
                graph.constants[name] = known
                continue
            owner, attribute = graph.stored[name] = self._place_for(name)
            if is_weight:
                owner.register_parameter(attribute, nn.Parameter(tensor))
            else:
                owner.register_buffer(attribute, tensor)
        graph.initializers = {}

    def _place_for(self, name: str) -> tuple[nn.Module, str]:
        """Dots make submodules, so that the state dict has the model's own names. A name that is taken gains a "_"."""
        owner: nn.Module = self
        *path, last = [part or "_" for part in name.split(".")]
        for part in path:
            while hasattr(owner, part) and part not in owner._modules:
                part += "_"
            if part not in owner._modules:
                owner.add_module(part, nn.Module())
            owner = getattr(owner, part)
        while hasattr(owner, last):
            last += "_"
        return owner, last

    @functools.cached_property
    def _specialised(self) -> Specialised:
        return Specialised(self._graph)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(self.input_names, args))
        if len(args) > len(given) or given.keys() & kwargs.keys() or kwargs.keys() - self._declared.keys():
            raise TypeError(f"the model's inputs are {self.input_names}, but it got {len(args)} and {list(kwargs)}")
        given |= kwargs
        for name in dict.fromkeys([*self.input_names, *given]):
            _check_input(name, given.get(name), *self._declared[name])
        results = self._specialised.run(dict.fromkeys(self.input_names) | given)
        return results[0] if len(results) == 1 else tuple(results)

    def extra_repr(self) -> str:
        return f"inputs={self.input_names}, outputs={self.output_names}"


def _is_statistic(graph: Graph, name: str) -> bool:
    return any(step.operator == "BatchNormalization" and name in step.inputs for step in graph.steps)


def _declaration(declared: onnx.TypeProto) -> tuple[str, Any, int | None]:
    """An input's kind, dtype and rank."""
    kind, tensor = declared.WhichOneof("value") or "", declared.tensor_type
    dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
    return kind, dtype, len(tensor.shape.dim) if tensor.HasField("shape") else None


def _check_input(name: str, value: Any, kind: str, dtype: Any, rank: int | None) -> None:
    if value is None and kind != "optional_type":
        raise TypeError(f"the model's input {name!r} is missing")
    if kind != "tensor_type":
        return
    if not isinstance(value, Tensor):
        raise TypeError(f"the model's input {name!r} must be a Tensor, not {type(value).__name__}")
    # Any float may do, since the model may have been converted, or be running under autocast.
    if dtype not in (None, value.dtype) and not (dtype.is_floating_point and value.is_floating_point()):
        raise TypeError(f"the model's input {name!r} must be {dtype}, not {value.dtype}")
    if rank not in (None, value.ndim):
        raise ValueError(
            f"the model's input {name!r} must have {rank} dimensions, but its shape is {list(value.shape)}"
        )
