"""`script`: the function or module runs as the Python that it is, and is traced only to be saved.

Such a trace must stand for every input, so it is refused where Python chose a path by a tensor's contents or sizes.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import inspect
import linecache
import os
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import rushlight
from rushlight import Tensor
from rushlight.core.trees import mapped
from rushlight.graph import tracer
from rushlight.graph.calls import Guard, Trace, Value
from rushlight.graph.symbols import NeedsExample
from rushlight.jit import printing, tracing
from rushlight.jit.modules import RecursiveScriptModule, Savable, ScriptModule
from rushlight.jit.tracing import Example
from rushlight.nn import Module
from rushlight.nn.modules.batchnorm import _BatchNorm

_OWN_FOLDER = os.path.dirname(rushlight.__file__) + os.sep
_KINDS = {"Tensor": Tensor, "int": int, "float": float, "bool": bool, "Any": Tensor, "_empty": Tensor}


class Unsavable(RuntimeError):
    """A trace cannot hold what some scripted code does."""


def _stand_in(argument: Any) -> Any:
    """A saved trace cannot depend on contents, so those of a large activation need not be kept alive."""
    if not isinstance(argument, Tensor):
        return argument
    is_large = argument.is_floating_point() and argument.layout is rushlight.strided and argument.numel() > 1 << 16
    return argument.new_ones(()).expand(argument.shape) if is_large else argument.detach()


def _remember(owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if "_example" not in vars(owner) and not tracer.is_tracing():
        vars(owner)["_example"] = mapped(_stand_in, (args, kwargs))


class ScriptFunction(Savable):
    """A function that `jit.save` can write."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self.function(*args, **kwargs)
        _remember(self, args, kwargs)
        return result

    def __reduce__(self) -> str:
        return self.function.__qualname__


class _Remembering(ScriptModule):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = super().__call__(*args, **kwargs)
        _remember(self, args, kwargs)
        return result


def _twin(module: Any, twins: dict[Module, Module]) -> Any:
    """A tree of its own, with its own modes and hooks, over the same tensors."""
    if module is not None and module not in twins:
        twin = twins[module] = object.__new__(type(module))
        tables = {name: copy.copy(each) for name, each in vars(module).items() if isinstance(each, (dict, set))}
        vars(twin).update({**vars(module), **tables})
        twin._modules.update({name: _twin(child, twins) for name, child in module._modules.items()})
    return twins.get(module)


def script(obj: Any, optimize: None = None, *, example_inputs: Any = None) -> Any:
    """A function or a module that behaves as `obj` does, and that `jit.save` can write. A class is returned as it is.

    It runs as Python. Saving traces it, in training and in evaluation mode, and raises if its path depends on its
    inputs. Code that reads shapes needs an example for that: the first call's arguments, or `example_inputs`, a list
    of argument tuples. `optimize` changes nothing.
    """
    if isinstance(obj, (type, ScriptModule, ScriptFunction)):
        return obj
    scripted: Any
    if isinstance(obj, Module):
        scripted = _twin(obj, {})
        scripted.__class__ = type(type(obj).__name__, (_Remembering, type(obj)), {})
    elif callable(obj):
        scripted = ScriptFunction(obj)
    else:
        raise TypeError(f"script(): expected a function, a module or a class, but got {type(obj).__name__}")
    examples = example_inputs.get(obj) if isinstance(example_inputs, dict) else example_inputs
    if examples:
        _remember(scripted, *tracing.as_example(scripted, examples[0] if isinstance(examples, list) else examples))
    return scripted


def _is_a_check(file: str, line: int) -> bool:
    """Whether a line is part of an `assert`, or is the test of an `if` that only raises."""
    for node in ast.walk(_syntax(file)):
        checks = isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)
        test = node.test if checks or isinstance(node, ast.Assert) else None  # type: ignore[attr-defined]
        if test is not None and test.lineno <= line <= test.end_lineno:
            return True
    return False


@functools.lru_cache(8)
def _syntax(file: str) -> ast.Module:
    return ast.parse("".join(linecache.getlines(file)))


def _refuse(place: tuple[str, int], cause: str) -> NoReturn:
    raise Unsavable(
        f"jit.save(): {place[0]}:{place[1]} {cause}, which is control flow that a trace cannot hold. Use jit.trace if "
        "one path is enough, or save the state_dict()"
    )


def _check_flow(trace: Trace) -> None:
    """A layer's own tests of shapes, and the user's assertions about them, are kept as checks."""
    for place in trace.reads:
        _refuse(place, "reads a tensor's contents into Python")
    for step in trace.steps:
        is_flow = isinstance(step, Guard) and step.use != "number" and not step.place[0].startswith(_OWN_FOLDER)
        if isinstance(step, Guard) and is_flow and not _is_a_check(*step.place):
            _refuse(step.place, "branches or counts on a size or an argument")


def _members(model: Module | None) -> dict[Any, Any]:
    modules = list(model.modules()) if model is not None else []
    held = {(each, name): value for each in modules for name, value in {**vars(each), **each._buffers}.items()}
    return {key: value for key, value in held.items() if key[1] in key[0]._buffers or isinstance(value, (int, float))}


@contextlib.contextmanager
def _trial(model: Module | None, training: bool, is_blank: bool) -> Iterator[Any]:
    """A twin in the given mode, whose changes are undone."""
    twin = _twin(model, {})
    if twin is not None and twin.training != training:
        twin.train(training)
    for layer in twin.modules() if twin is not None and is_blank else ():
        if isinstance(layer, _BatchNorm):  # the only use that it has for a shape
            vars(layer)["_check_input_dim"] = lambda input: None
    before = _members(twin)
    with tracing.undoing(twin), rushlight.no_grad():
        yield twin
        for key, value in _members(twin).items():
            if key in before and before[key] is not value:
                raise Unsavable(
                    f"jit.save(): the module assigns to its attribute {key[1]!r}, which a trace cannot hold"
                )


def _blank_example(function: Callable[..., Any]) -> Example:
    """An unknown value for each required argument, of the annotated type or else a tensor."""
    values = []
    for each in inspect.signature(function).parameters.values():
        if each.default is each.empty and each.kind is not each.VAR_KEYWORD:
            name = str(getattr(each.annotation, "__name__", each.annotation)).rpartition(".")[2]
            if name not in _KINDS or each.kind in (each.VAR_POSITIONAL, each.KEYWORD_ONLY):
                raise NeedsExample(f"its argument {each.name!r} is not one tensor or number")
            values.append(Value(_KINDS[name]))
    return tuple(values), {}


def _varying(argument: Any) -> Any:
    return Value(type(argument), argument) if type(argument) in (bool, int, float) else argument


def _add_method(
    builder: tracing.Builder, model: Module | None, name: str, function: Any, given: Example | None
) -> None:
    example = _blank_example(function) if given is None else (given[0], tracing.as_example(function, given[1], True)[1])
    parameters = tracing.parameters_for(function, example)

    def traced(training: bool) -> Trace:
        with _trial(model, training, given is None) as twin:
            callee = function if twin is None else twin if name == "forward" else getattr(twin, name)
            trace = tracer.record(callee, *mapped(_varying, example))
        _check_flow(trace)
        return trace

    mode = model is not None and model.training
    trace = traced(mode)
    body = other = builder.body(trace, parameters)
    if model is not None:
        try:
            other = builder.body(traced(not mode), parameters)
        except Exception as error:  # such as a missing target, or a batch of one: the saved mode is still of use
            message = f"this model could not be saved in {'evaluation' if mode else 'training'} mode: {error}"
            other = [f"ops.prim.RaiseException({printing.quoted(message)})"]
    if other != body:
        first, second = ([f"  {line}" for line in each] for each in ((body, other) if mode else (other, body)))
        body = ["if self.training:", *first, "else:", *second]
    builder.add_method(name, parameters, trace, body)


def recorded(scripted: Any) -> RecursiveScriptModule:
    """The archive's form of a result of `script`."""
    if not isinstance(scripted, (ScriptModule, ScriptFunction)):
        raise TypeError(f"jit.save(): expected a result of trace, script or load, but got {type(scripted).__name__}")
    if isinstance(scripted, ScriptFunction):
        model, name, methods = None, scripted.function.__name__, {"forward": scripted.function}
    else:
        exported = [
            each for each in dir(type(scripted)) if hasattr(getattr(type(scripted), each, None), "_is_exported")
        ]
        model, name = scripted, type(scripted).__name__
        methods = {each: getattr(scripted, each) for each in ("forward", *exported)}
    builder = tracing.Builder(model, name)
    for key, function in methods.items():
        try:
            _add_method(builder, model, key, function, vars(scripted).get("_example") if key == "forward" else None)
        except NeedsExample as error:
            cure = "Call it once, or give script() example_inputs" if key == "forward" else "Use jit.trace_module"
            raise Unsavable(f"jit.save(): {key}() cannot be traced without an example: {error}. {cure}") from error
    return builder.finish()
