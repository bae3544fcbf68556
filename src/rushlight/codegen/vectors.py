"""Operations across the lanes of a vector."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rushlight.codegen.tracing import emitter
from rushlight.codegen.types import Type, boolean, int32, int64
from rushlight.codegen.values import Value, constant


def lane_numbers(lanes: int, type: Type = int64) -> Value:
    """The vector 0, 1, 2, ..."""
    return constant(0, type) if lanes == 1 else Value(emitter().sequence(range(lanes), type), type, lanes)


def shuffle(first: Value, second: Value, order: Sequence[int]) -> Value:
    """Pick lanes from two vectors laid end to end. Picking one lane gives a scalar."""
    into = emitter()
    if first.type.is_complex:
        return first.from_parts(*(shuffle(a, b, order) for a, b in zip(first.parts, second.parts)))
    if len(order) == 1:
        source = first if order[0] < first.lanes else second
        if source.lanes == 1:
            return source
        return Value(into.builder.extract_element(source.ir, into.constant(order[0] % first.lanes, int32)), first.type)
    if first.lanes == 1:
        return shuffle(first.splat(2), second.splat(2), [2 * lane for lane in order])
    return Value(into.builder.shuffle_vector(first.ir, second.ir, into.sequence(order, int32)), first.type, len(order))


def pick(vector: Value, order: Sequence[int]) -> Value:
    """Pick lanes from one vector."""
    return shuffle(vector, vector, order)


def halves(vector: Value) -> tuple[Value, Value]:
    """The lower and the upper half of the lanes."""
    middle = vector.lanes // 2
    return pick(vector, range(middle)), pick(vector, range(middle, vector.lanes))


def fold(combine: Callable[[Value, Value], Value], vector: Value) -> Value:
    """Combine a vector's lanes into a scalar, as a tree of fixed shape."""
    while vector.lanes > 1:
        vector = combine(*halves(vector))
    return vector


def lane_sum(vector: Value) -> Value:
    """The sum of the lanes, as a scalar."""
    return fold(lambda left, right: left + right, vector)


def any_lane(mask: Value) -> Value:
    """Whether a mask has a true lane."""
    into = emitter()
    bits = into.builder.bitcast(mask.ir, into.integer(mask.lanes))
    return Value(into.builder.icmp_unsigned("!=", bits, into.zero(bits.type)), boolean)


def transpose(rows: Sequence[Value]) -> list[Value]:
    """Transpose a square of vectors.

    Rows are first interleaved inside 128-bit groups and then whole groups are exchanged, because every target has
    single instructions for those two moves.
    """
    lanes, rows = len(rows), list(rows)
    group = min(lanes, 16 // rows[0].type.size)

    def interleave(members: range, unit: int, width: int) -> None:
        half = len(members) // 2
        low = [
            start + pair * unit + side * lanes + lane
            for start in range(0, lanes, width)
            for pair in range(half)
            for side in (0, 1)
            for lane in range(unit)
        ]
        high = [lane + width // 2 for lane in low]
        for _ in range(half.bit_length()):
            pairs = [(rows[members[number]], rows[members[number + half]]) for number in range(half)]
            for member, row in zip(members, [shuffle(*pair, order) for pair in pairs for order in (low, high)]):
                rows[member] = row

    for start in range(0, lanes, group):
        interleave(range(start, start + group), 1, group)
    for start in range(group):
        interleave(range(start, lanes, group), group, lanes)
    return rows
