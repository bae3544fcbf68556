"""Instance norm."""

from __future__ import annotations

import warnings
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.batchnorm import _LazyNormBase, _NormBase

__all__ = [
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
]


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def _get_no_batch_dim(self) -> int:
        return self._input_dims[0]

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        unbatched = input.ndim == self._get_no_batch_dim()
        batch = input.unsqueeze(0) if unbatched else input
        if batch.shape[1] != self.num_features:
            message = f"{type(self).__name__}: expected {self.num_features} channels, but got {batch.shape[1]}"
            if self.affine:
                raise ValueError(message)
            warnings.warn(message, stacklevel=2)
        measures, statistics = self.training or not self.track_running_stats, (self.running_mean, self.running_var)
        output = F.instance_norm(batch, *statistics, self.weight, self.bias, measures, self.momentum or 0.0, self.eps)
        return output.squeeze(0) if unbatched else output


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each sample of [batch, channels, length]: see `functional.instance_norm`.

    The batch dimension may be left out.
    """

    _input_dims = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """`InstanceNorm1d` for [batch, channels, height, width]."""

    _input_dims = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """`InstanceNorm1d` for [batch, channels, depth, height, width]."""

    _input_dims = (4, 5)


class _LazyInstanceNormBase(_LazyNormBase):
    def _channels(self, input: Tensor) -> int:
        return input.shape[-self._input_dims[0]]


class LazyInstanceNorm1d(_LazyInstanceNormBase, _InstanceNorm):
    """`InstanceNorm1d` that takes `num_features` from its first input."""

    cls_to_become, _input_dims = InstanceNorm1d, InstanceNorm1d._input_dims


class LazyInstanceNorm2d(_LazyInstanceNormBase, _InstanceNorm):
    """`InstanceNorm2d` that takes `num_features` from its first input."""

    cls_to_become, _input_dims = InstanceNorm2d, InstanceNorm2d._input_dims


class LazyInstanceNorm3d(_LazyInstanceNormBase, _InstanceNorm):
    """`InstanceNorm3d` that takes `num_features` from its first input."""

    cls_to_become, _input_dims = InstanceNorm3d, InstanceNorm3d._input_dims
