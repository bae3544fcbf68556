"""Attention by cuDNN, which knows it by the pattern of a graph's operations: their order and types are not free."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight.kernels.cuda.attention.chunks import distinct_heads, without_repeats
from rushlight.kernels.temporaries import through_copies
from rushlight.runtime import devices, dtypes
from rushlight.runtime.cuda import cudnn, cudnn_graphs
from rushlight.runtime.cuda.cudnn_graphs import (
    ALIGNMENT,
    DATA_TYPES,
    LARGEST_SIZE,
    Graph,
    Node,
    first_working,
    refuse,
    swapped,
)
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, Shape, view_strides
from rushlight.runtime.settings import switches
from rushlight.runtime.storage import Storage

# cuDNN compiles a kernel for each shape, which short sequences and the steps of decoding would never repay.
LEAST_LENGTH = 128
MOST_WORKSPACE = 2 << 30
_FIRST_SOUND_VERSION = 91600  # before it, the backward pass needs a padding mask unless the keys fill whole tiles
_WIDEST = 256


class Problem(NamedTuple):
    """Each tensor's shape and strides as `[batch, heads, length, width]`, in the order of the run's arguments."""

    tensors: tuple[tuple[Shape, Shape], ...]
    type: str
    causal: bool


def suits(operands: Sequence[Any], drops: bool) -> bool:
    """cuDNN draws other dropout masks than ours, and does not promise zeros for a query that a mask leaves nothing."""
    query, _, value, mask = operands[-4:]
    if drops or mask or query.dtype not in (dtypes.float16, dtypes.bfloat16):
        return False
    fits = all(
        each.shape[-2] >= LEAST_LENGTH and each.shape[-1] % 8 == 0 and each.shape[-1] <= _WIDEST
        for each in (query, value)
    )
    return fits and (cudnn.version() or 0) >= _FIRST_SOUND_VERSION


def _scores(graph: Graph, query: Node, key: Node, scale: Node) -> Node:
    return graph.apply("MUL", graph.multiply(query, key), scale)


def _causal(graph: Graph, scores: Node) -> Node:
    row, column = (
        graph.apply("GEN_INDEX", scores, out=graph.virtual(scores.shape, "INT32"), axis=dim) for dim in (2, 3)
    )
    is_seen = graph.apply("CMP_GE", row, column, out=graph.virtual(scores.shape, "BOOLEAN"), precision="BOOLEAN")
    return graph.apply("BINARY_SELECT", scores, graph.number(), is_seen)


def _tensors(graph: Graph, problem: Problem, statistics: int, flipped: Sequence[int]) -> list[Node]:
    """Those that are `flipped` are described as their transposes."""
    nodes = []
    for number, (shape, strides) in enumerate(problem.tensors):
        shape, strides = (swapped(shape), swapped(strides)) if number in flipped else (shape, strides)
        nodes.append(graph.tensor(shape, strides, "FLOAT" if number == statistics else problem.type))
    return nodes


def forward(problem: Problem) -> Graph:
    """After the tensors it takes the scale, and if it is causal, minus infinity."""
    graph = Graph()
    out, statistics, query, key, value = _tensors(graph, problem, statistics=1, flipped=[3])
    scores = _scores(graph, query, key, graph.number())
    scores = _causal(graph, scores) if problem.causal else scores
    peaks = graph.fold_rows("MAX", scores)
    powers = graph.apply("EXP", graph.apply("SUB", scores, peaks))
    totals = graph.fold_rows("ADD", powers)
    graph.apply("ADD", peaks, graph.apply("LOG", totals), out=statistics)
    graph.multiply(graph.apply("DIV", powers, totals, out=graph.virtual(scores.shape, problem.type)), value, out)
    return graph


def backward(problem: Problem) -> Graph:
    """After the tensors it takes room for a float32 of each query, a one, the scale, and perhaps minus infinity.

    The query's gradient is a plain product, which asks for the engine that adds nothing atomically.
    """
    graph = Graph()
    tensors = _tensors(graph, problem, statistics=5, flipped=[7, 8])
    for_query, for_key, for_value, grad, out, statistics, query, key, value = tensors
    means, one, scale = graph.tensor(statistics.shape, None, "FLOAT"), graph.number(), graph.number()
    graph.apply("MUL", graph.fold_rows("ADD", graph.apply("MUL", grad, out)), one, out=means)
    scores = graph.apply("SUB", _scores(graph, query, key, scale), statistics)
    weights = graph.apply("EXP", _causal(graph, scores) if problem.causal else scores)
    graph.multiply(graph.transposed(weights, problem.type), grad, for_value)
    slopes = graph.apply("MUL", graph.apply("SUB", graph.multiply(grad, value), means), weights)
    slopes = graph.apply("MUL", slopes, scale)
    graph.multiply(graph.transposed(slopes, problem.type), query, for_key)
    graph.multiply(slopes, graph.transposed(key, "FLOAT"), for_query)
    return graph


@functools.lru_cache(256)
def _compiled(build: Callable[[Problem], Graph], problem: Problem, device: devices.device) -> Run:
    """Kept apart from the other plans, since compiling takes a while."""
    offered = cudnn_graphs.plans(device, functools.partial(build, problem))
    return first_working((plan for plan in offered if plan.workspace_bytes <= 2 * MOST_WORKSPACE), lambda: refuse)


def _as_heads(layout: Layout, batch: int) -> tuple[Layout, Layout]:
    """A layout that cuDNN can read as `[batch, heads, length, width]`, and that view."""
    shape = batch, math.prod(layout.shape[:-2]) // batch, *layout.shape[-2:]
    strides = view_strides(layout, shape)
    is_readable = strides and strides[3] == 1 and all(each and each % 8 == 0 for each in strides[:3])
    return (
        (layout, layout.viewed(shape, strides))
        if strides and is_readable
        else (layout.new(layout.shape), layout.new(shape))
    )


def _logarithms(statistics: Layout) -> Layout:
    """Each query's first statistic, as a column."""
    shape, strides = statistics.shape, statistics.strides
    return statistics.viewed((*shape[:-2], shape[-1], 1), (*strides[:-2], strides[-1], 1))


def _largest_factor(number: int, most: int) -> int:
    return next((size for size in range(min(number, most), 0, -1) if number % size == 0), 1)


def _cut(views: Sequence[Layout], is_backward: bool) -> tuple[list[Layout], list[list[int]]]:
    """Equal parts of a problem that is too large, and each one's offsets. Backward keeps every score's gradient."""
    (batch, heads, queries, _), keys = views[0].shape, views[-1].shape[2]
    most = MOST_WORKSPACE // (2 * queries * keys) if is_backward else batch * heads
    width = _largest_factor(heads, most)
    length = _largest_factor(batch, min(most // heads, LARGEST_SIZE // max(each.strides[0] for each in views)))
    parts = [each.viewed((length, min(width, each.shape[1]), *each.shape[2:]), each.strides) for each in views]
    return parts, [
        [(row * each.strides[0] + head * each.strides[1]) * each.dtype.itemsize for each in views]
        for row in range(0, batch, length)
        for head in range(0, heads, width)
    ]


def _plan(given: Sequence[Layout], outputs: int, batch: int, causal: bool, general: Callable[[], Run]) -> Run:
    (wanted, views), is_backward = zip(*(_as_heads(each, batch) for each in given)), outputs == 3
    (parts, offsets), device = _cut(views, is_backward), given[0].device
    problem = Problem(tuple((each.shape, each.strides) for each in parts), DATA_TYPES[given[0].dtype], causal)
    if any(offset % ALIGNMENT for each in offsets for offset in each):
        return general()

    def launch(fused: Run, *arguments: Any) -> None:
        numbers = (ctypes.c_float * 3)(1, arguments[-3], -math.inf)
        extras = [ctypes.addressof(numbers) + 4 * number for number in range(not is_backward, 2 + causal)]
        if is_backward:
            means = Storage.on(device, 4 * math.prod(parts[0].shape[:3]))
            extras.insert(0, means.address)
        for each in offsets:
            fused(*map(int.__add__, arguments, each), *extras)

    @functools.cache
    def planned(is_fused: bool) -> Run:
        if not is_fused:
            return general()
        fused, others = _compiled(backward if is_backward else forward, problem, device), [None] * 4
        adapted = through_copies(functools.partial(launch, fused), [*given, *others], [*wanted, *others], outputs)
        return first_working(iter([adapted]), general)

    def run(*arguments: Any) -> int | None:
        # The kernels may scale a row's largest score, which is then the largest only if the scale is positive.
        fits = arguments[-3] > 0 and not any(address % ALIGNMENT for address in arguments[:-4])
        return planned(fits and switches.fused_attention and switches.cudnn_enabled)(*arguments)

    planned(switches.fused_attention and switches.cudnn_enabled)
    return run


def plan(outputs: Sequence[Layout], operands: Sequence[Any], causal: bool, general: Callable[[], Run]) -> Run:
    """cuDNN lets neighbouring heads share their keys and values."""
    query, key, value, _ = operands
    rank = distinct_heads(key, value)
    given = [outputs[0], _logarithms(outputs[1]), query, without_repeats(key, rank), without_repeats(value, rank)]
    return _plan(given, 2, query.shape[0] if rank and query.ndim > 3 else 1, causal, general)


def plan_backward(outputs: Sequence[Layout], operands: Sequence[Any], causal: bool, general: Callable[[], Run]) -> Run:
    given, query = [*outputs, *operands[:2], _logarithms(operands[2]), *operands[3:6]], operands[3]
    return _plan(given, 3, query.shape[0] if query.ndim > 2 else 1, causal, general)
