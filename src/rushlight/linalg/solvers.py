"""Linear systems, inverses and least squares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.base import function, wrap_dim
from rushlight.ops.matrices import results
from rushlight.ops.matrices.common import check_matrices, check_system, diagonal_of, identity, raise_failures
from rushlight.ops.matrices.functions import PseudoInverse, significant
from rushlight.ops.matrices.lu import solve_factored, solve_general
from rushlight.ops.matrices.orthogonal import factor_qr
from rushlight.ops.matrices.spectral import factor_eigh, singular_values
from rushlight.ops.matrices.triangular import substitute
from rushlight.ops.return_types import NamedResult
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = [
    "inv", "inv_ex", "ldl_solve", "lstsq", "lu_solve", "matrix_rank", "pinv", "solve", "solve_ex", "solve_triangular",
    "tensorinv", "tensorsolve",
]  # fmt: skip

Tolerance = Tensor | float | None


@function
def inv(A: Tensor) -> Tensor:
    """The inverse. A singular matrix raises `LinAlgError`."""
    return A.inverse()


@function
def inv_ex(A: Tensor, *, check_errors: bool = False) -> NamedResult:
    """`inv`, and an `info` that is not 0 for a singular matrix."""
    check_matrices(A, square=True)
    return results.linalg_inv_ex(solve_general(A, identity(A), check_errors))


def _holds_vectors(a: Tensor, b: Tensor) -> bool:
    return b.ndim == 1 or b.shape == a.shape[:-1]


@function
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> NamedResult:
    """`solve`, and an `info` that is not 0 for a singular matrix."""
    vectors = _holds_vectors(A, B)
    if vectors and not left:
        raise RuntimeError("left=False needs matrices on the right-hand side: use B.unsqueeze(-2)")
    B = B.unsqueeze(-1) if vectors else B
    check_system(A, B, left)
    x, info = solve_general(A, B, check_errors) if left else solve_general(A.mT, B.mT, check_errors)
    return results.linalg_solve_ex((x.squeeze(-1) if vectors else x if left else x.mT.contiguous(), info))


@function
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The `X` of `A @ X == B`, or of `X @ A == B`. `B` may also be a vector, or one for each matrix."""
    return solve_ex(A, B, left=left, check_errors=True)[0]


@function
def solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve` for a triangular matrix. The other triangle is not read, nor the diagonal if it is taken as ones."""
    return substitute(input, B, upper, left, unitriangular).contiguous()


@function
def lu_solve(LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
    """`solve` from the results of `lu_factor`. With `adjoint`, the system is that of `A.mH`."""
    check_system(LU, B, left)
    if left:
        return solve_factored(LU, pivots, B, adjoint)
    return solve_factored(LU, pivots, B.mH, not adjoint).mH.contiguous()


class LdlSolve(Primitive):
    """Takes contiguous factors and pivots, one for each solution."""

    def infer(self, factors: Layout, pivots: Layout, b: Layout, *, hermitian: bool) -> Layout:
        return b.new(check_system(factors, b))

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Layout, hermitian: bool) -> Run:
        return kernels.indefinite.plan_solve(outputs[0], operands[2], hermitian)

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        return RuntimeError("the pivots are not those of an LDL factorisation of this size")


_ldl_solve = LdlSolve("linalg_ldl_solve")


@function
def ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """`solve` from the results of `ldl_factor`."""
    batch = check_system(LD, B)[:-2]
    if pivots.shape != LD.shape[:-1] or pivots.dtype.kind != dtypes.INTEGER:
        raise RuntimeError(f"expected integer pivots of shape {list(LD.shape[:-1])}, but got {list(pivots.shape)}")
    LD, pivots = LD.expand(*batch, -1, -1).contiguous(), pivots.int().expand(*batch, -1).contiguous()
    return _ldl_solve(LD, pivots, B, hermitian=bool(hermitian))


def _tolerances(a: Tensor, atol: Tolerance, rtol: Tolerance) -> tuple[Any, Any]:
    """Unless a positive `atol` is given, `rtol` defaults to the rounding error of a matrix of this size."""
    check_matrices(a)
    if any(isinstance(each, complex) or (isinstance(each, Tensor) and each.is_complex()) for each in (atol, rtol)):
        raise RuntimeError("tolerances must be real")
    atol = 0.0 if atol is None else atol
    rounding = max(a.shape[-2:]) * 2.0 ** -a.dtype.to_real().element.mantissa_bits
    return atol, (atol <= 0) * rounding if rtol is None else rtol


@function
def pinv(
    input: Tensor, rcond: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None
) -> Tensor:
    """The Moore-Penrose pseudo-inverse.

    Singular values up to `atol`, or up to `rtol` (once named `rcond`) times the largest, count as zero.
    """
    return PseudoInverse.apply(input, *_tolerances(input, atol, rtol if rcond is None else rcond), hermitian)


@function
def matrix_rank(
    input: Tensor, tol: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None
) -> Tensor:
    """The number of singular values above both `atol` and `rtol` times the largest. `tol` is an `atol` on its own."""
    a, tolerances = input.detach(), _tolerances(input, atol, rtol) if tol is None else _tolerances(input, tol, 0.0)
    values = factor_eigh(a, vectors=False, triangle="L")[0] if hermitian else singular_values(a)
    return significant(values, *tolerances).sum(-1)


def _least_squares_of_full_rank(a: Tensor, b: Tensor) -> Tensor:
    tall = a.shape[-2] >= a.shape[-1]
    q, r = factor_qr(a if tall else a.mH, mode="reduced")
    raise_failures((diagonal_of(r) == 0).sum(-1), "driver 'gels' needs full rank, but {} of the pivots are zero")
    return substitute(r, q.mH @ b, upper=True) if tall else q @ substitute(r.mH, b, upper=False)


def _least_squares_if_well_conditioned(a: Tensor, b: Tensor, tolerances: tuple[Any, Any]) -> Tensor | None:
    """By QR, which is several times as quick as the SVD, unless a singular value is to be dropped."""
    if a.is_meta or not a.numel() or a.shape[-2] < a.shape[-1]:
        return None
    q, r = factor_qr(a, mode="reduced")
    full = significant(singular_values(r.detach()), *tolerances).all()
    return substitute(r, q.mH @ b, upper=True).contiguous() if full else None


@function
def lstsq(input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None) -> NamedResult:
    """The shortest `X` that minimises `input @ X - b`, the squared residuals, the rank and the singular values.

    Driver "gels" assumes full rank and gives no rank; only "gelsd" and "gelss" give singular values. Residuals are
    given for tall matrices of full rank, except by the default, "gelsy". What is not given is empty.
    """
    driver = (driver or "gelsy").lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"driver must be 'gels', 'gelsy', 'gelsd' or 'gelss', but got {driver!r}")
    tolerances, vectors = (
        _tolerances(input, None, rcond if rcond is None or rcond >= 0 else None),
        _holds_vectors(input, b),
    )
    if (
        not 0 <= input.ndim - b.ndim <= 1
        or input.dtype is not b.dtype
        or input.shape[-2] != b.shape[-1 if vectors else -2]
    ):
        raise RuntimeError(f"{input.dtype} {list(input.shape)} and {b.dtype} {list(b.shape)} do not make a system")
    b = b.unsqueeze(-1) if vectors else b
    residuals, values = (input.new_empty(0, dtype=input.dtype.to_real()) for _ in range(2))
    if driver == "gels":
        x, rank = _least_squares_of_full_rank(input, b), input.new_empty(0, dtype=dtypes.int64)
    elif driver == "gelsy" and (quick := _least_squares_if_well_conditioned(input, b, tolerances)) is not None:
        x, rank = quick, input.new_full(quick.shape[:-2], input.shape[-1], dtype=dtypes.int64)
    else:
        inverse = PseudoInverse.apply(input, *tolerances, False)
        x = inverse @ b
        x = x + inverse @ (b - input @ x)  # wins back the digits that forming the inverse lost
        found = singular_values(input.detach()).expand(*x.shape[:-2], -1)
        rank, values = significant(found, *tolerances).sum(-1), values if driver == "gelsy" else found.contiguous()
    rows, columns = input.shape[-2:]
    if driver != "gelsy" and rows > columns and (input.is_meta or (rank == columns).all()):
        residuals = (input @ x - b).abs().square().sum(-2)
    return results.linalg_lstsq((x.squeeze(-1) if vectors else x, residuals, rank, values))


@function
def tensorinv(input: Tensor, ind: int = 2) -> Tensor:
    """The inverse under `tensordot(inverse, input, ind)`. The first `ind` dimensions are the rows."""
    rows, columns = input.shape[:ind], input.shape[ind:]
    if ind <= 0 or rows.numel() != columns.numel():
        raise RuntimeError(f"cutting shape {list(input.shape)} at ind={ind} does not make a square matrix")
    return input.reshape(rows.numel(), rows.numel()).inverse().reshape(columns + rows)


@function
def tensorsolve(input: Tensor, other: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """The `X` of `tensordot(input, X, X.ndim) == other`, after any `dims` of `input` have moved to the end."""
    last = [wrap_dim(dim, input.ndim) for dim in dims or ()]
    input = input.permute([dim for dim in range(input.ndim) if dim not in last] + last)
    shape, size = input.shape[other.ndim :], other.numel()
    if shape.numel() != size or input.numel() != size * size:
        raise RuntimeError(f"shapes {list(input.shape)} and {list(other.shape)} do not make a square system")
    return solve(input.reshape(size, size), other.reshape(size)).reshape(shape)
