"""The Cholesky factorisation of positive-definite matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.function import Function
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.base import operator
from rushlight.ops.matrices.common import (
    check_matrices,
    check_system,
    column_major,
    diagonal_of,
    identity,
    raise_failures,
)
from rushlight.ops.matrices.triangular import substitute
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["cholesky", "cholesky_inverse", "cholesky_solve"]


class Cholesky(Primitive):
    """The lower factor, from the lower triangle, and the order of the first leading minor that is not positive."""

    saved = (-2,)

    def infer(self, a: Layout) -> tuple[Layout, Layout]:
        check_matrices(a, square=True)
        return column_major(a, a.shape), a.new(a.shape[:-2], dtypes.int32)

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], a: Layout) -> Run:
        return kernels.elimination.plan_cholesky(outputs, a)

    def gradient(self, call: Call, grad: Tensor) -> Gradients:
        adjoint = call.results[0].mH
        middle = (adjoint @ grad).tril()
        middle = 0.5 * (middle + middle.tril(-1).mH)
        return (substitute(call.results[0], substitute(adjoint, middle, upper=True), upper=False, left=False),)


_cholesky = Cholesky("linalg_cholesky_ex")


class CholeskySolve(Function):
    """As in PyTorch, the factor's gradient is that of `lower @ lower.mH`, so it fills both triangles."""

    @staticmethod
    def forward(ctx: Any, lower: Tensor, b: Tensor) -> Tensor:
        x = substitute(lower.mH, substitute(lower, b, upper=False), upper=True)
        ctx.save_for_backward(lower, x)
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        lower, x = ctx.saved_tensors
        of_b = CholeskySolve.apply(lower, grad)
        return -(of_b @ (x.mH @ lower) + x @ (of_b.mH @ lower)) if ctx.needs_input_grad[0] else None, of_b


def factor_cholesky(a: Tensor, upper: bool, check_errors: bool) -> tuple[Tensor, Tensor]:
    check_matrices(a, square=True)
    lower, info = _cholesky(a.mH if upper else a)
    if check_errors:
        raise_failures(info, "the input is not positive-definite (its leading minor of order {} is not positive)")
    return lower.mH if upper else lower, info


@operator
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """The lower triangle `L` for which `input == L @ L.mH`, or with `upper` its adjoint."""
    return factor_cholesky(input, upper, check_errors=True)[0]


@operator
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """The solution of `A @ X == input`, given the Cholesky factor `input2` of `A`."""
    check_system(input2, input)
    return CholeskySolve.apply(input2.mH if upper else input2, input)


@operator
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of a matrix, given its Cholesky factor."""
    check_matrices(input, square=True)
    raise_failures((diagonal_of(input) == 0).sum(-1), "the factor is singular: it has {} zeros on its diagonal")
    return cholesky_solve(identity(input), input, upper)
