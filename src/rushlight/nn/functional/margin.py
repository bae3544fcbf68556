"""Losses that push scores or distances apart by a margin."""

from __future__ import annotations

from collections.abc import Callable

from rushlight.core.tensor import Tensor
from rushlight.nn._reduction import reduced, resolve_reduction
from rushlight.nn.functional.regression import softplus_exactly
from rushlight.ops.base import function
from rushlight.ops.distances import pairwise_distance
from rushlight.runtime import dtypes

__all__ = [
    "cosine_embedding_loss", "hinge_embedding_loss", "margin_ranking_loss", "multi_margin_loss",
    "multilabel_margin_loss", "multilabel_soft_margin_loss", "soft_margin_loss", "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]  # fmt: skip


def _check_same_rank(**tensors: Tensor) -> None:
    if len({each.ndim for each in tensors.values()}) > 1:
        shapes = ", ".join(f"{name} {list(each.shape)}" for name, each in tensors.items())
        raise RuntimeError(f"the tensors must have the same number of dimensions, but got {shapes}")


@function
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`, where `target` is 1 if `input1` should rank higher, else -1."""
    _check_same_rank(input1=input1, input2=input2, target=target)
    losses = (float(margin) - target * (input1 - input2)).clamp(min=0)
    return reduced(losses, resolve_reduction(size_average, reduce, reduction))


@function
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`input` where `target` is 1, and `max(0, margin - input)` where it is -1."""
    losses = (float(margin) - input).clamp(min=0).where(target != 1, 0) + input.where(target != -1, 0)
    return reduced(losses, resolve_reduction(size_average, reduce, reduction))


@function
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cosine` of each pair of rows where `target` is 1, and `max(0, cosine - margin)` where it is -1."""
    if target.ndim > 1 or input1.ndim != target.ndim + 1 or input2.ndim != target.ndim + 1:
        shapes = [list(each.shape) for each in (input1, input2, target)]
        raise RuntimeError(f"expected two matrices and a 1-D target, or two vectors and a 0-D target, but got {shapes}")
    squares = ((input1 * input1).sum(-1) + 1e-12) * ((input2 * input2).sum(-1) + 1e-12)
    cosine = (input1 * input2).sum(-1) / squares.sqrt()
    losses = (1 - cosine).where(target == 1, 0) + (cosine - margin).clamp(min=0).where(target == -1, 0)
    return reduced(losses, resolve_reduction(size_average, reduce, reduction))


@function
def soft_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """`log(1 + exp(-target * input))`, for a `target` of 1 or -1."""
    losses = softplus_exactly(-input * target.expand(input.shape))
    return reduced(losses, resolve_reduction(size_average, reduce, reduction))


@function
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross entropy of each class's logit, averaged over the classes in the last dimension."""
    losses = target * softplus_exactly(-input) + (1 - target) * softplus_exactly(input)
    losses = losses if weight is None else losses * weight
    return reduced(losses.mean(-1), resolve_reduction(size_average, reduce, reduction))


def _score_rows(input: Tensor, target: Tensor) -> Tensor:
    if input.ndim > 2 or (input.ndim and not input.shape[-1]):
        raise RuntimeError(f"expected a vector or a matrix of scores with some classes, but got {list(input.shape)}")
    if target.dtype is not dtypes.int64:
        raise RuntimeError(f"the target must hold int64 classes, but got {target.dtype}")
    return input if input.ndim == 2 else input.reshape(1, -1)


@function
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss of the target class against each other class, raised to `p` and averaged over the classes."""
    reduction = resolve_reduction(size_average, reduce, reduction)
    if p not in (1, 2):
        raise ValueError(f"p must be 1 or 2, but got {p}")
    if weight is not None and weight.ndim != 1:
        raise ValueError(f"weight must be one-dimensional, but has shape {list(weight.shape)}")
    scores = _score_rows(input, target)
    if target.ndim > 1 or target.numel() != len(scores):
        raise RuntimeError(f"expected a target for each of {len(scores)} rows, but got shape {list(target.shape)}")
    if weight is not None and len(weight) != scores.shape[1]:
        raise RuntimeError(f"expected a weight for each of {scores.shape[1]} classes, but got {len(weight)}")
    classes = target.reshape(-1, 1)
    hinges = (margin - scores.gather(1, classes) + scores).relu().scatter(1, classes, 0)
    losses = (hinges if p == 1 else hinges * hinges).mean(1).reshape(target.shape)
    return reduced(losses if weight is None else losses * weight[target], reduction)


@function
def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """The hinge loss of each target class against each other class. A row of `target` lists classes up to a -1."""
    reduction, scores = resolve_reduction(size_average, reduce, reduction), _score_rows(input, target)
    classes = target if target.ndim >= 2 else target.reshape(1, -1)
    if classes.shape != scores.shape or (input.ndim == 2) != (target.ndim == 2):
        raise RuntimeError(f"the target must have the input's shape {list(input.shape)}, not {list(target.shape)}")
    listed = (classes < 0).cumsum(1) == 0
    if not classes.is_meta and classes.numel():
        if ((classes < -1) | (classes >= scores.shape[1])).any():
            raise RuntimeError(f"the target must hold -1 or classes below {scores.shape[1]}")
        longest = int(listed.sum(1).max())
        classes, listed = classes[:, :longest], listed[:, :longest]
    classes = classes.where(listed, 0)
    others = classes.new_zeros(scores.shape).scatter_add(1, classes, listed.long()) == 0
    hinges = (1 - scores.gather(1, classes).unsqueeze(2) + scores.unsqueeze(1)).relu()
    losses = hinges.where(listed.unsqueeze(2) & others.unsqueeze(1), 0).sum((1, 2)) / scores.shape[1]
    return reduced(losses.reshape(input.shape[:-1]), reduction)


@function
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin + d(anchor, positive) - d(anchor, negative))`, with `pairwise_distance` as the default `d`.

    With `swap`, the negative's distance is to the nearer of the other two.
    """
    reduction = resolve_reduction(None, None, reduction)
    if margin <= 0:
        raise ValueError(f"margin must be greater than 0, but got {margin}")
    _check_same_rank(anchor=anchor, positive=positive, negative=negative)
    distance = pairwise_distance if distance_function is None else distance_function
    near, far = distance(anchor, positive), distance(anchor, negative)
    far = far.minimum(distance(positive, negative)) if swap else far
    return reduced((margin + near - far).clamp(min=0), reduction)


@function
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss` under the `p`-norm."""
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=lambda first, second: pairwise_distance(first, second, p, eps),
        margin=margin,
        swap=swap,
        reduction=resolve_reduction(size_average, reduce, reduction),
    )
