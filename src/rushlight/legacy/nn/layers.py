"""Lua Torch's layers, as today's. Sizes come width first. `inplace` only allows a saving, and none is made."""

from __future__ import annotations

from typing import Any, Self

from rushlight import Tensor, nn
from rushlight.legacy.nn.adapter import Adapter

__all__ = [
    "BatchNormalization", "Dropout", "ELU", "HardShrink", "HardTanh", "LeakyReLU", "Linear", "LookupTable", "PReLU",
    "ReLU", "ReLU6", "SoftPlus", "SoftShrink", "SpatialAdaptiveMaxPooling", "SpatialAveragePooling",
    "SpatialBatchNormalization", "SpatialConvolution", "SpatialCrossMapLRN", "SpatialDilatedConvolution",
    "SpatialFullConvolution", "SpatialMaxPooling", "SpatialReflectionPadding", "SpatialReplicationPadding",
    "SpatialUpSamplingNearest", "SpatialZeroPadding", "TemporalConvolution", "Threshold",
    "VolumetricBatchNormalization", "VolumetricConvolution",
]  # fmt: skip


class Linear(Adapter):
    """`input @ weight.T + bias`."""

    def __init__(self, inputSize: int, outputSize: int, bias: bool = True) -> None:
        super().__init__(nn.Linear(inputSize, outputSize, bias))


class LookupTable(Adapter):
    """The rows of `weight` that integers pick. The row `paddingValue` gets no gradient."""

    def __init__(
        self, nIndex: int, nOutput: int, paddingValue: int = -1, maxNorm: float | None = None,
        normType: float | None = None,
    ) -> None:  # fmt: skip
        super().__init__(nn.Embedding(nIndex, nOutput, None, maxNorm, normType or 2))
        self.layer.padding_idx = None if paddingValue < 0 else paddingValue


class SpatialDilatedConvolution(Adapter):
    """A convolution of images, with gaps between its taps."""

    def __init__(
        self, nInputPlane: int, nOutputPlane: int, kW: int, kH: int, dW: int = 1, dH: int = 1, padW: int = 0,
        padH: int | None = None, dilationH: int = 1, dilationW: int | None = None,
    ) -> None:  # fmt: skip
        padding = (padW if padH is None else padH, padW)
        dilation = (dilationH, dilationW or dilationH)
        super().__init__(nn.Conv2d(nInputPlane, nOutputPlane, (kH, kW), (dH, dW), padding, dilation))


class SpatialConvolution(SpatialDilatedConvolution):
    """A convolution of images."""

    def __init__(
        self, nInputPlane: int, nOutputPlane: int, kW: int, kH: int, dW: int = 1, dH: int = 1, padW: int = 0,
        padH: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__(nInputPlane, nOutputPlane, kW, kH, dW, dH, padW, padH)


class SpatialFullConvolution(Adapter):
    """A transposed convolution of images."""

    def __init__(
        self, nInputPlane: int, nOutputPlane: int, kW: int, kH: int, dW: int = 1, dH: int = 1, padW: int = 0,
        padH: int | None = None, adjW: int = 0, adjH: int = 0,
    ) -> None:  # fmt: skip
        padding = (padW if padH is None else padH, padW)
        super().__init__(nn.ConvTranspose2d(nInputPlane, nOutputPlane, (kH, kW), (dH, dW), padding, (adjH, adjW)))


class VolumetricConvolution(Adapter):
    """A convolution of volumes."""

    def __init__(
        self, nInputPlane: int, nOutputPlane: int, kT: int, kW: int, kH: int, dT: int = 1, dW: int = 1, dH: int = 1,
        padT: int = 0, padW: int | None = None, padH: int | None = None,
    ) -> None:  # fmt: skip
        across = padT if padW is None else padW
        padding = (padT, across if padH is None else padH, across)
        super().__init__(nn.Conv3d(nInputPlane, nOutputPlane, (kT, kH, kW), (dT, dH, dW), padding))


class _Frames(nn.Linear):
    def __init__(self, inputs: int, outputs: int, width: int, step: int) -> None:
        super().__init__(inputs * width, outputs)
        self.width, self.step = width, step

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.unfold(-2, self.width, self.step).mT.flatten(-2))


class TemporalConvolution(Adapter):
    """A convolution of (batch, frames, features). A row of `weight` holds `kW` frames end to end."""

    def __init__(self, inputFrameSize: int, outputFrameSize: int, kW: int, dW: int = 1) -> None:
        super().__init__(_Frames(inputFrameSize, outputFrameSize, kW, dW))


class _Pooling(Adapter):
    pooling: Any

    def __init__(self, kW: int, kH: int, dW: int, dH: int, padW: int, padH: int) -> None:
        super().__init__(self.pooling((kH, kW), (dH, dW), (padH, padW)))

    def ceil(self) -> Self:
        """Round the output's size up."""
        self.layer.ceil_mode = True
        return self

    def floor(self) -> Self:
        """Round the output's size down."""
        self.layer.ceil_mode = False
        return self


class SpatialMaxPooling(_Pooling):
    """Each window's largest value. By default the windows do not overlap."""

    pooling = nn.MaxPool2d

    def __init__(self, kW: int, kH: int, dW: int = 0, dH: int = 0, padW: int = 0, padH: int = 0) -> None:
        super().__init__(kW, kH, dW or kW, dH or kH, padW, padH)


class SpatialAveragePooling(_Pooling):
    """Each window's mean. By default the step is 1."""

    pooling = nn.AvgPool2d

    def __init__(self, kW: int, kH: int, dW: int = 1, dH: int = 1, padW: int = 0, padH: int = 0) -> None:
        super().__init__(kW, kH, dW, dH, padW, padH)

    def setCountExcludePad(self) -> Self:
        """Leave the padding out of the mean."""
        self.layer.count_include_pad = False
        return self


class SpatialAdaptiveMaxPooling(Adapter):
    """Maxima over a grid of `w` by `h` windows."""

    def __init__(self, w: int, h: int) -> None:
        super().__init__(nn.AdaptiveMaxPool2d((h, w)))


class SpatialUpSamplingNearest(Adapter):
    """Repeats each pixel `scale` times each way."""

    def __init__(self, scale: int) -> None:
        super().__init__(nn.Upsample(scale_factor=scale))


class SpatialZeroPadding(Adapter):
    """Pads images with zeros."""

    def __init__(
        self, pad_l: int, pad_r: int | None = None, pad_t: int | None = None, pad_b: int | None = None
    ) -> None:
        super().__init__(nn.ZeroPad2d(_sides(pad_l, pad_r, pad_t, pad_b)))


class SpatialReflectionPadding(Adapter):
    """Pads images with their mirror image."""

    def __init__(
        self, pad_l: int, pad_r: int | None = None, pad_t: int | None = None, pad_b: int | None = None
    ) -> None:
        super().__init__(nn.ReflectionPad2d(_sides(pad_l, pad_r, pad_t, pad_b)))


class SpatialReplicationPadding(Adapter):
    """Pads images with their edge."""

    def __init__(
        self, pad_l: int, pad_r: int | None = None, pad_t: int | None = None, pad_b: int | None = None
    ) -> None:
        super().__init__(nn.ReplicationPad2d(_sides(pad_l, pad_r, pad_t, pad_b)))


def _sides(left: int, *others: int | None) -> Any:
    return left, *(left if each is None else each for each in others)


class BatchNormalization(Adapter):
    """Batch normalisation of (batch, features). The scales start uniform in [0, 1]."""

    norm: Any = nn.BatchNorm1d

    def __init__(self, nOutput: int, eps: float = 1e-5, momentum: float = 0.1, affine: bool = True) -> None:
        super().__init__(self.norm(nOutput, eps, momentum, affine))
        if affine:
            self.weight.uniform_()


class SpatialBatchNormalization(BatchNormalization):
    """Batch normalisation of images."""

    norm = nn.BatchNorm2d


class VolumetricBatchNormalization(BatchNormalization):
    """Batch normalisation of volumes."""

    norm = nn.BatchNorm3d


class SpatialCrossMapLRN(Adapter):
    """Divides by the strength of neighbouring channels."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1) -> None:
        super().__init__(nn.LocalResponseNorm(size, alpha, beta, k))


class Dropout(Adapter):
    """In training, zeros each value with probability `p` and scales up the others."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__(nn.Dropout(p))

    def setp(self, p: float) -> None:
        """Change the probability."""
        self.layer.p = p


class ReLU(Adapter):
    """`max(x, 0)`."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(nn.ReLU())


class ReLU6(Adapter):
    """`min(max(x, 0), 6)`."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(nn.ReLU6())


class LeakyReLU(Adapter):
    """`x`, or `negval * x` below 0."""

    def __init__(self, negval: float = 0.01, inplace: bool = False) -> None:
        super().__init__(nn.LeakyReLU(negval))


class PReLU(Adapter):
    """`LeakyReLU` with a learnt slope: one for all, or one for each of `nOutputPlane` channels."""

    def __init__(self, nOutputPlane: int = 0) -> None:
        super().__init__(nn.PReLU(nOutputPlane or 1))


class ELU(Adapter):
    """`x`, or `alpha * (exp(x) - 1)` below 0."""

    def __init__(self, alpha: float = 1, inplace: bool = False) -> None:
        super().__init__(nn.ELU(alpha))


class Threshold(Adapter):
    """`x` above the threshold, and `value` elsewhere."""

    def __init__(self, threshold: float = 0, value: float = 0, inplace: bool = False) -> None:
        super().__init__(nn.Threshold(threshold, value))


class HardTanh(Adapter):
    """`x`, kept within bounds."""

    def __init__(self, min_value: float = -1, max_value: float = 1, inplace: bool = False) -> None:
        super().__init__(nn.Hardtanh(min_value, max_value))


class SoftPlus(Adapter):
    """`log(1 + exp(beta * x)) / beta`."""

    def __init__(self, beta: float = 1, threshold: float = 20) -> None:
        super().__init__(nn.Softplus(beta, threshold))


class HardShrink(Adapter):
    """`x`, or 0 within `lambd` of 0."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(nn.Hardshrink(lambd))


class SoftShrink(Adapter):
    """`x`, moved towards 0 by at most `lambd`."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(nn.Softshrink(lambd))
