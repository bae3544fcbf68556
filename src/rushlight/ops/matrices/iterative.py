"""A few extreme eigenpairs of a large symmetric matrix, by Knyazev's locally optimal block conjugate gradients."""

from __future__ import annotations

from typing import Any

from rushlight.core.modes import thread
from rushlight.core.tensor import Tensor
from rushlight.ops.base import function
from rushlight.ops.limits import finfo
from rushlight.ops.matrices.cholesky import cholesky
from rushlight.ops.matrices.spectral import factor_eigh
from rushlight.ops.random_tensors import randn
from rushlight.ops.slicing import cat

__all__ = ["lobpcg"]


def _extreme_pairs(a: Tensor, b: Tensor | None, count: int, largest: bool) -> tuple[Tensor, Tensor]:
    """The first eigenpairs of a dense problem `a x = value b x`, from the wanted end."""
    a = (a + a.mT) / 2
    if b is None:
        values, vectors = factor_eigh(a, vectors=True, triangle="L")
    else:
        whitening = cholesky((b + b.mT) / 2).inverse()
        values, vectors = factor_eigh(whitening @ a @ whitening.mT, vectors=True, triangle="L")
        vectors = whitening.mT @ vectors
    if largest:
        values, vectors = values.flip(-1), vectors.flip(-1)
    return values[..., :count].contiguous(), vectors[..., :count].contiguous()


@function
def lobpcg(
    A: Tensor,
    k: int | None = None,
    B: Tensor | None = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Tensor | None = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
    **unsupported: Any,
) -> tuple[Tensor, Tensor]:
    """The `k` largest (or smallest) eigenvalues of `A x = value B x`, and their vectors, for a positive definite `B`.

    A block of `n` vectors starts from `X` or at random. Steps, preconditioned by `iK`, end when each relative residual
    is under `tol`, or after `niter` (1000 by default, and -1 for no limit). Either `method` keeps its basis orthogonal.
    Where a gradient is wanted, the whole problem is solved directly instead.
    """
    if given := [name for name, value in unsupported.items() if value is not None]:
        raise NotImplementedError(f"these arguments are not supported: {', '.join(given)}")
    if A.ndim < 2 or A.shape[-1] != A.shape[-2] or (B is not None and B.shape != A.shape):
        raise RuntimeError(f"expected square matrices A, and B of the same shape, but A has shape {list(A.shape)}")
    if method not in (None, "ortho", "basic"):
        raise ValueError(f"method must be 'ortho' or 'basic', but got {method!r}")
    k = (1 if X is None else X.shape[-1]) if k is None else k
    n, size = (k if n is None else n) if X is None else X.shape[-1], A.shape[-1]
    if not 0 < k <= n <= size // 3:
        raise ValueError(f"expected 0 < k <= n, and at least 3 n rows, but got k={k}, n={n} and {size} rows")
    largest, tol = largest is None or largest, finfo(A.dtype).eps ** 0.5 if tol is None else tol
    if thread.records_gradients and (A.requires_grad or (B is not None and B.requires_grad)):
        return _extreme_pairs(A, B, k, largest)

    def times(matrix: Tensor | None, vectors: Tensor) -> Tensor:
        return vectors if matrix is None else matrix @ vectors

    span = randn(*A.shape[:-1], n, dtype=A.dtype, device=A.device) if X is None else X.detach()
    sizes = [times(each, span).norm(dim=(-2, -1))[..., None] / span.norm(dim=(-2, -1))[..., None] for each in (A, B)]
    steps_left = 1000 if niter is None else niter
    while True:
        basis = span.qr().Q
        by_a, by_b = A @ basis, times(B, basis)
        values, weights = _extreme_pairs(basis.mT @ by_a, None if B is None else basis.mT @ by_b, n, largest)
        vectors, residuals = basis @ weights, by_a @ weights - by_b @ weights * values.unsqueeze(-2)
        allowed = tol * vectors.norm(dim=-2) * (sizes[0] + values.abs() * sizes[1])
        if not steps_left or (residuals.norm(dim=-2) <= allowed)[..., :k].all():
            return values[..., :k].contiguous(), vectors[..., :k].contiguous()
        last_step = [basis[..., n:] @ weights[..., n:, :]] if basis.shape[-1] > n else []
        span, steps_left = cat([vectors, times(iK, residuals), *last_step], -1), steps_left - 1
