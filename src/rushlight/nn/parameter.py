"""Tensors that a module registers when they are assigned to it."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, NoReturn, Self

from rushlight.core.tensor import Tensor, allocate
from rushlight.ops.creation import empty
from rushlight.ops.formats import strided
from rushlight.runtime.devices import DeviceLike
from rushlight.runtime.dtypes import dtype as DType

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


class _ParameterType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        marked = cls is Parameter and isinstance(instance, Tensor) and getattr(instance, "_is_param", False)
        return marked or super().__instancecheck__(instance)


class Parameter(Tensor, metaclass=_ParameterType):
    """A tensor that a module learns. It shares memory with `data`, and requires gradients by default."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"Parameter(): data must be a Tensor, not {type(data).__name__}")
        if data is not None and data.layout is not strided:  # it keeps its own class, and is marked instead
            marked: Any = data.detach().requires_grad_(requires_grad)
            marked._is_param = True
            return marked
        return Tensor._make_subclass(cls, empty(0) if data is None else data, requires_grad)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """`__new__` has done the work."""

    def __repr__(self) -> str:  # type: ignore[override]
        plain = self.detach().requires_grad_(self.requires_grad)
        return f"Parameter containing:\n{plain!r}"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        copied = memo[id(self)] = Tensor._make_subclass(type(self), self.detach().clone(), self.requires_grad)
        vars(copied).update(copy.deepcopy(vars(self), memo))
        return copied

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _rebuild_parameter, (type(self), self.detach(), self.requires_grad, vars(self))


def _rebuild_parameter(cls: type[Parameter], data: Tensor, requires_grad: bool, state: dict[str, Any]) -> Parameter:
    parameter = Tensor._make_subclass(cls, data, requires_grad)
    vars(parameter).update(state)
    return parameter


class _BufferType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        marked = cls is Buffer and isinstance(instance, Tensor) and getattr(instance, "_is_buffer", False)
        return marked or super().__instancecheck__(instance)


class Buffer(Tensor, metaclass=_BufferType):
    """Marks a tensor as state that is not learnt. It is in the module's state dict if it is `persistent`."""

    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"Buffer(): data must be a Tensor, not {type(data).__name__}")
        buffer = empty(0) if data is None else data.detach().requires_grad_(data.requires_grad)
        vars(buffer).update(persistent=persistent, _is_buffer=True)
        return buffer

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        """`__new__` has done the work."""


class UninitializedTensorMixin(Tensor):
    """A tensor with a dtype and a device but no shape yet. `materialize` turns it into `cls_to_become`."""

    cls_to_become: type[Tensor]

    def _refuse(self, *ignored: Any) -> NoReturn:
        raise ValueError(
            f"Attempted to use an uninitialized parameter or buffer ({type(self).__name__}): "
            "run a forward pass or load a state dict first"
        )

    # Every operator reads the storage, so this one guard covers them all.
    _storage = property(_refuse, vars(Tensor)["_storage"].__set__)
    numel = _refuse

    @property
    def shape(self) -> NoReturn:
        raise RuntimeError("Can't access the shape of an uninitialized parameter or buffer: run a forward pass first")

    @property
    def data(self) -> Tensor:
        return allocate(self._layout)

    @data.setter
    def data(self, source: Tensor) -> None:
        vars(Tensor)["data"].__set__(self, source)

    def materialize(self, shape: Sequence[int], device: DeviceLike = None, dtype: DType | None = None) -> None:
        """Give this very object memory of the given shape, with its elements not set."""
        self.data = empty(shape, device=self.device if device is None else device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]

    def share_memory_(self) -> NoReturn:
        raise RuntimeError("Can't share the memory of an uninitialized parameter or buffer: run a forward pass first")

    def __repr__(self) -> str:  # type: ignore[override]
        return f"<{type(self).__name__}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy.copy(self)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _rebuild_parameter, (type(self), self.data, self.requires_grad, vars(self))


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter whose shape a lazy layer learns from its first input."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: DeviceLike = None, dtype: DType | None = None) -> Self:
        return Tensor._make_subclass(cls, empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(UninitializedTensorMixin):
    """A buffer whose shape a lazy layer learns from its first input."""

    cls_to_become = Tensor

    def __new__(
        cls, requires_grad: bool = False, device: DeviceLike = None, dtype: DType | None = None, persistent: bool = True
    ) -> Self:
        buffer = Tensor._make_subclass(cls, empty(0, device=device, dtype=dtype), requires_grad)
        vars(buffer).update(persistent=persistent, _is_buffer=True)
        return buffer

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """`__new__` has done the work."""


def is_lazy(param: Any) -> bool:
    """Whether this parameter or buffer has yet to be given a shape."""
    return isinstance(param, UninitializedTensorMixin)
