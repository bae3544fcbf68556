"""The Wishart distribution."""

from __future__ import annotations

import math
import warnings

from rushlight import linalg, ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import only_one
from rushlight.distributions.covariances import WithCovariance, half_log_determinant
from rushlight.distributions.distribution import Parameter, Shape
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import diagonal, vec_to_tril_matrix
from rushlight.ops.samplers import _standard_gamma


class Wishart(WithCovariance, ExponentialFamily):
    """The sum of the outer products of `df` normal vectors of mean zero and the given covariance."""

    support = constraints.positive_definite
    _batched = ("df", *WithCovariance._batched)
    _mean_carrier_measure = 0
    _natural_params = property(lambda self: (-self.precision_matrix / 2, (self.df - self.event_shape[0] - 1) / 2))
    df: Tensor

    def __init__(
        self,
        df: Parameter,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (matrix,) = only_one(
            covariance_matrix=covariance_matrix, precision_matrix=precision_matrix, scale_tril=scale_tril
        ).values()
        self.df = df if isinstance(df, Tensor) else matrix.new_tensor(df)
        self._set_matrix(
            self.df.shape,
            2,
            validate_args,
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )

    def _broadcast(self) -> None:
        if (self.df <= self.event_shape[0] - 1).any():
            raise ValueError(f"df must be greater than {self.event_shape[0] - 1}, but got {self.df}")
        self.df = self.df.expand(self.batch_shape)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        return {**self._MATRIX_CONSTRAINTS, "df": constraints.greater_than(self.event_shape[0] - 1)}

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = self.df - self.event_shape[0] - 1
        return excess.masked_fill(excess <= 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        own = diagonal(self.covariance_matrix)
        return self.df[..., None, None] * (self.covariance_matrix.square() + own.unsqueeze(-1) * own.unsqueeze(-2))

    @property
    def _half_freedoms(self) -> Tensor:
        return (self.df.unsqueeze(-1) - ops.arange(self.event_shape[0], device=self.df.device)).to(
            self.scale_tril.dtype
        ) / 2

    def rsample(self, sample_shape: Shape = (), max_try_correction: int | None = None) -> Tensor:
        """Bartlett's construction. A sample that rounds to a singular matrix is redrawn, by default 10 times."""
        sample = self._bartlett(sample_shape)
        for tries_left in reversed(range(1 + (10 if max_try_correction is None else max_try_correction))):
            singular = linalg.cholesky_ex(sample.detach())[1] != 0
            if not singular.any():
                break
            if tries_left:
                sample = ops.where(singular[..., None, None], self._bartlett(sample_shape), sample)
            else:
                warnings.warn("Wishart: a sample is singular at this precision", stacklevel=2)
        return sample

    def _bartlett(self, sample_shape: Shape) -> Tensor:
        shape, size = self._extended_shape(sample_shape), self.event_shape[0]
        lengths = (2 * _standard_gamma(self._half_freedoms.expand(shape[:-1]))).sqrt()
        below = lengths.new_empty(*shape[:-2], size * (size - 1) // 2).normal_()
        factor = self._unbroadcasted_scale_tril @ (lengths.diag_embed() + vec_to_tril_matrix(below, -1))
        return factor @ factor.mT

    def _log_constant(self) -> Tensor:
        size = self.event_shape[0]
        log_scale = half_log_determinant(self._unbroadcasted_scale_tril) + size * math.log(2) / 2
        return self.df * log_scale + (self.df / 2).mvlgamma(size)

    def _log_prob(self, value: Tensor) -> Tensor:
        powered = (self.df - self.event_shape[0] - 1) * linalg.slogdet(value)[1]
        return (powered - (self.precision_matrix * value).sum((-2, -1))) / 2 - self._log_constant()

    def entropy(self) -> Tensor:
        size = self.event_shape[0]
        mean_log_determinant = (self._half_freedoms.digamma() + math.log(2)).sum(-1) + 2 * half_log_determinant(
            self.scale_tril
        )
        return self._log_constant() + (self.df * size - (self.df - size - 1) * mean_log_determinant) / 2

    def _log_normalizer(self, slopes: Tensor, power: Tensor) -> Tensor:
        half_df = power + (self.event_shape[0] + 1) / 2
        return half_df.mvlgamma(self.event_shape[0]) - half_df * linalg.slogdet(-slopes)[1]
