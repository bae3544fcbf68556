"""Lookups in tables of embeddings."""

from __future__ import annotations

import warnings

from rushlight.core.modes import is_grad_enabled
from rushlight.core.tensor import Tensor
from rushlight.ops import embeddings
from rushlight.ops.addressing import check_index
from rushlight.ops.base import function, repeatable
from rushlight.ops.embeddings import one_hot
from rushlight.ops.norms import normalize
from rushlight.ops.ranges import arange
from rushlight.ops.slicing import cat
from rushlight.runtime import dtypes

__all__ = ["embedding", "embedding_bag", "normalize", "one_hot"]


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    """`padding_idx` counted from the front."""
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise AssertionError(f"padding_idx must be within num_embeddings ({rows}), but got {padding_idx}")
    return None if padding_idx is None else padding_idx % rows


@function
@repeatable
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names, in shape `(*input.shape, weight.shape[1])`.

    Row `padding_idx` gets no gradient. With `max_norm`, longer rows among those named are first scaled down in place.
    `scale_grad_by_freq` divides each row's gradient by the number of times it is named. With `sparse`, the gradient
    is a COO tensor of the named rows.
    """
    padding = None if padding_idx is None else padding_row(padding_idx, weight.shape[0])
    if max_norm is not None:
        embeddings.check_table(weight, input)
        embeddings.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    return embeddings.embedding(weight, input, -1 if padding is None else padding, scale_grad_by_freq, sparse)


def _bags(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[Tensor, int]:
    """The bag of each entry of the flattened input, and the number of bags. Entries past the last get that number."""
    if input.ndim == 2:
        if offsets is not None:
            raise ValueError("if input is 2D, then offsets has to be None, as each row is a bag")
        return arange(len(input), device=input.device).unsqueeze(1).expand(input.shape).reshape(-1), len(input)
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        raise ValueError(f"input has to be 2D, or 1D with 1D offsets, but has {input.ndim} dimensions")
    check_index(offsets)
    if len(offsets) < include_last_offset:
        raise RuntimeError("include_last_offset needs at least one offset")
    readable = len(offsets) and not offsets.is_meta
    if readable and (offsets[0].item() or offsets[-1].item() > len(input) or (offsets[1:] < offsets[:-1]).any()):
        raise RuntimeError(f"offsets must start at 0, never fall, and stay within the input's length {len(input)}")
    starts = offsets.new_zeros(len(input) + 1).index_add_(0, offsets[1:], offsets.new_ones(len(offsets[1:])))
    return starts[:-1].cumsum(0), len(offsets) - include_last_offset


def _largest(rows: Tensor, bags: Tensor, count: int) -> Tensor:
    """The first of the largest values in each column of each bag, and zero for an empty bag."""
    shape, plain, places = (count, rows.shape[1]), rows.detach(), bags.unsqueeze(1).expand(rows.shape)
    best = plain.new_zeros(shape).scatter_reduce(0, places, plain, "amax", include_self=False)
    positions = (
        arange(len(rows), device=rows.device).unsqueeze(1).where((plain == best[bags]) | (plain != plain), len(rows))
    )
    first = bags.new_full(shape, len(rows)).scatter_reduce(0, places, positions, "amin")
    return cat([rows, rows.new_zeros(1, shape[1])]).gather(0, first)


@function
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of each bag of embeddings. An empty bag gives zeros.

    A bag is a row of a matrix `input`, or the part of a vector `input` from one of the `offsets` to the next. Entries
    equal to `padding_idx` are left out. In a sum, `per_sample_weights` scales each entry. See also `embedding`.
    """
    if weight.dtype is dtypes.int64 and input.is_floating_point():
        warnings.warn("embedding_bag(weight, input) is an old order: pass the input first", stacklevel=3)
        input, weight = weight, input
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"mode has to be one of sum, mean or max, but got {mode!r}")
    if weight.ndim != 2:
        raise ValueError(f"weight has to be a 2D Tensor, but got Tensor of dimension {weight.ndim}")
    if mode == "max" and scale_grad_by_freq:
        raise ValueError("max mode does not support scaling the gradient by the frequency")
    embeddings.check_table(weight, input)
    named, scales = input.reshape(-1), per_sample_weights
    if scales is not None:
        if scales.shape != input.shape:
            raise ValueError(f"per_sample_weights must have the input's shape {list(input.shape)}")
        if mode != "sum":
            raise NotImplementedError(f"per_sample_weights is only supported for mode='sum', but got {mode=}")
        if scales.dtype is not weight.dtype:
            raise RuntimeError(f"per_sample_weights must have dtype {weight.dtype}, but got {scales.dtype}")
        scales = scales.reshape(-1)
    if padding_idx is not None and not -len(weight) <= padding_idx < len(weight):
        raise RuntimeError(f"padding_idx must be within the {len(weight)} embeddings, but got {padding_idx}")
    bags, count = _bags(input, offsets, include_last_offset)
    if max_norm is not None:
        embeddings.embedding_renorm_(weight.detach(), named, max_norm, norm_type)
    if (padding_idx is not None or include_last_offset or not count) and not named.is_meta:
        kept = bags < count if padding_idx is None else (bags < count) & (named != padding_idx % len(weight))
        kept = kept.nonzero().view(-1)
        named, bags, scales = named[kept], bags[kept], None if scales is None else scales[kept]
    if mode == "max" or scale_grad_by_freq or (sparse and weight.requires_grad and is_grad_enabled()):
        weight, named = (
            embeddings.embedding(weight, named, -1, scale_grad_by_freq, sparse),
            arange(len(named), device=bags.device),
        )
    if mode == "max":
        return _largest(weight, bags, count)
    total = embeddings.add_rows(weight, count, bags, named, scales)
    if mode == "mean":
        total /= embeddings.add_rows(bags.new_ones(len(bags), 1), count, bags).clamp(min=1)
    return total.to(weight.dtype)
