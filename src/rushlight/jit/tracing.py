"""`trace`: a module that runs the operators that a model called for one example."""

from __future__ import annotations

import contextlib
import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.core.trees import leaves, mapped
from rushlight.graph import tracer
from rushlight.graph.calls import Trace
from rushlight.jit import printing
from rushlight.jit.modules import RecursiveScriptModule
from rushlight.jit.objects import Class
from rushlight.jit.program import CURRENT_ARITHMETIC, Program
from rushlight.nn import Module
from rushlight.nn.parameter import is_lazy

Example = tuple[tuple[Any, ...], dict[str, Any]]


class TracerWarning(Warning):
    """A trace may not do for other inputs what its model does."""


class Builder:
    """Makes a script module with a model's tree and its very tensors, and gives it methods."""

    def __init__(self, model: Module | None, name: str) -> None:
        self.program, self.methods = Program(), list[str]()
        self.paths: dict[int, Sequence[str]] = {}
        self.root = self.mirror(model or Module(), ())
        self.root._class.name = name

    def mirror(self, model: Module, path: tuple[str, ...]) -> RecursiveScriptModule:
        module = RecursiveScriptModule(self.program, Class(type(model).__name__))
        module._class.absence = "a trace inlines the calls of submodules"
        module.training = model.training
        module._non_persistent_buffers_set.update(model._non_persistent_buffers_set)
        for table in ("_parameters", "_buffers"):
            for name, tensor in vars(model)[table].items():
                if tensor is not None:
                    vars(module)[table][name] = tensor
                    self.paths.setdefault(id(tensor), (*path, name))
        for name, child in model._modules.items():
            if child is not None:
                module._modules[name] = self.mirror(child, (*path, name))
        return module

    def body(self, trace: Trace, parameters: Sequence[str]) -> list[str]:
        return printing.Printer(trace, self.program, self.paths).body(parameters, flat_inputs(trace))

    def add_method(self, name: str, parameters: Sequence[str], trace: Trace, body: Sequence[str]) -> None:
        if not printing.is_name(name):
            raise ValueError(f"{name!r} cannot be the name of a method")
        self.methods.append(printing.method(name, parameters, flat_inputs(trace), trace.outputs, body))

    def finish(self) -> RecursiveScriptModule:
        self.root._source = f"op_version_set = 1\n{CURRENT_ARITHMETIC}\n{''.join(self.methods)}"
        self.root._class.methods = self.program.translate("the trace", self.root._source)
        return self.root


def flat_inputs(trace: Trace) -> list[Any]:
    return [*trace.inputs[0], *trace.inputs[1].values()]


def module_of(function: Any) -> Module | None:
    """The module that a callable is, or is a method of."""
    owner = function if isinstance(function, Module) else getattr(function, "__self__", None)
    return owner if isinstance(owner, Module) else None


def positional_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]


def parameters_for(function: Callable[..., Any], example: Example) -> list[str]:
    """The names of the arguments in an example."""
    names = [*positional_names(function), *[""] * len(example[0])][: len(example[0])]
    return printing.parameter_names([*names, *example[1]])


def as_example(function: Callable[..., Any], given: Any, by_keyword: bool = False) -> Example:
    """Keywords are put in the order of the signature, which is then that of the traced method."""
    if not by_keyword:
        return tuple(given) if isinstance(given, (tuple, list)) else (given,), {}
    order = {name: place for place, name in enumerate(positional_names(function))}
    return (), {name: given[name] for name in sorted(given, key=lambda name: order.get(name, len(order)))}


def _is_plain(tensor: Tensor) -> bool:
    return not (is_lazy(tensor) or tensor.is_quantized or tensor.is_meta) and tensor.layout is rushlight.strided


@contextlib.contextmanager
def undoing(model: Module | None) -> Iterator[None]:
    """Leave the buffers, the modes and the random streams as they were."""
    modules = list(model.modules()) if model is not None else []
    before = [(each, each.training, dict(each._buffers)) for each in modules]
    tensors = [each for each in model.buffers() if _is_plain(each)] if model is not None else []
    copies = [each.detach().clone() for each in tensors]
    try:
        with rushlight.random.fork_rng():
            yield
    finally:
        for module, training, buffers in before:
            module.training = training
            module._buffers.update(buffers)
        for tensor, copy in zip(tensors, copies):
            if not rushlight.equal(tensor, copy):
                tensor.data.copy_(copy)


def _copied(example: Any) -> Any:
    """The traced code may write to its inputs."""
    return mapped(lambda each: each.detach().clone() if isinstance(each, Tensor) else each, example)


def _check(model: Module | None, original: Any, traced: Any, example: Example, tolerance: float) -> None:
    results = []
    for function in (original, traced):
        with undoing(model), rushlight.no_grad():
            args, kwargs = _copied(example)
            results.append(_copied(function(*args, **kwargs)))
    try:
        expected, found = map(leaves, results)
        pairs = [pair for pair in zip(found, expected, strict=True) if not isinstance(pair[1], (str, type(None)))]
        for pair in pairs:
            rushlight.testing.assert_close(*pair, rtol=tolerance, atol=1e-5, equal_nan=True)
    except (AssertionError, ValueError) as error:
        warnings.warn(f"the trace's output does not match the model's: {error}", TracerWarning, stacklevel=4)


def _traced(
    model: Module | None,
    name: str,
    methods: Mapping[str, tuple[Any, Any, Example, Sequence[Example]]],
    tolerance: float,
) -> RecursiveScriptModule:
    """Each method has what to call, what names its arguments, the example, and the inputs to check it with."""
    traces = {}
    for key, (function, _, example, _) in methods.items():
        with undoing(model):
            traces[key] = tracer.record(function, *example)
    builder = Builder(model, name)  # only now do lazy layers have their parameters
    for key, (_, signed, example, _) in methods.items():
        for file, line in dict.fromkeys(traces[key].reads):
            message = (
                "Python reads a tensor's contents here, and the trace keeps this example's outcome for every input"
            )
            warnings.warn_explicit(message, TracerWarning, file, line)
        parameters = parameters_for(signed, example)
        builder.add_method(key, parameters, traces[key], builder.body(traces[key], parameters))
    module = builder.finish()
    for key, (function, _, _, checks) in methods.items():
        for each in checks:
            _check(model, function, module._member_named(key), each, tolerance)
    return module


def trace_module(
    mod: Module,
    inputs: Mapping[str, Any],
    optimize: None = None,
    check_trace: bool = True,
    check_inputs: Sequence[Mapping[str, Any]] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_inputs_is_kwarg: bool = False,
) -> Any:
    """`trace` for several methods. `inputs` maps each one's name to its example."""
    if not isinstance(mod, Module) or not isinstance(inputs, Mapping):
        raise TypeError("trace_module(): expected a module, and a dict from its methods' names to their examples")
    methods = {}
    for name, given in inputs.items():
        signed = getattr(mod, name)
        checked = [each[name] for each in check_inputs or [inputs] if name in each and check_trace]
        example, *checks = (as_example(signed, each, example_inputs_is_kwarg) for each in (given, *checked))
        methods[name] = mod if name == "forward" else signed, signed, example, checks
    return _traced(mod, type(mod).__name__, methods, check_tolerance)


def trace(
    func: Any,
    example_inputs: Any = None,
    optimize: None = None,
    check_trace: bool = True,
    check_inputs: Sequence[Any] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_kwarg_inputs: Mapping[str, Any] | None = None,
) -> Any:
    """Run a module or a function on an example, and return a module that repeats the operators that it called.

    The result shares the module's parameters and buffers, and `jit.save` can write it. Sizes stay symbolic, so it
    takes other batch sizes. Where Python branched or looped on a size, it raises for an input that would have gone
    otherwise. A branch on a tensor's contents is fixed, with a `TracerWarning`, and so is training or evaluation mode.

    With `check_trace`, the result is compared with the original on `check_inputs`, or else on the example, and a
    difference warns. Lists and dicts are always allowed as outputs, so `strict` changes nothing; nor does `optimize`.
    """
    if (example_inputs is None) == (example_kwarg_inputs is None):
        raise TypeError("trace(): give either example_inputs or example_kwarg_inputs")
    if isinstance(func, RecursiveScriptModule):
        return func
    by_keyword = example_inputs is None
    model, signed = module_of(func), func.forward if isinstance(func, Module) else func
    given = example_kwarg_inputs if by_keyword else example_inputs
    checked = (check_inputs or [given]) if check_trace else []
    example, *checks = (as_example(signed, each, by_keyword) for each in (given, *checked))
    name = getattr(func, "__name__", "function") if model is None else type(model).__name__
    return _traced(model, name, {"forward": (func, signed, example, checks)}, check_tolerance)
