"""MobileNetV3 (Howard et al., 2019)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight import Tensor, nn
from rushlight.vision.models.initial import initialise
from rushlight.vision.models.mobilenetv2 import rounded_width
from rushlight.vision.models.zoo import WeightsEnum, builder, imagenet
from rushlight.vision.ops.misc import Conv2dNormActivation, LayerType, SqueezeExcitation

__all__ = [
    "MobileNetV3", "MobileNet_V3_Large_Weights", "MobileNet_V3_Small_Weights", "mobilenet_v3_large",
    "mobilenet_v3_small",
]  # fmt: skip


class _Row(NamedTuple):
    """A block, as the paper's tables give it."""

    size: int
    wide: int
    outputs: int
    is_gated: bool
    activation: LayerType
    stride: int = 1


_RELU, _SWISH = nn.ReLU, nn.Hardswish
_LARGE = (
    _Row(3, 16, 16, False, _RELU), _Row(3, 64, 24, False, _RELU, 2), _Row(3, 72, 24, False, _RELU),
    _Row(5, 72, 40, True, _RELU, 2), *[_Row(5, 120, 40, True, _RELU)] * 2,
    _Row(3, 240, 80, False, _SWISH, 2), _Row(3, 200, 80, False, _SWISH), *[_Row(3, 184, 80, False, _SWISH)] * 2,
    _Row(3, 480, 112, True, _SWISH), _Row(3, 672, 112, True, _SWISH),
    _Row(5, 672, 160, True, _SWISH, 2), *[_Row(5, 960, 160, True, _SWISH)] * 2,
)  # fmt: skip
_SMALL = (
    _Row(3, 16, 16, True, _RELU, 2), _Row(3, 72, 24, False, _RELU, 2), _Row(3, 88, 24, False, _RELU),
    _Row(5, 96, 40, True, _SWISH, 2), *[_Row(5, 240, 40, True, _SWISH)] * 2,
    _Row(5, 120, 48, True, _SWISH), _Row(5, 144, 48, True, _SWISH),
    _Row(5, 288, 96, True, _SWISH, 2), *[_Row(5, 576, 96, True, _SWISH)] * 2,
)  # fmt: skip


class InvertedResidual(nn.Module):
    """MobileNetV2's block, with a choice of activation and a gate on its channels."""

    def __init__(self, inputs: int, row: _Row, norm: LayerType) -> None:
        super().__init__()
        unit = functools.partial(Conv2dNormActivation, norm_layer=norm, activation_layer=row.activation)
        self.block = nn.Sequential(*[unit(inputs, row.wide, 1)] if row.wide != inputs else [])
        self.block.append(unit(row.wide, row.wide, row.size, row.stride, groups=row.wide))
        if row.is_gated:
            self.block.append(SqueezeExcitation(row.wide, rounded_width(row.wide // 4), nn.ReLU, nn.Hardsigmoid))
        self.block.append(unit(row.wide, row.outputs, 1, activation_layer=None))
        self.out_channels, self.use_res_connect = row.outputs, row.stride == 1 and inputs == row.outputs

    def forward(self, input: Tensor) -> Tensor:
        return input + self.block(input) if self.use_res_connect else self.block(input)


class MobileNetV3(nn.Module):
    """The network that `mobilenet_v3_large` and `mobilenet_v3_small` make. `width_mult` scales its channels."""

    def __init__(
        self,
        rows: Sequence[_Row],
        last_channel: int,
        num_classes: int = 1000,
        *,
        width_mult: float = 1.0,
        norm_layer: LayerType | None = None,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        norm = norm_layer or functools.partial(nn.BatchNorm2d, eps=0.001, momentum=0.01)
        unit = functools.partial(Conv2dNormActivation, norm_layer=norm, activation_layer=_SWISH)
        channels, hidden = rounded_width(16 * width_mult), rounded_width(last_channel * width_mult)
        self.features = nn.Sequential(unit(3, channels, stride=2))
        for row in rows:
            wide, outputs = rounded_width(row.wide * width_mult), rounded_width(row.outputs * width_mult)
            self.features.append(InvertedResidual(channels, row._replace(wide=wide, outputs=outputs), norm))
            channels = outputs
        self.features.append(unit(channels, 6 * channels, 1))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(
            nn.Linear(6 * channels, hidden), _SWISH(inplace=True), nn.Dropout(dropout), nn.Linear(hidden, num_classes)
        )
        initialise(self, linear_deviation=0.01)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


class MobileNet_V3_Large_Weights(WeightsEnum):
    """The published weights of `mobilenet_v3_large`."""

    IMAGENET1K_V1 = imagenet("mobilenet_v3_large-8738ca79")
    IMAGENET1K_V2 = imagenet("mobilenet_v3_large-5c1a4163", resize=232)
    DEFAULT = IMAGENET1K_V2


class MobileNet_V3_Small_Weights(WeightsEnum):
    """The published weights of `mobilenet_v3_small`."""

    IMAGENET1K_V1 = imagenet("mobilenet_v3_small-047dcff4")
    DEFAULT = IMAGENET1K_V1


@builder(MobileNet_V3_Large_Weights)
def mobilenet_v3_large(**options: Any) -> MobileNetV3:
    """MobileNetV3 with 15 blocks."""
    return MobileNetV3(_LARGE, 1280, **options)


@builder(MobileNet_V3_Small_Weights)
def mobilenet_v3_small(**options: Any) -> MobileNetV3:
    """MobileNetV3 with 11 blocks."""
    return MobileNetV3(_SMALL, 1024, **options)
