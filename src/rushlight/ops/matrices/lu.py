"""The LU factorisation with row exchanges, and what follows from it: solutions, inverses and determinants."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight.core.function import Function
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.base import all_examples, function, operator
from rushlight.ops.matrices import results
from rushlight.ops.matrices.common import (
    check_matrices,
    check_system,
    diagonal_of,
    identity,
    is_recorded,
    raise_failures,
)
from rushlight.ops.matrices.triangular import substitute
from rushlight.ops.ranges import arange
from rushlight.ops.return_types import NamedResult
from rushlight.ops.slicing import cat
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["det", "inverse", "logdet", "lu", "lu_solve", "lu_unpack", "slogdet"]

SINGULAR = "the matrix is singular (diagonal element {} of its factorisation is zero)"


class Permutation(Primitive):
    """The order in which a series of row exchanges leaves `size` rows."""

    def infer(self, pivots: Layout, *, size: int) -> Layout:
        if pivots.dtype is not dtypes.int32 or not pivots.ndim or pivots.shape[-1] > size:
            raise RuntimeError(f"expected up to {size} int32 pivots, but got {pivots.dtype} of {list(pivots.shape)}")
        return pivots.new((*pivots.shape[:-1], size), dtypes.int64)

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], pivots: Layout, *, size: int) -> Run:
        return kernels.elimination.plan_permutation(outputs[0], pivots)

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        return RuntimeError(f"the pivots must be between 1 and the number of rows, {attributes['size']}")


_permutation = Permutation()


def _exchanged(rows: Tensor, pivots: Tensor, undo: bool = False) -> Tensor:
    order = _permutation(pivots.contiguous(), size=rows.shape[-2]).unsqueeze(-1).expand(rows.shape)
    return rows.scatter(-2, order, rows) if undo else rows.gather(-2, order)


class LuFactor(Primitive):
    """Both factors in one matrix, the row exchanges counted from 1, and the place of the first zero pivot."""

    saved = (-3, -2)

    def infer(self, a: Layout) -> tuple[Layout, ...]:
        check_matrices(a)
        batch = a.shape[:-2]
        return a.new(a.shape), a.new((*batch, min(a.shape[-2:])), dtypes.int32), a.new(batch, dtypes.int32)

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], a: Layout) -> Run:
        return kernels.elimination.plan_lu(outputs, a)

    def gradient(self, call: Call, grad: Tensor) -> Gradients:
        factors, pivots, _ = call.results
        size = pivots.shape[-1]
        square, wide = factors[..., :size, :size], factors.shape[-1] > size
        lower, upper = (square.tril(-1) + identity(square)).mH, square.triu().mH
        of_lower = of_upper = grad[..., :size, :size]
        # What lies beyond the square is a triangular solve with one of its factors.
        if wide:
            beyond = substitute(lower, grad[..., size:], upper=True, unit=True)
            of_lower = of_lower - beyond @ factors[..., size:].mH
        else:
            beyond = substitute(upper, grad[..., size:, :], upper=False, left=False)
            of_upper = of_upper - factors[..., size:, :].mH @ beyond
        middle = substitute(lower, (lower @ of_lower).tril(-1) + (of_upper @ upper).triu(), upper=True, unit=True)
        whole = cat([substitute(upper, middle, upper=False, left=False), beyond], -1 if wide else -2)
        return (_exchanged(whole, pivots, undo=True),)


_lu_factor = LuFactor("linalg_lu_factor_ex")


def factor_lu(a: Tensor, pivot: bool = True, check_errors: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    if not pivot:
        raise RuntimeError("LU without pivoting is not implemented")
    factors, pivots, info = _lu_factor(a)
    if check_errors:
        raise_failures(info, SINGULAR)
    return factors, pivots, info


def solve_factored(factors: Tensor, pivots: Tensor, b: Tensor, adjoint: bool = False) -> Tensor:
    """The `x` of `a @ x == b`, or of `a.mH @ x == b`, from the factorisation of `a`."""
    shape = check_system(factors, b)
    if pivots.shape != factors.shape[:-1]:
        raise RuntimeError(f"expected pivots of shape {list(factors.shape[:-1])}, but got {list(pivots.shape)}")
    if adjoint:
        factors = factors.mH
        return _exchanged(substitute(factors, substitute(factors, b, False), True, unit=True), pivots, undo=True)
    return substitute(factors, substitute(factors, _exchanged(b.expand(shape), pivots), False, unit=True), True)


class Solve(Function):
    """`inverse(a) @ b` from a factorisation made outside autograd, which the gradient uses again."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, factors: Tensor, pivots: Tensor, adjoint: bool) -> Tensor:
        x, ctx.adjoint = solve_factored(factors, pivots, b, adjoint), adjoint
        ctx.save_for_backward(a, x, factors, pivots)
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        a, x, factors, pivots = ctx.saved_tensors
        of_b = Solve.apply(a, grad, factors, pivots, not ctx.adjoint)
        of_a = (-x @ of_b.mH if ctx.adjoint else -of_b @ x.mH) if ctx.needs_input_grad[0] else None
        return of_a, of_b, None, None, None


def solve_general(a: Tensor, b: Tensor, check_errors: bool) -> tuple[Tensor, Tensor]:
    """The `x` of `a @ x == b`, and the factorisation's `info`."""
    check_system(a, b)
    factors, pivots, info = factor_lu(a.detach(), check_errors=check_errors)
    recorded = is_recorded(a) or is_recorded(b)
    return Solve.apply(a, b, factors, pivots, False) if recorded else solve_factored(factors, pivots, b), info


def _signed_diagonal(factors: Tensor, pivots: Tensor) -> Tensor:
    """The numbers whose product is the determinant."""
    stays, diagonal = pivots == arange(1, pivots.shape[-1] + 1, device=pivots.device), diagonal_of(factors)
    return diagonal.where(stays, -diagonal)


def _cofactors(a: Tensor) -> Tensor:
    """The determinant's gradient, by a way that does not divide by it."""
    u, s, v = a.svd()
    others = s.unsqueeze(-2).where(identity(s) == 0, 1).prod(-1)
    return (det(u) * det(v).conj()).conj()[..., None, None] * (u * others.unsqueeze(-2)) @ v.mH


class Determinant(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor) -> Tensor:
        factors, pivots, info = factor_lu(a)
        result = _signed_diagonal(factors, pivots).prod(-1)
        ctx.save_for_backward(a, result, factors, pivots, info)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        a, result, factors, pivots, info = ctx.saved_tensors
        if not info.is_meta and all_examples(info).any():
            return grad[..., None, None] * _cofactors(a)
        return Solve.apply(a, (grad * result.conj())[..., None, None] * identity(a), factors, pivots, True)


class LogDeterminant(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor) -> tuple[Tensor, Tensor]:
        factors, pivots, _ = factor_lu(a)
        diagonal = _signed_diagonal(factors, pivots)
        sign = diagonal.sgn().prod(-1)
        ctx.save_for_backward(a, sign, factors, pivots)
        return sign, diagonal.abs().log().sum(-1)

    @staticmethod
    def backward(ctx: Any, of_sign: Tensor, grad: Tensor) -> Any:
        a, sign, factors, pivots = ctx.saved_tensors
        grad = grad + 1j * (of_sign * sign.conj()).imag if a.is_complex() else grad
        return Solve.apply(a, grad[..., None, None] * identity(a), factors, pivots, True)


@operator
def det(input: Tensor) -> Tensor:
    """The determinant of each square matrix."""
    check_matrices(input, square=True)
    return Determinant.apply(input)


@operator
def slogdet(input: Tensor) -> NamedResult:
    """The determinant's sign, and the logarithm of its magnitude."""
    check_matrices(input, square=True)
    return results.slogdet(LogDeterminant.apply(input))


@operator
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant, which is NaN where a real one is negative."""
    sign, magnitude = slogdet(input)
    return sign.log() + magnitude if input.is_complex() else magnitude.masked_fill(sign < 0, math.nan)


@operator
def inverse(input: Tensor) -> Tensor:
    """The inverse of each square matrix."""
    check_matrices(input, square=True)
    return solve_general(input, identity(input), check_errors=True)[0]


@operator
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """The packed factors and the pivots, and `info` if asked: the older `linalg.lu_factor_ex`."""
    return factor_lu(A, pivot)[: 3 if get_infos else 2]


@operator
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """The solution of `A @ X == input` from the factorisation of `A`: the older `linalg.lu_solve`."""
    return solve_factored(LU_data, LU_pivots, input)


@function
def lu_unpack(LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True) -> NamedResult:
    """The matrices of `A == P @ L @ U`, from the packed factorisation. Those not asked for are empty."""
    check_matrices(LU_data, factorable=False)
    *batch, rows, columns = LU_data.shape
    size = min(rows, columns)
    p, lower, upper = (LU_data.new_empty(0) for _ in range(3))
    if unpack_pivots:
        if LU_pivots.shape != (*batch, size):
            raise ValueError(f"expected pivots of shape {[*batch, size]}, but got {list(LU_pivots.shape)}")
        p = _exchanged(identity(LU_data, rows).expand(*batch, rows, rows), LU_pivots).mT.contiguous()
    if unpack_data:
        lower, upper = LU_data[..., :size].tril(-1) + identity(LU_data, rows, size), LU_data[..., :size, :].triu()
    return results.lu_unpack((p, lower, upper))
