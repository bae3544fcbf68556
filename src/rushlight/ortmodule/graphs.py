"""A module's forward and gradient graphs for one kind of call, and running them as one autograd node."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.autograd import Function
from rushlight.core.function import once_differentiable
from rushlight.core.nodes import AccumulateGrad
from rushlight.graph.calls import Value
from rushlight.jit.tracing import undoing
from rushlight.nn import Module
from rushlight.onnx.exporting import protos, sizes, trees
from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.graphs import Graph, Wire, nodes_for
from rushlight.onnx.exporting.program import Session
from rushlight.onnx.exporting.recording import state_of
from rushlight.onnx.exporting.tracing import Tracer
from rushlight.onnx.exporting.translation import Translator
from rushlight.ortmodule import snapshots
from rushlight.ortmodule.errors import ORTModuleIOError, ORTModuleTorchModelException
from rushlight.ortmodule.gradients import differentiate, reached_from

OPSET = 18  # the first that scatters a maximum; the fused operators of later ones would each need a gradient
Place = tuple[int, int | None]  # among the flat arguments: a tensor and its axis, or a number and None


class StateChanged(ORTModuleTorchModelException):
    """It may be a cache that the first call fills."""


def measures(leaves: Sequence[Any]) -> dict[Place, Any]:
    """The sizes and numbers in a call's flat arguments."""
    found: dict[Place, Any] = {}
    for number, leaf in enumerate(leaves):
        if isinstance(leaf, Tensor):
            found.update({(number, axis): size for axis, size in enumerate(leaf.shape)})
        elif type(leaf) in (int, float):
            found[number, None] = leaf
    return found


def _check_hooks(module: Module, results: Sequence[Any]) -> None:
    for name, each in module.named_modules():
        if each._forward_hooks or each._forward_pre_hooks or each._backward_hooks or each._backward_pre_hooks:
            raise ORTModuleTorchModelException(f"{name or 'the module'} has hooks, which a graph would not call")
    seen, waiting = set(), [each.grad_fn for each in results if isinstance(each, Tensor)]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen and not isinstance(node, AccumulateGrad):
            if node._hooks is not None:
                raise ORTModuleTorchModelException("forward hooks or retains a tensor's gradient, which a graph hides")
            seen.add(node)
            waiting += [edge[0] for edge in node._edges if edge]


class Graphs:
    """`call(leaves)` is traced. The graphs hold for other values at the `dynamic` places, as far as `fits` says."""

    def __init__(
        self,
        module: Module,
        call: Callable[[Sequence[Any]], Any],
        leaves: Sequence[Any],
        names: Sequence[str],
        dynamic: Collection[Place],
    ) -> None:
        self.fixed = {place: size for place, size in measures(leaves).items() if place not in dynamic}
        self.atoms: dict[sizes.Atom, Place] = {}
        self.positions = [n for n, each in enumerate(leaves) if isinstance(each, Tensor) or (n, None) in dynamic]
        tracer, self.graph = self.trace(module, call, leaves), Graph(OPSET, trains=True)
        with self.graph.building():
            translator = Translator(self.graph, tracer)
            self.translate(translator, module, leaves, names)
            self.differentiate()
        if unknown := [each for each in self.graph.conditions if not sizes.follows_inputs(each.test)]:
            raise OnnxExporterError(f"Python branches on a size that depends on a tensor's contents: {unknown[0]}")

    def trace(self, module: Module, call: Callable[[Sequence[Any]], Any], leaves: Sequence[Any]) -> Tracer:
        results: list[Any] = []

        def run(*traced: Any) -> list[Any]:
            given = dict(enumerate(leaves)) | dict(zip(self.positions, traced))
            self.structure = trees.flatten(call([*given.values()]), results)
            if foreign := [each for each in results if not isinstance(each, (Tensor, int, float, str, type(None)))]:
                raise ORTModuleIOError(f"forward returns a {type(foreign[0]).__name__}, which a graph cannot")
            return results

        tracer, before = Tracer(trains=True), snapshots.fingerprint(module)
        examples = [
            leaves[n] if isinstance(leaves[n], Tensor) else Value(type(leaves[n]), leaves[n]) for n in self.positions
        ]
        with snapshots.restoring(module), undoing(module):
            tracer.run(run, examples, {})
            _check_hooks(module, results)
            if snapshots.fingerprint(module) != before:
                raise StateChanged("forward sets the module's attributes, which a graph would not do")
        return tracer

    def translate(self, translator: Translator, module: Module, leaves: Sequence[Any], names: Sequence[str]) -> None:
        trace, paths = translator.tracer.trace, {id(each): name for name, each in state_of(module).items()}
        self.inputs: list[Wire] = []
        self.outside: list[Tensor] = []  # parameters, buffers and constants

        def wire_for(tensor: Tensor, name: str) -> Wire:
            self.inputs.append(wire := Wire(tensor.dtype, tensor.shape, name))
            wire.is_tracked = tensor.requires_grad and rushlight.is_grad_enabled()
            return wire

        def captured(tensor: Tensor) -> Wire:
            self.outside.append(tensor)
            return wire_for(tensor, paths.get(id(tensor), f"constant.{len(self.outside)}"))

        for number, value in zip(self.positions, trace.inputs[0]):
            wire = wire_for(_as_tensor(leaves[number]), f"input.{names[number]}")
            if value.kind is Tensor:
                wire.shape = tuple(self.measure(wire, (number, axis), size) for axis, size in enumerate(wire.shape))
                translator.enter([value], [wire])
            else:
                translator.numbers[value] = self.measure(wire, (number, None), leaves[number])
        translator.capture(captured, paths)
        cells = {cell.wire: cell for cell in translator.cells.values() if cell.parent is None}
        translator.run(trace.steps)
        self.results = translator.resolve(trace.outputs)
        if not all(sizes.follows_inputs(each) for each in self.results if isinstance(each, sizes.Expression)):
            raise OnnxExporterError("forward returns a size that depends on a tensor's contents")
        self.updates = {
            n: cells[old].wire for n, old in enumerate(self.inputs) if old in cells and cells[old].wire is not old
        }
        if any(new.is_tracked or self.inputs[number].is_tracked for number, new in self.updates.items()):
            raise OnnxExporterError("forward writes to an argument or buffer in a way that has a gradient")

    def measure(self, wire: Wire, place: Place, example: Any) -> Any:
        if place in self.fixed:
            return example
        limits = sizes.Atom.bounds if place[1] is None else (1, math.inf)
        atom = sizes.Atom(f"{wire.name}[{place[1] or 0}]", None, (wire, place[1]), type(example), limits, example)
        self.atoms[atom] = place
        return sizes.of(atom)

    def differentiate(self) -> None:
        self.outputs = [each for each in self.results if isinstance(each, Wire)]
        tracked = [(number, each) for number, each in enumerate(self.outputs) if each.is_tracked]
        seeds = [Wire(each.dtype, each.shape, f"output.{number}.grad") for number, each in tracked]
        self.reaches = {number: reached_from(each) for number, each in tracked}
        self.draws, made = list(self.graph.draws), [*self.outputs, *self.updates.values()]
        known = {wire for node in nodes_for(made) for wire in node.outputs if wire.varies}
        self.gradients = differentiate([each for _, each in tracked], seeds)
        if len(self.graph.draws) > len(self.draws):
            raise OnnxExporterError("a custom backward draws random numbers")
        given = [*self.inputs, *[wire for wire, _ in self.draws]]
        nodes = nodes_for(self.gradients.values(), known)
        read = dict.fromkeys([*[wire for node in nodes for wire in node.inputs], *self.gradients.values()])
        self.kept = [number for number, each in enumerate(given) if each in read]
        stashed = {f"saved.{number}": each for number, each in enumerate(each for each in read if each in known)}
        outputs = {f"output.{number}": each for number, each in enumerate(self.outputs)}
        outputs |= {f"{self.inputs[number].name}.updated": each for number, each in self.updates.items()}
        self.models = {"forward": protos.Model({each.name: each for each in given}, outputs | stashed, OPSET)}
        if self.gradients:
            inputs = {each.name: each for each in (*seeds, *[given[number] for number in self.kept])} | stashed
            outputs = {f"{source.name}.grad": each for source, each in self.gradients.items()}
            self.models["gradient"] = protos.Model(inputs, outputs, OPSET)

    def prepare(self) -> None:
        self.sessions = {name: Session(model) for name, model in self.models.items()}

    def fits(self, found: dict[Place, Any]) -> bool:
        given = {atom: found[place] for atom, place in self.atoms.items()}
        return (
            self.fixed.items() <= found.items()
            and all(size >= atom.bounds[0] for atom, size in given.items())
            and all(sizes.evaluate(each.test, given) == each.outcome for each in self.graph.conditions)
        )

    def __call__(self, leaves: Sequence[Any], failed: Callable[[Exception], None]) -> Any:
        """`failed` is told of an error in the gradient graph."""
        found = measures(leaves)
        given = {atom: found[place] for atom, place in self.atoms.items()}
        inputs = [*[_as_tensor(leaves[number]) for number in self.positions], *self.outside]
        inputs += [draw(tuple(sizes.evaluate(size, given) for size in wire.shape)) for wire, draw in self.draws]
        outputs = iter(_Run.apply(self, failed, *inputs))
        return self.structure.rebuild(
            next(outputs) if isinstance(x, Wire) else sizes.evaluate(x, given) for x in self.results
        )


def _as_tensor(leaf: Any) -> Tensor:
    if isinstance(leaf, Tensor):
        return leaf
    return rushlight.tensor(leaf, dtype=rushlight.int64 if isinstance(leaf, int) else rushlight.float64)


class _Run(Function):
    @staticmethod
    def forward(ctx: Any, graphs: Graphs, failed: Any, *inputs: Tensor) -> Any:
        results, count = graphs.sessions["forward"](inputs), len(graphs.outputs)
        kept = [inputs[number].clone() if number in graphs.updates else inputs[number] for number in graphs.kept]
        for number, new in zip(graphs.updates, results[count:]):
            inputs[number].data.copy_(new)
        ctx.graphs, ctx.failed, ctx.shapes = graphs, failed, [each.shape for each in results[:count]]
        ctx.save_for_backward(*kept, *results[count + len(graphs.updates) :])
        ctx.mark_non_differentiable(*[each for n, each in enumerate(results[:count]) if n not in graphs.reaches])
        ctx.set_materialize_grads(False)
        return tuple(results[:count])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Any) -> Any:
        graphs: Graphs = ctx.graphs
        seeds = [
            rushlight.zeros(ctx.shapes[n], dtype=graphs.outputs[n].dtype) if grads[n] is None else grads[n]
            for n in graphs.reaches
        ]
        saved = ctx.saved_tensors
        try:
            found = (
                dict(zip(graphs.gradients, graphs.sessions["gradient"]([*seeds, *saved]))) if graphs.gradients else {}
            )
        except Exception as error:
            ctx.failed(error)
            raise
        # As in eager mode, what only an unused output depends on gets no gradient, and so no step of an optimizer.
        used = [wires for number, wires in graphs.reaches.items() if grads[number] is not None]
        gradients = [found.get(each) if any(each in wires for wires in used) else None for each in graphs.inputs]
        return None, None, *gradients, *[None] * len(graphs.draws)
