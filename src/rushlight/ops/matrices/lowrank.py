"""Approximate factorisations that find the leading directions by random projection (Halko, Martinsson and Tropp)."""

from __future__ import annotations

from rushlight.core.tensor import Tensor
from rushlight.ops.base import function
from rushlight.ops.matrices.common import check_matrices

__all__ = ["pca_lowrank", "svd_lowrank"]


@function
def svd_lowrank(A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None) -> tuple[Tensor, ...]:
    """`U`, `S` and `V` for about the `q` largest singular values of `A - M`, sharpened by `niter` power iterations."""
    check_matrices(A)
    a = A if M is None else A - M
    wide = a.shape[-2] < a.shape[-1]
    a = a.mH if wide else a
    basis = (a @ a.new_empty(a.shape[-1], 6 if q is None else q).normal_()).qr().Q
    for _ in range(2 if niter is None else niter):
        basis = (a @ (a.mH @ basis).qr().Q).qr().Q
    u, s, v = (basis.mH @ a).svd()
    return (v, s, basis @ u) if wide else (basis @ u, s, v)


@function
def pca_lowrank(A: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> tuple[Tensor, ...]:
    """`svd_lowrank` of samples in rows, less their mean: the columns of `V` are the principal directions."""
    check_matrices(A)
    most = min(A.shape[-2:])
    q = min(6, most) if q is None else q
    if not 0 <= q <= most or niter < 0:
        raise ValueError(f"q must be from 0 to {most} and niter must not be negative, but got {q} and {niter}")
    return svd_lowrank(A, q, niter, A.mean(-2, keepdim=True) if center else None)
