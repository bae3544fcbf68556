"""`__torch_function__`: operators on an instance of a subclass of `Tensor` go through that class.

The operator hook is open only while such an instance lives, so other programs pay nothing. rushlight's own
subclasses, such as `Parameter`, take no part, and properties such as `shape` are not operators.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rushlight.core.modes import intercept_everywhere, intercepting, thread
from rushlight.core.tensor import Tensor

__all__: list[str] = []

_OFFSET = vars(Tensor)["_offset"]


class _Dispatching(threading.local):
    enabled = True


_dispatching = _Dispatching()


@contextmanager
def disabled() -> Iterator[None]:
    """In this block, operators treat every subclass as a plain tensor."""
    outer, _dispatching.enabled = _dispatching.enabled, False
    try:
        yield
    finally:
        _dispatching.enabled = outer


def plain(func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None) -> Any:
    """The `__torch_function__` of a subclass that takes no part."""
    with disabled():
        return func(*args, **kwargs or {})


def _takes_part(kind: type) -> bool:
    return kind is not Tensor and getattr(kind, "__torch_function__", plain) is not plain


def overriding(arguments: Iterable[Any], found: list[Any] | None = None) -> list[Any]:
    """One argument of each class that is to be asked: from left to right, but a subclass before its bases."""
    found = [] if found is None else found
    for argument in arguments if _dispatching.enabled else ():
        if isinstance(argument, (list, tuple)):
            overriding(argument, found)
        elif _takes_part(type(argument)) and type(argument) not in map(type, found):
            bases = (number for number, each in enumerate(found) if isinstance(argument, type(each)))
            found.insert(next(bases, len(found)), argument)
    return found


def ask(found: Sequence[Any], func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The answer of the first class that has one."""
    types = tuple(map(type, found))
    for argument in found:
        result = argument.__torch_function__(func, types, args, kwargs)
        if result is not NotImplemented:
            return result
    names = [each.__name__ for each in types]
    raise TypeError(f"no implementation found for {func.__name__} on types that implement __torch_function__: {names}")


def _dispatch(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # A built-in gradient works on the values alone, whatever class a saved operand has.
    exempt = thread.backward_pass is not None or operator.__name__ == "as_subclass"
    found = [] if exempt else overriding([*args, *kwargs.values()])
    if not found:
        return operator(*args, **kwargs)
    with intercepting("operator", _dispatch):  # the operators that a handler calls are dispatched too
        return ask(found, operator, args, kwargs)


def _converted(result: Any, cls: Any) -> Any:
    if isinstance(result, Tensor) and not isinstance(result, cls):
        return result.as_subclass(cls)
    if isinstance(result, (list, tuple)) and any(isinstance(each, Tensor) for each in result):
        members = [_converted(each, cls) for each in result]
        return getattr(type(result), "_make", type(result))(members)
    return result


def __torch_function__(
    cls: Any, func: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
) -> Any:
    """Run the operator as for plain tensors, and return its results as instances of this class."""
    if not all(issubclass(cls, each) for each in types):
        return NotImplemented
    return _converted(plain(func, types, args, kwargs), cls)


def _through_class(method: Callable[..., Any]) -> Callable[..., Any]:
    """A method that has no hook point of its own."""

    @functools.wraps(method)
    def dispatched(*args: Any, **kwargs: Any) -> Any:
        found = overriding(args[:1]) if thread.backward_pass is None else []
        return ask(found, method, args, kwargs) if found else method(*args, **kwargs)

    return dispatched


def _set_offset(tensor: Tensor, offset: int) -> None:
    """Every way of making an instance sets this slot."""
    if not hasattr(tensor, "_offset"):
        intercept_everywhere(_dispatch, tensor)
    _OFFSET.__set__(tensor, offset)


def __init_subclass__(cls: Any, **options: Any) -> None:
    super(Tensor, cls).__init_subclass__(**options)
    if cls.__module__.startswith("rushlight."):
        cls.__torch_function__ = vars(cls).get("__torch_function__", staticmethod(plain))
    if _takes_part(cls):
        cls._offset = property(_OFFSET.__get__, _set_offset)
        if cls.detach is Tensor.detach:
            cls.detach = _through_class(Tensor.detach)


for _each in (__torch_function__, __init_subclass__):
    setattr(Tensor, _each.__name__, classmethod(_each))
