"""The multivariate normal distribution."""

from __future__ import annotations

from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import Located
from rushlight.distributions.covariances import WithCovariance, half_log_determinant, squared_distance
from rushlight.distributions.distribution import Shape
from rushlight.distributions.normal import LOG_ROOT_TWO_PI
from rushlight.distributions.utils import diagonal


def times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (vectors.unsqueeze(-2) @ matrices.mT).squeeze(-2)


class Gaussian(Located):
    """Normal vectors. A subclass measures offsets by its covariance, and gives that matrix's determinant."""

    support = constraints.real_vector
    has_rsample = True

    def _squared_distance(self, offsets: Tensor) -> Tensor:
        raise NotImplementedError

    def _half_log_determinant(self) -> Tensor:
        raise NotImplementedError

    def _spread(self) -> tuple[Tensor, Tensor | None]:
        """A factor and any diagonal, such that the covariance is `factor @ factor.mT + diagonal`."""
        raise NotImplementedError

    def _precision_diagonal(self) -> Tensor:
        raise NotImplementedError

    def _log_normalizer(self) -> Tensor:
        return self._half_log_determinant() + self.event_shape[0] * LOG_ROOT_TWO_PI

    def _log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * self._squared_distance(value - self.loc) - self._log_normalizer()

    def entropy(self) -> Tensor:
        return (self._log_normalizer() + self.event_shape[0] / 2).expand(self.batch_shape)


class MultivariateNormal(Gaussian, WithCovariance):
    """Normal vectors of mean `loc`, with exactly one of a covariance, its inverse, or its lower Cholesky factor."""

    arg_constraints = {"loc": constraints.real_vector, **WithCovariance._MATRIX_CONSTRAINTS}
    _batched = ("loc", *WithCovariance._batched)

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if loc.ndim < 1:
            raise ValueError("loc must be at least one-dimensional")
        self.loc = loc
        self._set_matrix(
            loc.shape[:-1],
            1,
            validate_args,
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )

    def _broadcast(self) -> None:
        self.loc = self.loc.expand(self._extended_shape())

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self._extended_shape())

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.loc + times(
            self._unbroadcasted_scale_tril, self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        )

    def _squared_distance(self, offsets: Tensor) -> Tensor:
        return squared_distance(self._unbroadcasted_scale_tril, offsets)

    def _half_log_determinant(self) -> Tensor:
        return half_log_determinant(self._unbroadcasted_scale_tril)

    def _precision_diagonal(self) -> Tensor:
        return diagonal(self.precision_matrix)

    def _spread(self) -> tuple[Tensor, None]:
        return self._unbroadcasted_scale_tril, None
