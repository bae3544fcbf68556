"""Message passing on graphs, without a temporary tensor that has a row for each edge.

Edge `e` leads from node `src_index[e]` to node `dst_index[e]`. Indices are int32 or int64, of shape `(E,)` or
`(E, 1)`, in any order. An edge list is sorted on first use, and again only after it changes. `name` labels a call in
other frameworks' graphs, and does not affect the result.
"""

from __future__ import annotations

from operator import index as as_integer

from rushlight.core.tensor import Tensor
from rushlight.ops.base import function
from rushlight.ops.edges import Edges, check_lists
from rushlight.ops.messages import Operand, fold_messages, grouped_softmax, map_messages, with_rank
from rushlight.ops.remembering import remembered
from rushlight.runtime import dtypes

__all__ = [
    "edge_softmax", "graph_send_recv", "segment_max", "segment_mean", "segment_min", "segment_sum", "send_u_recv",
    "send_ue_recv", "send_uv",
]  # fmt: skip

_REDUCTIONS, _MESSAGES = ("sum", "mean", "max", "min"), ("add", "sub", "mul", "div")


def _choice(argument: str, given: str, choices: tuple[str, ...]) -> str:
    if given not in choices:
        raise ValueError(f"{argument} must be one of {', '.join(choices)}, but got {given!r}")
    return given


def _vector(indices: Tensor) -> Tensor:
    return indices.squeeze(1) if indices._layout.shape[1:] == (1,) else indices


def _checked(data: Tensor) -> Tensor:
    if not data._layout.ndim:
        raise ValueError("features need a first dimension, but got a 0-d tensor")
    if data._layout.dtype is dtypes.bool:
        raise TypeError("features must be numbers, but got dtype bool")
    return data


def _aligned(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    if _checked(x).dtype is not _checked(y).dtype:
        raise TypeError(f"x and y must have one dtype, but got {x.dtype} and {y.dtype}")
    ndim = max(2, x.ndim, y.ndim)
    return with_rank(x, ndim), with_rank(y, ndim)


def _given_size(out_size: int | Tensor | None) -> int:
    """Zero if it is unset."""
    return 0 if out_size is None else max(as_integer(out_size), 0)


def _edges(x: Tensor, src_index: Tensor, dst_index: Tensor, out_size: int | Tensor | None) -> Edges:
    rows = _checked(x)._layout.shape[0]
    return Edges(_vector(src_index), _vector(dst_index), rows, _given_size(out_size) or rows)


@function
def send_u_recv(
    x: Tensor, src_index: Tensor, dst_index: Tensor, reduce_op: str = "sum", out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """Row `v` is the "sum", "mean", "max" or "min" of `x[src_index[e]]` over the edges `e` that lead to `v`.

    The result has `out_size` rows if that is positive, and otherwise as many as `x`. A row that receives nothing is
    zero. An integer mean truncates toward zero. "max" and "min" pass the whole gradient to every equal message.
    """
    fold = _choice("reduce_op", reduce_op, _REDUCTIONS)
    return fold_messages(_edges(x, src_index, dst_index, out_size), 0, [(x, "source")], fold)


@function
def graph_send_recv(
    x: Tensor, src_index: Tensor, dst_index: Tensor, pool_type: str = "sum", out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """`send_u_recv`, under its older name."""
    return send_u_recv(x, src_index, dst_index, _choice("pool_type", pool_type, _REDUCTIONS), out_size, name)


@function
def send_ue_recv(
    x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str = "add", reduce_op: str = "sum",
    out_size: int | Tensor | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """`send_u_recv` of the messages `x[src_index[e]] op y[e]`, where `op` is "add", "sub", "mul" or "div".

    A vector counts as a column. The operand of lower rank gains dimensions after its first, and then the features
    broadcast. Integer division truncates toward zero.
    """
    message, fold = _choice("message_op", message_op, _MESSAGES), _choice("reduce_op", reduce_op, _REDUCTIONS)
    x, y = _aligned(x, y)
    operands: list[Operand] = [(x, "source"), (y, "edge")]
    return fold_messages(_edges(x, src_index, dst_index, out_size), (message, 0, 1), operands, fold)


@function
def send_uv(
    x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str = "add", name: str | None = None
) -> Tensor:
    """Row `e` is `x[src_index[e]] op y[dst_index[e]]`. The operation and the shapes are as for `send_ue_recv`."""
    message = _choice("message_op", message_op, _MESSAGES)
    x, y = _aligned(x, y)
    edges = Edges(_vector(src_index), _vector(dst_index), len(x), len(y))
    return map_messages(edges, (message, 0, 1), [(x, "source"), (y, "target")])


def _rows_named(ids: Tensor) -> int:
    check_lists(None, ids._layout)
    return max(int(ids.amax()) + 1, 0) if len(ids) else 0


@function
def edge_softmax(scores: Tensor, dst_index: Tensor, out_size: int | Tensor | None = None) -> Tensor:
    """The softmax of `scores`, of shape `(E, ...)`, over the edges that lead to each node, for each feature apart.

    `out_size` is the number of nodes. If it is unset, the largest index gives it.
    """
    targets = _vector(dst_index)
    return grouped_softmax(_checked(scores), targets, _given_size(out_size) or remembered(_rows_named, targets))


def _segments(data: Tensor, segment_ids: Tensor, fold: str) -> Tensor:
    ids = _vector(segment_ids)
    check_lists(None, ids._layout)
    if len(_checked(data)) != len(ids):
        raise ValueError(f"there are {len(ids)} segment ids, but data has {len(data)} rows")
    rows = max(int(ids[-1]) + 1, 0) if len(ids) else 0
    return fold_messages(Edges(None, ids, 0, rows, in_order=True), 0, [(data, "edge")], fold)


@function
def segment_sum(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Row `s` is the sum of the rows whose id is `s`, up to the last id. Ids must be sorted and not negative."""
    return _segments(data, segment_ids, "sum")


@function
def segment_mean(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """`segment_sum` with the mean, which truncates for integers. An empty segment gives zero."""
    return _segments(data, segment_ids, "mean")


@function
def segment_max(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """`segment_sum` with the maximum. An empty segment gives zero, and every tied row gets the whole gradient."""
    return _segments(data, segment_ids, "max")


@function
def segment_min(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """`segment_sum` with the minimum. An empty segment gives zero, and every tied row gets the whole gradient."""
    return _segments(data, segment_ids, "min")
