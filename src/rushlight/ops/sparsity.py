"""The methods that concern sparse layouts. Their work is in `ops.sparse`, which is imported on first use."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops import formats
from rushlight.ops.base import Number, as_sizes, attach, method
from rushlight.ops.formats import sparse_coo, sparse_csc, sparse_csr, strided

__all__: list[str] = []


def sparse_module(name: str = "conversion") -> Any:
    return importlib.import_module(f"rushlight.ops.sparse.{name}")


@method
def to_dense(input: Tensor, dtype: Any = None, *, masked_grad: bool | None = None) -> Tensor:
    """This tensor in the strided layout. Unless `masked_grad` is False, only stored elements get a gradient."""
    dense = input if input.layout is strided else sparse_module().to_dense(input, masked_grad is not False)
    return dense if dtype is None else dense.to(dtype)


@method
def to_sparse(
    input: Tensor, sparse_dim: int | None = None, *, layout: formats.layout | None = None, blocksize: Any = None,
    dense_dim: int | None = None,
) -> Tensor:  # fmt: skip
    """This tensor in a sparse layout, by default COO. Dimensions after the first `sparse_dim` stay dense."""
    if blocksize is not None:
        raise NotImplementedError("the block layouts are not supported")
    return sparse_module().to_sparse(input, layout or sparse_coo, sparse_dim, dense_dim)


@method
def to_sparse_coo(input: Tensor) -> Tensor:
    """This tensor as a list of coordinates and values."""
    return to_sparse(input)


@method
def to_sparse_csr(input: Tensor, dense_dim: int | None = None) -> Tensor:
    """This matrix with compressed rows."""
    return to_sparse(input, layout=sparse_csr, dense_dim=dense_dim)


@method
def to_sparse_csc(input: Tensor, dense_dim: int | None = None) -> Tensor:
    """This matrix with compressed columns."""
    return to_sparse(input, layout=sparse_csc, dense_dim=dense_dim)


@method
def sparse_mask(input: Tensor, mask: Tensor) -> Tensor:
    """This tensor's elements at the entries of a sparse `mask`, in that one's layout."""
    return sparse_module().sparse_mask(input, mask)


@method
def sparse_dim(input: Tensor) -> int:
    """How many leading dimensions are sparse."""
    return 0 if input.layout is strided else len(sparse_module().parts(input)[0].shape)


@method
def dense_dim(input: Tensor) -> int:
    """How many dimensions follow the sparse ones."""
    return input.ndim - sparse_dim(input)


@method
def _nnz(input: Tensor) -> int:
    """The number of stored entries."""
    return sparse_module().parts(input)[0].count


@method
def is_coalesced(input: Tensor) -> bool:
    """Whether a COO tensor is known to hold each place once, in order."""
    return sparse_module().pattern_in(input, sparse_coo).canonical


@method
def coalesce(input: Tensor) -> Tensor:
    """A COO tensor with its entries in order, and those at one place summed."""
    return input if is_coalesced(input) else sparse_module().canonical(input)


def _coalesced_(input: Tensor, coalesced: bool) -> Tensor:
    """Set what `is_coalesced` says. Entries that would belie it are coalesced."""
    return sparse_module().set_coalesced(input, coalesced)


attach("_coalesced_", _coalesced_, _coalesced_)  # `method` would drop the underscores


@method
def indices(input: Tensor) -> Tensor:
    """The coordinates of a coalesced COO tensor, of shape `(sparse_dim, nnz)`."""
    sparse_module().check_coalesced(input)
    return _indices(input)


@method
def values(input: Tensor) -> Tensor:
    """The stored values, with their history. A COO tensor must be coalesced."""
    return sparse_module().values(input)


@method
def _indices(input: Tensor) -> Tensor:
    """`indices`, coalesced or not."""
    return sparse_module().index_tensor(input, sparse_coo, 0)


@method
def _values(input: Tensor) -> Tensor:
    """`values`, coalesced or not, without history."""
    return sparse_module().parts(input)[1].detach()


@method
def crow_indices(input: Tensor) -> Tensor:
    """Where each row of a CSR tensor starts among the entries, and where the last ends."""
    return sparse_module().index_tensor(input, sparse_csr, 0)


@method
def col_indices(input: Tensor) -> Tensor:
    """The column of each entry of a CSR tensor."""
    return sparse_module().index_tensor(input, sparse_csr, 1)


@method
def ccol_indices(input: Tensor) -> Tensor:
    """Where each column of a CSC tensor starts among the entries, and where the last ends."""
    return sparse_module().index_tensor(input, sparse_csc, 0)


@method
def row_indices(input: Tensor) -> Tensor:
    """The row of each entry of a CSC tensor."""
    return sparse_module().index_tensor(input, sparse_csc, 1)


@method
def sparse_resize_(input: Tensor, size: Sequence[int], sparse_dim: int, dense_dim: int) -> Tensor:
    """Change a COO tensor's shape. One that has entries can only grow."""
    return sparse_module().resize_(input, as_sizes([size]), sparse_dim, dense_dim, False)


@method
def sparse_resize_and_clear_(input: Tensor, size: Sequence[int], sparse_dim: int, dense_dim: int) -> Tensor:
    """Drop a COO tensor's entries and change its shape."""
    return sparse_module().resize_(input, as_sizes([size]), sparse_dim, dense_dim, True)


@method
def smm(input: Tensor, mat: Tensor) -> Tensor:
    """This sparse matrix times a dense one, as a COO tensor."""
    return sparse_module("products").smm(input, mat)


@method
def sspaddmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * self + alpha * mat1.smm(mat2)`, for a sparse `self`."""
    return sparse_module("products").sspaddmm(input, mat1, mat2, beta=beta, alpha=alpha)
