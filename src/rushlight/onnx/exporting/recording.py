"""Calling a model with named arguments, and keeping one traced call to translate."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.graph.calls import Guard
from rushlight.jit.tracing import positional_names
from rushlight.nn import Module
from rushlight.onnx.exporting import trees
from rushlight.onnx.exporting.conditions import checking
from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.graphs import Condition, Graph, Wire
from rushlight.onnx.exporting.tracing import Detour, Tracer
from rushlight.onnx.exporting.translation import Translator


def parameters_of(function: Any) -> list[str]:
    return positional_names(function.forward if isinstance(function, Module) else function)


def by_name(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments in the order of the signature."""
    names = parameters_of(function)
    order = {name: place for place, name in enumerate(names)}
    positional = {names[n] if n < len(names) else f"input_{n}": each for n, each in enumerate(args)}
    return positional | dict(sorted(kwargs.items(), key=lambda pair: order.get(pair[0], len(order))))


def call_with(function: Callable[..., Any], arguments: Mapping[str, Any], positional: int) -> Any:
    items = list(arguments.items())
    return function(*[each for _, each in items[:positional]], **dict(items[positional:]))


def state_of(model: Any) -> dict[str, Tensor]:
    return dict([*model.named_parameters(), *model.named_buffers()]) if isinstance(model, Module) else {}


class Recording:
    """One traced call, which can be translated with any choice of dynamic sizes."""

    def __init__(self, model: Any, arguments: dict[str, Any], positional: int) -> None:
        structure = trees.flatten(arguments, leaves := list[Any]())
        # Each becomes an input of its own, even if one tensor was passed twice.
        leaves = [each.detach() if isinstance(each, Tensor) else each for each in leaves]
        self.arguments = structure.rebuild(iter(leaves))
        self.inputs = {name: each for name, each in zip(structure.paths(""), leaves) if isinstance(each, Tensor)}
        self.output_names: list[str] = []

        def run(*tensors: Tensor) -> list[Any]:
            traced = iter(tensors)
            given = structure.rebuild(next(traced) if isinstance(each, Tensor) else each for each in leaves)
            names = trees.flatten(call_with(model, given, positional), results := list[Any]()).paths("output")
            kept = {name: each for name, each in zip(names, results) if not isinstance(each, (str, type(None)))}
            for name, each in kept.items():
                if not isinstance(each, (Tensor, int, float)):
                    raise OnnxExporterError(f"cannot export {name}: ONNX has no type for a {type(each).__name__}")
            self.output_names = list(kept)
            return [each if isinstance(each, Tensor) else rushlight.tensor(each) for each in kept.values()]

        self.run, self.tracer = run, Tracer()
        self.trace = self.tracer.run(run, list(self.inputs.values()), {})
        if not self.trace.outputs:
            raise OnnxExporterError("cannot export a model that returns no tensor")

    def raises_otherwise(self, branch: Guard) -> bool:
        """Whether the model would have raised at once, had this branch gone the other way."""
        return Detour(self.tracer.branches.index(branch)).raises(self.run, list(self.inputs.values()))

    def translated(
        self, opset: int, inputs: Mapping[str, Wire], names: Mapping[int, str], folds: bool
    ) -> tuple[list[Wire], list[Wire], list[Condition]]:
        """The outputs, the weights, and what must hold of the sizes."""
        graph, weights = Graph(opset), []

        def wire_for(tensor: Tensor) -> Wire:
            weights.append(Wire(tensor.dtype, tensor.shape, names.get(id(tensor), ""), tensor))
            return weights[-1]

        with graph.building():
            translator = Translator(graph, self.tracer, folds)
            translator.enter(self.trace.inputs[0], inputs.values())
            translator.capture(wire_for, names)
            translator.run(self.trace.steps)
            graph.origin = ""
            return checking(translator.resolve(self.trace.outputs), graph.conditions), weights, graph.conditions
