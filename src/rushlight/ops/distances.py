"""Distances and similarities between vectors."""

from __future__ import annotations

import math
from typing import Any

from rushlight.codegen import Value, maths, select
from rushlight.core.modes import is_grad_enabled
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call
from rushlight.core.tensor import Tensor
from rushlight.ops.base import Reduction, function, repeatable
from rushlight.ops.products import sum_of_products
from rushlight.ops.ranges import arange
from rushlight.ops.reductions import SUM
from rushlight.ops.slicing import cat
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import broadcast_shapes

__all__ = ["cdist", "cosine_similarity", "pairwise_distance", "pdist"]

_MOST_ROWS_WITHOUT_MATMUL = 25
_MODES = ("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")


def _power(x: Value, y: Value, p: Value, *, known: float | None) -> Value:
    distance = abs(x - y)
    return distance if known == 1 else distance * distance if known == 2 else maths.exp(p * maths.log(distance))


def _slope(grad: Value, x: Value, y: Value, p: Value, *, known: float | None) -> Value:
    return grad * (2 * (x - y) if known == 2 else select(x == y, 0, p * _power(x, y, p, known=known) / (x - y)))


_sum_of_slopes = Reduction("cdist_backward", SUM, _slope)


class SumOfPowers(Reduction):
    """`sum(abs(x - y) ** p)` over the last dimension of [..., n, 1, d] and [..., 1, m, d].

    Neither direction stores the n * m * d differences. `known` is `p` where that has a formula of its own.
    """

    def saves(self, needs: Any) -> list[int]:
        return [0, 1]

    def gradient(self, call: Call, grad: Tensor, *, results: Any, **attributes: Any) -> Gradients:
        (x, y, p), grad, known = call.operands, grad.unsqueeze(-1), attributes["known"]
        if is_grad_enabled():
            lengths = (x - y).abs().masked_fill(x == y, 1)
            slopes = grad * p * (x - y if known == 2 else (x - y).sign() * lengths ** (p - 1))
            return slopes, -slopes
        return [
            _sum_of_slopes(grad, own, other, p, dims=(dim,), keepdim=True, results=results, known=known)
            if need
            else None
            for need, own, other, dim in zip(call.needs, (x, y), (y, x), (grad.ndim - 2, grad.ndim - 3))
        ]


_sum_of_powers = SumOfPowers("cdist", SUM, _power)
_sum_of_powers.differentiable_results = 1


def _root(total: Tensor, p: float) -> Tensor:
    """The `p`-th root, with a gradient of zero where the points coincide."""
    coincide = total <= 0
    safe = total.masked_fill(coincide, 1)
    return (safe.sqrt() if p == 2 else safe ** (1 / p)).masked_fill(coincide, 0)


def _squared_distances_by_matmul(x1: Tensor, x2: Tensor) -> Tensor:
    first, second = (sum_of_products(each, each, [-1]).unsqueeze(-1) for each in (x1, x2))
    left = cat([-2 * x1, first, first.new_ones(first.shape)], -1)
    return left @ cat([x2, second.new_ones(second.shape), second], -1).transpose(-1, -2)


@function
@repeatable
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = _MODES[0]) -> Tensor:
    """The `p`-norm distance from each row of `x1` to each row of `x2`.

    Euclidean distances among more than 25 rows go through a matrix product, which is quicker but less exact for close
    points. `compute_mode` can force that ("use_mm_for_euclid_dist") or forbid it ("donot_use_mm_for_euclid_dist").
    """
    if compute_mode not in _MODES:
        raise ValueError(f"compute_mode must be one of {_MODES}, but got {compute_mode!r}")
    if x1.ndim < 2 or x2.ndim < 2 or x1.shape[-1] != x2.shape[-1]:
        raise RuntimeError(f"expected matrices with equally long rows, but got {list(x1.shape)} and {list(x2.shape)}")
    if not x1.is_floating_point() or x1.dtype is not x2.dtype:
        raise RuntimeError(f"expected one floating-point dtype, but got {x1.dtype} and {x2.dtype}")
    if not p >= 0:
        raise RuntimeError(f"p must not be negative, but got {p}")
    large = max(x1.shape[-2], x2.shape[-2]) > _MOST_ROWS_WITHOUT_MATMUL
    if p == 2 and (compute_mode == _MODES[1] or (compute_mode == _MODES[0] and large)):
        return _root(_squared_distances_by_matmul(x1, x2), 2)
    x, y = x1.unsqueeze(-2), x2.unsqueeze(-3)
    if p == 0 or (p == math.inf and x.shape[-1]):
        return (x - y).abs().amax(-1) if p else (x - y).abs().sign().sum(-1)
    dims, known = (max(x.ndim, y.ndim) - 1,), p if p in (1, 2) else None
    wide = dtypes.promote_types(x.dtype, dtypes.float32)
    total = _sum_of_powers(x, y, float(p), dims=dims, keepdim=False, results=(wide,), known=known)
    return (total if p == 1 else _root(total, p)).to(x.dtype)


@function
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The `p`-norm distance between each pair of rows, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    if input.ndim != 2:
        raise RuntimeError(f"expected a matrix, but got shape {list(input.shape)}")
    distances, count = cdist(input, input, p, _MODES[2]), len(input)
    if input.is_meta:
        return distances.flatten()[: count * (count - 1) // 2]
    rows = arange(count, device=input.device)
    return distances[rows.unsqueeze(1) < rows]


@function
def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dimension."""
    return (x1 - x2 + float(eps)).norm(p, -1, keepdim)


@function
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`. A length below `eps` counts as `eps`."""
    dtype, shape = dtypes.promote_types(x1.dtype, x2.dtype), broadcast_shapes(x1.shape, x2.shape)
    if not dtype.is_floating_point:
        raise RuntimeError(f"expected a floating-point common dtype, but got {dtype}")
    if eps < 0:
        raise RuntimeError(f"eps must not be negative, but got {eps}")
    directions = []
    for each in (x1, x2):
        # Only `dim` is broadcast before the division, so comparing all pairs makes no large temporary.
        each = each.to(dtype).reshape((1,) * (len(shape) - each.ndim) + each.shape)
        if shape and each.shape[dim] != shape[dim]:
            each = each.expand([size if own == dim % len(shape) else -1 for own, size in enumerate(shape)])
        length = each.norm(2, dim, True).clone()
        length.detach().clamp_(min=eps)  # the floor changes the value, but lets the gradient through
        directions.append(each / length)
    return sum_of_products(directions[0], directions[1], [dim])
