"""Functions and methods that PyTorch has removed, as forms of today's. `rushlight` and `Tensor` offer them by name."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor, linalg
from rushlight.fft.paired import ifft, irfft, rfft
from rushlight.ops.base import function
from rushlight.ops.return_types import NamedResult, return_type
from rushlight.ops.sparse import products

__all__ = [
    "btrifact", "btrifact_with_info", "btrisolve", "btriunpack", "eig", "gels", "gesv", "ifft", "irfft", "potrf",
    "potri", "potrs", "pstrf", "rfft", "symeig", "trtrs",
]  # fmt: skip

_Eigen = return_type("symeig", "eigenvalues", "eigenvectors")
_SolvedByLU, _SolvedByQR = return_type("gesv", "solution", "LU"), return_type("gels", "solution", "QR")


def _columns(b: Tensor) -> Tensor:
    return b[:, None] if b.ndim == 1 else b


def _check_matrix(a: Tensor) -> None:
    if a.ndim != 2 or a.is_complex():
        raise RuntimeError(f"needs one real matrix, but got {a.dtype} of shape {list(a.shape)}")


@function
def btrifact(A: Tensor, info: Tensor | None = None, pivot: bool = True) -> tuple[Tensor, Tensor]:
    """`linalg.lu_factor`. Given `info`, a singular matrix is reported there and raises nothing."""
    factors, pivots, status = linalg.lu_factor_ex(A, pivot=pivot, check_errors=info is None)
    if info is not None:
        info.resize_(status.shape).copy_(status)
    return factors, pivots


@function
def btrifact_with_info(A: Tensor, pivot: bool = True) -> tuple[Tensor, ...]:
    """`linalg.lu_factor_ex`."""
    return tuple(linalg.lu_factor_ex(A, pivot=pivot))


@function
def btrisolve(b: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """`linalg.lu_solve`, where `b` may also hold one vector for each matrix."""
    if b.ndim == LU_data.ndim - 1:
        return linalg.lu_solve(LU_data, LU_pivots, b[..., None])[..., 0]
    return linalg.lu_solve(LU_data, LU_pivots, b)


@function
def btriunpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[Tensor | None, ...]:
    """`lu_unpack`, with None for what is not asked for."""
    parts = rushlight.lu_unpack(LU_data, LU_pivots, unpack_data, unpack_pivots)
    return tuple(part if wanted else None for part, wanted in zip(parts, (unpack_pivots, unpack_data, unpack_data)))


@function
def eig(a: Tensor, eigenvectors: bool = False) -> NamedResult:
    """A real matrix's eigenvalues as rows of (real, imaginary), and if asked its eigenvectors as real columns.

    A conjugate pair's two columns hold the real and imaginary parts of the first one's vector.
    """
    _check_matrix(a)
    if not eigenvectors:
        return _Eigen((rushlight.view_as_real(linalg.eigvals(a)), a.new_empty(0)))
    values, vectors = linalg.eig(a)
    return _Eigen((rushlight.view_as_real(values), rushlight.where(values.imag < 0, -vectors.imag, vectors.real)))


@function
def symeig(input: Tensor, eigenvectors: bool = False, upper: bool = True) -> NamedResult:
    """`linalg.eigh`, which here reads the upper triangle by default. Vectors that are not asked for are empty."""
    triangle = "U" if upper else "L"
    if eigenvectors:
        return _Eigen(linalg.eigh(input, triangle))
    return _Eigen((linalg.eigvalsh(input, triangle), input.new_empty(0)))


@function
def gels(B: Tensor, A: Tensor) -> NamedResult:
    """The least-squares or least-norm `X` of `A @ X == B` for an `A` of full rank, and `A`'s packed factorisation.

    For a tall `A`, further rows follow the solution: their squares sum to each column's squared residual.
    """
    _check_matrix(A)
    B, (rows, columns) = _columns(B), A.shape
    if len(B) != rows:
        raise RuntimeError(f"A has {rows} rows, but B has {len(B)}")
    packed, scales = rushlight.geqrf(A if rows >= columns else A.T)
    if not packed.diagonal().all():
        raise linalg.LinAlgError("A does not have full rank")
    if rows >= columns:
        turned = rushlight.ormqr(packed, scales, B, transpose=True)
        solution = linalg.solve_triangular(packed[:columns], turned[:columns], upper=True)
        return _SolvedByQR((rushlight.cat([solution, turned[columns:]]), packed))
    shortest = linalg.solve_triangular(packed[:rows].T, B, upper=False)
    padded = rushlight.cat([shortest, B.new_zeros(columns - rows, B.shape[1])])
    return _SolvedByQR((rushlight.ormqr(packed, scales, padded), packed.T))


@function
def gesv(B: Tensor, A: Tensor) -> NamedResult:
    """The `X` of `A @ X == B`, and the packed LU factors of `A`."""
    factors, pivots = linalg.lu_factor(A)
    return _SolvedByLU((linalg.lu_solve(factors, pivots, _columns(B)), factors))


@function
def potrf(a: Tensor, upper: bool = True) -> Tensor:
    """`linalg.cholesky`, upper by default."""
    return linalg.cholesky(a, upper=upper)


@function
def potri(u: Tensor, upper: bool = True) -> Tensor:
    """`cholesky_inverse`, upper by default."""
    return rushlight.cholesky_inverse(u, upper)


@function
def potrs(b: Tensor, u: Tensor, upper: bool = True) -> Tensor:
    """`cholesky_solve`, upper by default."""
    return rushlight.cholesky_solve(_columns(b), u, upper)


@function
def pstrf(a: Tensor, upper: bool = True, tol: float = -1) -> tuple[Tensor, Tensor]:
    """Cholesky's factor of a semidefinite matrix, largest pivot first: `u.T @ u == a[order][:, order]`, and `order`.

    Rows are zero from the first pivot that is at most `tol`, which by default is the size of rounding errors.
    """
    _check_matrix(a)
    triangle = a.triu() if upper else a.tril().T
    rest, factor, order = triangle + triangle.triu(1).T, rushlight.zeros_like(a), list(range(len(a)))
    least = tol if tol >= 0 else len(a) * rushlight.finfo(a.dtype).eps * rest.diagonal().abs().max().item()
    for step in range(len(a)):
        place = step + int(rest.diagonal()[order[step:]].argmax())
        if rest[order[place], order[place]] <= least:
            break
        order[step], order[place] = order[place], order[step]
        row = rest[order[step]] / rest[order[step], order[step]].sqrt()
        factor[step], rest = row, rest - row.outer(row)
    if not (rest.abs() <= 4 * max(least, len(a) * rushlight.finfo(a.dtype).eps * a.abs().max().item())).all():
        raise linalg.LinAlgError("the matrix is not positive semidefinite")
    factor = factor[:, order].triu()
    return factor if upper else factor.T, rushlight.tensor(order, dtype=rushlight.int32, device=a.device)


@function
def trtrs(b: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False) -> Any:
    """`triangular_solve`."""
    return rushlight.triangular_solve(_columns(b), A, upper, transpose, unitriangular)


def index(input: Tensor, m: Any) -> Tensor:
    """`input[m]`."""
    return input[m]


# Methods of sparse tensors.
hspmm, spmm, sspmm = products.hspmm, rushlight.mm, products.smm


def resizeAs_(input: Tensor, other: Tensor) -> Tensor:
    """`sparse_resize_` to another sparse tensor's sizes."""
    return input.sparse_resize_(other.shape, other.sparse_dim(), other.dense_dim())


def spadd(input: Tensor, other: Tensor) -> Tensor:
    """The sum of a dense tensor and a sparse one, in either order."""
    return other + input if input.is_sparse else input + other


def toDense(input: Tensor) -> Tensor:
    """`to_dense`."""
    return input.to_dense()
