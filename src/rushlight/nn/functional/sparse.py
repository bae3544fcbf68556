"""Lookups in tables of embeddings."""

from __future__ import annotations

from rushlight.core.tensor import Tensor
from rushlight.ops import embeddings
from rushlight.ops.base import function
from rushlight.ops.embeddings import one_hot
from rushlight.ops.norms import normalize

__all__ = ["embedding", "normalize", "one_hot"]


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    """`padding_idx` counted from the front."""
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise AssertionError(f"padding_idx must be within num_embeddings ({rows}), but got {padding_idx}")
    return None if padding_idx is None else padding_idx % rows


@function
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
    `scale_grad_by_freq` divides each row's gradient by the number of times it is named.
    """
    padding = None if padding_idx is None else padding_row(padding_idx, weight.shape[0])
    if max_norm is not None:
        embeddings.check_table(weight, input, sparse)
        embeddings.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    return embeddings.embedding(weight, input, -1 if padding is None else padding, scale_grad_by_freq, sparse)
