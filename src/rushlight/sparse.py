"""Operators that treat a sparse tensor's missing elements as absent, and exchange with SciPy."""

from __future__ import annotations

from typing import Any

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.ops import formats
from rushlight.ops.base import function
from rushlight.ops.sparse.construction import (
    check_sparse_tensor_invariants,
    sparse_compressed_tensor,
    sparse_coo_tensor,
    tensor_type,
)
from rushlight.ops.sparse.conversion import index_tensor
from rushlight.ops.sparse.products import addmm, mm, sampled_addmm
from rushlight.ops.sparse.reductions import log_softmax, softmax, sum
from rushlight.ops.sparse.tensor import parts
from rushlight.runtime import dtypes

__all__ = [
    "BFloat16Tensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor", "HalfTensor", "IntTensor",
    "LongTensor", "ShortTensor", "Tensor", "addmm", "check_sparse_tensor_invariants", "from_scipy", "log_softmax", "mm",
    "sampled_addmm", "softmax", "spdiags", "sum", "to_scipy",
]  # fmt: skip

ByteTensor, CharTensor, ShortTensor = map(tensor_type, (dtypes.uint8, dtypes.int8, dtypes.int16))
IntTensor, LongTensor, HalfTensor = map(tensor_type, (dtypes.int32, dtypes.int64, dtypes.float16))
BFloat16Tensor, FloatTensor, DoubleTensor = map(tensor_type, (dtypes.bfloat16, dtypes.float32, dtypes.float64))


@function
def spdiags(diagonals: Tensor, offsets: Tensor, shape: tuple[int, int], layout: formats.layout | None = None) -> Tensor:
    """A matrix whose diagonal `offsets[d]` has `diagonals[d, c]` in column `c`."""
    diagonals, offsets = ops.atleast_2d(diagonals), ops.atleast_1d(offsets)
    if (
        diagonals.ndim != 2
        or offsets.shape != diagonals.shape[:1]
        or len(shape) != 2
        or offsets.dtype is not dtypes.int64
    ):
        raise RuntimeError("expected a matrix of diagonals, an int64 offset for each of them, and two sizes")
    if len(offsets.unique()) < len(offsets):
        raise RuntimeError("an offset appears twice")
    rows = ops.arange(min(diagonals.shape[1], shape[1]), device=offsets.device) - offsets[:, None]
    inside = ((rows >= 0) & (rows < shape[0])).nonzero(as_tuple=True)
    return sparse_coo_tensor(ops.stack([rows[inside], inside[1]]), diagonals[inside], shape).to_sparse(layout=layout)


@function
def from_scipy(matrix: Any) -> Tensor:
    """A copy of a SciPy sparse array or matrix. CSR and CSC keep their layout, and every other format becomes COO."""
    if not hasattr(matrix, "tocoo"):
        raise TypeError(f"expected a SciPy sparse array or matrix, but got {type(matrix).__name__}")
    if matrix.format in ("csr", "csc") and matrix.ndim == 2:
        count = matrix.nnz  # the arrays may have room for more
        offsets, plain, values = map(ops.tensor, (matrix.indptr, matrix.indices[:count], matrix.data[:count]))
        layout = getattr(formats, f"sparse_{matrix.format}")
        return sparse_compressed_tensor(offsets, plain.to(offsets.dtype), values, matrix.shape, layout=layout)
    listed = matrix.tocoo()
    return sparse_coo_tensor(
        ops.stack([ops.tensor(each) for each in listed.coords]), ops.tensor(listed.data), matrix.shape
    )


@function
def to_scipy(input: Tensor) -> Any:
    """A copy of a sparse tensor without dense dimensions, as a `coo_array`, `csr_array` or `csc_array`."""
    try:
        import scipy.sparse
    except ImportError as error:
        raise ImportError("to_scipy needs SciPy: install rushlight[scipy]") from error
    if parts(input)[1].ndim != 1 or not input.ndim:
        raise RuntimeError(
            f"SciPy needs every dimension to be sparse, but only {input.sparse_dim()} of {input.ndim} are"
        )
    if input.requires_grad:
        raise RuntimeError("the tensor requires gradients: detach() it first")
    copy, shape = input.cpu().clone(), tuple(input.shape)
    values, first = copy._values().numpy(), index_tensor(copy, copy.layout, 0).numpy()
    if input.is_sparse:
        return scipy.sparse.coo_array((values, tuple(first)), shape)
    make = scipy.sparse.csr_array if input.is_sparse_csr else scipy.sparse.csc_array
    return make((values, index_tensor(copy, copy.layout, 1).numpy(), first), shape)
