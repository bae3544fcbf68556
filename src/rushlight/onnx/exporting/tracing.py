"""The trace, with what translating it needs besides: places, aliases, reads and custom gradients."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight import Tensor, no_grad, zeros_like
from rushlight.core.function import FunctionCtx
from rushlight.core.modes import intercepting, thread
from rushlight.core.trees import leaves, mapped
from rushlight.graph import tracer
from rushlight.graph.calls import Call, Guard, Trace, Value, values_in
from rushlight.graph.origins import locate
from rushlight.graph.symbols import current


class Context(NamedTuple):
    step: Call | Guard  # held, since its identity is the key
    place: str
    records_gradients: bool


class CustomGradient(NamedTuple):
    """Stands as the function of a call, after the steps of an autograd `Function`'s forward. These are its backward."""

    steps: list[Call | Guard]
    seeds: list[Any]
    gradients: list[Any]


def read(*tensors: Any) -> None:
    """Stands as the function of a call where Python looked at tensors' contents."""


class Tracer(tracer.Tracer):
    def __init__(self, trains: bool = False) -> None:
        super().__init__()
        self.trains = trains
        self.contexts: dict[int, Context] = {}
        self.branches: list[Guard] = []
        self.bases: dict[Value, Value] = {}  # of results that share an argument's memory
        self.overwritten: dict[Value, Tensor] = {}  # what captured tensors held at first

    def run(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Trace:
        """Record a call, and undo its writes to tensors from outside."""
        try:
            with intercepting("function", self.apply) if self.trains else contextlib.nullcontext():
                return tracer.record(function, args, kwargs, self)
        finally:
            for value, copy in reversed(self.overwritten.items()):
                self.trace.captured[value].data.copy_(copy)

    def describe_steps(self, start: int) -> None:
        for step in self.trace.steps[start:]:
            self.contexts.setdefault(id(step), Context(step, locate("").place, thread.records_gradients))

    def enter(self, argument: Any) -> Any:
        if self.trains and isinstance(argument, Tensor) and argument.requires_grad:
            return self.adopt(argument.detach().requires_grad_().clone())
        return super().enter(argument)

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if current.tracer is not self:
            return function(*args, **kwargs)
        steps, reads = len(self.trace.steps), len(self.trace.reads)
        with self.active(None):
            given = [(each, self.value_of(each)) for each in leaves((args, kwargs)) if isinstance(each, Tensor)]
            if tracer.writes(function, kwargs):
                self.remember(leaves(args[0] if kwargs.get("out") is None else kwargs["out"]))
        result = super().call(function, args, kwargs)
        if len(self.trace.reads) > reads:
            self.trace.steps.append(Call(read, tuple(value for _, value in given), {}, None))
        elif len(self.trace.steps) > steps and isinstance(made := self.trace.steps[-1], Call):
            for tensor, value in zip(leaves(result), leaves(made.results)):
                shared = [own for each, own in given if _storage(each) is _storage(tensor)]
                if shared and value is not None:
                    self.bases[value] = shared[0]
        self.describe_steps(steps)
        return result

    def remember(self, targets: list[Any]) -> None:
        storages = [_storage(each) for each in targets]
        for value, tensor in self.trace.captured.items():
            if value not in self.overwritten and any(_storage(tensor) is each for each in storages):
                self.overwritten[value] = tensor.detach().clone()

    def freeze(self, value: Value, use: str) -> None:
        steps = len(self.trace.steps)
        super().freeze(value, use)
        self.branches += [each for each in self.trace.steps[steps:] if isinstance(each, Guard)]
        self.describe_steps(steps)

    def apply(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The hook of autograd `Function`s. Their backward is traced too, at once, with zeros for gradients."""
        if current.tracer is not self:
            return callee(*args, **kwargs)
        with self.active(None):
            inputs = [self.value_of(each) if isinstance(each, Tensor) else None for each in args]
        before = [each._node for each in args if isinstance(each, Tensor)]
        returned = callee(*args, **kwargs)
        results = returned if isinstance(returned, tuple) else (returned,)
        nodes = [each._node if isinstance(each, Tensor) and each._node not in before else None for each in results]
        node = next((each for each in nodes if isinstance(each, FunctionCtx)), None)
        if node is None:
            return returned
        own = [each if made is node else None for each, made in zip(results, nodes)]
        backward = self.backward_of(node, own)
        with self.active(None):
            old = mapped(self.value_of, own)
            new = [None if each is None else self.note(each, Value(Tensor, each._layout)) for each in own]
        used = [(step.args, step.kwargs) if isinstance(step, Call) else step.value for step in backward.steps]
        self.trace.steps.append(Call(backward, (inputs, old), {"used": list(values_in(used))}, new))
        self.describe_steps(len(self.trace.steps) - 1)
        return returned

    def backward_of(self, node: FunctionCtx, results: list[Any]) -> CustomGradient:
        outer = self.trace.steps, self.numbers, self.frozen
        self.trace.steps, self.numbers, self.frozen = [], dict(self.numbers), set(self.frozen)
        try:
            with no_grad():
                with self.active(None):
                    seeds = [None if each is None else self.adopt(zeros_like(each)) for each in results]
                    values = mapped(self.value_of, seeds)
                gradients = list(node._backward(seeds, [edge is not None for edge in node._edges]))
            with self.active(None):
                return CustomGradient(self.trace.steps, values, mapped(self.value_of, gradients))
        finally:
            self.trace.steps, self.numbers, self.frozen = outer


class _WentOn(BaseException):
    """The model's `except Exception` lets it by."""


class Detour(Tracer):
    """Takes one of the branches the other way, and stops at the next operator."""

    def __init__(self, branch: int) -> None:
        super().__init__()
        self.branch, self.has_turned = branch, False

    def freeze(self, value: Value, use: str) -> None:
        super().freeze(value, use)
        if len(self.branches) > self.branch and not self.has_turned:
            value.example, self.has_turned = not value.example, True

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.has_turned and current.tracer is self:
            raise _WentOn
        return super().call(function, args, kwargs)

    def raises(self, function: Callable[..., Any], args: Sequence[Any]) -> bool:
        try:
            self.run(function, args, {})
        except _WentOn:
            pass
        except Exception:
            return self.has_turned
        return False


def _storage(tensor: Any) -> Any:
    """Sparse and quantized tensors share with nothing."""
    return tensor._storage if isinstance(tensor, Tensor) and tracer.view_of(tensor) else object()
