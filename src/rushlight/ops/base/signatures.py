"""The public functions that only call a pointwise primitive, with their methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, Protocol

from rushlight.core.tensor import Tensor
from rushlight.ops.base.arguments import Number
from rushlight.ops.base.definition import function, in_place, only_calls, operator
from rushlight.ops.base.pointwise import Pointwise


class Unary(Protocol):
    __name__: str

    def __call__(self, input: Tensor, *, out: Tensor | None = None) -> Tensor: ...


class Binary(Protocol):
    __name__: str

    def __call__(self, input: Tensor | Number, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor: ...


def named(definition: Any, primitive: Pointwise, summary: str, module: str = "rushlight") -> Any:
    """Give a generated definition the name, docstring and public module that help and pickle look for."""
    definition.__name__ = definition.__qualname__ = primitive.name
    definition.__doc__, definition.__module__ = summary, module
    return definition


def _of_one(primitive: Pointwise) -> Callable[..., Tensor]:
    def definition(input: Tensor, *, out: Tensor | None = None) -> Tensor:
        return primitive(input, out=out)

    return only_calls(primitive, 1)(definition)


def unary(primitive: Pointwise, summary: str, writes: bool = True) -> Unary:
    """The function and method that just call a primitive of one operand, and the in-place method if it `writes`."""
    public = operator(named(_of_one(primitive), primitive, summary))
    if writes:
        in_place(public)
    return public


def unary_function(primitive: Pointwise, summary: str) -> Unary:
    """`unary` with no methods, for `rushlight.special`."""
    return function(named(_of_one(primitive), primitive, summary, "rushlight.special"))


def binary(
    primitive: Pointwise, summary: str, writes: bool = True, numbers: Literal["neither", "other", "either"] = "neither"
) -> Binary:
    """`unary` for two operands. `numbers` says which of them may be a Python number."""

    def of_tensors(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        if not (isinstance(input, Tensor) and isinstance(other, Tensor)):
            raise TypeError("expected two tensors")
        return primitive(input, other, out=out)

    def of_a_tensor(input: Tensor, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
        if not isinstance(input, Tensor):
            raise TypeError("expected a tensor first")
        return primitive(input, other, out=out)

    def of_either(input: Tensor | Number, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
        return primitive(input, other, out=out)

    definition = {"neither": of_tensors, "other": of_a_tensor, "either": of_either}[numbers]
    public = operator(only_calls(primitive, 2)(named(definition, primitive, summary)))
    if writes:
        in_place(public)
    return public
