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
from rushlight.jit.tracing import module_of, undoing
from rushlight.onnx.exporting import dynamism, protos, schemas, trees
from rushlight.onnx.exporting.conditions import review
from rushlight.onnx.exporting.errors import FrozenSizeError
from rushlight.onnx.exporting.graphs import nodes_for
from rushlight.onnx.exporting.program import ONNXProgram
from rushlight.onnx.exporting.recording import Recording, by_name, parameters_of, state_of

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


def _flat_inputs(model: Any, *args: Any, **kwargs: Any) -> list[Tensor]:
    trees.flatten(by_name(model, args, kwargs), leaves := list[Any]())
    return [each for each in leaves if isinstance(each, Tensor)]


def _names(given: Sequence[str] | None, defaults: Sequence[str], what: str) -> list[str]:
    if isinstance(given, str) or not all(isinstance(each, str) and each for each in given or ()):
        raise TypeError(f"export(): {what} must be a list of names, but got {given!r}")
    if len(given or ()) > len(defaults):
        raise ValueError(f"export(): {what} has {len(given or ())} names for {len(defaults)} tensors")
    return [*(given or ()), *defaults[len(given or ()) :]]


@contextlib.contextmanager
def _exporting(model: Any, training: TrainingMode) -> Iterator[None]:
    module, token = module_of(model), _is_exporting.set(True)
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
    opset = DEFAULT_OPSET if opset_version is None else opset_version
    newest = schemas.package().defs.onnx_opset_version()
    if opset not in range(OLDEST_OPSET, newest + 1):
        raise ValueError(f"export(): opset_version must be from {OLDEST_OPSET} to {newest}, but got {opset!r}")
    if not callable(model):
        raise TypeError(f"export(): expected a module or a function, but got {type(model).__name__}")
    model, args = getattr(model, "_orig_mod", model), tuple(args) if type(args) in (tuple, list) else (args,)
    if kwargs is None and args and isinstance(args[-1], dict):
        later = parameters_of(model)[len(args) - 1 :]
        args, kwargs = (args[:-1], args[-1]) if not dynamo or all(key in later for key in args[-1]) else (args, None)
    with _exporting(model, TrainingMode(training)):
        recording = Recording(model, by_name(model, args, kwargs or {}), len(args))

    state = state_of(module_of(model))
    names = _names(input_names, [*recording.inputs, *state], "input_names")  # further names are the weights'
    inputs = dict(zip(names, recording.inputs.values()))
    weight_names = dict(zip(map(id, state.values()), names[len(inputs) :]))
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
