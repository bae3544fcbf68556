"""From a trace to wires. Writes become new values of whatever shares the memory, and guards become conditions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from rushlight import Tensor, no_grad
from rushlight.core.trees import leaves, mapped
from rushlight.graph.calls import Call, Guard, Value
from rushlight.graph.tracer import view_of
from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.errors import FrozenSizeError, OnnxExporterError
from rushlight.onnx.exporting.graphs import Graph, Node, Wire, full
from rushlight.onnx.exporting.rules import table
from rushlight.onnx.exporting.rules.indexing import numbered, scattered
from rushlight.onnx.exporting.sizes import Expression
from rushlight.onnx.exporting.tracing import CustomGradient, Tracer, read

_LARGEST_FOLDED = 1 << 12  # elements; a larger constant is smaller as the steps that make it
_MEASURES: dict[Any, Callable[..., Any]] = {
    Tensor.size: lambda wire, dim: wire.shape[dim],
    Tensor.dim: lambda wire: wire.ndim,
    Tensor.numel: lambda wire: wire.numel,
}


class Cell:
    """What a tensor holds at this point of the trace. A view's `derive` gives that from what its parent holds."""

    def __init__(self, wire: Wire, parent: Cell | None = None, derive: Callable[[Wire], Wire] = lambda same: same):
        self.wire, self.parent, self.derive = wire, parent, derive
        self.source = None if parent is None else parent.read()

    @property
    def root(self) -> Cell:
        return self if self.parent is None else self.parent.root

    def read(self) -> Wire:
        if self.parent is not None and self.parent.read() is not self.source:
            self.source = self.parent.read()
            self.wire = self.derive(self.source)
        return self.wire

    def places(self) -> Wire:
        """Where each element lies in the root."""
        return numbered(self.wire.shape) if self.parent is None else self.derive(self.parent.places())

    def write(self, contents: Wire) -> None:
        contents = contents.to(self.wire.dtype).expand(*self.wire.shape)
        if self.parent is None:
            self.wire = contents
        elif self.read() is self.source:
            self.parent.write(contents)
        else:
            self.root.wire = scattered(self.root.wire, self.places(), contents)


class Translator:
    def __init__(self, graph: Graph, tracer: Tracer, folds: bool = True) -> None:
        self.graph, self.tracer, self.folds = graph, tracer, folds
        self.cells: dict[Value, Cell] = {}
        self.numbers: dict[Value, Any] = {}
        self.outside: dict[Any, dict[Any, Cell]] = {}  # captured tensors, by storage and view

    def enter(self, values: Iterable[Value], wires: Iterable[Wire]) -> None:
        self.cells.update(zip(values, map(Cell, wires), strict=True))

    def capture(self, wire_for: Callable[[Tensor], Wire], names: Mapping[int, str]) -> None:
        """Make wires of the tensors from outside. Those over the same elements share the named one's."""
        captured = sorted(self.tracer.trace.captured.items(), key=lambda pair: id(pair[1]) not in names)
        for value, tensor in captured:
            if (view := view_of(tensor)) is None or tensor.is_meta:
                raise OnnxExporterError(f"{names.get(id(tensor), 'a constant')} is a sparse, quantized or meta tensor")
            views = self.outside.setdefault(view[0], {})
            if view in views and not tensor.requires_grad:
                self.cells[value] = Cell(views[view].read().detach(), views[view], Wire.detach)
            else:
                self.cells[value] = Cell(wire_for(tensor))
                views[view if view not in views else value] = self.cells[value]

    def resolve(self, tree: Any) -> Any:
        def one(leaf: Any) -> Any:
            if not isinstance(leaf, Value):
                return leaf
            return self.cells[leaf].read() if leaf.kind is Tensor else self.numbers[leaf]

        return mapped(one, tree)

    def run(self, steps: Iterable[Call | Guard]) -> None:
        for step in steps:
            if isinstance(step, Call) and isinstance(step.results, Value) and step.results.kind is not Tensor:
                compute = _MEASURES.get(step.function, functools.partial(sizes.compute, step.function))
                self.numbers[step.results] = compute(*self.resolve(step.args))
                continue
            with self.blaming(step):
                if isinstance(step, Guard):
                    self.guard(step)
                elif step.function is read:
                    self.check_read(self.resolve(step.args))
                elif isinstance(step.function, CustomGradient):
                    self.override_gradient(step.function, *self.resolve(step.args), step.results)
                else:
                    self.call(step)

    @contextlib.contextmanager
    def blaming(self, step: Call | Guard) -> Iterator[None]:
        place = self.graph.origin = self.tracer.contexts[id(step)].place
        is_operator = isinstance(step, Call) and step.function is not read
        subject = f"{getattr(step[0], '__name__', 'apply')}()" if is_operator else "the code"
        try:
            yield
        except OnnxExporterError as error:
            raise type(error)(f"cannot export {subject} at {place}: {error}") from None
        except (AttributeError, IndexError, TypeError, ValueError) as error:  # the operator took them, but not its rule
            raise OnnxExporterError(f"cannot export {subject} at {place} with these arguments: {error}") from error

    def check_read(self, wires: list[Wire]) -> None:
        if any(each.varies for each in wires):
            raise OnnxExporterError(
                "Python reads a tensor's contents (as `if`, item() and numpy() do), which would fix the example's "
                "values in the graph: use tensor operators, such as where()"
            )

    def guard(self, guard: Guard) -> None:
        number = self.numbers[guard.value]
        if not isinstance(number, Expression):
            return
        if guard.use != "branch":
            raise FrozenSizeError(
                f"Python needs {number} as a plain number (as range(), len(), int() and math functions do), which "
                f"freezes it at {guard.value.example}: compute with x.shape[i] and operators, or leave that size static"
            )
        self.graph.require(number, guard.value.example, guard)

    def call(self, call: Call) -> None:
        use = table.use_of(call.function, call.args, call.kwargs)
        records = self.tracer.contexts[id(call)].records_gradients or not self.graph.trains
        examples = [each.example for each in leaves(use.target or call.results) if isinstance(each, Value)]
        folds = self.folds and not any(each in self.tracer.bases for each in leaves(call.results))
        values = [each for each in leaves((use.args, use.kwargs)) if isinstance(each, Value) and each.kind is Tensor]
        wires = {value: self.resolve(value) if records else self.resolve(value).detach() for value in values}

        def apply(changed: Mapping[Value, Wire]) -> list[Any]:
            def one(leaf: Any) -> Any:
                return {**wires, **changed}[leaf] if isinstance(leaf, Value) and leaf in wires else self.resolve(leaf)

            args, kwargs = mapped(one, (use.args, use.kwargs))
            return leaves(self.translate(call.function, use, args, kwargs, examples, folds))

        def write(old: Wire, new: Wire) -> None:
            self.write(next(value for value in values if wires[value] is old), new.detach(), False)

        self.graph.write = write
        results = apply({})
        if use.target is not None:
            for target, result in zip(leaves(use.target), results, strict=True):
                self.write(target, result, records, replaces=use.is_out)
            results = self.resolve(leaves(use.target))
        if call.results is None:
            return
        for number, (value, wire) in enumerate(zip(leaves(call.results), results, strict=True)):
            wire, base = _checked(wire, value), self.tracer.bases.get(value)
            if base is None:
                self.cells[value] = Cell(wire)
            elif use.target is not None or (wire is self.cells[base].read() and use.key != "detach" and records):
                self.cells[value] = Cell(wire, self.cells[base])
            else:
                derive = functools.partial(_again, apply, base, number, records)
                self.cells[value] = Cell(wire, self.cells[base], derive)

    def translate(self, function: Any, use: table.Use, args: Any, kwargs: Any, examples: list[Any], folds: bool) -> Any:
        """By the operator's rule, or for constants by running it."""
        given = leaves((args, kwargs))
        wires = [each for each in given if isinstance(each, Wire)]
        is_fixed = all(each.tensor is not None for each in wires) and not any(type(x) is Expression for x in given)
        is_small = folds and not any(each.name for each in wires) and examples[0].numel <= _LARGEST_FOLDED
        if is_fixed and use.target is None and not use.is_random and (is_small or use.rule is None):
            args, kwargs = mapped(_contents, (args, kwargs))
            with no_grad():
                return [Wire(each.dtype, each.shape, tensor=each) for each in leaves(function(*args, **kwargs))]
        if any(each.dtype.is_complex for each in (*wires, *examples)):
            raise OnnxExporterError("ONNX's operators do not take complex numbers")
        if use.rule is None:
            raise OnnxExporterError("it has no translation to ONNX")
        self.graph.result_dtype, self.graph.result_count = examples[0].dtype, len(examples)
        return use.rule(*args, **kwargs)

    def write(self, target: Value, contents: Wire, records: bool, replaces: bool = False) -> None:
        cell = self.cells[target]
        if cell.root.read().is_tracked and not (records and cell.read().is_tracked):
            raise OnnxExporterError("it writes to a tensor that has a gradient, out of autograd's sight")
        if any(len(views) > 1 and cell.root in views.values() for views in self.outside.values()):
            raise OnnxExporterError("it writes to memory that several of the model's tensors share")
        if replaces and cell.parent is None:  # `out=` may resize
            cell.wire = contents.to(cell.wire.dtype)
        else:
            cell.write(contents)

    def override_gradient(self, custom: CustomGradient, inputs: list[Any], old: list[Any], new: list[Any]) -> None:
        kept = [(wire, value, seed) for wire, value, seed in zip(old, new, custom.seeds) if value is not None]

        def backward(*gradients: Wire | None) -> Any:
            for (wire, _, seed), gradient in zip(kept, gradients):
                self.cells[seed] = Cell(full(wire.shape, 0, wire.dtype) if gradient is None else gradient.detach())
            self.run(custom.steps)
            return self.resolve(custom.gradients)

        outputs = [Wire(wire.dtype, wire.shape) for wire, _, _ in kept]
        node = Node("Identity", [each[0] for each in kept], outputs, {}, self.graph.origin, custom=(inputs, backward))
        for (_, value, _), wire in zip(kept, outputs):
            wire.node, wire.is_tracked, self.cells[value] = node, True, Cell(wire)


def _contents(argument: Any) -> Any:
    return argument.tensor.clone() if isinstance(argument, Wire) and argument.tensor is not None else argument


def _again(apply: Callable[..., list[Wire]], base: Value, number: int, records: bool, source: Wire) -> Wire:
    return apply({base: source if records else source.detach()})[number]


def _checked(wire: Wire, value: Value) -> Wire:
    """A rule's result, if it has the shape that the operator gave for the example."""
    expected = value.example.shape
    shape = [sizes.evaluate(size, {}) if sizes.follows_inputs(size) else own for size, own in zip(wire.shape, expected)]
    if wire.ndim != len(expected) or tuple(shape) != tuple(expected):
        raise OnnxExporterError(f"for these arguments ONNX's result has shape {list(wire.shape)}, not {list(expected)}")
    return wire.to(value.example.dtype)
