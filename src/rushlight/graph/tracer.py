"""Running a function once and keeping the operators that it called."""

from __future__ import annotations

import contextlib
import inspect
import operator
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from rushlight.core.modes import intercepting, thread
from rushlight.core.tensor import Tensor
from rushlight.core.trees import leaves, mapped
from rushlight.graph.calls import Call, Guard, Trace, Value
from rushlight.graph.symbols import BlankTensor, NeedsExample, Symbol, TracedTensor, current
from rushlight.ops.conversion import clone
from rushlight.ops.formats import strided

_READS = {"item", "tolist", "numpy", "equal", "allclose", "data_ptr", "untyped_storage", "storage"}
_IMPORTS = {"from_numpy", "frombuffer", "from_dlpack"}  # their results are constants
_SHORTHANDS = {"as_subclass", "new", "type"}  # the operators that they call are recorded instead
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_HELPERS = ("rushlight.graph.", "rushlight.core.", "rushlight.ops.")  # between a caller and the tracer


class _Known(NamedTuple):
    tensor: weakref.ref[Tensor]
    value: Value
    view: Any


def view_of(tensor: Tensor) -> Any:
    """What tells a tensor's elements from all others, for as long as its storage lives."""
    if type(tensor) is BlankTensor or tensor.is_quantized or tensor.layout is not strided:
        return None
    return id(tensor._storage), tensor._offset, tensor._layout.shape, tensor._layout.strides, tensor._layout.dtype


def _caller() -> tuple[str, int]:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_HELPERS):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def _gives_one_tensor(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    signature = inspect.signature(function)
    if "return_indices" in signature.parameters and not function.__name__.endswith("indices"):
        return not signature.bind(*args, **kwargs).arguments.get("return_indices")
    return signature.return_annotation == "Tensor"


def writes(function: Any, kwargs: dict[str, Any]) -> bool:
    """Whether a call is an assignment, an in-place form or one with `out=`."""
    name = function.__name__
    return name == "__setitem__" or (name[-1] == "_" and name[-2] != "_") or kwargs.get("out") is not None


def is_tracing() -> bool:
    """Whether this thread is recording a trace."""
    return thread.traces > 0


class Tracer:
    def __init__(self) -> None:
        self.trace = Trace()
        self.known: dict[int, _Known] = {}  # by the tensor's identity
        self.views: weakref.WeakKeyDictionary[Any, dict[Any, Value]] = weakref.WeakKeyDictionary()  # by storage
        self.frozen: set[Guard] = set()
        self.numbers: dict[Any, Symbol] = {}

    @contextlib.contextmanager
    def active(self, tracer: Tracer | None) -> Iterator[None]:
        outer, current.tracer = current.tracer, tracer
        try:
            yield
        finally:
            current.tracer = outer

    def note(self, tensor: Tensor, value: Value) -> Value:
        view = view_of(tensor)
        self.known[id(tensor)] = _Known(weakref.ref(tensor), value, view)
        if view is not None and value not in self.trace.captured:
            self.views.setdefault(tensor._storage, {})[view] = value
        return value

    def lookup(self, tensor: Tensor) -> _Known | None:
        known = self.known.get(id(tensor))
        return known if known is not None and known.tensor() is tensor else None

    def value_of(self, argument: Any) -> Any:
        """A tensor's or a symbol's value. Anything else is a constant, and is returned as it is."""
        if type(argument) is Symbol:
            return argument.value if argument.tracer is self else argument.value.example
        if not isinstance(argument, Tensor):
            return argument
        known, view = self.lookup(argument), view_of(argument)
        if known is not None and known.view == view:
            return known.value
        # Not every alias is made by an operator, and a method such as `squeeze_` turns a tensor into a view of itself.
        views = self.views.get(argument._storage, {}) if view is not None else {}
        if view in views:
            return self.note(argument, views[view])
        if views and not any(
            view_of(each) and each._storage is argument._storage for each in self.trace.captured.values()
        ):
            raise RuntimeError("a view of a traced tensor was made by something that is not an operator")
        value = Value(Tensor, argument._layout)
        self.trace.captured[value] = argument
        return self.note(argument, value)

    def adopt(self, result: Any) -> Any:
        """A result as the traced code gets it. One that is already known becomes a new tensor over the same memory."""
        if not isinstance(result, Tensor):
            return result
        if self.lookup(result) is not None and view_of(result) is not None:
            result = result[...]
        if type(result) is Tensor:
            result.__class__ = TracedTensor
        self.note(result, Value(Tensor, None if type(result) is BlankTensor else result._layout))
        return result

    def example_of(self, argument: Any) -> Any:
        return argument.value.example if type(argument) is Symbol else argument

    def has_examples(self, arguments: Any) -> bool:
        return not any(
            type(each) is BlankTensor or (type(each) is Symbol and each.value.example is None)
            for each in leaves(arguments)
        )

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The operator hook."""
        if current.tracer is not self:
            return function(*args, **kwargs)
        name = function.__name__
        if name in _SHORTHANDS:
            with intercepting("operator", self.call):
                return function.__wrapped__(*args, **kwargs)
        if name in _IMPORTS:
            with self.active(None):
                constant = function(*args, **kwargs).clone()
            return self.call(clone, (constant,), {})
        with self.active(None):
            given: tuple[Any, Any] = mapped(self.value_of, (args, kwargs))
            if self.has_examples((args, kwargs)):
                if any(type(each) is Symbol for each in leaves((args, kwargs))):
                    args, kwargs = mapped(self.example_of, (args, kwargs))
                result = function(*args, **kwargs)
            elif writes(function, kwargs):
                result = kwargs.get("out", None if name == "__setitem__" else args[0])
            elif _gives_one_tensor(function, args, kwargs):
                result = object.__new__(BlankTensor)
            else:
                raise NeedsExample(f"what {name}() returns depends on its arguments")
            if writes(function, kwargs):
                for tensor in leaves(result):
                    if (known := self.lookup(tensor)) is not None:  # `resize_` changes the view but not the value
                        self.note(tensor, known.value)
                self.numbers.clear()
                self.trace.steps.append(Call(function, *given, None))
            elif any(isinstance(each, Tensor) for each in leaves(result)):
                result = mapped(self.adopt, result)
                self.trace.steps.append(Call(function, *given, mapped(self.value_of, result)))
            elif name in _READS:
                self.trace.reads.append(_caller())
            return result

    def compute(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Symbol:
        """A number from tensors' layouts or from other numbers. Each is computed once."""
        with self.active(None):
            given = mapped(self.value_of, operands)
            key = function, given, tuple(map(type, given))
            if key not in self.numbers:
                if self.has_examples(operands):
                    example = function(*map(self.example_of, operands))
                    value = Value(type(example), example)
                else:
                    is_float = function is operator.truediv or any(isinstance(each, float) for each in operands)
                    value = Value(bool if function in _COMPARISONS else float if is_float else int)
                self.trace.steps.append(Call(function, given, {}, value))
                self.numbers[key] = Symbol(self, value)
            return self.numbers[key]

    def freeze(self, value: Value, use: str) -> None:
        guard = Guard(value, use, _caller())
        if guard not in self.frozen:
            self.frozen.add(guard)
            self.trace.steps.append(guard)

    def refuse_primitive(self, primitive: Any, operands: Sequence[Any], attributes: dict[str, Any]) -> Any:
        if current.tracer is self:
            raise RuntimeError(f"the primitive {primitive.name} ran outside any operator, where it cannot be traced")
        return primitive(*operands, **attributes)

    def enter(self, argument: Any) -> Any:
        """An input as the traced code gets it. A `Value` stands for a number that varies, or for a blank tensor."""
        if isinstance(argument, Value):
            return self.adopt(object.__new__(BlankTensor)) if argument.kind is Tensor else Symbol(self, argument)
        if not isinstance(argument, Tensor):
            return argument
        return self.adopt(argument.detach().clone())  # the code may write to it

    def release(self) -> None:
        """Tensors that outlive the trace become ordinary ones."""
        for known in self.known.values():
            if type(tensor := known.tensor()) is TracedTensor:
                tensor.__class__ = Tensor  # type: ignore[assignment]


def record(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], tracer: Tracer | None = None
) -> Trace:
    """Run a function, and return the operators that it called. The trace's `inputs` are `(args, kwargs)`."""
    tracer = tracer or Tracer()
    thread.traces += 1
    try:
        with tracer.active(None):
            args, kwargs = mapped(tracer.enter, (tuple(args), kwargs))
            tracer.trace.inputs = mapped(tracer.value_of, (args, kwargs))
        with (
            intercepting("operator", tracer.call),
            intercepting("primitive", tracer.refuse_primitive),
            tracer.active(tracer),
        ):
            outputs = function(*args, **kwargs)
        with tracer.active(None):
            tracer.trace.outputs = mapped(tracer.value_of, outputs)
    finally:
        thread.traces -= 1
        tracer.release()
    tracer.trace.prune()
    return tracer.trace
