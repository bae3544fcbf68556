"""Functions of a matrix: powers, the exponential and the pseudo-inverse."""

from __future__ import annotations

import math
from operator import index
from typing import Any

from rushlight.core.function import Function
from rushlight.core.tensor import Tensor
from rushlight.ops.base import operator
from rushlight.ops.formats import contiguous_format
from rushlight.ops.matrices.common import check_matrices, identity
from rushlight.ops.matrices.lu import inverse
from rushlight.ops.matrices.spectral import factor_eigh, factor_svd
from rushlight.runtime import dtypes

__all__ = ["matrix_exp", "matrix_power", "pinverse"]


@operator
def matrix_power(input: Tensor, n: int) -> Tensor:
    """A square matrix multiplied by itself `n` times, or its inverse if `n` is negative."""
    check_matrices(input, square=True, factorable=False)
    if index(n) == 0:
        return input.clone(memory_format=contiguous_format).copy_(identity(input))
    result = base = inverse(input) if n < 0 else input
    for bit in f"{abs(index(n)):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return input.clone(memory_format=contiguous_format) if result is input else result


def _taylor_series(a: Tensor) -> Tensor:
    """Twenty terms of the exponential in groups of four, exact in double precision while the norm is at most 1."""
    square = a @ a
    powers, fourth = (identity(a), a, square, square @ a), square @ square

    def terms_from(first: int) -> Any:
        group = sum(power / math.factorial(order) for order, power in enumerate(powers, first))
        return group if first == 16 else group + fourth @ terms_from(first + 4)

    return terms_from(0)


@operator
def matrix_exp(input: Tensor) -> Tensor:
    """The sum of `input ** k / k!` over all matrix powers, by scaling and squaring."""
    check_matrices(input, square=True, factorable=False)
    if input.dtype.kind < dtypes.FLOATING:
        raise RuntimeError(f"expected floating-point or complex matrices, but got {input.dtype}")
    if input.shape[-1] <= 1 or not input.numel():
        return input.exp()
    # Each squaring doubles the error, so narrower types work in double precision.
    a = input.to(dtypes.promote_types(input.dtype, dtypes.float64))
    norms = a.detach().abs().sum(-2, True).amax(-1, True)
    squarings = norms.log2().ceil().nan_to_num(0, 0, 0).clamp(min=0)
    result = _taylor_series(a * (-squarings).exp2())
    for done in range(0 if a.is_meta else int(squarings.max())):
        result = (result @ result).where(squarings > done, result)
    return result.to(input.dtype).contiguous()


def significant(values: Tensor, atol: Tensor | float, rtol: Tensor | float) -> Tensor:
    """Which singular values, or eigenvalues, exceed both tolerances in magnitude."""
    sizes = values.abs()
    if not sizes.shape[-1]:
        return sizes > 0
    atol, rtol = (each.unsqueeze(-1) if isinstance(each, Tensor) else each for each in (atol, rtol))
    return (sizes > atol) & (sizes > rtol * sizes.amax(-1, True))


class PseudoInverse(Function):
    """Its own gradient holds for repeated singular values too, where that of `svd` does not."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, atol: Tensor | float, rtol: Tensor | float, hermitian: bool) -> Tensor:
        if hermitian:
            values, u = factor_eigh(a, vectors=True, triangle="L")
            vh = u.mH
        else:
            u, values, vh = factor_svd(a, vectors=True, full=False)
        result = (vh.mH * (1 / values).where(significant(values, atol, rtol), 0).unsqueeze(-2)) @ u.mH
        ctx.save_for_backward(a, result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        a, p = ctx.saved_tensors
        wide = a.shape[-2] < a.shape[-1]  # the products below are bracketed to be small for a tall matrix
        a, p, grad = (a.mH, p.mH, grad.mH) if wide else (a, p, grad)
        outside, crossed = grad.mH @ (p @ p.mH), p @ grad.mH
        result = outside - a @ (p @ outside) + p.mH @ (crossed - crossed @ (p @ a) - crossed.mH)
        return result.mH if wide else result, None, None, None


@operator
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """The Moore-Penrose pseudo-inverse. Singular values below `rcond` times the largest count as zero."""
    return PseudoInverse.apply(input, 0.0, rcond, False)
