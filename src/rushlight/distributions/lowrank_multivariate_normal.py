"""Normal vectors whose covariance is of low rank plus a diagonal."""

from __future__ import annotations

from rushlight import linalg, ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.covariances import half_log_determinant, squared_distance, whitened
from rushlight.distributions.distribution import Shape
from rushlight.distributions.multivariate_normal import Gaussian, times
from rushlight.distributions.utils import identity_like, lazy_property


class LowRankMultivariateNormal(Gaussian):
    """The covariance is `cov_factor @ cov_factor.mT + cov_diag`, and is formed only if it is asked for.

    Woodbury's identity leaves only the small matrix `I + cov_factor.mT @ (cov_factor / cov_diag)` to factor.
    """

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    _batched = ("loc", "cov_factor", "cov_diag")
    _shared = ("_factor", "_diagonal", "_capacitance_tril")

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        shapes = [list(each.shape) for each in (loc, cov_factor, cov_diag)]
        if loc.ndim < 1 or not loc.shape[-1:] == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]:
            raise ValueError(f"loc, cov_factor and cov_diag must end in (n), (n, rank) and (n), but got {shapes}")
        try:
            batch_shape = ops.broadcast_shapes(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        except RuntimeError:
            raise ValueError(f"Incompatible batch shapes of loc, cov_factor and cov_diag: {shapes}") from None
        self.loc, self.cov_diag = loc.expand(*batch_shape, -1), cov_diag.expand(*batch_shape, -1)
        self.cov_factor, self._factor, self._diagonal = cov_factor.expand(*batch_shape, -1, -1), cov_factor, cov_diag
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        self._capacitance_tril = linalg.cholesky(self._projection() @ cov_factor + identity_like(cov_factor))

    def _projection(self) -> Tensor:
        return self._factor.mT / self._diagonal.unsqueeze(-2)

    @property
    def variance(self) -> Tensor:
        return (self._factor.square().sum(-1) + self._diagonal).expand(self._extended_shape())

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance in full."""
        return (self._factor @ self._factor.mT + self._diagonal.diag_embed()).expand(*self.batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The covariance's lower Cholesky factor."""
        # Dividing the diagonal out first leaves a matrix whose eigenvalues are at least 1.
        roots = self._diagonal.sqrt().unsqueeze(-1)
        scaled = self._factor / roots
        return (roots * linalg.cholesky(scaled @ scaled.mT + identity_like(scaled.mT))).expand(
            *self.batch_shape, -1, -1
        )

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The covariance's inverse."""
        removed = whitened(self._capacitance_tril, self._projection())
        return ((1 / self._diagonal).diag_embed() - removed.mT @ removed).expand(*self.batch_shape, -1, -1)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        shared = times(self._factor, self.loc.new_empty(*shape[:-1], self._factor.shape[-1]).normal_())
        return self.loc + shared + self._diagonal.sqrt() * self.loc.new_empty(shape).normal_()

    def _squared_distance(self, offsets: Tensor) -> Tensor:
        removed = squared_distance(self._capacitance_tril, times(self._projection(), offsets))
        return (offsets.square() / self._diagonal).sum(-1) - removed

    def _half_log_determinant(self) -> Tensor:
        return half_log_determinant(self._capacitance_tril) + self._diagonal.log().sum(-1) / 2

    def _precision_diagonal(self) -> Tensor:
        return 1 / self._diagonal - whitened(self._capacitance_tril, self._projection()).square().sum(-2)

    def _spread(self) -> tuple[Tensor, Tensor]:
        return self._factor, self._diagonal
