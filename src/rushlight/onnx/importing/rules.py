"""The table of operators.

A rule takes a node's inputs by position and its attributes by name, so an input that older opsets give as an attribute
needs no second rule. It may also ask for `opset`, and for `outputs`, their number. Each input arrives as its
annotation says: as one of the kinds below, or else as a tensor.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

from rushlight.onnx.importing.values import Known, as_tensor

Numbers: TypeAlias = Any  # a flat Python list
Number: TypeAlias = Any  # a Python number
Operand: TypeAlias = Any  # a Python number if it is a known scalar, and otherwise a tensor
Unread: TypeAlias = Any  # a tensor or a `Known`, as it is
Subgraph: TypeAlias = Any  # a function from inputs to a list of outputs
Function = TypeVar("Function", bound=Callable[..., Any])


def _numbers(value: Any) -> Any:
    return None if value is None else (value.array if type(value) is Known else value).reshape(-1).tolist()


def _number(value: Any) -> Any:
    return None if value is None else value.array.item() if type(value) is Known else value.item()


def _operand(value: Any) -> Any:
    return value.array.item() if type(value) is Known and not value.array.ndim else as_tensor(value)


_READERS = {"Numbers": _numbers, "Number": _number, "Operand": _operand, "Unread": lambda value: value}


class Rule(NamedTuple):
    compute: Callable[..., Any]
    readers: list[Callable[[Any], Any]]  # the last one serves any further inputs
    names: frozenset[str]


RULES: dict[str, Rule] = {}


def rule(*operators: str) -> Callable[[Function], Function]:
    def register(compute: Function) -> Function:
        parameters = inspect.signature(compute).parameters
        positional = [each for each in parameters.values() if each.kind != each.KEYWORD_ONLY]
        readers = [_READERS.get(each.annotation, as_tensor) for each in positional]
        RULES.update(dict.fromkeys(operators, Rule(compute, readers or [as_tensor], frozenset(parameters))))
        return compute

    return register


def chosen(options: dict[str, Any], name: str, attribute: str) -> Any:
    if name not in options:
        raise ValueError(f"{attribute} must be one of {', '.join(options)}, not {name!r}")
    return options[name]
