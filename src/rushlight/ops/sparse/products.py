"""Matrix products with a sparse operand. A product with a dense matrix is message passing along the entries."""

from __future__ import annotations

from typing import Any

from rushlight import ops
from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor
from rushlight.ops.base import Number, function
from rushlight.ops.edges import Edges
from rushlight.ops.formats import sparse_coo
from rushlight.ops.matmul import check_product_dtypes, linear
from rushlight.ops.messages import Operand, fold_messages, map_messages, with_rank
from rushlight.ops.sparse.conversion import in_layout
from rushlight.ops.sparse.entries import assembled, canonical, entries_of, listed
from rushlight.ops.sparse.patterns import Pattern
from rushlight.ops.sparse.shapes import matches
from rushlight.ops.sparse.tensor import derived, in_place_form, is_sparse, parts, records, sparse_form
from rushlight.runtime import dtypes

_FOLDS = {"sum": "sum", "mean": "mean", "amax": "max", "max": "max", "amin": "min", "min": "min"}
_PRODUCT = ("mul", 0, 1)


def _edges(pattern: Pattern) -> Edges:
    rows, columns = pattern.coordinates()
    return Edges(columns, rows, pattern.shape[1], pattern.shape[0])


def _check(left: Tensor, right: Tensor, ranks: tuple[int, int] | None = None) -> None:
    if (ranks and (left.ndim, right.ndim) != ranks) or not min(left.ndim, right.ndim):
        wanted = f"a {ranks[0]}-D and a {ranks[1]}-D tensor" if ranks else "tensors of at least 1-D"
        raise RuntimeError(f"expected {wanted}, but got {left.ndim}-D and {right.ndim}-D")
    for each in (left, right):
        if is_sparse(each) and (each.dense_dim() or (each.ndim != 2 and ranks != (3, 3))):
            raise RuntimeError(
                f"a sparse factor must be a matrix without dense dimensions, but has shape {list(each.shape)}"
            )
    if left.shape[-1] != right.shape[max(right.ndim - 2, 0)]:
        sizes = ("x".join(map(str, each.shape)) for each in (left, right))
        raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({' and '.join(sizes)})")
    check_product_dtypes(left, right)


def _product(left: Tensor, right: Tensor) -> Tensor:
    """The gradient of a sparse factor has only that factor's entries."""
    if is_sparse(left) and is_sparse(right):
        return _sparse_product(left, right)
    if is_sparse(left):
        (pattern, values), dense, dim = entries_of(left), right, max(right.ndim - 2, 0)
    else:
        (pattern, values), dense, dim = entries_of(right), left, left.ndim - 1
    edges = _edges(pattern) if is_sparse(left) else _edges(pattern).reversed()
    rows = dense.movedim(dim, 0) if dim else dense
    result = fold_messages(edges, _PRODUCT, [(rows, "source"), (with_rank(values, rows.ndim), "edge")])
    return result.movedim(0, dim).contiguous() if dim else result


def _sparse_product(left: Tensor, right: Tensor) -> Tensor:
    (first, first_values), (second, second_values) = entries_of(left), entries_of(canonical(right, sparse_coo))
    (rows, inner), (keys, columns) = first.coordinates(), second.coordinates()
    mine, theirs = matches(keys, inner.long())
    indices, shape = ops.stack([rows[mine].long(), columns[theirs]]), (left.shape[0], right.shape[1])
    return canonical(listed("Mm", shape, indices, first_values[mine] * second_values[theirs]), left.layout)


def _with_whole_gradient(left: Tensor, right: Tensor) -> Tensor:
    """`_product`, but a sparse factor gets the dense gradient that PyTorch's `mm` gives it, where that can be seen."""
    factor = left if is_sparse(left) else right
    if (is_sparse(left) and is_sparse(right)) or not records(factor) or getattr(factor.grad_fn, "samples", False):
        return _product(left, right)
    with no_grad():
        result = _product(left, right)
    needs = left.requires_grad, right.requires_grad

    def pull(grad: Tensor, left: Tensor, right: Tensor) -> list[Any]:
        grad = grad.to_dense(masked_grad=False)
        if right.ndim == 1:
            return [grad.outer(right.conj()), left.mH @ grad if needs[1] else None]
        if left.ndim == 1:
            return [grad @ right.mH if needs[0] else None, left.conj().outer(grad)]
        return [grad @ right.mH if needs[0] else None, left.mH @ grad if needs[1] else None]

    return derived("Mm", result, [left, right], pull, [left, right])


@sparse_form(ops.matmul)
def matmul(input: Tensor, other: Tensor) -> Tensor:
    if input.ndim == other.ndim == 3 and is_sparse(input):
        return bmm(input, other)
    _check(input, other)
    return _with_whole_gradient(input, other)


@sparse_form(ops.mm)
def _mm(input: Tensor, mat2: Tensor) -> Tensor:
    _check(input, mat2, (2, 2))
    return _with_whole_gradient(input, mat2)


@sparse_form(linear)
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    result = matmul(input, weight.t())
    return result if bias is None else result + bias


@sparse_form(ops.bmm)
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    _check(input, mat2, (3, 3))
    if is_sparse(mat2) or len(input) != len(mat2):
        raise RuntimeError("expected a sparse batch and then a dense one of the same length")
    (batches, rows, depth), (pattern, values) = input.shape, entries_of(input)
    batch, row, column = pattern.coordinates()
    edges = Edges(column.add(batch, alpha=depth), row.add(batch, alpha=rows), batches * depth, batches * rows)
    result = fold_messages(edges, _PRODUCT, [(mat2.flatten(0, 1), "source"), (values[:, None], "edge")])
    return result.view(batches, rows, mat2.shape[2])


def _scaled_sum(addend: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    check_product_dtypes(addend, product)
    if product.dtype.kind < dtypes.FLOATING:
        beta, alpha = int(beta), int(alpha)
    product = product if alpha == 1 else product * alpha
    addend = addend if is_sparse(addend) else addend.expand(product.shape)
    # With a zero beta the addend must not be read, even if it holds NaN.
    return (addend * beta if beta else addend.clone().zero_()) + product


@sparse_form(ops.addmm)
def _addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    return _scaled_sum(input, ops.mm(mat1, mat2), beta, alpha)


in_place_form(Tensor.addmm_, _addmm)


@function
def mm(sparse: Tensor, dense: Tensor, reduce: str | None = None) -> Tensor:
    """The product of two matrices, either or both of them sparse. A sparse one's gradient has only its entries.

    For a sparse matrix times a dense one, `reduce` replaces the sum over a row's entries by their "mean", "amax" or
    "amin". An empty row gives zeros, and the first of tied products gets the gradient.
    """
    _check(sparse, dense, (2, 2))
    if reduce is None:
        return _product(sparse, dense) if is_sparse(sparse) or is_sparse(dense) else ops.mm(sparse, dense)
    if reduce not in _FOLDS:
        raise RuntimeError(f"reduce must be one of sum, mean, amax and amin, but got {reduce!r}")
    pattern, values = entries_of(sparse, distinct=reduce != "sum")
    edges, fold = _edges(pattern), _FOLDS[reduce]
    operands: list[Operand] = [(dense, "source"), (values[:, None], "edge")]
    if fold in ("sum", "mean") or not records(values, dense):
        return fold_messages(edges, _PRODUCT, operands, fold)
    with no_grad():
        extremes = fold_messages(edges, _PRODUCT, operands, fold)
        # Within a row, earlier entries rank higher. The best rank among the ties names one entry.
        (offsets, entries), exact = edges.grouped(), dtypes.promote_types(dense.dtype, dtypes.float32)
        positions = ops.arange(pattern.count, device=dense.device)
        ranks = offsets[1:][edges.targets] - ops.empty_like(positions).index_copy_(0, entries[:, 0].long(), positions)  # type: ignore[index]
        operands += [(extremes, "target"), (ranks.to(exact)[:, None], "edge")]
        winners = fold_messages(edges, ("if_equal", _PRODUCT, 2, 3), operands, "max", exact)
    chosen = fold_messages(edges, ("if_equal", 3, 4, _PRODUCT), [*operands, (winners, "target")])
    return chosen.where(extremes == extremes, extremes)


@function
def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * mat + alpha * sparse.mm(mat1, mat2)`."""
    return _scaled_sum(mat, mm(mat1, mat2), beta, alpha)


@function
def sampled_addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)` for dense factors, computed only at the entries of the sparse `input`."""
    _check(mat1, mat2, (2, 2))
    pattern, values = entries_of(input, distinct=True)
    if pattern.shape != (mat1.shape[0], mat2.shape[1]) or input.ndim != 2:
        raise RuntimeError(f"input must be a {mat1.shape[0]}x{mat2.shape[1]} matrix, but has shape {list(input.shape)}")
    operands: list[Operand] = [(mat1, "target"), (mat2.t(), "source")]
    products = map_messages(_edges(pattern), _PRODUCT, operands, shape=(1,)).view(-1)
    return assembled("SparseSampledAddmm", pattern, _scaled_sum(values, products, beta, alpha))


@function
def hspmm(mat1: Tensor, mat2: Tensor) -> Tensor:
    """A sparse matrix times a dense one, as a hybrid COO tensor of the rows in which `mat1` has entries."""
    _check(mat1, mat2, (2, 2))
    pattern, values = entries_of(mat1)
    rows, columns = pattern.coordinates()
    used, places = rows.long().unique(return_inverse=True)
    edges = Edges(columns, places, len(mat2), len(used))
    result = fold_messages(edges, _PRODUCT, [(mat2, "source"), (values[:, None], "edge")])
    return listed("Hspmm", pattern.shape[:1], used[None], result, True)


@function
def smm(input: Tensor, mat: Tensor) -> Tensor:
    """`hspmm`, as a COO tensor whose dimensions are both sparse."""
    pattern, values = entries_of(hspmm(input, mat))
    rows, columns = pattern.stored[0][0], ops.arange(mat.shape[1], device=mat.device)
    indices = ops.stack([rows.repeat_interleave(len(columns)), columns.repeat(len(rows))])
    return listed("Smm", (input.shape[0], mat.shape[1]), indices, values.flatten(), True)


@function
def sspaddmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * input + alpha * smm(mat1, mat2)`, for a sparse `input`."""
    layout = parts(input)[0].layout
    return in_layout(_scaled_sum(input, smm(mat1, mat2), beta, alpha), layout)


spmm = dsmm = ops.mm
hsmm, saddmm = hspmm, sspaddmm
