"""Per-thread modes: whether gradients are recorded, and who intercepts operators and primitives."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self, TypeAlias, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Interceptor: TypeAlias = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
Level: TypeAlias = Literal["operator", "primitive", "node", "function"]

_GENERATOR_FLAG = 0x20


class _Stack(list[Interceptor]):
    """A list that can be referred to weakly."""


# The operator interceptors that every thread starts with, and the stacks of the threads that have started.
_standing: list[Interceptor] = []
_operator_stacks: weakref.WeakValueDictionary[int, _Stack] = weakref.WeakValueDictionary()


class _Thread(threading.local):
    records_gradients = True
    infers = False
    has_read_data = False  # into Python, since whoever wants to know last cleared this
    saving_hooks: tuple[Callable[[Any], Any], Callable[[Any], Any]] | None = None
    backward_pass: Any = None
    recorder: Any = None  # takes the place of running primitives: see `graph.recorder`
    is_compiling = False
    backward_tape: Any = None  # of the compiled function that is running: see `graph.sweeps`
    profiler: Any = None  # the `autograd.profiler.profile` that is running
    traces = 0  # in progress: see `graph.tracer`

    def __init__(self) -> None:
        operators = _Stack(_standing)
        _operator_stacks[id(operators)] = operators
        self.interceptors: dict[Level, list[Interceptor]] = {
            "operator": operators,
            "primitive": [],
            "node": [],
            "function": [],
        }


thread = _Thread()

# An entry for each interceptor and recorder of any thread. While it is empty, a hook point costs only the test of it.
intercepted: list[Any] = []


@contextmanager
def intercepting(level: Level, interceptor: Interceptor) -> Iterator[None]:
    """Send this thread's calls of every public operator, or of every primitive, to `interceptor(callee, args, kwargs)`.

    Calls that the interceptor makes, those of `callee` included, pass on to the interceptors installed before it.
    At the "node" level, a backward pass runs each node as `callee(node, gradients, needs)`. At the "function" level,
    the callee is an autograd `Function`'s `apply`.
    """
    stack = thread.interceptors[level]
    stack.append(interceptor)
    intercepted.append(interceptor)
    try:
        yield
    finally:
        intercepted.remove(interceptor)
        stack.remove(interceptor)


def intercept_everywhere(interceptor: Interceptor, holder: object) -> None:
    """Put an operator interceptor beneath the others on every thread, and keep the hook open while `holder` lives."""
    if interceptor not in _standing:
        _standing.append(interceptor)
        for reference in _operator_stacks.valuerefs():
            if (stack := reference()) is not None:
                stack.insert(0, interceptor)
    intercepted.append(interceptor)
    weakref.finalize(holder, intercepted.remove, interceptor)


def is_intercepted_here() -> bool:
    """Whether this thread has an interceptor of its own, beyond those that are everywhere."""
    return any(each not in _standing for stack in thread.interceptors.values() for each in stack)


def intercept(level: Level, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    stack = thread.interceptors[level]
    interceptor = stack.pop()
    try:
        return interceptor(callee, args, kwargs)
    finally:
        stack.append(interceptor)


def is_grad_enabled() -> bool:
    """Whether this thread's operators are recording what `backward` needs."""
    return thread.records_gradients


class Mode:
    """A context manager that also decorates functions. In a generator, it holds only while the generator runs."""

    def __enter__(self) -> Any:
        raise NotImplementedError

    def __exit__(self, *exception: object) -> None:
        raise NotImplementedError

    def clone(self) -> Self:
        """A fresh context like this one, so that a decorated function can recurse and run on many threads."""
        return type(self)()

    def __call__(self, function: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self.clone():
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:
            generator = function(*args, **kwargs)
            resume, given = generator.send, None
            while True:
                try:
                    with self.clone():
                        produced = resume(given)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, given = generator.send, (yield produced)
                except BaseException as error:
                    resume, given = generator.throw, error

        is_generator = getattr(getattr(function, "__code__", None), "co_flags", 0) & _GENERATOR_FLAG
        return functools.wraps(function)(generate if is_generator else call)  # type: ignore[return-value]


class _GradientMode(Mode):
    enabled: bool

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        return super().__new__(cls) if function is None else cls()(function)

    def __init__(self) -> None:
        self.outer: list[bool] = []

    def __enter__(self) -> None:
        self.outer.append(thread.records_gradients)
        thread.records_gradients = self.enabled

    def __exit__(self, *exception: object) -> None:
        thread.records_gradients = self.outer.pop()


class no_grad(_GradientMode):
    """Record no gradients inside this block or decorated function."""

    enabled = False


class enable_grad(_GradientMode):
    """Record gradients inside this block or decorated function, even under `no_grad`."""

    enabled = True


class set_grad_enabled(Mode):
    """Turn gradient recording on or off: at once when called, and only for the block when used in `with`."""

    def __init__(self, mode: bool) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"set_grad_enabled expects a bool, but got {type(mode).__name__}")
        self.mode, self.prev = mode, thread.records_gradients
        thread.records_gradients = mode

    def __enter__(self) -> None:
        thread.records_gradients = self.mode

    def __exit__(self, *exception: object) -> None:
        thread.records_gradients = self.prev

    def clone(self) -> Self:
        return type(self)(self.mode)

    def __call__(self, function: Function) -> Function:
        thread.records_gradients = self.prev
        return super().__call__(function)


class inference_mode(Mode):
    """`no_grad`, for code that never trains. The tensors made in it are ordinary ones, with no limits on their use."""

    def __new__(cls, mode: Any = True) -> Any:
        return cls()(mode) if callable(mode) else super().__new__(cls)

    def __init__(self, mode: bool = True) -> None:
        self.mode, self.outer = bool(mode), list[tuple[bool, bool]]()

    def __enter__(self) -> None:
        self.outer.append((thread.infers, thread.records_gradients))
        thread.infers, thread.records_gradients = self.mode, not self.mode

    def __exit__(self, *exception: object) -> None:
        thread.infers, thread.records_gradients = self.outer.pop()

    def clone(self) -> Self:
        return type(self)(self.mode)


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return thread.infers
