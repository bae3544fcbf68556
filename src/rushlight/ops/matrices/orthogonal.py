"""The QR factorisation, and products of Householder reflectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.base import operator
from rushlight.ops.matrices import results
from rushlight.ops.matrices.common import LinAlgError, check_matrices, diagonal_of, identity
from rushlight.ops.matrices.triangular import substitute
from rushlight.ops.return_types import NamedResult
from rushlight.ops.slicing import cat
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["geqrf", "orgqr", "ormqr", "qr"]


class Lapack(Primitive):
    """A factorisation of one batch of matrices by the library routine of the same name."""

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], a: Layout, **options: Any) -> Run:
        return kernels.lapack.plan(self.name, outputs, a, **options)

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        return LinAlgError("the algorithm failed to converge: the input has non-finite values or is ill-conditioned")


class Qr(Lapack):
    saved, differentiable_results = (-2, -1), 2

    def infer(self, a: Layout, *, mode: str) -> tuple[Layout | None, Layout]:
        check_matrices(a)
        *batch, rows, columns = a.shape
        size = rows if mode == "complete" else min(rows, columns)
        return None if mode == "r" else a.new((*batch, rows, size)), a.new((*batch, size, columns))

    def gradient(self, call: Call, of_q: Tensor | None, of_r: Tensor | None, *, mode: str) -> Gradients:
        q, r = call.results
        size = r.shape[-2]
        if q is None or size > r.shape[-1]:
            raise RuntimeError(f"qr(): mode {mode!r} has no derivative for this shape: use mode 'reduced'")
        of_q, of_r = (each.new_zeros(each.shape) if grad is None else grad for each, grad in ((q, of_q), (r, of_r)))
        # The columns beyond the square are `q.mH` times those of the input.
        beyond, r, of_beyond, of_r = r[..., size:], r[..., :size], of_r[..., size:], of_r[..., :size]
        of_q = of_q + q @ (beyond @ of_beyond.mH) if beyond.numel() else of_q
        middle = of_r @ r.mH - q.mH @ of_q
        middle = middle.triu(1) + middle.triu(1).mH + diagonal_of(middle).real.diag_embed()
        return (cat([substitute(r.mH, of_q + q @ middle, upper=False, left=False), q @ of_beyond], -1),)


class Geqrf(Lapack):
    differentiable_results = 2  # so that backward refuses, where it would otherwise miss this path unseen

    def infer(self, a: Layout) -> tuple[Layout, Layout]:
        check_matrices(a)
        return a.new(a.shape), a.new((*a.shape[:-2], min(a.shape[-2:])))


factor_qr, _geqrf = Qr("qr"), Geqrf("geqrf")


@operator
def qr(input: Tensor, some: bool = True) -> NamedResult:
    """`Q` with orthonormal columns and an upper triangle `R`, whose product is `input`: the older `linalg.qr`."""
    return results.qr(factor_qr(input, mode="reduced" if some else "complete"))


@operator
def geqrf(input: Tensor) -> NamedResult:
    """The QR factorisation in LAPACK's form: `R` above the Householder vectors, and their factors `tau`."""
    return results.geqrf(_geqrf(input))


def _reflectors(packed: Tensor, tau: Tensor) -> tuple[Tensor, Tensor]:
    """`v` and `w` such that the product of the reflectors is `I - v @ w`."""
    check_matrices(packed)
    if tau.ndim != packed.ndim - 1 or tau.shape[:-1] != packed.shape[:-2] or tau.shape[-1] > min(packed.shape[-2:]):
        raise RuntimeError(f"tau of shape {list(tau.shape)} does not fit reflectors of shape {list(packed.shape)}")
    if tau.dtype is not packed.dtype:
        raise RuntimeError(f"tau must have the reflectors' dtype {packed.dtype}, but has {tau.dtype}")
    v = packed[..., : tau.shape[-1]].tril(-1) + identity(packed, packed.shape[-2], tau.shape[-1])
    scaled = tau.unsqueeze(-1) * v.mH
    return v, substitute(scaled @ v, scaled, upper=True, unit=True)


@operator
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """The first columns of the product of the Householder reflectors in `input`, whose factors are `input2`."""
    v, w = _reflectors(input, input2)
    rows, columns = input.shape[-2:]
    if rows < columns:
        raise RuntimeError(f"expected at least as many rows as columns, but got shape {list(input.shape)}")
    return identity(input, rows, columns) - v @ w[..., :columns]


@operator
def ormqr(input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False) -> Tensor:
    """`Q @ input3` or `input3 @ Q`, where `Q` is the whole product that `orgqr` describes, or its adjoint."""
    v, w = _reflectors(input, input2)
    check_matrices(input3)
    if input3.shape[:-2] != input.shape[:-2] or input3.shape[-2 if left else -1] != input.shape[-2]:
        raise RuntimeError(f"reflectors of shape {list(input.shape)} cannot multiply shape {list(input3.shape)}")
    v, w = (w.mH, v.mH) if transpose else (v, w)
    return input3 - (v @ (w @ input3) if left else input3 @ v @ w)
