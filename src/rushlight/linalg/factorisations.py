"""Factorisations and determinants. An `_ex` form returns an `info` code for each matrix where the plain one raises."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.base import function
from rushlight.ops.matrices import results
from rushlight.ops.matrices.cholesky import factor_cholesky
from rushlight.ops.matrices.common import check_matrices, diagonal_of, is_recorded, raise_failures
from rushlight.ops.matrices.lu import SINGULAR, factor_lu, lu_unpack
from rushlight.ops.matrices.orthogonal import factor_qr
from rushlight.ops.matrices.spectral import factor_eig, factor_eigh, factor_svd, singular_values
from rushlight.ops.return_types import NamedResult
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = [
    "cholesky", "cholesky_ex", "det", "eig", "eigh", "eigvals", "eigvalsh", "householder_product", "ldl_factor",
    "ldl_factor_ex", "lu", "lu_factor", "lu_factor_ex", "qr", "slogdet", "svd", "svdvals",
]  # fmt: skip


@function
def det(A: Tensor) -> Tensor:
    """The determinant."""
    return A.det()


@function
def slogdet(A: Tensor) -> NamedResult:
    """The determinant's sign, and the logarithm of its magnitude."""
    return results.linalg_slogdet(A.slogdet())


@function
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangle `L` for which `input == L @ L.mH`, or with `upper` its adjoint. Only that triangle is read."""
    return factor_cholesky(input, upper, check_errors=True)[0]


@function
def cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False) -> NamedResult:
    """`cholesky`, and the order of the first leading minor that is not positive, or 0."""
    return results.linalg_cholesky_ex(factor_cholesky(input, upper, check_errors))


@function
def lu(A: Tensor, *, pivot: bool = True) -> NamedResult:
    """A permutation `P`, a lower triangle `L` with ones on its diagonal and an upper one `U`: `A == P @ L @ U`."""
    return results.linalg_lu(lu_unpack(*factor_lu(A, pivot)[:2]))


@function
def lu_factor(A: Tensor, *, pivot: bool = True) -> NamedResult:
    """The two triangles of `lu` in one matrix, and the row exchanges, counted from 1."""
    return results.linalg_lu_factor(factor_lu(A, pivot, check_errors=True)[:2])


@function
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> NamedResult:
    """`lu_factor`, and the place of the first zero on the diagonal, or 0."""
    return results.linalg_lu_factor_ex(factor_lu(A, pivot, check_errors))


class LdlFactor(Primitive):
    """Takes matrices with both triangles filled in. Only the lower one of the result has a meaning."""

    def infer(self, a: Layout) -> tuple[Layout, ...]:
        return a.new(a.shape), a.new(a.shape[:-1], dtypes.int32), a.new(a.shape[:-2], dtypes.int32)

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], a: Layout) -> Run:
        return kernels.indefinite.plan_factor(outputs, a)


_ldl_factor = LdlFactor("linalg_ldl_factor_ex")


@function
def ldl_factor_ex(input: Tensor, *, hermitian: bool = False, check_errors: bool = False) -> NamedResult:
    """`ldl_factor`, and the place of the first zero on the diagonal, or 0."""
    check_matrices(input, square=True)
    below, diagonal = input.tril(-1), diagonal_of(input)
    rest = below.mH + diagonal.real.diag_embed() if hermitian else input.tril().mT
    factors, pivots, info = _ldl_factor(below + rest)
    if check_errors:
        raise_failures(info, SINGULAR)
    return results.linalg_ldl_factor_ex((factors.tril(), pivots, info))


@function
def ldl_factor(input: Tensor, *, hermitian: bool = False) -> NamedResult:
    """`L @ D @ L.mT` (or `L.mH`) of a symmetric matrix that may be indefinite, packed as LAPACK's `sytrf` does."""
    return results.linalg_ldl_factor(ldl_factor_ex(input, hermitian=hermitian, check_errors=True)[:2])


@function
def qr(A: Tensor, mode: str = "reduced") -> NamedResult:
    """`Q` with orthonormal columns and an upper triangle `R`. Mode "complete" makes `Q` square; "r" leaves it empty."""
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"mode must be 'reduced', 'complete' or 'r', but got {mode!r}")
    q, r = factor_qr(A, mode=mode)
    return results.linalg_qr((A.new_empty(0) if q is None else q, r))


@function
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """The first columns of the product of the Householder reflectors that `geqrf` returns."""
    return input.orgqr(tau)


def _refuse_driver(driver: str | None) -> None:
    if driver is not None:
        raise RuntimeError("keyword argument `driver=` is only supported on CUDA inputs")


@function
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> NamedResult:
    """`U`, falling singular values `S` and `Vh`, with `A == U @ diag(S) @ Vh`. Full matrices are square."""
    _refuse_driver(driver)
    return results.linalg_svd(factor_svd(A, vectors=True, full=bool(full_matrices)))


@function
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values, in falling order."""
    _refuse_driver(driver)
    return singular_values(A)


def _triangle(name: str) -> str:
    if name.upper() not in ("L", "U"):
        raise RuntimeError(f"UPLO must be 'L' or 'U', but got {name!r}")
    return name.upper()


@function
def eigh(input: Tensor, UPLO: str = "L") -> NamedResult:
    """The rising eigenvalues of a symmetric or Hermitian matrix, and its eigenvectors as columns.

    Only the lower ("L") or upper ("U") triangle is read.
    """
    return results.linalg_eigh(factor_eigh(input, vectors=True, triangle=_triangle(UPLO)))


@function
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues that `eigh` gives."""
    return factor_eigh(input, vectors=is_recorded(input), triangle=_triangle(UPLO))[0]


@function
def eig(input: Tensor) -> NamedResult:
    """The complex eigenvalues of a square matrix, in no set order, and its eigenvectors as columns of length 1."""
    return results.linalg_eig(factor_eig(input, vectors=True))


@function
def eigvals(input: Tensor) -> Tensor:
    """The eigenvalues that `eig` gives."""
    return factor_eig(input, vectors=is_recorded(input))[0]
