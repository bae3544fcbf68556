"""Message passing, under `geometric` and `sparse`. No tensor with a row per edge is made unless it is the result.

A message is an expression (see `kernels.messages`) of operands that each have a role, which says whether the edge's
source, its target or its own number picks the row. Operands have one rank, and their other dimensions broadcast.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.messages import ZERO_DIVISOR, Expression, Role, pulled_back, renumbered
from rushlight.ops.edges import Edges, check_lists, index_failure
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, Shape, broadcast_shapes

Operand: TypeAlias = tuple[Tensor, Role]

_LISTS = 4  # operands that come before the values: sources, targets, offsets and entries
_OPPOSITE: dict[Role, Role] = {"source": "target", "target": "source", "edge": "edge"}


class Message(Primitive):
    """What folding and mapping share. `rows` counts the sources and targets, and `features` is a message's shape."""

    fold: str | None = None

    def __init__(self, name: str, expression: Expression, roles: tuple[Role, ...]) -> None:
        super().__init__(name)
        self.expression, self.roles = expression, roles

    def check(self, operands: Sequence[Any], rows: tuple[int, int], features: Shape) -> None:
        check_lists(*operands[:2])
        counts = {"source": rows[0], "target": rows[1], "edge": operands[1].numel}
        for value, role in zip(operands[_LISTS:], self.roles, strict=True):
            if value.shape[0] != counts[role]:
                raise ValueError(f"expected a row for each of the {counts[role]} {role}s, but got {value.shape[0]}")
            if value.ndim != 1 + len(features) or broadcast_shapes(value.shape[1:], features) != features:
                raise RuntimeError(f"shape {list(value.shape)} does not fit messages of shape {list(features)}")

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        if status == ZERO_DIVISOR:
            return RuntimeError("ZeroDivisionError: an integer message has a divisor of zero")
        return index_failure(status, operands[0], operands[1], *attributes["rows"])

    @functools.cache  # noqa: B019, as these primitives are never freed
    def derivative(self, operand: int, is_complex: bool) -> Expression:
        """After the values, it numbers the result's gradient, and then the result or else each target's degree."""
        grad, extra = len(self.roles), len(self.roles) + 1
        found = pulled_back(self.expression, operand, ("div", grad, extra) if self.fold == "mean" else grad, is_complex)
        return (
            ("if_equal", self.expression, extra, found) if self.fold in ("max", "min") and found is not None else found
        )

    def saves(self, needs: Sequence[bool]) -> list[int]:
        derivatives = [self.derivative(number, False) for number, needed in enumerate(needs[_LISTS:]) if needed]
        read = {number for each in derivatives if each is not None for number in renumbered(each)[1]}
        values = [_LISTS + number for number in range(len(self.roles)) if number in read]
        return [*range(_LISTS), *values, *([-1] if self.fold in ("max", "min") else [])]

    def gradient(self, call: Call, grad: Tensor, *, rows: tuple[int, int], features: Shape, **_: Any) -> Gradients:
        (sources, targets, offsets, entries), values = call.operands[:_LISTS], call.operands[_LISTS:]
        edges, grouping = Edges(sources, targets, *rows), None if offsets is None else (offsets, entries)
        extra = offsets.diff().view(-1, *[1] * len(features)) if self.fold == "mean" else call.results[0]
        operands = [*zip(values, self.roles), (grad, "target" if self.fold else "edge"), (extra, "target")]
        gradients: list[Tensor | None] = [None] * _LISTS
        for number, (role, layout) in enumerate(zip(self.roles, call.layouts[_LISTS:])):
            expression = self.derivative(number, grad.is_complex()) if call.needs[_LISTS + number] else None
            if expression is None:
                gradients.append(None)
            elif role == "edge":
                shape = layout.shape[1:]
                gradients.append(map_messages(edges, expression, operands, layout.dtype, features, shape, grouping))
            elif role == "target":
                gradients.append(fold_messages(edges, expression, operands, "sum", layout.dtype, features, grouping))
            else:
                opposite = [(value, _OPPOSITE[role]) for value, role in operands]
                gradients.append(fold_messages(edges.reversed(), expression, opposite, "sum", layout.dtype, features))
        return gradients


class Fold(Message):
    """The "sum", "mean", "max" or "min" of the messages to each target, or zero if there are none.

    An extreme passes its whole gradient to every message that equals it.
    """

    def __init__(self, expression: Expression, roles: tuple[Role, ...], fold: str) -> None:
        super().__init__(f"message_{fold}", expression, roles)
        self.fold = fold

    def infer(self, *operands: Any, rows: tuple[int, int], features: Shape, dtype: dtypes.dtype) -> Layout:
        self.check(operands, rows, features)
        if dtype.is_complex and self.fold in ("max", "min"):
            raise RuntimeError(f"complex numbers have no order, but got {dtype}")
        return operands[_LISTS].new((rows[1], *features), dtype)

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Any, **_: Any) -> Run:
        lists, values = operands[:_LISTS], operands[_LISTS:]
        return kernels.messages.plan_fold(outputs[0], lists, values, self.expression, self.roles, self.fold)


class Map(Message):
    """Each edge's message, summed over the dimensions where `shape` has length one."""

    def __init__(self, expression: Expression, roles: tuple[Role, ...]) -> None:
        super().__init__("message", expression, roles)

    def infer(
        self, *operands: Any, rows: tuple[int, int], features: Shape, shape: Shape, dtype: dtypes.dtype
    ) -> Layout:
        self.check(operands, rows, features)
        return operands[_LISTS].new((operands[1].numel, *shape), dtype)

    def lower(self, kernels: Kernels, outputs: Any, *operands: Any, rows: Any, features: Shape, **_: Any) -> Run:
        lists, values = operands[:_LISTS], operands[_LISTS:]
        return kernels.messages.plan_map(outputs[0], lists, values, self.expression, self.roles, features, *rows)


@functools.cache
def _primitive(expression: Expression, roles: tuple[Role, ...], fold: str | None) -> tuple[Message, list[int]]:
    """The primitive for an expression, and the operands that it reads."""
    expression, read = renumbered(expression)
    return _distinct(expression, tuple(roles[number] for number in read), fold), read


@functools.cache
def _distinct(expression: Expression, roles: tuple[Role, ...], fold: str | None) -> Message:
    return Map(expression, roles) if fold is None else Fold(expression, roles, fold)


def _features(operands: Sequence[Operand]) -> Shape:
    shapes = {value._layout.shape[1:] for value, _ in operands}
    return shapes.pop() if len(shapes) == 1 else broadcast_shapes(*[value.shape[1:] for value, _ in operands])


def fold_messages(
    edges: Edges, expression: Expression, operands: Sequence[Operand], fold: str = "sum",
    dtype: dtypes.dtype | None = None, features: Shape | None = None, grouping: tuple[Tensor, Any] | None = None,
) -> Tensor:  # fmt: skip
    """`Fold`. The dtype defaults to the first operand's, and `grouping` to `edges.grouped()`."""
    primitive, read = _primitive(expression, tuple([role for _, role in operands]), fold)
    return primitive(
        edges.sources, edges.targets, *(grouping or edges.grouped()), *[operands[number][0] for number in read],
        rows=(edges.source_rows, edges.target_rows), features=_features(operands) if features is None else features,
        dtype=dtype or operands[0][0]._layout.dtype,
    )  # fmt: skip


def map_messages(
    edges: Edges, expression: Expression, operands: Sequence[Operand], dtype: dtypes.dtype | None = None,
    features: Shape | None = None, shape: Shape | None = None, grouping: tuple[Tensor, Any] | None = None,
) -> Tensor:  # fmt: skip
    """`Map`. A `grouping` that is at hand is used where it helps, and spares a GPU the wait for a check."""
    primitive, read = _primitive(expression, tuple([role for _, role in operands]), None)
    features = _features(operands) if features is None else features
    shape = features if shape is None else shape
    return primitive(
        edges.sources, edges.targets, *(grouping or (None, None)), *[operands[number][0] for number in read],
        rows=(edges.source_rows, edges.target_rows), features=features, shape=shape,
        dtype=dtype or operands[0][0]._layout.dtype,
    )  # fmt: skip


def with_rank(value: Tensor, ndim: int) -> Tensor:
    """A view with dimensions of length one added after the first."""
    missing = ndim - value._layout.ndim
    return value[(slice(None), *[None] * missing)] if missing else value


def gather_and_sum(x: Tensor, sources: Tensor, targets: Tensor, weight: Tensor | None, rows: int) -> Tensor:
    """`zeros(rows, ...).index_add_(0, targets, x.index_select(0, sources) * weight)`, without the rows in between.

    `weight` has a row for each edge. If its rank is lower than that of `x`, it gains dimensions after its first.
    """
    edges = Edges(sources, targets, len(x), rows)
    if weight is None:
        return fold_messages(edges, 0, [(x, "source")])
    dtype, ndim = dtypes.promote_types(x.dtype, weight.dtype), max(x.ndim, weight.ndim)
    x, weight = with_rank(x.to(dtype), ndim), with_rank(weight.to(dtype), ndim)
    return fold_messages(edges, ("mul", 0, 1), [(x, "source"), (weight, "edge")])


class Softmax(Map):
    """`exp(score - peak) / total`, where the last two are constants that the gradient accounts for."""

    def saves(self, needs: Sequence[bool]) -> list[int]:
        return [1, -1]

    def gradient(self, call: Call, grad: Tensor, *, rows: tuple[int, int], **_: Any) -> Gradients:
        edges = Edges(None, call.operands[1], *rows)
        operands: list[Operand] = [(call.results[0], "edge"), (grad, "edge")]
        grouping = edges.grouped()
        means = fold_messages(edges, ("mul", 0, 1), operands, dtype=_computed(grad.dtype), grouping=grouping)
        operands.append((means, "target"))
        return *[None] * _LISTS, map_messages(edges, ("mul", 0, ("sub", 1, 2)), operands, grouping=grouping)


_SHIFTED = ("exp", ("sub", 0, 1))
_softmax = Softmax(("div", _SHIFTED, 2), ("edge", "target", "target"))


def _computed(dtype: dtypes.dtype) -> dtypes.dtype:
    return dtypes.BY_NAME[dtype.element.computed.name]


def grouped_softmax(scores: Tensor, targets: Tensor, rows: int, logarithm: bool = False) -> Tensor:
    """The softmax over the rows of `scores` that share a target, for each feature."""
    if not scores.is_floating_point():
        raise TypeError(f"a softmax needs floating-point scores, but got {scores.dtype}")
    edges, plain = Edges(None, targets, 0, rows), scores.detach()
    grouping = edges.grouped()
    peaks = fold_messages(edges, 0, [(plain, "edge")], "max", grouping=grouping)
    operands: list[Operand] = [(scores if logarithm else plain, "edge"), (peaks, "target")]
    totals = fold_messages(edges, _SHIFTED, operands, dtype=_computed(scores.dtype), grouping=grouping)
    if logarithm:  # a total is at least one, unless its row is empty
        operands.append((totals.clamp(min=1).log(), "target"))
        return map_messages(edges, ("sub", ("sub", 0, 1), 2), operands, grouping=grouping)
    features = scores._layout.shape[1:]
    return _softmax(
        None, targets, *grouping, scores, peaks, totals, rows=(0, rows), features=features, shape=features,
        dtype=scores.dtype,
    )  # fmt: skip
