"""Transforms onto simplices and sets of matrices."""

from __future__ import annotations

from rushlight import linalg, ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Shape
from rushlight.distributions.maps.base import Transform
from rushlight.distributions.maps.elementwise import TanhTransform, inside_unit_interval
from rushlight.distributions.utils import (
    diagonal,
    identity_like,
    softplus,
    triangle_side,
    tril_matrix_to_vec,
    vec_to_tril_matrix,
)
from rushlight.nn.functional import pad


def _at_least(dimensions: int, shape: Shape) -> Shape:
    if len(shape) < dimensions:
        raise ValueError(f"Too few dimensions on input: expected {dimensions}, but got shape {list(shape)}")
    return shape


def _left_before(kept: Tensor) -> Tensor:
    """What remains of a unit before each step, where a step keeps the given share of it."""
    return pad(kept.cumprod(-1), (1, 0), value=1)


class SoftmaxTransform(Transform):
    """Normalised exponentials. It is not one to one, but suits coordinate-wise optimisation."""

    domain, codomain, _settings = constraints.real_vector, constraints.simplex, ()

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Shape) -> Shape:
        return _at_least(1, shape)

    inverse_shape = forward_shape


class StickBreakingTransform(Transform):
    """A bijection onto the simplex with one more element. Each input decides what share of the rest to break off."""

    domain, codomain, bijective, _settings = constraints.real_vector, constraints.simplex, True, ()

    @staticmethod
    def _centring(x: Tensor) -> Tensor:
        """The log odds by which zeros give equal pieces."""
        return ops.arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()

    def _call(self, x: Tensor) -> Tensor:
        shares = inside_unit_interval((x - self._centring(x)).sigmoid())
        return pad(shares, (0, 1), value=1) * _left_before(1 - shares)

    def _inverse(self, y: Tensor) -> Tensor:
        pieces, rest = y[..., :-1], y[..., 1:].flip(-1).cumsum(-1).flip(-1)
        return pieces.log() - rest.clamp(min=ops.finfo(y.dtype).tiny).log() + self._centring(pieces)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y[..., :-1].log() - softplus(x - self._centring(x))).sum(-1)

    def forward_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], _at_least(1, shape)[-1] + 1)

    def inverse_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], _at_least(1, shape)[-1] - 1)


class CorrCholeskyTransform(Transform):
    """A bijection from n(n - 1) / 2 numbers, whose tanh are partial correlations, onto correlation Cholesky factors."""

    domain, codomain, bijective, _settings = constraints.real_vector, constraints.corr_cholesky, True, ()

    def _call(self, x: Tensor) -> Tensor:
        limit = 1 - ops.finfo(x.dtype).eps
        partial = vec_to_tril_matrix(x.tanh().clamp(-limit, limit), -1)
        return (partial + identity_like(partial)) * _left_before((1 - partial[..., :-1].square()).sqrt())

    @staticmethod
    def _squared_room(y: Tensor) -> Tensor:
        """For each element below the diagonal, the squared length that its row has left."""
        return tril_matrix_to_vec(y.square().flip(-1).cumsum(-1).flip(-1), -1)

    def _inverse(self, y: Tensor) -> Tensor:
        return (tril_matrix_to_vec(y, -1) / self._squared_room(y).sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self._squared_room(y).log() / 2 + TanhTransform().log_abs_det_jacobian(x, x)).sum(-1)

    def forward_shape(self, shape: Shape) -> Shape:
        side = triangle_side(_at_least(1, shape)[-1], -1)
        return (*shape[:-1], side, side)

    def inverse_shape(self, shape: Shape) -> Shape:
        if _at_least(2, shape)[-1] != shape[-2]:
            raise ValueError(f"Input is not square: it has shape {list(shape)}")
        return (*shape[:-2], shape[-1] * (shape[-1] - 1) // 2)


class LowerCholeskyTransform(Transform):
    """Keeps the lower triangle, and exponentiates the diagonal."""

    domain, codomain, _settings = constraints.independent(constraints.real, 2), constraints.lower_cholesky, ()

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + diagonal(x).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + diagonal(y).log().diag_embed()


class PositiveDefiniteTransform(Transform):
    """The matrix whose Cholesky factor `LowerCholeskyTransform` gives."""

    domain, codomain, _settings = constraints.independent(constraints.real, 2), constraints.positive_definite, ()

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(linalg.cholesky(y))
