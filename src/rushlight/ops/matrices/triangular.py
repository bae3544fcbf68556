"""Triangular systems."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.base import operator
from rushlight.ops.matrices import results
from rushlight.ops.matrices.common import check_system
from rushlight.ops.return_types import NamedResult
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["triangular_solve"]


class SolveTriangular(Primitive):
    """The `x` of `a @ x == b`. Only one triangle of `a` is read, without its diagonal if that is `unit`."""

    saved = (0, -1)

    def infer(self, a: Layout, b: Layout, *, upper: bool, unit: bool) -> Layout:
        return b.new(check_system(a, b))

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], a: Layout, b: Layout, **options: bool) -> Run:
        return kernels.elimination.plan_solve_triangular(outputs[0], a, b, **options)

    def gradient(self, call: Call, grad: Tensor, *, upper: bool, unit: bool) -> Gradients:
        of_b = substitute(call.operands[0].mH, grad, not upper, unit=unit)
        if not call.needs[0]:
            return None, of_b
        of_a = -of_b @ call.results[0].mH
        return of_a.triu(int(unit)) if upper else of_a.tril(-unit), of_b


_solve_triangular = SolveTriangular("linalg_solve_triangular")


def substitute(a: Tensor, b: Tensor, upper: bool, left: bool = True, unit: bool = False) -> Tensor:
    """The `x` of `a @ x == b`, or of `x @ a == b`, for a triangular `a`."""
    if left:
        return _solve_triangular(a, b, upper=bool(upper), unit=bool(unit))
    check_system(a, b, left)
    return substitute(a.mT, b.mT, not upper, unit=unit).mT


@operator
def triangular_solve(
    input: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> NamedResult:
    """The solution of `A @ X == input` (or of `A.mT`), and a copy of `A`: the older `linalg.solve_triangular`."""
    check_system(A, input)
    solution = substitute(A.mT if transpose else A, input, upper != transpose, unit=unitriangular)
    return results.triangular_solve((solution, A.expand(*solution.shape[:-2], -1, -1).clone()))
