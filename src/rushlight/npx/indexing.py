"""Reading and writing through indices, and finding them. Indices may be floats, which are truncated."""

from __future__ import annotations

from operator import index as as_integer
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.npx.arguments import DtypeLike, as_dtype, check_choice, check_counts_to, check_shape, whole_numbers
from rushlight.npx.base import operator
from rushlight.ops import embeddings
from rushlight.ops.addressing import gather_at, scatter_at
from rushlight.ops.base import wrap_dim
from rushlight.ops.exchange import tensor
from rushlight.runtime import dtypes

__all__ = ["embedding", "gather_nd", "index_add", "index_update", "nonzero", "one_hot", "pick", "topk"]


def _addressing(data: Tensor, coordinates: Tensor, wraps: bool) -> tuple[tuple[Tensor, ...], dict[str, Any]]:
    """Index tensors for the leading axes of `data`, and the attributes that place them."""
    if not (coordinates.ndim and 1 <= len(coordinates) <= data.ndim):
        raise IndexError(
            f"the indices' first axis must hold 1 to {data.ndim} coordinates, but they have shape "
            f"{list(coordinates.shape)}"
        )
    count, covered = len(coordinates), coordinates.ndim - 1
    axes = (None,) * count + tuple(range(covered, covered + data.ndim - count))
    return whole_numbers(coordinates).unbind(), {"axes": axes, "start": 0, "wraps": wraps, "error": IndexError}


@operator
def gather_nd(data: Tensor, indices: Tensor) -> Tensor:
    """`data[tuple(indices)]`: the coordinates lie along the first axis of `indices`, and negative ones wrap."""
    coordinates, attributes = _addressing(data, indices, wraps=True)
    return gather_at(data, *coordinates, **attributes)


def _scattered(a: Tensor, ind: Tensor, val: Tensor | float, combine: str) -> Tensor:
    coordinates, attributes = _addressing(a, ind if ind.ndim > 1 else ind.reshape(1, -1), wraps=False)
    values = val.to(a.dtype) if isinstance(val, Tensor) else a.new_tensor(val)
    while values.ndim > max(ind.ndim, 2) - 1 + a.ndim - len(coordinates) and len(values) == 1:
        values = values.squeeze(0)
    return scatter_at(a, values, *coordinates, combine=combine, **attributes)


@operator
def index_add(a: Tensor, ind: Tensor, val: Tensor | float) -> Tensor:
    """A copy of `a` with `val` added at `a[tuple(ind)]`, for `ind` of shape [coordinates, count]. Repeats add up."""
    return _scattered(a, ind, val, "add")


@operator
def index_update(a: Tensor, ind: Tensor, val: Tensor | float) -> Tensor:
    """`index_add`, but assigning. The last of repeated indices wins."""
    return _scattered(a, ind, val, "assign")


@operator
def pick(data: Tensor, index: Tensor, axis: int = -1, mode: str = "clip", keepdims: bool = False) -> Tensor:
    """One element of each line along `axis`. An index out of range is brought in by `mode`, "clip" or "wrap"."""
    check_choice("mode", mode, ("clip", "wrap"))
    dim = wrap_dim(axis, data.ndim)
    if not (data.ndim and data.shape[dim]):
        raise IndexError(f"data of shape {list(data.shape)} has nothing to pick along axis {axis}")
    before, size, after = data.shape[:dim], data.shape[dim], data.shape[dim + 1 :]
    if index.shape != (*before, 1, *after):
        check_shape("index", index, *before, *after)
    places = whole_numbers(index).reshape(*before, 1, *after)
    picked = data.gather(dim, places.clamp(0, size - 1) if mode == "clip" else places % size)
    return picked if keepdims or data.ndim == 1 else picked.squeeze(dim)


@operator
def embedding(
    data: Tensor,
    weight: Tensor,
    input_dim: int | None = None,
    output_dim: int | None = None,
    dtype: DtypeLike = "float32",
    sparse_grad: bool = False,
) -> Tensor:
    """`weight[data]`, where an id out of range takes the first or the last row. The rest describes `weight`."""
    check_shape("weight", weight, input_dim or "input_dim", output_dim or "output_dim")
    if as_dtype(dtype, weight.dtype) not in (dtypes.float32, weight.dtype):
        raise ValueError(f"dtype is {dtype}, but the weight is {weight.dtype}")
    return embeddings.embedding(weight, whole_numbers(data).clamp(0, max(len(weight) - 1, 0)))


@operator
def one_hot(
    data: Tensor, depth: int, on_value: float = 1.0, off_value: float = 0.0, dtype: DtypeLike = "float32"
) -> Tensor:
    """A new last axis of `off_value`, with `on_value` at each id that lies in `range(depth)`."""
    if as_integer(depth) < 0:
        raise ValueError(f"depth must not be negative, but got {depth}")
    ids = whole_numbers(data).unsqueeze(-1)
    on, off = tensor([on_value, off_value], dtype=dtypes.float64, device=data.device).to(as_dtype(dtype))
    result, places = off.expand(*data.shape, depth).clone(), ids.clamp(0, depth - 1)
    return result.scatter_(-1, places, on.where(places == ids, off)) if depth else result


@operator
def nonzero(a: Tensor) -> Tensor:
    """The coordinates of the elements that are not zero, a row of int64 for each. A 0-d tensor counts as a vector."""
    return (a if a.ndim else a.view(1)).nonzero()


@operator
def topk(
    data: Tensor,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: str = "indices",
    is_ascend: bool = False,
    dtype: DtypeLike = "float32",
) -> Any:
    """The `k` largest elements along `axis`, in order; all if `k` is 0. With no axis, `data` is flattened.

    `ret_typ` asks for their "indices" (in `dtype`, which must hold every index exactly), their "value", "both" (values
    first), or a "mask" like `data` that is 1 at them.
    """
    check_choice("ret_typ", ret_typ, ("indices", "value", "both", "mask"))
    lines = data.reshape(-1) if axis is None or not data.ndim else data
    dim = wrap_dim(axis or 0, lines.ndim)
    if ret_typ in ("indices", "both"):
        check_counts_to(as_dtype(dtype), lines.shape[dim] - 1)
    values, indices = lines.topk(k if as_integer(k) > 0 else lines.shape[dim], dim, largest=not is_ascend)
    if ret_typ == "mask":
        return lines.new_zeros(lines.shape).scatter_(dim, indices, 1).view(data.shape)
    if ret_typ == "value":
        return values
    return indices.to(as_dtype(dtype)) if ret_typ == "indices" else [values, indices.to(as_dtype(dtype))]
