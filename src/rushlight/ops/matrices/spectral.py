"""Singular values and eigenvalues, with their vectors."""

from __future__ import annotations

from typing import Any

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call
from rushlight.core.tensor import Tensor
from rushlight.ops.base import operator
from rushlight.ops.matrices import results
from rushlight.ops.matrices.common import check_matrices, diagonal_of, identity, is_recorded
from rushlight.ops.matrices.lu import solve_general
from rushlight.ops.matrices.orthogonal import Lapack
from rushlight.ops.return_types import NamedResult
from rushlight.runtime.layouts import Layout

__all__ = ["svd"]


def _over_gaps(numerators: Tensor, values: Tensor) -> Tensor:
    """`numerators[i, j] / (values[j] - values[i])`, and zero on the diagonal."""
    same = identity(values) == 1
    return (numerators / (values.unsqueeze(-2) - values.unsqueeze(-1)).masked_fill(same, 1)).masked_fill(same, 0)


def _check_phase(overlap: Tensor) -> None:
    if overlap.is_complex() and not overlap.is_meta and (diagonal_of(overlap).imag.abs() > 1e-2).any():
        raise RuntimeError(
            "complex eigenvectors and singular vectors have an arbitrary phase, but the loss depends on it"
        )


class Svd(Lapack):
    saved, differentiable_results = (-3, -2, -1), 3

    def infer(self, a: Layout, *, vectors: bool, full: bool) -> tuple[Layout | None, ...]:
        check_matrices(a)
        *batch, rows, columns = a.shape
        size = min(rows, columns)
        u, vh = a.new((*batch, rows, rows if full else size)), a.new((*batch, columns if full else size, columns))
        return u if vectors else None, a.new((*batch, size), a.dtype.to_real()), vh if vectors else None

    def gradient(self, call: Call, of_u: Any, of_s: Any, of_vh: Any, **options: bool) -> Gradients:
        u, s, vh = call.results
        size, columns = s.shape[-1], s.unsqueeze(-2)
        u, v = u[..., :size], vh[..., :size, :].mH
        of_s = s.new_zeros(s.shape) if of_s is None else of_s
        if of_u is None and of_vh is None:
            return ((u * of_s.unsqueeze(-2)) @ v.mH,)
        of_u = u.new_zeros(u.shape) if of_u is None else of_u[..., :size]
        of_v = v.new_zeros(v.shape) if of_vh is None else of_vh[..., :size, :].mH
        left, right = u.mH @ of_u, v.mH @ of_v
        _check_phase(left + right)
        middle = _over_gaps((left - left.mH) * columns + columns.mT * (right - right.mH), s * s)
        middle = middle + (of_s + 1j * diagonal_of(left).imag / s if u.is_complex() else of_s).diag_embed()
        # The longer vectors can also turn out of the space that they span.
        if u.shape[-2] > size:
            return ((u @ middle + (of_u - u @ left) / columns) @ v.mH,)
        return (u @ (v @ middle.mH + (of_v - v @ right) / columns if v.shape[-2] > size else v @ middle.mH).mH,)


class Eigh(Lapack):
    saved, differentiable_results = (-2, -1), 2

    def infer(self, a: Layout, *, vectors: bool, triangle: str) -> tuple[Layout, Layout | None]:
        check_matrices(a, square=True)
        return a.new(a.shape[:-1], a.dtype.to_real()), a.new(a.shape) if vectors else None

    def gradient(self, call: Call, of_values: Any, of_vectors: Tensor | None, **options: Any) -> Gradients:
        values, vectors = call.results
        if of_vectors is None:
            return ((vectors * of_values.unsqueeze(-2)) @ vectors.mH,)
        overlap = vectors.mH @ of_vectors
        _check_phase(overlap)
        middle = _over_gaps(0.5 * (overlap - overlap.mH), values)
        return (vectors @ (middle if of_values is None else middle + of_values.diag_embed()) @ vectors.mH,)


class Eig(Lapack):
    saved, differentiable_results = (-2, -1), 2

    def infer(self, a: Layout, *, vectors: bool) -> tuple[Layout, Layout | None]:
        check_matrices(a, square=True)
        return a.new(a.shape[:-1], a.dtype.to_complex()), a.new(a.shape, a.dtype.to_complex()) if vectors else None

    def gradient(self, call: Call, of_values: Any, of_vectors: Tensor | None, **options: bool) -> Gradients:
        values, vectors = call.results
        middle = (values.new_zeros(values.shape) if of_values is None else of_values).diag_embed()
        if of_vectors is not None:
            overlap = vectors.mH @ of_vectors
            _check_phase(overlap)
            stretching = vectors.mH @ (vectors * diagonal_of(overlap).real.unsqueeze(-2))  # the lengths stay 1
            middle = middle + _over_gaps(overlap - stretching, values.conj())
        result = solve_general(vectors.mH, middle @ vectors.mH, check_errors=True)[0]
        return (result if call.layouts[0].dtype.is_complex else result.real,)


factor_svd, factor_eigh, factor_eig = Svd("svd"), Eigh("eigh"), Eig("eig")


def singular_values(a: Tensor) -> Tensor:
    return factor_svd(a, vectors=is_recorded(a), full=False)[1]


@operator
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> NamedResult:
    """`U`, `S` and `V` with `input == U @ diag(S) @ V.mH`: the older `linalg.svd`. Vectors not computed are zeros."""
    if compute_uv:
        u, s, vh = factor_svd(input, vectors=True, full=not some)
        return results.svd((u, s, vh.mH))
    s = singular_values(input)
    u, v = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return results.svd((u, s, v))
