"""What becomes of Python's branches on dynamic sizes: a refusal, or a check in the graph."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

import rushlight
from rushlight import int64
from rushlight.graph.calls import Guard
from rushlight.jit.tracing import TracerWarning
from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.errors import FrozenSizeError
from rushlight.onnx.exporting.graphs import Condition, Wire, as_wire, constant, emit


def _sets_one_apart(test: sizes.Expression, outcome: Any) -> bool:
    """Whether it says that a size which the model has worked out, such as a count of frames, is more than 1."""
    if test.atom is None or test.atom.function not in sizes.COMPARISONS:
        return False
    size, limit = test.atom.operands
    is_size = sizes.kind_of(size) is int and sizes.bounds(size) in ((0, math.inf), (1, math.inf))
    return is_size and limit == 1 and test.atom.function(2, 1) == outcome


def review(conditions: Sequence[Condition], flexible: Collection[sizes.Atom], raises: Callable[[Guard], bool]) -> None:
    """Refuse a graph that lacks a path of the model's, or warn where that is allowed.

    It is allowed for `flexible` sizes, and for a special case of size 1. A branch whose other side `raises` is only
    the model's own check.
    """
    for condition in conditions:
        test, outcome, _, guard = condition
        is_known = sizes.follows_inputs(test)
        if is_known and sizes.counterexample(test, outcome, 1) is None or (guard and raises(guard)):
            continue
        other: dict[sizes.Atom, int] | None = {}
        if is_known:
            other = None if _sets_one_apart(test, outcome) else sizes.counterexample(test, outcome, 2)
        if guard and other is not None and not sizes.measured_in(test) <= {*flexible}:
            where = (
                " and ".join(f"{atom.text} is {size}" for atom, size in other.items()) or "a tensor's contents differ"
            )
            raise FrozenSizeError(
                f"cannot export the code at {condition.place}: it branches on {test}, and takes another path where "
                f"{where}. Rule that out with Dim(name, min=, max=), or let the graph fail there with Dim.DYNAMIC"
            )
        message = f"export(): the model holds only for {condition}, and will fail for other sizes"
        warnings.warn(message, TracerWarning, stacklevel=3)


def checking(outputs: list[Wire], conditions: Sequence[Condition]) -> list[Wire]:
    """The same outputs, by way of nodes that fail, with the condition for their name, where it does not hold."""
    if not conditions:
        return outputs
    factor = one = constant([1], int64)
    for condition in conditions:
        holds = as_wire(condition.test, rushlight.bool).reshape(1)
        check: Any = one.take(0, (~holds if condition.outcome else holds).to(int64))
        check.node.label = f"the model was exported for {condition}"
        factor = check if factor is one else factor * check
    shapes = [emit("Shape", each, dtype=int64, shape=[each.ndim]) * factor for each in outputs]
    return [each.apply("Reshape", shape, allowzero=1) for each, shape in zip(outputs, shapes)]
