"""Message passing: evaluating an expression on each edge, and either storing it or folding it into the edge's row.

A fold keeps a tile of its row in registers while it walks the row's edges. Tasks take equal stretches of rows and
edges counted together. A row with more edges than a stretch is cut into pieces, which a second pass joins in order,
so a result depends on nothing but its own row's edges.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rushlight.codegen import (
    Address,
    Arguments,
    Field,
    Indices,
    Pointer,
    Record,
    Span,
    Table,
    Type,
    Value,
    Variable,
    at_least,
    at_most,
    branches,
    constant,
    float64,
    int64,
    kernel,
    lane_sum,
    loop,
    repeat_while,
    select,
    spans,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.grouping import checked
from rushlight.kernels.cpu.iteration import GRAIN, Axis, ceiling, collapse, divide
from rushlight.kernels.messages import (
    BAD_SOURCE,
    BAD_TARGET,
    Expression,
    Role,
    combined,
    empty_total,
    evaluate,
    finished,
    in_readable_form,
    is_quicker_in_groups,
    row_holding,
    total_type,
)
from rushlight.kernels.temporaries import through_copies
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

_STRETCH = 2048  # a power of two
_STRETCHES_PER_JOIN = 32
_MOST_VECTORS = 8
_TILES_PER_TASK = 4
_LINE = 64


class Recipe(NamedTuple):
    """What a kernel is compiled for. The result comes last among `types` and `moves`."""

    expression: Expression
    roles: tuple[Role, ...]
    types: tuple[Type, ...]
    moves: tuple[bool, ...]  # along the innermost axis, or else broadcast
    entry: Type | None  # None where edges are taken in their own order
    columns: int  # of an entry
    lanes: int


class Work(Record):
    edges: Field
    rows: Field
    width: Field  # elements in a row of the result
    inner: Field  # length of the innermost axis
    steps: Field  # address of each operand's row stride, and then of each outer axis's length and strides


class _Operands:
    """A kernel's view of the operands and of the loops over their features."""

    def __init__(self, work: Work, arguments: Arguments, recipe: Recipe) -> None:
        self.recipe, self.steps = recipe, Pointer.at(work.steps, int64)
        self.pointers = [arguments.pointer(type) for type in recipe.types[:-1]]
        self.strides = [self.steps[number] for number in range(len(self.pointers))]

    def walk(self, axes: Sequence[int], offsets: Sequence[Any]) -> Iterator[Sequence[Any]]:
        """Run over outer axes, and give the offset within a row of each operand and of the result."""
        if not axes:
            yield offsets
            return
        axis = self.steps + (len(self.pointers) + axes[0] * (len(offsets) + 1))
        strides = [axis[1 + number] for number in range(len(offsets))]
        for step in loop(axis[0]):
            yield from self.walk(axes[1:], [offset + step * stride for offset, stride in zip(offsets, strides)])

    def rows(self, indices: dict[str, Value], offsets: Sequence[Any]) -> list[Pointer]:
        return [
            pointer + offset + indices[role] * stride
            for pointer, role, stride, offset in zip(self.pointers, self.recipe.roles, self.strides, offsets)
        ]

    def message(self, rows: Sequence[Pointer], span: Span) -> Value:
        recipe = self.recipe
        values = [(row[span] if moves else row[0]).to(recipe.types[-1]) for row, moves in zip(rows, recipe.moves)]
        return evaluate(recipe.expression, values, recipe.types).splat(span.lanes)


def _entry(entries: Pointer, position: Value, recipe: Recipe) -> dict[str, Value]:
    if recipe.entry is None:
        return {"edge": position}
    entry = entries.cast(recipe.entry) + position * recipe.columns
    return {role: entry[column].to(int64) for column, role in enumerate(("edge", "source")[: recipe.columns])}


def _fold_tile(
    operands: _Operands, entries: Pointer, row: Value, piece: tuple[Value, Value], last_edge: Value,
    offsets: Sequence[Any], starts: Sequence[Any], fold: str,
) -> list[Value]:  # fmt: skip
    """The fold over a piece of a row's entries, for the vectors at `starts`."""
    recipe = operands.recipe
    type = total_type(recipe.types[-1], fold)
    totals = [Variable(empty_total(type, fold, recipe.lanes)) for _ in starts]
    tile = recipe.lanes * len(starts)
    ahead = min(32, max(8, 64 * _LINE // (tile * recipe.types[-1].size)))
    for position in loop(*piece):
        upcoming = operands.rows(
            {"target": row, **_entry(entries, at_most(position + ahead, last_edge), recipe)}, offsets
        )
        for pointer, role, moves in zip(upcoming, recipe.roles, recipe.moves):
            if role != "target" and recipe.entry is not None:
                for column in range(0, tile if moves else 1, _LINE // pointer.type.size):
                    (pointer + column).prefetch()
                if moves and tile > 1:  # rows need not start on a line
                    (pointer + (starts[-1] + recipe.lanes - 1)).prefetch()
        rows = operands.rows({"target": row, **_entry(entries, position, recipe)}, offsets)
        for total, start in zip(totals, starts):
            total.value = combined(total.value, operands.message(rows, Span(start, recipe.lanes)), fold)
    return [total.value for total in totals]


@kernel
def fold_rows(
    work: Work, result: Address, long_rows: Indices, pieces: Address, offsets: Indices, entries: Address,
    arguments: Arguments, *, recipe: Recipe, fold: str, vectors: int, outer: int,
) -> None:  # fmt: skip
    """Stretch `s` puts a long row's first piece in slot `2s + 1` of `pieces`, and a later one in slot `2s`."""
    operands, lanes, inner, width = _Operands(work, arguments, recipe), recipe.lanes, work.inner, work.width
    result, pieces = result.cast(recipe.types[-1]), pieces.cast(total_type(recipe.types[-1], fold))
    tile, rows, last_edge = lanes * vectors, work.rows, work.edges - 1
    block, stretch = divide(task(), (rows + work.edges + (_STRETCH - 1)) // _STRETCH)
    first_column, low = block * (tile * _TILES_PER_TASK), stretch * _STRETCH
    # Vectors and tiles that would pass the end step back and overlap, so that no load needs a mask.
    last_tile = ((inner + (lanes - 1)) & -lanes) - tile
    next_row, long_row = Variable(row_holding(low, offsets, rows, 1)), Variable(-1)
    for _ in repeat_while(
        lambda: (next_row.value < rows) & (offsets[next_row.value] + next_row.value < low + _STRETCH)
    ):
        row = next_row.value
        next_row.value = row + 1
        begin, end = offsets[row], offsets[row + 1]
        skipped = (at_least(low - begin - row, 0) + (_STRETCH - 1)) & -_STRETCH
        is_long, piece = end - begin > _STRETCH, (begin + skipped, at_most(begin + skipped + _STRETCH, end))
        long_row.value = select(is_long & (skipped == 0), row, long_row.value)
        with when((skipped == 0) | (piece[0] < end)):
            for outside in operands.walk(range(outer), [0] * len(recipe.types)):
                for planned in loop(first_column, at_most(first_column + tile * _TILES_PER_TASK, inner), tile):
                    column = at_most(planned, last_tile)
                    places = [offset + column if moves else offset for offset, moves in zip(outside, recipe.moves)]
                    starts = [*range(0, tile - lanes, lanes), at_most(inner - lanes - column, tile - lanes)]
                    if vectors == 1:
                        places = [place + starts[0] if moves else place for place, moves in zip(places, recipe.moves)]
                        starts = [0]
                    totals = _fold_tile(operands, entries, row, piece, last_edge, places, starts, fold)
                    for is_piece in branches(is_long):
                        slot = 2 * stretch + (skipped == 0).to(int64)
                        into = (pieces + slot * width if is_piece else result + row * width) + places[-1]
                        for start, total in zip(starts, totals):
                            into[Span(start, lanes)] = total if is_piece else finished(total, end - begin, fold)
    with when(long_rows.address != 0):
        long_rows[stretch] = long_row.value


@kernel
def join_pieces(
    work: Work, result: Pointer, long_rows: Indices, pieces: Address, offsets: Indices, *, element: Type, fold: str
) -> None:
    type, width, first = total_type(element, fold), work.width, task() * _STRETCHES_PER_JOIN
    stretches = (work.rows + work.edges + (_STRETCH - 1)) // _STRETCH
    for stretch in loop(first, at_most(first + _STRETCHES_PER_JOIN, stretches)):
        row, slots = long_rows[stretch], pieces.cast(type) + 2 * stretch * width
        with when(row >= 0):
            degree = offsets[row + 1] - offsets[row]
            for span in spans(width, vector_lanes(float64)):
                total = Variable((slots + width)[span].to(float64 if type.is_float else type))
                for piece in loop(1, (degree + (_STRETCH - 1)) // _STRETCH):
                    total.value = combined(total.value, (slots + 2 * piece * width)[span], fold)
                (result + row * width)[span] = finished(total.value, degree, fold)


class Ends(Record):
    block: Field  # edges per task
    source_rows: Field
    source_stride: Field
    target_stride: Field


@kernel
def map_edges(
    work: Work, ends: Ends, result: Address, sources: Address, targets: Address, offsets: Indices, entries: Address,
    arguments: Arguments, *, recipe: Recipe, indices: tuple[Type | None, Type], kept: int, summed: int,
) -> None:  # fmt: skip
    """The first `kept` outer axes are the result's. It is summed over the rest, and over an inner one that it lacks."""
    operands, lanes, inner, width = _Operands(work, arguments, recipe), recipe.lanes, work.inner, work.width
    result, start, zeros = result.cast(recipe.types[-1]), task() * ends.block, [0] * len(recipe.types)
    stop, summed_axes = at_most(start + ends.block, work.edges), range(kept, kept + summed)
    lists = {
        "source": (sources.cast(indices[0] or int64), ends.source_stride, ends.source_rows, BAD_SOURCE),
        "target": (targets.cast(indices[1]), ends.target_stride, work.rows, BAD_TARGET),
    }
    row = Variable(0 if recipe.entry is None else row_holding(start, offsets, work.rows, 0))

    def indices_at(position: Value) -> dict[str, Value]:
        found = {"target": row.value, **_entry(entries, position, recipe)}
        for role, (pointer, stride, rows, status) in lists.items():
            if recipe.entry is None and role in recipe.roles:
                found[role] = checked(pointer[position * stride], rows, status)
        return found

    for position in loop(start, stop):
        if recipe.entry is not None:
            for _ in repeat_while(lambda: offsets[row.value + 1] <= position):  # noqa: B023
                row.value += 1
        here, soon = indices_at(position), indices_at(at_most(position + 8, stop - 1))
        if recipe.entry is not None:
            (result + soon["edge"] * width).prefetch()

        def message(places: Sequence[Any], span: Span, here: Any = here, soon: Any = soon) -> Value:
            for pointer, role, moves in zip(operands.rows(soon, places), recipe.roles, recipe.moves):
                if moves and role != ("edge" if recipe.entry is None else "target"):
                    (pointer + span.start).prefetch()
            return operands.message(operands.rows(here, places), span)

        for outside in operands.walk(range(kept), zeros):
            into, zero = result + here["edge"] * width + outside[-1], constant(0, result.type, lanes)
            if not recipe.moves[-1]:
                total = Variable(zero)
                for places in operands.walk(summed_axes, outside):
                    for span in spans(inner, lanes):
                        total.value += span.keep(message(places, span))
                into[0] = lane_sum(total.value)
                continue
            for span in spans(inner, lanes):
                total = Variable(zero)
                for places in operands.walk(summed_axes, outside):
                    total.value = total.value + message(places, span) if summed else message(places, span)
                into[span] = total.value


def _prepared(
    result: Layout, grouping: Sequence[Any], values: Sequence[Layout], expression: Expression, roles: tuple[Role, ...],
    features: Sequence[int], edges: int, rows: int,
) -> tuple[Recipe, Table, Axis, list[Axis]]:  # fmt: skip
    """The recipe, the work, the innermost axis, and the outer axes with the result's own first."""
    layouts, entries = [*values, result], grouping[-1]
    strides = [each.strides_for(each.shape)[1:] for each in layouts]
    inner, *outer = collapse(features, strides, range(len(features)))
    outer.sort(key=lambda axis: (not axis.strides[-1], -max(axis.strides)))
    recipe = Recipe(
        expression, roles, tuple(each.dtype.element for each in layouts),
        tuple(bool(stride) or inner.size == 1 for stride in inner.strides),
        entries and entries.dtype.element, entries.shape[1] if entries else 0,
        min(vector_lanes(result.dtype.element), 1 << max(inner.size.bit_length() - 1, 0)),
    )  # fmt: skip
    steps = Table([*(each.strides[0] for each in values), *(n for axis in outer for n in (axis.size, *axis.strides))])
    work = Work(edges=edges, rows=rows, width=math.prod(result.shape[1:]), inner=inner.size, steps=steps)
    return recipe, work.table(), inner, outer


def plan_fold(
    result: Layout, lists: Sequence[Any], values: Sequence[Layout], expression: Expression, roles: tuple[Role, ...],
    fold: str,
) -> Run:  # fmt: skip
    """`lists` are the sources, targets, offsets and entries. The run takes the result, those four and the values."""
    (rows, *features), edges, element = result.shape, lists[1].numel, result.dtype.element
    readable = [in_readable_form(each, features) for each in values]
    recipe, work, inner, outer = _prepared(result, lists, readable, expression, roles, features, edges, rows)
    tiles = ceiling(ceiling(inner.size, recipe.lanes), _MOST_VECTORS)
    vectors, stretches = ceiling(ceiling(inner.size, recipe.lanes), tiles), ceiling(rows + edges, _STRETCH)
    tasks = stretches * ceiling(tiles, _TILES_PER_TASK)
    first = prepare(fold_rows, tasks, work, recipe=recipe, fold=fold, vectors=vectors, outer=len(outer))

    def short_rows(result: int, sources: Any, targets: int, *rest: Any) -> int | None:
        return first(result, None, None, *rest)

    def any_rows(result: int, sources: Any, targets: int, offsets: int, *rest: Any) -> int | None:
        long_rows, pieces = Storage(8 * stretches), Storage(piece_bytes)
        shared = result, long_rows.address, pieces.address, offsets
        return first(*shared, *rest) or second(*shared)

    if edges > _STRETCH:
        piece_bytes = 2 * stretches * math.prod(features) * total_type(element, fold).size
        second = prepare(join_pieces, ceiling(stretches, _STRETCHES_PER_JOIN), work, element=element, fold=fold)
    run = any_rows if edges > _STRETCH else short_rows
    return through_copies(run, [result, *lists, *values], [result, *lists, *readable])


def plan_map(
    result: Layout, lists: Sequence[Any], values: Sequence[Layout], expression: Expression, roles: tuple[Role, ...],
    features: Sequence[int], source_rows: int, target_rows: int,
) -> Run:  # fmt: skip
    """Like `plan_fold`, for a result with a row per edge. Entries are used where their order helps."""
    lists = lists if is_quicker_in_groups(result, roles, features) else [*lists[:3], None]
    sources, targets, edges = *lists[:2], result.shape[0]
    readable = [in_readable_form(each, features) for each in values]
    recipe, work, _, outer = _prepared(result, lists, readable, expression, roles, features, edges, target_rows)
    block = ceiling(4 * GRAIN, math.prod(features) + 8)
    ends = Ends(
        block=block, source_rows=source_rows, source_stride=sources.strides[0] if sources else 0,
        target_stride=targets.strides[0],
    )  # fmt: skip
    kept, indices = (
        sum(bool(axis.strides[-1]) for axis in outer),
        (sources and sources.dtype.element, targets.dtype.element),
    )
    run = prepare(
        map_edges, ceiling(edges, block), work, ends.table(), recipe=recipe, indices=indices, kept=kept,
        summed=len(outer) - kept,
    )  # fmt: skip
    return through_copies(run, [result, *lists, *values], [result, *lists, *readable])
