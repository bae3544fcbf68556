"""Looking up rows of a table."""

from __future__ import annotations

from typing import Any

from rushlight.core.modes import no_grad
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call
from rushlight.core.tensor import Tensor
from rushlight.ops.addressing import Gather, check_index
from rushlight.ops.base import function
from rushlight.runtime import dtypes

__all__ = ["embedding", "embedding_renorm_"]


def rows_gradient(total: Tensor, indices: Tensor, padding: int | None, by_frequency: bool) -> Tensor:
    """Finish a table's gradient, which has been summed over each row's uses."""
    if by_frequency:
        uses = indices.new_zeros(total.shape[0]).index_add_(0, indices.reshape(-1), indices.new_ones(indices.numel()))
        total = total / uses.where(uses != 0, 1).unsqueeze(1)
    if padding is not None:
        total[padding] = 0
    return total


class Lookup(Gather):
    def gradient(self, call: Call, grad: Tensor, *, padding: int | None, by_frequency: bool, **where: Any) -> Gradients:  # type: ignore[override]
        total: Any = super().gradient(call, grad, **where)[0]
        return (rows_gradient(total, call.operands[1], padding, by_frequency),)


_lookup = Lookup("embedding")


def check_table(weight: Tensor, indices: Tensor, sparse: bool) -> None:
    if sparse:
        raise NotImplementedError("sparse gradients are not supported: leave sparse=False")
    if weight._layout.ndim != 2:
        raise RuntimeError(f"'weight' must be 2-D, but has shape {list(weight.shape)}")
    check_index(indices)


@function
def embedding(
    weight: Tensor, indices: Tensor, padding_idx: int = -1, scale_grad_by_freq: bool = False, sparse: bool = False
) -> Tensor:
    """The rows of `weight` that `indices` name. Row `padding_idx`, unless negative, gets no gradient."""
    check_table(weight, indices, sparse)
    padding = padding_idx if 0 <= padding_idx < weight._layout.shape[0] else None
    return _lookup(
        weight,
        indices,
        axes=(None, indices._layout.ndim),
        start=0,
        wraps=False,
        error=IndexError,
        padding=padding,
        by_frequency=bool(scale_grad_by_freq),
    )


@function
def embedding_renorm_(input: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    """Scale down, in place and unrecorded, each named row whose norm exceeds `max_norm`."""
    check_table(input, indices, False)
    with no_grad():
        named = indices.reshape(-1).long()
        rows = input.index_select(0, named)
        norms = rows.norm(norm_type, 1, keepdim=True)
        return input.index_copy_(0, named, rows * (max_norm / (norms + 1e-7)).where(norms > max_norm, 1))


@function
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last dimension that is 1 at each element's value and 0 elsewhere. By default it is just long enough."""
    if tensor.dtype is not dtypes.int64:
        raise RuntimeError(f"expected an index tensor of dtype int64, but got {tensor.dtype}")
    if num_classes == -1:
        if not tensor.numel():
            raise RuntimeError("cannot infer the number of classes from an empty tensor")
        num_classes = max(int(tensor.amax()) + 1, 1)
    if num_classes < 1:
        raise RuntimeError(f"num_classes must be positive, but got {num_classes}")
    return tensor.new_zeros(*tensor.shape, num_classes).scatter_(-1, tensor.unsqueeze(-1), 1)
