"""What Python code holds while it is traced: tensors, and sizes whose arithmetic is recorded.

Each behaves as its example does. Where Python needs a plain number of a size, as `range` and `if` do, the size is
frozen: the trace notes that it holds only for that number.
"""

from __future__ import annotations

import math
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from rushlight.core.tensor import Tensor
from rushlight.graph.calls import Value
from rushlight.ops.constructors import OLD_NAMES
from rushlight.runtime.layouts import Size


class _Current(threading.local):
    tracer: Any = None  # None too while an operator runs, whose inside is not traced


current = _Current()


class NeedsExample(RuntimeError):
    """A trace that has no example inputs came to something that only examples can tell."""


def _needs_example(*ignored: Any) -> NoReturn:
    raise NeedsExample("it looks at the shape, dtype or contents of a tensor")


class Symbol:
    """A number that each run computes anew. It is no subclass of `int`, or `range` would read it unnoticed."""

    __slots__ = ("tracer", "value")

    def __init__(self, tracer: Any, value: Value) -> None:
        self.tracer, self.value = tracer, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` goes by."""
        return self.value.kind

    def frozen(self, use: str) -> Any:
        if self.value.example is None:
            _needs_example()
        if current.tracer is self.tracer:
            self.tracer.freeze(self.value, use)
        return self.value.example

    def __bool__(self) -> bool:
        return bool(self.frozen("branch")) if self.value.kind is bool else bool(self != 0)

    def __index__(self) -> int:
        return operator.index(self.frozen("count"))

    def __int__(self) -> int:
        return int(self.frozen("number"))

    def __float__(self) -> float:
        return float(self.frozen("number"))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.frozen("number"), digits)

    def __hash__(self) -> int:
        return hash(self.frozen("number"))

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __reduce__(self) -> Any:
        return self.value.kind, (self.frozen("number"),)

    def sqrt(self) -> Any:
        """NumPy's functions call the method of their name on an object that they do not know."""
        return operator.pow(self, 0.5)

    def __repr__(self) -> str:
        return repr(self.value.example)

    def __format__(self, specification: str) -> str:
        return format(self.value.example, specification)


def _arithmetic(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Symbol, *others: Any) -> Any:
        if not all(isinstance(each, (int, float)) for each in others):
            return NotImplemented
        operands = (*others, self) if reflected else (self, *others)
        if current.tracer is self.tracer:
            return self.tracer.compute(function, operands)
        return function(*[each.frozen("number") if type(each) is Symbol else each for each in operands])

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or"):
    setattr(Symbol, f"__{_name}__", _arithmetic(getattr(operator, f"__{_name}__")))
    setattr(Symbol, f"__r{_name}__", _arithmetic(getattr(operator, f"__{_name}__"), reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs"):
    setattr(Symbol, f"__{_name}__", _arithmetic(getattr(operator, _name)))
for _name in ("floor", "ceil"):
    setattr(Symbol, f"__{_name}__", _arithmetic(getattr(math, _name)))
for _name in ("exp", "log", "log2", "log10"):
    setattr(Symbol, _name, lambda self, function=getattr(math, _name): function(self))


class SymbolicSize(Size):
    """A shape that may hold symbols."""

    __slots__ = ()

    def __new__(cls, sizes: Any = ()) -> SymbolicSize:
        return tuple.__new__(cls, sizes)

    def __getitem__(self, where: Any) -> Any:
        found = tuple.__getitem__(self, where)
        return SymbolicSize(found) if isinstance(where, slice) else found

    def __add__(self, other: Any) -> Any:
        return SymbolicSize((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return SymbolicSize((*other, *self)) if isinstance(other, tuple) else NotImplemented


class TracedTensor(Tensor):
    """The class of a tensor that a trace in progress has computed. Its sizes are symbols."""

    __slots__ = ()

    @property
    def shape(self) -> Size:
        if current.tracer is None:
            return self._layout.size
        count = self._layout.ndim
        self.dim().frozen("number")
        return SymbolicSize([self.size(dim) for dim in range(count)])

    def size(self, dim: int | None = None) -> Any:
        if dim is None:
            return self.shape
        return current.tracer.compute(Tensor.size, (self, dim)) if current.tracer else Tensor.size(self, dim)

    def dim(self) -> Any:
        return current.tracer.compute(Tensor.dim, (self,)) if current.tracer else self._layout.ndim

    def numel(self) -> Any:
        return current.tracer.compute(Tensor.numel, (self,)) if current.tracer else self._layout.numel

    def detach(self) -> Tensor:
        return current.tracer.call(Tensor.detach, (self,), {}) if current.tracer else Tensor.detach(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.detach().clone()

    def stride(self, dim: int | None = None) -> Any:
        """It follows from the sizes, so it freezes them, unless it is 0 or 1."""
        found = Tensor.stride(self) if dim is None else Tensor.stride(self, dim)
        if found not in (0, 1):
            list(map(int, self.shape))
        return found

    ndim, ndimension, nelement = property(dim), dim, numel
    data = property(detach, vars(Tensor)["data"].__set__)

    def __len__(self) -> int:
        return operator.index(self.size(0)) if self._layout.ndim else Tensor.__len__(self)

    def __iter__(self) -> Iterator[Tensor]:
        len(self)
        return Tensor.__iter__(self)

    def __repr__(self) -> str:  # type: ignore[override]
        tracer, current.tracer = current.tracer, None
        try:
            return repr(self.as_subclass(Tensor))
        finally:
            current.tracer = tracer


def _cast(dtype: Any) -> Callable[..., Tensor]:
    """It is recorded even if the example already has that dtype."""
    return lambda self, **options: self.to(dtype, **options)


for _dtype, _name in OLD_NAMES.items():
    if hasattr(Tensor, _name.lower()):
        setattr(TracedTensor, _name.lower(), _cast(_dtype))


class _UnknownShape:
    """It can give one size, but not their number."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __getitem__(self, dim: Any) -> Any:
        return self.tensor.size(dim) if isinstance(dim, int) else _needs_example()

    __len__ = __iter__ = __eq__ = __add__ = __radd__ = __getattr__ = _needs_example


class BlankTensor(TracedTensor):
    """A traced tensor with no example behind it."""

    __slots__ = ()
    _layout = _storage = _offset = _node = _base = property(_needs_example)

    @property
    def shape(self) -> Any:
        return _UnknownShape(self)

    def __repr__(self) -> str:  # type: ignore[override]
        return "tensor(...)"
