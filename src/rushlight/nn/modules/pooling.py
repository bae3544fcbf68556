"""Pooling layers. Each holds the settings of the function that it names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import _ntuple
from rushlight.ops.base import Sizes

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d", "AvgPool1d", "AvgPool2d", "AvgPool3d", "FractionalMaxPool2d", "FractionalMaxPool3d",
    "LPPool1d", "LPPool2d", "LPPool3d", "MaxPool1d", "MaxPool2d", "MaxPool3d", "MaxUnpool1d", "MaxUnpool2d",
    "MaxUnpool3d",
]  # fmt: skip


class _Pool(Module):
    """Calls `F.<_family><_dims>d` with the attributes named in `_settings`, and shows the first `_shown` of them."""

    _family: str
    _dims: int
    _settings: tuple[str, ...]
    _shown: int

    def _pool(self, *inputs: Tensor, **keywords: Any) -> Any:
        settings = [getattr(self, name) for name in self._settings]
        return getattr(F, f"{self._family}{self._dims}d")(*inputs, *settings, **keywords)

    def forward(self, input: Tensor) -> Any:
        return self._pool(input)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self._settings[: self._shown])


class _MaxPoolNd(_Pool):
    _family, _shown = "max_pool", 5
    _settings = ("kernel_size", "stride", "padding", "dilation", "ceil_mode", "return_indices")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation, self.return_indices, self.ceil_mode = padding, dilation, return_indices, ceil_mode


class _MaxUnpoolNd(_Pool):
    _family, _settings, _shown = "max_unpool", ("kernel_size", "stride", "padding"), 3

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        given = (kernel_size, kernel_size if stride is None else stride, padding)
        self.kernel_size, self.stride, self.padding = map(_ntuple(self._dims), given)

    def forward(self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:  # type: ignore[override]
        return self._pool(input, indices, output_size=output_size)


class _AvgPoolNd(_Pool):
    kernel_size: Sizes
    stride: Sizes
    padding: Sizes
    _family, _shown = "avg_pool", 3
    _settings = ("kernel_size", "stride", "padding", "ceil_mode", "count_include_pad", "divisor_override")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        given = (kernel_size, kernel_size if stride is None else stride, padding)
        self.kernel_size, self.stride, self.padding = map(_ntuple(1), given) if self._dims == 1 else given
        self.ceil_mode, self.count_include_pad, self.divisor_override = ceil_mode, count_include_pad, divisor_override


class _LPPoolNd(_Pool):
    _family, _settings, _shown = "lp_pool", ("norm_type", "kernel_size", "stride", "ceil_mode"), 4

    def __init__(
        self, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size, self.stride, self.ceil_mode = norm_type, kernel_size, stride, ceil_mode


class _AdaptiveMaxPoolNd(_Pool):
    _family, _settings, _shown = "adaptive_max_pool", ("output_size", "return_indices"), 1

    def __init__(self, output_size: int | Sequence[int | None], return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices


class _AdaptiveAvgPoolNd(_Pool):
    _family, _settings, _shown = "adaptive_avg_pool", ("output_size",), 1

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size


class _FractionalMaxPoolNd(_Pool):
    _family, _shown = "fractional_max_pool", 0
    _settings = ("kernel_size", "output_size", "output_ratio", "return_indices", "_random_samples")

    def __init__(
        self,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        if (output_size is None) == (output_ratio is None):
            raise ValueError(f"{type(self).__name__} needs exactly one of output_size and output_ratio")
        spread = _ntuple(self._dims)
        self.kernel_size, self.return_indices = spread(kernel_size), return_indices
        self.output_size = None if output_size is None else spread(output_size)
        self.output_ratio = None if output_ratio is None else spread(output_ratio)
        if not all(0 < ratio < 1 for ratio in self.output_ratio or ()):
            raise ValueError(f"output_ratio must be between 0 and 1 (got {output_ratio})")
        self.register_buffer("_random_samples", _random_samples)


class MaxPool1d(_MaxPoolNd):
    """The maximum of each window: see `functional.max_pool1d`."""

    _dims = 1


class MaxPool2d(_MaxPoolNd):
    """The maximum of each window: see `functional.max_pool2d`."""

    _dims = 2


class MaxPool3d(_MaxPoolNd):
    """The maximum of each window: see `functional.max_pool3d`."""

    _dims = 3


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts maxima back where pooling found them: see `functional.max_unpool1d`."""

    _dims = 1


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts maxima back where pooling found them: see `functional.max_unpool2d`."""

    _dims = 2


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts maxima back where pooling found them: see `functional.max_unpool3d`."""

    _dims = 3


class AvgPool1d(_AvgPoolNd):
    """The mean of each window: see `functional.avg_pool1d`."""

    _dims = 1


class AvgPool2d(_AvgPoolNd):
    """The mean of each window: see `functional.avg_pool2d`."""

    _dims = 2


class AvgPool3d(_AvgPoolNd):
    """The mean of each window: see `functional.avg_pool3d`."""

    _dims = 3


class LPPool1d(_LPPoolNd):
    """The p-norm of each window: see `functional.lp_pool1d`."""

    _dims = 1


class LPPool2d(_LPPoolNd):
    """The p-norm of each window: see `functional.lp_pool2d`."""

    _dims = 2


class LPPool3d(_LPPoolNd):
    """The p-norm of each window: see `functional.lp_pool3d`."""

    _dims = 3


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Maximum pooling to a given size: see `functional.adaptive_max_pool1d`."""

    _dims = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Maximum pooling to a given size: see `functional.adaptive_max_pool2d`."""

    _dims = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Maximum pooling to a given size: see `functional.adaptive_max_pool3d`."""

    _dims = 3


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Average pooling to a given size: see `functional.adaptive_avg_pool1d`."""

    _dims = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Average pooling to a given size: see `functional.adaptive_avg_pool2d`."""

    _dims = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Average pooling to a given size: see `functional.adaptive_avg_pool3d`."""

    _dims = 3


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """Maximum pooling with random steps: see `functional.fractional_max_pool2d`."""

    _dims = 2


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """Maximum pooling with random steps: see `functional.fractional_max_pool3d`."""

    _dims = 3
