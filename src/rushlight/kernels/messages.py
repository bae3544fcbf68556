"""What an edge computes from the rows of its two ends and from its own row, as a small tree.

An expression is an operand's number, or a tuple of an operation's name and its arguments. The derivative of one is
another, so the kernels that evaluate messages also compute their gradients, of any order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import add, mul, neg, sub
from typing import Any, Literal, TypeAlias

from rushlight.codegen import (
    Pointer,
    Type,
    Value,
    Variable,
    at_least,
    constant,
    formats,
    int64,
    maths,
    maximum,
    minimum,
    repeat_while,
    report,
    select,
    truncating_divide,
    uint64,
)
from rushlight.runtime.layouts import Layout

Expression: TypeAlias = Any
Role: TypeAlias = Literal["source", "target", "edge"]  # what picks an operand's row

# The statuses that kernels on edges report.
ZERO_DIVISOR, UNSORTED, BAD_TARGET, BAD_SOURCE = 1, 2, 3, 4

_WIDE = 32


def _divide(dividend: Value, divisor: Value) -> Value:
    if not divisor.type.is_integer:
        return dividend / divisor
    report(divisor == 0, ZERO_DIVISOR)
    if divisor.type.kind != "signed":
        return truncating_divide(dividend, select(divisor == 0, 1, divisor))
    traps = (divisor == 0) | (divisor == -1)
    return select(traps, -dividend, truncating_divide(dividend, select(traps, 1, divisor)))


_OPERATIONS: dict[str, Any] = {
    "add": add, "sub": sub, "mul": mul, "div": _divide, "neg": neg, "exp": maths.exp,
    "conj": lambda value: value.conjugate(),
}  # fmt: skip


def evaluate(expression: Expression, values: Sequence[Value], stored: Sequence[Type]) -> Value:
    """The expression in the kernel language. `stored` has each operand's type in memory."""
    if isinstance(expression, int):
        return values[expression]
    arguments = [evaluate(each, values, stored) for each in expression[1:]]
    if expression[0] != "if_equal":
        return _OPERATIONS[expression[0]](*arguments)
    message, extreme, value = arguments
    if (format := stored[expression[2]]).is_narrow:  # the extreme was rounded when it was stored
        message = formats.decode(formats.encode(message, format), format)
    return select(message == extreme, value, 0)


def pulled_back(expression: Expression, operand: int, seed: Expression, is_complex: bool) -> Expression:
    """An operand's gradient, given the expression's own as `seed`. None stands for zero."""
    if isinstance(expression, int):
        return seed if expression == operand else None
    name, first, second = expression[0], expression[1], expression[-1]
    if name == "if_equal":  # outermost, so that an infinite slope of a message that lost counts for nothing
        inner = pulled_back(second, operand, seed, is_complex)
        return None if inner is None else (*expression[:-1], inner)

    def conjugate(factor: Expression) -> Expression:
        return ("conj", factor) if is_complex else factor

    seeds: dict[str, list[Expression]] = {
        "add": [seed, seed],
        "sub": [seed, ("neg", seed)],
        "mul": [("mul", seed, conjugate(second)), ("mul", seed, conjugate(first))],
        "div": [("div", seed, conjugate(second)), ("neg", ("mul", seed, conjugate(("div", expression, second))))],
        "neg": [("neg", seed)],
        "exp": [("mul", seed, conjugate(expression))],
        "conj": [("conj", seed)],
    }
    terms = [pulled_back(each, operand, own, is_complex) for each, own in zip(expression[1:], seeds[name])]
    terms = [term for term in terms if term is not None]
    return ("add", *terms) if len(terms) == 2 else terms[0] if terms else None


def renumbered(expression: Expression) -> tuple[Expression, list[int]]:
    """The expression with its operands numbered as they appear, and their old numbers. Equal forms share a kernel."""
    order: dict[int, int] = {}

    def visit(part: Expression) -> Expression:
        return order.setdefault(part, len(order)) if isinstance(part, int) else (part[0], *map(visit, part[1:]))

    return visit(expression), list(order)


def total_type(result: Type, fold: str) -> Type:
    return (uint64 if result == uint64 else int64) if fold == "mean" and result.is_integer else result.computed


def combined(total: Value, message: Value, fold: str) -> Value:
    message = message.to(total.type)
    return maximum(total, message) if fold == "max" else minimum(total, message) if fold == "min" else total + message


def finished(total: Value, degree: Value, fold: str) -> Value:
    if fold != "mean":
        return total if fold == "sum" else select(degree == 0, 0, total)
    count = at_least(degree, 1).to(total.type.component)
    return truncating_divide(total, count) if total.type.is_integer else total / count


def empty_total(type: Type, fold: str, lanes: int) -> Value:
    return constant({"max": type.lowest, "min": type.highest}.get(fold, 0), type, lanes)


def row_holding(position: Value, offsets: Pointer, rows: Value, row_weight: int) -> Value:
    """The last row that starts at or before a position, where each row adds `row_weight` to those after it."""
    low, high = Variable(0), Variable(rows)
    for _ in repeat_while(lambda: high.value - low.value > 1):
        middle = (low.value + high.value) >> 1
        reached = offsets[middle] + middle * row_weight <= position
        low.value, high.value = select(reached, middle, low.value), select(reached, high.value, middle)
    return low.value


def is_quicker_in_groups(result: Layout, roles: Sequence[Role], features: Sequence[int]) -> bool:
    """A sum over many features is, for a result with a row per edge, since a target's row then stays in cache."""
    return result.shape[1:] != tuple(features) and math.prod(features) >= _WIDE and "source" in roles


def in_readable_form(operand: Layout, features: Sequence[int]) -> Layout:
    """The operand, or a packed copy if its innermost features are neither neighbours nor all one."""
    strides = [stride for stride, size in zip(operand.strides_for(operand.shape)[1:], features) if size != 1]
    return operand.new(operand.shape) if strides and strides[-1] > 1 else operand
