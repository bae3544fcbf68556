"""Finding an operator's rule.

A rule takes the operator's arguments as its signature orders them, defaults included, less `out` and `inplace`.
Tensors come as wires and dynamic numbers as expressions. It also serves the in-place forms, and its result is cast to
the operator's dtype.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import rushlight
from rushlight.graph.tracer import writes
from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.graphs import Wire, measure
from rushlight.ops.base.definition import members

Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[str, Callable[..., Any]] = {}
_NAMESPACES = {"nn": "F.", **{name: f"{name}." for name in ("fft", "geometric", "linalg", "npx", "signal", "vision")}}
_RANDOM_MODULES = ("random", "samplers", "dropout", "gumbel")
_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
_signature = functools.cache(inspect.signature)


def rule(*keys: str) -> Callable[[Rule], Rule]:
    """Make a function the rule of these operators, or of the one that it is named after.

    "F." stands for `nn.functional`, and "Tensor." for a method whose arguments are not the function's.
    """

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(keys or [function.__name__], function))
        return function

    return register


class Use(NamedTuple):
    key: str
    rule: Callable[..., Any] | None
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    target: Any  # what it writes to, or None
    is_out: bool
    is_random: bool


def use_of(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Use:
    name, module = function.__name__, function.__module__
    signature = _signature(
        members[name].definition if name in members and members[name].kind == "in_place" else function
    )
    in_place, out = writes(function, {}), kwargs.get("out")
    spelled = {key if key in signature.parameters else _SPELLINGS.get(key, key): each for key, each in kwargs.items()}
    spelled.pop("out", None)
    bound = signature.bind(*args, **spelled)
    bound.apply_defaults()
    in_place = bound.arguments.pop("inplace", False) or in_place
    bound.arguments.pop("out", None)
    key = _NAMESPACES.get(f"{module}.".split(".")[1], "") + (name if name.startswith("__") else name.removesuffix("_"))
    if f"Tensor.{name}" in RULES and function is getattr(rushlight.Tensor, name):
        key = f"Tensor.{name}"
    target = out if out is not None else bound.args[0] if in_place else None
    is_random = any(each in module for each in _RANDOM_MODULES) or "rrelu" in name or "fractional" in name
    return Use(key, RULES.get(key), bound.args, bound.kwargs, target, out is not None, is_random)


def number(given: Any) -> Any:
    """A size or position, which code may also give as a tensor of one element."""
    if not isinstance(given, Wire):
        return given
    return given.tensor.item() if given.tensor is not None else measure(given, None)


def listed(*given: Any) -> list[Any]:
    """Sizes or dimensions, given one by one or as one sequence. Nones are left out."""
    present = [each for each in given if each is not None]
    items = present[0] if len(present) == 1 and isinstance(present[0], (tuple, list, range)) else present
    return list(map(number, items))


def for_each(setting: Any, count: int) -> list[Any]:
    """A setting such as a stride for each dimension, where one number stands for all."""
    given = listed(setting)
    return given * count if len(given) == 1 else given


def axes_of(input: Wire, dim: Any) -> Sequence[int]:
    return [input.axis(each) for each in listed(dim)] or range(input.ndim)


def promoted(first: Any, second: Any) -> Any:
    """The dtype in which two operands meet."""

    def stand_in(operand: Any) -> Any:
        if isinstance(operand, Wire):
            return rushlight.empty([1] * operand.ndim, dtype=operand.dtype, device="meta")
        return sizes.kind_of(operand)(1)

    return rushlight.result_type(stand_in(first), stand_in(second))
