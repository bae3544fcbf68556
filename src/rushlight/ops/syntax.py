"""Python's operator syntax for tensors."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from rushlight.core.primitive import Primitive
from rushlight.core.shortcuts import binary_shortcut
from rushlight.core.tensor import Tensor
from rushlight.ops.base.definition import attach
from rushlight.ops.exchange import tensor


def _is_operand(value: Any) -> bool:
    return isinstance(value, (Tensor, int, float, numbers.Number)) or type(value).__name__ == "bool"


def _accepting(apply: Callable[..., Tensor], reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(input: Tensor, other: Any) -> Tensor:
        if not isinstance(other, Tensor) and not _is_operand(other):
            if type(other).__name__ != "ndarray":
                return NotImplemented
            other = tensor(other, device=input.device)
        return apply(other, input) if reflected else apply(input, other)

    return method


def attach_binary(
    name: str,
    function: Callable[..., Tensor],
    primitive: Primitive | None = None,
    in_place: Callable[..., Tensor] | None = None,
    reflects: bool = True,
) -> None:
    """Give tensors `__name__`, `__rname__` and `__iname__`.

    Pass the `primitive` if the function of two operands does nothing but call it: that opens the short path.
    """
    general = _accepting(function)
    attach(f"__{name}__", general if primitive is None else binary_shortcut(primitive, general), general)
    if reflects:
        attach(f"__r{name}__", _accepting(function, reflected=True))
    if in_place is not None:
        attach(f"__i{name}__", _accepting(in_place))


def attach_unary(name: str, function: Callable[..., Tensor]) -> None:
    def method(input: Tensor) -> Tensor:
        return function(input)

    attach(f"__{name}__", method)
