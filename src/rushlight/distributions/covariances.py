"""Distributions that are described by a positive definite matrix."""

from __future__ import annotations

import math

from rushlight import linalg, ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import only_one
from rushlight.distributions.distribution import Distribution, Shape
from rushlight.distributions.utils import diagonal, identity_like, lazy_property


def half_log_determinant(factor: Tensor) -> Tensor:
    """Of the matrix whose Cholesky factor this is."""
    return diagonal(factor).log().sum(-1)


def whitened(factor: Tensor, columns: Tensor) -> Tensor:
    """The inverse of a lower triangular factor, times the columns."""
    return linalg.solve_triangular(factor, columns, upper=False)


def squared_distance(factor: Tensor, offsets: Tensor) -> Tensor:
    """Mahalanobis's, of each vector. Vectors that share a factor are solved together, so it is never copied."""
    shape = ops.broadcast_shapes(offsets.shape[:-1], factor.shape[:-2])
    own = (1,) * (len(shape) + 2 - factor.ndim) + factor.shape[:-2]
    shared = [dim for dim, length in enumerate(own) if length == 1]
    distinct = [dim for dim, length in enumerate(own) if length != 1]
    lengths, size = [shape[dim] for dim in distinct], factor.shape[-1]
    columns = offsets.expand(*shape, size).permute(*distinct, len(shape), *shared)
    count = math.prod(shape[dim] for dim in shared)
    squares = whitened(factor.reshape(*lengths, size, size), columns.reshape(*lengths, size, count)).square().sum(-2)
    order = distinct + shared
    return squares.reshape([shape[dim] for dim in order]).permute([order.index(dim) for dim in range(len(shape))])


class WithCovariance(Distribution):
    """Has one matrix in three forms, each computed when first needed from the Cholesky factor."""

    has_rsample = True
    _batched: tuple[str, ...] = ("covariance_matrix", "precision_matrix", "scale_tril")
    _shared: tuple[str, ...] = ("_unbroadcasted_scale_tril",)
    _MATRIX_CONSTRAINTS = {
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    def _set_matrix(
        self, batch_shape: Shape, event_dim: int, validate_args: bool | None, **forms: Tensor | None
    ) -> None:
        """Start the distribution. `_broadcast` gives the other parameters their shape before all are checked."""
        ((name, matrix),) = only_one(**forms).items()
        if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
            raise ValueError(f"{name} must be square matrices, but has shape {list(matrix.shape)}")
        batch_shape = ops.broadcast_shapes(batch_shape, matrix.shape[:-2])
        self._batch_shape, self._event_shape = batch_shape, matrix.shape[-event_dim:]
        setattr(self, name, self._over_batch(matrix))
        self._broadcast()
        Distribution.__init__(self, batch_shape, self._event_shape, validate_args)
        if name == "precision_matrix":
            # Factoring the reversed matrix makes the inverse of the transposed factor lower triangular.
            matrix = whitened(linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT, identity_like(matrix))
        self._unbroadcasted_scale_tril = linalg.cholesky(matrix) if name == "covariance_matrix" else matrix

    def _broadcast(self) -> None:
        raise NotImplementedError

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self.batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of `covariance_matrix`."""
        return self._over_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The matrix itself."""
        return self._over_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of `covariance_matrix`."""
        inverse = whitened(self._unbroadcasted_scale_tril, identity_like(self._unbroadcasted_scale_tril))
        return self._over_batch(inverse.mT @ inverse)
