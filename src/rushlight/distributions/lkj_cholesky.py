"""The LKJ distribution."""

from __future__ import annotations

import math

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.dirichlet import Dirichlet
from rushlight.distributions.distribution import Distribution, Parameter, Shape
from rushlight.distributions.utils import broadcast_all, diagonal
from rushlight.nn.functional import pad


class LKJCholesky(Distribution):
    """Cholesky factors of correlation matrices, whose density is in proportion to `det**(concentration - 1)`."""

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky
    _batched, _shared = ("concentration",), ("dim",)

    def __init__(self, dim: int, concentration: Parameter = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"dim must be an integer of at least 2, but got {dim}")
        self.dim, (self.concentration,) = dim, broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def _row_shapes(self) -> tuple[Tensor, Tensor]:
        """Rows are independent. For each but the first, the squared length left of the diagonal is beta distributed."""
        rows = ops.arange(1, self.dim, dtype=self.concentration.dtype, device=self.concentration.device)
        return rows / 2, self.concentration.unsqueeze(-1) + (self.dim - 1 - rows) / 2

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        shares = Dirichlet(ops.stack(broadcast_all(*self._row_shapes()), -1), validate_args=False).sample(sample_shape)
        directions = shares.new_empty(*shares.shape[:-1], self.dim).normal_().tril()
        below = directions * (shares[..., :1] / directions.square().sum(-1, keepdim=True)).sqrt()
        return pad(below, (0, 0, 1, 0)) + pad(shares[..., 1].sqrt(), (1, 0), value=1).diag_embed()

    def _log_prob(self, value: Tensor) -> Tensor:
        first, second = self._row_shapes()
        log_constant = first * math.log(math.pi) + second.lgamma() - (first + second).lgamma()
        return (2 * (second - 1) * diagonal(value)[..., 1:].log() - log_constant).sum(-1)
