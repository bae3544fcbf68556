"""Message passing: evaluating an expression on each edge, and either storing it or folding it into the edge's row.

In a fold, neighbouring threads take neighbouring features of one row, and keep them in registers while they walk its
edges. A row's own threads take only its first piece. Earlier launches fold a long row's other pieces, and then groups
of those, all counted from the row's start, so a result depends on nothing but its own row's edges.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight.codegen import (
    Address,
    Arguments,
    Field,
    Index,
    Indices,
    Pointer,
    Record,
    Span,
    Type,
    Value,
    Variable,
    at_most,
    boolean,
    constant,
    float64,
    int64,
    lane_sum,
    loop,
    report,
    select,
    when,
)
from rushlight.codegen.gpu import gpu_kernel, grid_thread
from rushlight.kernels.cuda.grouping import Lists, plan_blame
from rushlight.kernels.cuda.iteration import Axes, axes_words, blocks_for, by_alignment, power_of_two, widest_lanes
from rushlight.kernels.cuda.runs import fold_into
from rushlight.kernels.cuda.teams import team_sums
from rushlight.kernels.messages import (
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
from rushlight.kernels.operands import Port, Stream, ceiling, divide
from rushlight.kernels.temporaries import through_copies
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run, nothing
from rushlight.runtime.layouts import Axis, Layout, collapse
from rushlight.runtime.storage import Storage

_PIECE = 256  # edges in a piece, and pieces in a group
_UNMOVED = Stream(int64, "broadcast")  # for an argument that no vector is read from


class Recipe(NamedTuple):
    """What a kernel is compiled for. The result comes last among the streams."""

    expression: Expression
    roles: tuple[Role, ...]
    streams: tuple[Stream, ...]
    entry: Type | None  # None where edges are taken in their own order
    columns: int  # of an entry
    lanes: int


class _Operands:
    """A kernel's view of the arguments that follow its loops: the values' row strides, and then all the addresses."""

    def __init__(self, arguments: Arguments, recipe: Recipe, inner_strides: Sequence[Value]) -> None:
        self.recipe, self.inner_strides, self.span = recipe, inner_strides, Span(0, recipe.lanes)
        self.row_strides = [arguments.index() for _ in recipe.roles]
        self.result, self.sources, self.targets, self.offsets, self.entries = (
            arguments.pointer(type) for type in (recipe.streams[-1].type, int64, int64, int64, recipe.entry or int64)
        )
        self.ports = [Port(stream, arguments) for stream in recipe.streams[:-1]]

    def entry(self, position: Value) -> dict[str, Value]:
        recipe = self.recipe
        if recipe.entry is None:
            return {"edge": position}
        entry, roles = self.entries + position * recipe.columns, ("edge", "source")[: recipe.columns]
        return {role: entry[column].to(int64) for column, role in enumerate(roles)}

    def message(self, rows: dict[str, Value], offsets: Sequence[Value]) -> Value:
        recipe, types = self.recipe, [stream.type for stream in self.recipe.streams]
        starts = [rows[role] * stride + offset for role, stride, offset in zip(recipe.roles, self.row_strides, offsets)]
        places = zip(self.ports, starts, self.inner_strides)
        values = [port.load(start, stride, self.span) for port, start, stride in places]
        return evaluate(recipe.expression, [each.to(types[-1]) for each in values], types)


class Work(Record):
    rows: Field
    width: Field  # elements in a row of the result
    units: Field  # rows, pieces or groups


def _stretch(number: Value, length: int, offsets: Pointer, rows: Value) -> tuple[Value, Value, Value]:
    """The row, start and end of the stretch of `length` that starts among the `number`th `length` edges.

    It is empty if there is none, or if it is the first of its row.
    """
    row = row_holding(number * length, offsets, rows, 0)
    start = number * length + (offsets[row] & length - 1)
    return row, start, select(start > offsets[row], at_most(start + length, offsets[row + 1]), start)


def _joined(total: Value, pieces: Pointer, width: Value, fold: str, *ranges: tuple[Any, Any, int]) -> Value:
    """The total with the pieces at some ranges of edges, each given as its start, its end and the length of a step."""
    joined = Variable(total.to(float64 if total.type.is_float else total.type))
    for start, stop, step in ranges:

        def load(number: Value, start: Value = start, step: int = step) -> Value:
            return pieces[Span((start + number * step) // _PIECE * width, total.lanes)]

        count = (stop - start + (step - 1)) // step
        fold_into(joined, functools.partial(combined, fold=fold), load, count.like(0), count)
    return joined.value


@gpu_kernel
def fold_edges(
    work: Work, pieces: Address, arguments: Arguments, *, recipe: Recipe, fold: str, rank: int, stage: str
) -> None:
    """The `stage` is "pieces" or, after that, "long rows"; or it is "short rows" alone."""
    features, type = Axes(arguments, rank, len(recipe.streams)), total_type(recipe.streams[-1].type, fold)
    operands, (unit, column) = (
        _Operands(arguments, recipe, features.strides[0]),
        divide(grid_thread() * recipe.lanes, work.width),
    )
    offsets, places, pieces = operands.offsets, features.offsets(column), pieces.cast(type) + column
    with when(unit < work.units):
        if stage == "pieces":
            row, begin, end = _stretch(unit, _PIECE, offsets, work.rows)
        else:
            row, begin, end = unit, offsets[unit], offsets[unit + 1]
        total, combine = Variable(empty_total(type, fold, recipe.lanes)), functools.partial(combined, fold=fold)
        stop = at_most(begin + _PIECE, end)
        fold_into(
            total, combine, lambda at: operands.message({"target": row, **operands.entry(at)}, places), begin, stop
        )
        if stage == "pieces":
            with when(begin < end):
                pieces[Span(unit * work.width, recipe.lanes)] = total.value
            return
        into = Span(row * work.width + column, recipe.lanes)
        with when(stop >= end):
            operands.result[into] = finished(total.value, end - begin, fold)
        if stage == "long rows":
            with when(stop < end):
                second_group = begin + _PIECE**2
                ranges = (stop, at_most(second_group, end), _PIECE), (second_group, end, _PIECE**2)
                operands.result[into] = finished(
                    _joined(total.value, pieces, work.width, fold, *ranges), end - begin, fold
                )


@gpu_kernel
def join_groups(work: Work, pieces: Pointer, offsets: Indices, *, element: Type, fold: str) -> None:
    """The total of each group but a row's first takes the place of its first piece."""
    unit, column = divide(grid_thread(), work.width)
    with when(unit < work.units):
        _, begin, end = _stretch(unit, _PIECE**2, offsets, work.rows)
        with when(begin < end):
            total = _joined(empty_total(element, fold, 1), pieces + column, work.width, fold, (begin, end, _PIECE))
            pieces[begin // _PIECE * work.width + column] = total


@gpu_kernel
def map_edges(
    lists: Lists, width: Index, summed: Index, team: Index, arguments: Arguments,
    *, recipe: Recipe, indices: tuple[Type | None, Type], ranks: tuple[int, ...], along_kept: bool, reports: bool,
) -> None:  # fmt: skip
    """A team sums each element of the result, unless the innermost features are kept: a thread then has a vector."""
    kept_axes, summed_axes = (Axes(arguments, rank, len(recipe.streams)) for rank in ranks)
    operands = _Operands(arguments, recipe, (kept_axes if along_kept else summed_axes).strides[0])
    kept_lanes, summed_lanes = (recipe.lanes, 1) if along_kept else (1, recipe.lanes)
    unit, member = (grid_thread(), 0) if along_kept else divide(grid_thread(), team)
    position, column = divide(unit * kept_lanes, width)
    total, place = Variable(constant(0, operands.result.type, recipe.lanes)), Variable(0)
    with when(position < lists.edges):
        rows, valid = {"edge": operands.entry(position)["edge"]}, constant(True, boolean)
        ends = ("source", lists.source, operands.sources), ("target", lists.target, operands.targets)
        for (role, read, pointer), type in zip(ends, indices):
            if type is not None and role in recipe.roles:
                rows[role], is_in_range = read(pointer.cast(type), rows["edge"])
                valid &= is_in_range
        if reports:
            report(~valid, BAD_TARGET)
        place.value, starts = rows["edge"] * width + column, kept_axes.offsets(column)
        for number in loop(member * summed_lanes, select(valid, summed, 0), team * summed_lanes):
            message = operands.message(rows, [a + b for a, b in zip(starts, summed_axes.offsets(number))])
            total.value = select(number == 0, message, total.value + message)
    result = total.value if along_kept else team_sums([lane_sum(total.value)], team)[0]
    with when((position < lists.edges) & (member == 0)):
        operands.result[Span(place.value, kept_lanes)] = result


def _loops(result: Layout, values: Sequence[Layout], features: Sequence[int], dims: Sequence[int]) -> list[Axis]:
    return collapse(features, [each.strides_for(each.shape)[1:] for each in (*values, result)], dims)


def _by_recipe(
    planner: Callable[[Recipe, list[int]], Run], result: Layout, entries: Layout | None, values: Sequence[Layout],
    expression: Expression, roles: tuple[Role, ...], loops: Sequence[Sequence[Axis]], inner: Axis,
) -> Run:  # fmt: skip
    """The run for the widest vectors that the operands allow. `planner` is also given the loops' and rows' words."""
    layouts = [*values, result]
    streams = tuple(Stream.of(each, inner, number) for number, each in enumerate(layouts))
    rows = Axis(0, tuple(each.strides[0] for each in layouts))
    lanes = widest_lanes(streams, [rows, *(axis for each in loops for axis in each if axis is not inner)])
    words = [*(word for each in loops for word in axes_words(each)), *rows.strides[:-1]]
    entry, columns = (entries.dtype.element, entries.shape[1]) if entries else (None, 0)
    return by_alignment(
        lambda lanes: planner(Recipe(expression, roles, streams, entry, columns, lanes), words),
        1 if inner.size % lanes else lanes,
        [streams[-1], *[_UNMOVED] * 4, *streams[:-1]],
    )


def plan_fold(
    result: Layout, lists: Sequence[Any], values: Sequence[Layout], expression: Expression, roles: tuple[Role, ...],
    fold: str,
) -> Run:  # fmt: skip
    """`lists` are the sources, targets, offsets and entries. The run takes the result, those four and the values."""
    (rows, *features), edges, device = result.shape, lists[1].numel, result.device
    readable = [in_readable_form(each, features) for each in values]
    axes, width = _loops(result, readable, features, range(len(features))), math.prod(features)
    type, pieces, groups = total_type(result.dtype.element, fold), ceiling(edges, _PIECE), ceiling(edges, _PIECE**2)

    def planner(recipe: Recipe, words: list[int]) -> Run:
        def plan_stage(stage: str, units: int) -> Run:
            work, blocks = Work(rows=rows, width=width, units=units), blocks_for(units * width // recipe.lanes)
            run = prepare(fold_edges, device, blocks, work, recipe=recipe, fold=fold, rank=len(axes), stage=stage)
            return lambda pieces, *arguments: run(pieces, *words, *arguments)

        if pieces <= 1:
            return functools.partial(plan_stage("short rows", rows), 0)
        first, last = plan_stage("pieces", pieces), plan_stage("long rows", rows)
        work, blocks = Work(rows=rows, width=width, units=groups), blocks_for(groups * width)
        join = prepare(join_groups, device, blocks, work, element=type, fold=fold) if groups > 1 else nothing

        def run(*arguments: Any) -> int | None:
            buffer = Storage.on(device, pieces * width * type.size)
            return (
                first(buffer.address, *arguments)
                or join(buffer.address, arguments[3])
                or last(buffer.address, *arguments)
            )

        return run

    run = _by_recipe(planner, result, lists[3], readable, expression, roles, [axes], axes[0])
    return through_copies(run, [result, *lists, *values], [result, *lists, *readable])


def plan_map(
    result: Layout, lists: Sequence[Any], values: Sequence[Layout], expression: Expression, roles: tuple[Role, ...],
    features: Sequence[int], source_rows: int, target_rows: int,
) -> Run:  # fmt: skip
    """Like `plan_fold`, for a result with a row per edge. Lists that have offsets were checked when those were made."""
    (sources, targets, offsets, entries), readable = lists, [in_readable_form(each, features) for each in values]
    kept = [dim for dim, size in enumerate(features) if size == result.shape[1 + dim]]
    loops = [_loops(result, readable, features, dims) for dims in (kept, sorted({*range(len(features))} - {*kept}))]
    width, summed = (math.prod(axis.size for axis in each) for each in loops)
    along_kept = next((dim in kept for dim in reversed(range(len(features))) if features[dim] != 1), True)
    ends, blame = Lists.of(sources, targets, source_rows, target_rows), plan_blame(targets, target_rows)
    fixed: dict[str, Any] = {
        "indices": (sources and sources.dtype.element, targets.dtype.element),
        "ranks": tuple(map(len, loops)),
        "along_kept": along_kept,
        "reports": offsets is None and set(roles) != {"edge"},
    }

    def planner(recipe: Recipe, words: list[int]) -> Run:
        steps = summed // recipe.lanes
        team = 1 if along_kept else max(power_of_two(steps, 8), power_of_two(steps // 4))
        blocks = blocks_for(result.numel // recipe.lanes if along_kept else result.numel * team)
        return prepare(map_edges, result.device, blocks, ends, width, summed, team, *words, recipe=recipe, **fixed)

    entries = entries if is_quicker_in_groups(result, roles, features) else None
    run = _by_recipe(planner, result, entries, readable, expression, roles, loops, loops[not along_kept][0])
    run = through_copies(run, [result, *lists, *values], [result, *lists, *readable])
    return lambda *arguments: blame(arguments[2]) if (status := run(*arguments)) == BAD_TARGET else status
