"""Short paths for calls whose plan exists. Small tensors spend their time on Python, so each is one function.

Each wraps a `general` function, which for positional operands must do nothing but call the primitive, and leaves to
it whatever is unusual.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.core.modes import intercepted, thread
from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor, allocate

General = Callable[..., Any]


def unary_shortcut(primitive: Primitive, general: General) -> General:
    known = primitive.plans

    def call(*operands: Any) -> Any:
        source = operands[0] if len(operands) == 1 else None
        if not isinstance(source, Tensor) or intercepted or (plan := known.get((source._layout,))) is None:
            return general(*operands)
        result = allocate(plan.output)
        if plan.run(result._storage.address, source._storage.address + source._offset):
            return general(source)
        if (source._node or (source._base is not None and source._base._node)) and thread.records_gradients:
            primitive.record(plan, operands, {}, (result,))
        return result

    return call


def binary_shortcut(primitive: Primitive, general: General) -> General:
    """For exactly two operands, the first of them a tensor, as Python's operators have."""
    known = primitive.plans

    def call(left: Tensor, right: Any) -> Any:
        if intercepted:
            return general(left, right)
        may_have_history: Any
        if isinstance(right, Tensor):
            plan = known.get((left._layout, right._layout))
            if plan is None:  # as for any sparse operand, which has no address
                return general(left, right)
            argument = right._storage.address + right._offset
            may_have_history = right._node or (right._base is not None and right._base._node)
        else:
            plan, argument, may_have_history = known.get((left._layout, right.__class__)), right, False
        if plan is None:
            return general(left, right)
        result = allocate(plan.output)
        if plan.run(result._storage.address, left._storage.address + left._offset, argument):
            return general(left, right)
        if (
            may_have_history or left._node or (left._base is not None and left._base._node)
        ) and thread.records_gradients:
            primitive.record(plan, (left, right), {}, (result,))
        return result

    return call


def in_place_shortcut(primitive: Primitive, general: General) -> General:
    """For `target.name_(other)` with nothing to record and no memory in common."""
    known = primitive.plans

    def call(target: Tensor, other: Any) -> Any:
        layout, storage = target._layout, target._storage
        may_have_history = target._node or (target._base is not None and target._base._node)
        if isinstance(other, Tensor):
            if other._storage is storage or storage.exposed or intercepted:
                return general(target, other)
            described, argument = other._layout, other._storage.address + other._offset
            may_have_history = may_have_history or other._node or (other._base is not None and other._base._node)
        else:
            described, argument = other.__class__, other
        plan = known.get((layout, described, "into", layout))
        if plan is None or intercepted or storage.readonly or (may_have_history and thread.records_gradients):
            return general(target, other)
        address = storage.address + target._offset
        plan.run(address, address, argument)  # a primitive that can fail has no plan for writing in place
        storage.writes += 1
        target._counter.version += 1
        return target

    return call


def for_pairs(shortcut: General, general: General) -> General:
    """A two-operand shortcut for callers that may pass anything."""
    return lambda *args: (shortcut if len(args) == 2 and isinstance(args[0], Tensor) else general)(*args)
