"""Scatters that combine the values which share an index, with gradients that are right at zeros and ties."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call
from rushlight.core.tensor import Tensor
from rushlight.ops.addressing import Scatter, gather_at, scatter_at
from rushlight.ops.base import in_place, operator
from rushlight.ops.gathering import at_least_vector
from rushlight.ops.ranges import arange
from rushlight.ops.scans import delayed, recurrence
from rushlight.ops.scattering import as_elements, as_slices
from rushlight.ops.slicing import cat
from rushlight.runtime import dtypes

__all__ = ["index_reduce", "scatter_reduce"]

_COMBINE = {"sum": "add", "mean": "add", "prod": "multiply", "amax": "maximum", "amin": "minimum"}


def _products_of_others(factors: Tensor, groups: Tensor) -> Tensor:
    """For each factor, the product of the others in its group: those before it times those after, once sorted."""
    groups, order = groups.sort()
    factors, sides = factors[order], []
    for reverse in (False, True):
        opens = groups != delayed(groups, 0, reverse, -1)
        sides.append(recurrence.along(0, reverse, delayed(factors, 0, reverse, 0).where(~opens, 0), opens.to(factors)))
    return (sides[0] * sides[1])[order.argsort()]


class Product(Scatter):
    def saves(self, needs: Sequence[bool]) -> range:
        return range(3)

    def gradient(self, call: Call, grad: Tensor, *, combine: str, **where: Any) -> Gradients:
        (start, values, index), where["checked"] = call.operands, True
        slots = arange(start.numel(), device=start.device)
        groups = cat([slots, gather_at(slots.view(start.shape), index, **where).view(-1)])
        others = _products_of_others(cat([start.reshape(-1), values.reshape(-1)]), groups)
        own, scattered = (grad.reshape(-1)[groups] * others.conj()).split([start.numel(), values.numel()])
        return own.view(start.shape), scattered.view(values.shape)


class Extreme(Scatter):
    def saves(self, needs: Sequence[bool]) -> range:
        return range(-1, 3)

    def gradient(self, call: Call, grad: Tensor, *, combine: str, **where: Any) -> Gradients:
        (start, values, index), result, where["checked"] = call.operands, call.results[0].detach(), True
        own = (start == result) | (start != start)
        scattered = (values == gather_at(result, index, **where)) | (values != values)
        share = grad / scatter_at(own.long(), scattered.long(), index, combine="add", **where)
        return share * own, gather_at(share, index, **where) * scattered


_extreme = Extreme("scatter_reduce")
_PRIMITIVES = {"add": scatter_at, "multiply": Product("scatter_reduce"), "maximum": _extreme, "minimum": _extreme}


def _reduced(input: Tensor, values: Tensor, index: Tensor, where: dict[str, Any], reduce: str, own: bool) -> Tensor:
    """Combine the values that share an index, with the tensor's `own` element or in its place."""
    if reduce not in _COMBINE:
        raise RuntimeError(f"reduce must be one of {', '.join(_COMBINE)}, but got {reduce!r}")
    if not isinstance(values, Tensor):
        raise TypeError("the source must be a Tensor")
    combine, element, start = _COMBINE[reduce], input.dtype.element, at_least_vector(input).contiguous()
    if element.is_complex and reduce in ("amax", "amin"):
        raise NotImplementedError(f"complex numbers have no order, but got {input.dtype}")
    if not own:
        neutral = {"add": 0, "multiply": 1, "maximum": element.lowest, "minimum": element.highest}[combine]
        start = scatter_at(start, neutral, index, combine="assign", **where)
    result = _PRIMITIVES[combine](start, values, index, combine=combine, **where)
    if reduce == "mean":
        counts = start.new_full(start.shape, int(own), dtype=dtypes.int64)
        counts = scatter_at(counts, 1, index, combine="add", **where, checked=True).clamp(min=1)
        result = result / counts if input.dtype.kind >= dtypes.FLOATING else (result // counts).to(input.dtype)
    return result if input.ndim else result.view(())


@operator
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter` that combines by "sum", "prod", "mean", "amax" or "amin". Ties share the gradient."""
    return _reduced(input, *as_elements(input, dim, index, src), reduce, include_self)


@operator
def index_reduce(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`index_add` that combines by "prod", "mean", "amax" or "amin". Ties share the gradient."""
    if reduce == "sum":
        raise RuntimeError("reduce must be one of prod, mean, amax, amin: index_add sums")
    return _reduced(input, *as_slices(input, dim, index, source), reduce, include_self)


scatter_reduce_, index_reduce_ = in_place(scatter_reduce), in_place(index_reduce)
