"""Turning a gather of rows, arithmetic on them, and then a scatter or a sum over features into message passing.

`out.index_add_(0, targets, x[sources] * weight)` then makes no tensor with a row per edge. Its backward pass is the
same idiom with the lists exchanged, and a sum over features for the weight.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from typing import Any

from rushlight.core.primitive import Primitive
from rushlight.graph.nodes import Access, Buffer, Node, Number, Operand, Step, described
from rushlight.graph.passes.dead_code import drop_dead
from rushlight.kernels.messages import Expression, Role
from rushlight.ops import arithmetic, division, reductions
from rushlight.ops.addressing import gather_at, scatter_at
from rushlight.ops.base.pointwise import common_dtype
from rushlight.ops.conversion import convert
from rushlight.ops.edges import entry_dtype
from rushlight.ops.fused_messages import checked_gather, positions, sum_by_target, sum_over_features
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import Layout

_OPERATIONS = (arithmetic._add, arithmetic._sub, arithmetic._mul, arithmetic._neg, division._div)
_FLOATS = (dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64)
# Narrower rows cost less to store than their edges do to sort, and wider ones need a sum in float64.
_FEWEST_FEATURES, _MOST_SUMMED = 8, 4096
_MOST_OPERATIONS = 4


def _temporary(layout: Layout) -> Access:
    return Access(Buffer(layout), layout)


def _row_index(node: Any) -> Access | None:
    """The vector by which a gather or scatter picks whole rows, if it does. It may be expanded along the rows."""
    indexed, indices = node.operands[0].layout, node.operands[node.primitive.first_index :]
    if len(indices) != 1 or node.attributes["start"] or node.attributes["axes"] != (None, *range(1, indexed.ndim)):
        return None
    own = indices[0].layout
    if own.ndim != 1 and (own.shape[1:] != indexed.shape[1:] or any(own.strides_for(own.shape)[1:])):
        return None
    return indices[0]._replace(layout=own.viewed(own.shape[:1], own.strides[:1])) if indexed.numel else None


class _Recording:
    """The nodes, with what each has been replaced by."""

    def __init__(self, nodes: Sequence[Any]) -> None:
        self.nodes, self.steps = nodes, [[each] for each in nodes]
        self.lists: dict[int, Access] = {}
        self.writers: dict[Buffer, list[int]] = {}
        for position, node in enumerate(nodes):
            for each in node.writes():
                self.writers.setdefault(each.buffer, []).append(position)

    def last_write(self, buffer: Buffer, before: int) -> int:
        writers = self.writers.get(buffer, [])
        count = bisect.bisect_left(writers, before)
        return writers[count - 1] if count else -1

    def maker(self, access: Access, before: int) -> tuple[int, Any]:
        """The node that wrote exactly this view, and where it is. It is None if no one node did."""
        position = self.last_write(access.buffer, before)
        is_exact = position >= 0 and list(self.nodes[position].outputs) == [access]
        return position, self.nodes[position] if is_exact else None

    def takes_over(self, fill: int, writer: int) -> bool:
        """Whether a node may make its result afresh. If it writes in place, the fill is dropped if nothing read it."""
        if self.nodes[writer].in_place:
            buffer = self.nodes[fill].outputs[0].buffer
            if any(each.buffer is buffer for node in self.nodes[fill + 1 : writer] for each in node.reads()):
                return False
            self.steps[fill] = []
        return True

    def rows(self, position: int) -> int:
        return self.nodes[position].operands[0].layout.shape[0]

    def list_of(self, position: int) -> Access:
        """The indices of a gather or scatter, checked in its place so that an error is still its own."""
        if position not in self.lists:
            node, index, rows = self.nodes[position], _row_index(self.nodes[position]), self.rows(position)
            assert index is not None
            made = self.lists[position] = _temporary(index.layout.new(index.layout.shape, entry_dtype(rows)))
            attributes = {"rows": rows, "wraps": node.attributes["wraps"], "error": node.attributes["error"]}
            self.steps[position] = [Node(positions, [made], [index], attributes, node.origins[0], False)]
            if node.primitive is gather_at:
                kept = Node(checked_gather, node.outputs, node.operands, node.attributes, node.origins[0], False)
                self.steps[position].append(kept)
        return self.lists[position]


class _Message:
    """What the node at `end` reads, as an expression. Gathers take the `ends` in turn, as far as they go."""

    def __init__(self, recording: _Recording, access: Access, end: int, ends: Sequence[Role]) -> None:
        self.recording, self.layout, self.end, self.ends = recording, access.layout, end, ends
        self.values: list[Operand] = []
        self.roles: list[Role] = []
        self.gathers: list[int] = []
        self.inlined: list[int] = []
        self.fills: list[Node] = []
        self.is_current = True  # whether the values are still there at the end
        self.expression = self._expression(access, end)

    @property
    def can_fuse(self) -> bool:
        return self.is_current and bool(self.gathers)

    def _expression(self, operand: Any, reader: int) -> Expression:
        if isinstance(operand, Number):
            made = _temporary(self.layout.new((), dtypes.promote_types(self.layout.dtype, dtypes.float32)))
            origin = self.recording.nodes[reader].origins[0]
            self.fills.append(Node(convert, [made], [operand], {"layout": made.layout}, origin, False))
            return self._expression(made, reader)
        position, maker = self.recording.maker(operand, reader)
        shape, own = self.layout.shape, operand.layout
        if maker is not None and own.shape == shape:
            if maker.primitive is gather_at and not maker.in_place and _row_index(maker):
                self.gathers += [position] * (position not in self.gathers and len(self.gathers) < len(self.ends))
                if position in self.gathers:
                    return self._value(maker.operands[0], position, self.ends[self.gathers.index(position)])
            computes = maker.primitive in _OPERATIONS and len(self.inlined) < _MOST_OPERATIONS
            if computes and common_dtype(described(maker.operands)) is own.dtype is self.layout.dtype:
                self.inlined.append(position)
                return maker.primitive.name, *[self._expression(each, position) for each in maker.operands]
        aligned = own.viewed((shape[0], *((1,) * len(shape) + own.shape)[1 - len(shape) :]), own.strides_for(shape))
        return self._value(operand._replace(layout=aligned), reader, "edge")

    def _value(self, access: Access, reader: int, role: Role) -> int:
        self.is_current &= self.recording.last_write(access.buffer, self.end + 1) < reader
        self.values.append(access)
        self.roles.append(role)
        return len(self.values) - 1

    def steps(self, primitive: Primitive, output: Access, operands: Sequence[Operand], **attributes: Any) -> list[Node]:
        origins = [
            self.recording.nodes[position].origins[0] for position in sorted({*self.gathers, *self.inlined, self.end})
        ]
        attributes.update(expression=self.expression, roles=tuple(self.roles))
        node = Node(primitive, [output], [*operands, *self.values], attributes, origins[-1], False)
        node.origins = origins
        return [*self.fills, node]


def _suits(messages: Any) -> bool:
    own = messages.layout if isinstance(messages, Access) else None
    return bool(own and own.numel and own.dtype in _FLOATS and math.prod(own.shape[1:]) >= _FEWEST_FEATURES)


def _fuse_scatter(recording: _Recording, position: int) -> None:
    node = recording.nodes[position]
    (result,), (base, messages), index = node.outputs, node.operands[:2], _row_index(node)
    if index is None or not _suits(messages) or messages.layout.shape != (index.layout.numel, *base.layout.shape[1:]):
        return
    message, rows = _Message(recording, messages, position, ["source"]), recording.rows(position)
    filled_at, fill = recording.maker(base, position)
    is_filled = fill and fill.primitive is convert and not fill.in_place and isinstance(fill.operands[0], Number)
    # The kernel visits every row, which a few edges into an existing tensor do not repay.
    if not message.can_fuse or (not is_filled and rows > index.layout.numel):
        return
    (gather,), total = message.gathers, _temporary(base.layout.new(base.layout.shape))
    lists, counts = [recording.list_of(gather), recording.list_of(position)], (recording.rows(gather), rows)
    steps = recording.steps[position]
    if is_filled and result.layout is total.layout and recording.takes_over(filled_at, position):
        steps += message.steps(sum_by_target, result, [fill.operands[0], *lists], rows=counts)
    else:
        steps += message.steps(sum_by_target, total, [None, *lists], rows=counts)
        steps.append(Node(arithmetic._add, [result], [base, total], {}, node.origins[0], node.in_place))


def _fuse_sum(recording: _Recording, position: int) -> None:
    node = recording.nodes[position]
    (result,), (messages,), dims = node.outputs, node.operands, node.attributes["dims"]
    if node.in_place or 0 in dims or not _suits(messages) or result.layout.dtype is not messages.layout.dtype:
        return
    message, shape = _Message(recording, messages, position, ["source", "target"]), messages.layout.shape
    saves_memory = any(recording.nodes[each].outputs[0].buffer.slot is None for each in message.gathers)
    if message.can_fuse and saves_memory and messages.layout.numel <= result.layout.numel * _MOST_SUMMED:
        kept = result.layout.new([1 if dim in dims else length for dim, length in enumerate(shape)])
        ends = message.gathers[0], message.gathers[-1]
        recording.steps[position] = message.steps(
            sum_over_features, result._replace(layout=kept), [recording.list_of(each) for each in ends],
            rows=tuple(map(recording.rows, ends)), features=shape[1:],
        )  # fmt: skip


def fuse_messages(nodes: Sequence[Any]) -> Sequence[Step]:
    if not any(node.primitive is gather_at for node in nodes):
        return nodes
    recording = _Recording(nodes)
    for position, node in enumerate(nodes):
        if node.primitive is scatter_at and node.attributes["combine"] == "add":
            _fuse_scatter(recording, position)
        elif node.primitive is reductions._sum:
            _fuse_sum(recording, position)
    return drop_dead([step for steps in recording.steps for step in steps])
