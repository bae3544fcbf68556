"""Looking up rows of a table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.modes import no_grad
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.addressing import Gather, check_index
from rushlight.ops.base import function
from rushlight.ops.sparsity import sparse_module
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["embedding", "embedding_renorm_"]


class AddRows(Primitive):
    """`total[targets[i]] += table[sources[i]] * weights[i]`, from zeros. Without `sources`, row `i` is taken.

    The total has `rows` rows, in float32 for narrower floats. Its gradient is the same sum in the other direction.
    """

    def infer(self, table: Layout, *entries: Any, rows: int) -> Layout:
        return table.new((rows, table.shape[1]), dtypes.BY_NAME[table.dtype.element.computed.name])

    def lower(self, kernels: Kernels, outputs: Any, table: Layout, *entries: Any, rows: int) -> Run:
        targets, sources, weights = entries
        return kernels.rows.plan(outputs[0], table, targets, sources is not None, weights is not None)

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        return RuntimeError(f"an index is out of range for a table of {len(operands[0])} rows")

    def saves(self, needs: Sequence[bool]) -> range:
        return range(0 if needs[3] else 1, 4)

    def gradient(self, call: Call, grad: Tensor, *, rows: int) -> Gradients:
        table, targets, sources, weights = call.operands
        if sources is None:
            return (grad.index_select(0, targets),)
        scales = None if weights is None else weights.conj()
        for_table = add_rows(grad, call.layouts[0].shape[0], sources, targets, scales) if call.needs[0] else None
        return for_table, None, None, (grad[targets] * table[sources].conj()).sum(1) if call.needs[3] else None


_add_rows = AddRows("embedding_bag")


def add_rows(
    table: Tensor, rows: int, targets: Tensor, sources: Tensor | None = None, weights: Tensor | None = None
) -> Tensor:
    """`AddRows`, for vectors of one length. `weights` need `sources`."""
    targets, sources = (None if each is None else each.long().contiguous() for each in (targets, sources))  # type: ignore[assignment]
    weights = None if weights is None else weights.to(table.dtype).contiguous()
    return _add_rows(table.contiguous(), targets, sources, weights, rows=rows)


class Lookup(Gather):
    def gradient(self, call: Call, grad: Tensor, *, padding: int | None, by_frequency: bool, **_: Any) -> Gradients:  # type: ignore[override]
        (rows, width), named = call.layouts[0].shape, call.operands[1].reshape(-1)
        total = add_rows(grad.reshape(named._layout.numel, width), rows, named)
        if by_frequency:
            total = total / add_rows(named.new_ones(len(named), 1), rows, named).clamp(min=1)
        if padding is not None:
            total[padding] = 0
        return (total,)


class SparseLookup(Gather):
    def gradient(self, call: Call, grad: Tensor, *, padding: int | None, by_frequency: bool, **_: Any) -> Gradients:  # type: ignore[override]
        (rows, width), named = call.layouts[0].shape, call.operands[1].reshape(-1).long()
        values = grad.reshape(len(named), width)
        if by_frequency:
            places, counts = named.unique(return_inverse=True, return_counts=True)[1:]
            values = values / counts[places].unsqueeze(1)
        if padding is not None:
            kept = (named != padding).nonzero().view(-1)
            named, values = named[kept], values[kept]
        return (sparse_module("entries").listed("EmbeddingBackward", (rows,), named.unsqueeze(0).clone(), values),)


_lookup, _sparse_lookup = Lookup("embedding"), SparseLookup("embedding")


def check_table(weight: Tensor, indices: Tensor) -> None:
    if weight._layout.ndim != 2:
        raise RuntimeError(f"'weight' must be 2-D, but has shape {list(weight.shape)}")
    check_index(indices)


@function
def embedding(
    weight: Tensor, indices: Tensor, padding_idx: int = -1, scale_grad_by_freq: bool = False, sparse: bool = False
) -> Tensor:
    """The rows of `weight` that `indices` name. Row `padding_idx`, unless negative, gets no gradient.

    With `sparse`, the gradient is a COO tensor of the named rows.
    """
    check_table(weight, indices)
    padding = padding_idx if 0 <= padding_idx < weight._layout.shape[0] else None
    return (_sparse_lookup if sparse else _lookup)(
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
    check_table(input, indices)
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
