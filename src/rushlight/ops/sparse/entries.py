"""Taking a sparse tensor apart and putting one together, with gradients. Most operators work between the two."""

from __future__ import annotations

from rushlight import ops
from rushlight.core.tensor import UNTRACKED, Tensor
from rushlight.ops import formats
from rushlight.ops.edges import Edges
from rushlight.ops.formats import sparse_coo, sparse_csc, sparse_csr
from rushlight.ops.messages import fold_messages
from rushlight.ops.sparse.patterns import Pattern
from rushlight.ops.sparse.tensor import SparseTensor, Step, derived, is_sparse, parts, records


def check_layout(layout: formats.layout, sparse_dim: int) -> None:
    if layout not in (sparse_coo, sparse_csr, sparse_csc):
        raise NotImplementedError(f"the sparse layouts are sparse_coo, sparse_csr and sparse_csc, but got {layout}")
    if layout is not sparse_coo and sparse_dim != 2:
        error = NotImplementedError if sparse_dim > 2 else RuntimeError
        raise error(f"{layout} has two sparse dimensions and no batches, but got {sparse_dim} dimensions")


def assembled(name: str, pattern: Pattern, values: Tensor, owns: bool = False) -> Tensor:
    """A sparse tensor whose gradient goes to `values`."""
    result = derived(name, SparseTensor(pattern, values, owns), [values], lambda grad: [sampled(grad, pattern)])
    if isinstance(result._node, Step):
        result._node.samples = True
    return result


def tracked_values(input: Tensor) -> Tensor:
    """The stored values with their history, for a tensor that holds no place twice."""
    pattern, values = parts(input)
    result = derived("Values", values.detach(), [input], lambda grad: [assembled("ValuesBackward", pattern, grad)])
    if result._node is not None:  # a recorded write would not reach the sparse tensor's history, so it is refused
        result._base, result._base_node = values, UNTRACKED
    return result


def canonical(input: Tensor, layout: formats.layout | None = None) -> Tensor:
    """The tensor with each place once and in order, by default in its own layout."""
    pattern, values = parts(input)
    layout = layout or pattern.layout
    if layout is pattern.layout and pattern.canonical:
        return input
    check_layout(layout, len(pattern.shape))
    if pattern.canonical and sparse_csc not in (layout, pattern.layout):
        return converted("ToSparse", SparseTensor(pattern.in_row_order(layout), values.clone()), input)
    merged, places = pattern.merged(layout)
    result = SparseTensor(merged, fold_messages(Edges(None, places, 0, merged.count), 0, [(values, "edge")]))
    return converted("Coalesce" if layout is pattern.layout else "ToSparse", result, input)


def converted(name: str, result: Tensor, input: Tensor) -> Tensor:
    """Record a result that holds the input's elements in another way. A sparse gradient returns to its layout."""
    layout = input.layout

    def pull(grad: Tensor) -> list[Tensor]:
        if layout is formats.strided:
            return [grad.to_dense(masked_grad=False)]
        return [canonical(grad, layout) if is_sparse(grad) and grad.layout is not layout else grad]

    return derived(name, result, [input], pull)


def entries_of(input: Tensor, distinct: bool = False) -> tuple[Pattern, Tensor]:
    """The pattern, and the values with their history.

    A place may be repeated, which does no harm to what is linear in the values, unless `distinct` is set.
    """
    if distinct or records(input):
        input = canonical(input)
    return parts(input)[0], tracked_values(input)


def sampled(source: Tensor, pattern: Pattern) -> Tensor:
    """The elements of a tensor of any layout at each of a pattern's entries."""
    if is_sparse(source) and parts(source)[0].shape != pattern.shape:
        source = source.to_dense(masked_grad=False)
    if not is_sparse(source):
        return source[pattern.coordinates()] if pattern.shape else source.expand(pattern.count, *source.shape).clone()
    if parts(source)[0].canonical and parts(source)[0].same_as(pattern):
        return tracked_values(source)
    held, values = entries_of(canonical(source, sparse_coo))
    return ops.cat([values, values.new_zeros(1, *values.shape[1:])]).index_select(0, held.find(pattern))


def listed(name: str, shape: tuple[int, ...], indices: Tensor, values: Tensor, in_order: bool = False) -> Tensor:
    """A COO tensor, for indices that are known to be in range. `shape` has only the sparse dimensions."""
    return assembled(name, Pattern.listing(shape, indices, in_order), values)
