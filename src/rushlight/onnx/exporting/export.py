"""`export`: from a model and example inputs to an ONNX file."""

from __future__ import annotations

import contextlib
import contextvars
import enum
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.export import Dim
from rushlight.graph.calls import Guard
from rushlight.jit.tracing import positional_names, undoing
from rushlight.nn import Module
from rushlight.onnx.exporting import dynamism, protos, schemas, trees
from rushlight.onnx.exporting.conditions import checking, review
from rushlight.onnx.exporting.errors import FrozenSizeError, OnnxExporterError
from rushlight.onnx.exporting.graphs import Condition, Graph, Wire, nodes_for
from rushlight.onnx.exporting.program import ONNXProgram
from rushlight.onnx.exporting.tracing import Detour, Tracer
from rushlight.onnx.exporting.translation import Translator

OLDEST_OPSET, DEFAULT_OPSET = 17, 23  # 23 is the first with Attention and RMSNormalization
_LAST_RANDOM_OPSET = 21  # ONNX Runtime has no kernels for later versions of the random operators

_is_exporting = contextvars.ContextVar("is_exporting", default=False)


class TrainingMode(enum.Enum):
    """The mode that a model is exported in. `PRESERVE` leaves each module's as it is."""

    EVAL, PRESERVE, TRAINING = range(3)


class OperatorExportTypes(enum.Enum):
    """Of these, only `ONNX`, the standard operators, can be written."""

    ONNX, ONNX_ATEN, ONNX_ATEN_FALLBACK, ONNX_FALLTHROUGH = range(4)


def is_in_onnx_export() -> bool:
    """Whether this code runs because `export` is tracing it."""
    return _is_exporting.get()


def _parameters(function: Any) -> list[str]:
    return positional_names(function.forward if isinstance(function, Module) else function)


def by_name(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments in the order of the signature."""
    names = _parameters(function)
    order = {name: place for place, name in enumerate(names)}
    positional = {names[n] if n < len(names) else f"input_{n}": each for n, each in enumerate(args)}
    return positional | dict(sorted(kwargs.items(), key=lambda pair: order.get(pair[0], len(order))))


def call_with(function: Callable[..., Any], arguments: Mapping[str, Any], positional: int) -> Any:
    items = list(arguments.items())
    return function(*[each for _, each in items[:positional]], **dict(items[positional:]))


def state_of(model: Any) -> dict[str, Tensor]:
    return dict([*model.named_parameters(), *model.named_buffers()]) if isinstance(model, Module) else {}


def _flat_inputs(model: Any, *args: Any, **kwargs: Any) -> list[Tensor]:
    trees.flatten(by_name(model, args, kwargs), leaves := list[Any]())
    return [each for each in leaves if isinstance(each, Tensor)]


def _names(given: Sequence[str] | None, defaults: Sequence[str], what: str) -> list[str]:
    if isinstance(given, str) or not all(isinstance(each, str) and each for each in given or ()):
        raise TypeError(f"export(): {what} must be a list of names, but got {given!r}")
    if len(given or ()) > len(defaults):
        raise ValueError(f"export(): {what} has {len(given or ())} names for {len(defaults)} tensors")
    return [*(given or ()), *defaults[len(given or ()) :]]


class _Recording:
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


@contextlib.contextmanager
def _exporting(model: Any, training: TrainingMode) -> Iterator[None]:
    owner = model if isinstance(model, Module) else getattr(model, "__self__", None)
    module, token = owner if isinstance(owner, Module) else None, _is_exporting.set(True)
    try:
        with undoing(module), rushlight.no_grad():
            if module is not None and training is not TrainingMode.PRESERVE:
                module.train(training is TrainingMode.TRAINING)
            yield
    finally:
        _is_exporting.reset(token)


def _allowed(marks: dynamism.Marks, attempt: Callable[[dynamism.Marks], Any]) -> dynamism.Marks:
    """Without the `Dim.AUTO` sizes that the model freezes."""
    optional = {key: mark for key, mark in marks.items() if mark.hint is Dim.AUTO}
    kept = {key: mark for key, mark in marks.items() if key not in optional}
    for more in [optional, *[{key: mark} for key, mark in optional.items()]]:
        if not more.keys() <= kept.keys():
            with contextlib.suppress(FrozenSizeError):
                attempt(kept | more)
                kept |= more
    return kept


def export(
    model: Any,
    args: Any = (),
    f: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    verbose: bool | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    dynamo: bool = True,
    external_data: bool | None = None,
    dynamic_shapes: Any = None,
    custom_translation_table: Any = None,
    report: bool = False,
    optimize: bool = True,
    verify: bool = False,
    profile: bool = False,
    dump_exported_program: bool = False,
    artifacts_dir: Any = ".",
    export_params: bool = True,
    keep_initializers_as_inputs: bool | None = False,
    dynamic_axes: Mapping[str, Any] | None = None,
    training: TrainingMode = TrainingMode.EVAL,
    operator_export_type: OperatorExportTypes = OperatorExportTypes.ONNX,
    do_constant_folding: bool = True,
    custom_opsets: Mapping[str, int] | None = None,
    export_modules_as_functions: Any = False,
    autograd_inlining: bool = True,
) -> ONNXProgram:
    """Run a module or function on example arguments, and write what it did as an ONNX model to the path or file `f`.

    The tensors among the arguments become inputs, and all else constants. `dynamic_axes={"input": {0: "batch"}}` goes
    by `input_names`, and `dynamic_shapes` mirrors the arguments with an `export.Dim` or a name for each dynamic size.
    If the model holds only for the example's value of one, this raises `OnnxExporterError`. Past 2 GB, or with
    `external_data`, the weights go to `f + ".data"`. `verify` compares ONNX Runtime's results on the example.

    There is one exporter. `dynamo=False` only makes a dict that ends `args` always count as keyword arguments.
    """
    unsupported = {
        "custom_translation_table": custom_translation_table, "report": report, "profile": profile,
        "dump_exported_program": dump_exported_program, "custom_opsets": custom_opsets,
        "export_modules_as_functions": export_modules_as_functions, "autograd_inlining=False": not autograd_inlining,
        "operator_export_type": operator_export_type is not OperatorExportTypes.ONNX,
    }  # fmt: skip
    if asked := [name for name, given in unsupported.items() if given]:
        raise NotImplementedError(f"export(): {' and '.join(asked)} is not supported")
    opset, newest = (
        DEFAULT_OPSET if opset_version is None else opset_version,
        schemas.package().defs.onnx_opset_version(),
    )
    if opset not in range(OLDEST_OPSET, newest + 1):
        raise ValueError(f"export(): opset_version must be from {OLDEST_OPSET} to {newest}, but got {opset!r}")
    if not callable(model):
        raise TypeError(f"export(): expected a module or a function, but got {type(model).__name__}")
    model, args = getattr(model, "_orig_mod", model), tuple(args) if type(args) in (tuple, list) else (args,)
    if kwargs is None and args and isinstance(args[-1], dict):
        later = _parameters(model)[len(args) - 1 :]
        args, kwargs = (args[:-1], args[-1]) if not dynamo or all(key in later for key in args[-1]) else (args, None)
    with _exporting(model, TrainingMode(training)):
        recording = _Recording(model, by_name(model, args, kwargs or {}), len(args))

    state = state_of(getattr(model, "__self__", model))
    names = _names(input_names, [*recording.inputs, *state], "input_names")  # further names are the weights'
    inputs, weight_names = (
        dict(zip(names, recording.inputs.values())),
        dict(zip(map(id, state.values()), names[len(recording.inputs) :])),
    )
    outputs = _names(output_names, recording.output_names, "output_names")
    if len(set(ends := [*names[: len(recording.inputs)], *outputs])) < len(ends):
        raise ValueError(f"export(): the names of inputs and outputs must differ, but are {ends}")
    examples = {name: value.example for name, value in zip(outputs, recording.trace.outputs)}
    marks = dynamism.from_axes(dynamic_axes or {}, inputs | examples)
    marks |= (by_shapes := dynamism.from_shapes(dynamic_shapes, recording.arguments, inputs))

    def attempt(marks: dynamism.Marks) -> Any:
        wires = dynamism.input_wires(inputs, marks)
        return wires, *recording.translated(opset, wires, weight_names, optimize and do_constant_folding)

    wires, results, weights, conditions = attempt(marks := _allowed(marks, attempt))
    if opset_version is None and any(node.kind.startswith("Random") for node in nodes_for(results)):
        opset = _LAST_RANDOM_OPSET
        wires, results, weights, conditions = attempt(marks)
    flexible = dynamism.flexible(wires, by_shapes)
    with _exporting(model, TrainingMode(training)):
        review(conditions, flexible, recording.raises_otherwise)
    if keep_initializers_as_inputs or not export_params:
        wires |= {each.name: each for each in weights if each.name}
    written = protos.Model(wires, dict(zip(outputs, results)), opset, keeps_defaults=export_params)
    dynamism.relabel(written.outline.graph.output, marks)
    program = ONNXProgram(written, functools.partial(_flat_inputs, model))
    if verify:
        found = program(*inputs.values(), *[each.tensor for each in wires.values() if each.tensor is not None])
        with _exporting(model, TrainingMode(training)):
            expected = recording.run(*[each.clone() for each in inputs.values()])
        rushlight.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4, equal_nan=True)
    if verbose:
        print(program)
    if f is not None:
        program.save(f, external_data=external_data)
    return program
