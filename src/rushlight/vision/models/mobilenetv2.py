"""MobileNetV2 (Sandler et al., 2018)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from rushlight import Tensor, nn
from rushlight.nn import functional as F
from rushlight.vision.models.initial import initialise
from rushlight.vision.models.zoo import WeightsEnum, builder, imagenet
from rushlight.vision.ops.misc import Conv2dNormActivation, LayerType

__all__ = ["MobileNetV2", "MobileNet_V2_Weights", "mobilenet_v2"]

# Each stage's expansion, channels, blocks and first stride.
_STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


def rounded_width(width: float, multiple: int = 8) -> int:
    """The nearest positive multiple, or the next one up if that would lose over a tenth."""
    nearest = max(1, int(width / multiple + 0.5)) * multiple
    return nearest if nearest >= 0.9 * width else nearest + multiple


class InvertedResidual(nn.Module):
    """Widens, filters each channel alone, and narrows. The input is added where the shape allows."""

    def __init__(self, inp: int, oup: int, stride: int, expand_ratio: int, norm_layer: LayerType | None = None) -> None:
        super().__init__()
        norm, wide = norm_layer or nn.BatchNorm2d, round(inp * expand_ratio)
        unit = functools.partial(Conv2dNormActivation, norm_layer=norm, activation_layer=nn.ReLU6)
        widening = [unit(inp, wide, 1)] if expand_ratio != 1 else []
        depthwise = unit(wide, wide, 3, stride, groups=wide)
        self.conv = nn.Sequential(*widening, depthwise, nn.Conv2d(wide, oup, 1, bias=False), norm(oup))
        self.stride, self.out_channels, self.use_res_connect = stride, oup, stride == 1 and inp == oup

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(nn.Module):
    """Inverted residual blocks, in stages of (expansion, channels, blocks, stride) that `width_mult` scales."""

    def __init__(
        self,
        num_classes: int = 1000,
        width_mult: float = 1.0,
        inverted_residual_setting: Sequence[Sequence[int]] | None = None,
        round_nearest: int = 8,
        block: LayerType | None = None,
        norm_layer: LayerType | None = None,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        block, norm = block or InvertedResidual, norm_layer or nn.BatchNorm2d
        unit = functools.partial(Conv2dNormActivation, norm_layer=norm, activation_layer=nn.ReLU6)
        channels = rounded_width(32 * width_mult, round_nearest)
        self.features = nn.Sequential(unit(3, channels, stride=2))
        for expansion, width, blocks, first_stride in inverted_residual_setting or _STAGES:
            for stride in [first_stride, *[1] * blocks][:blocks]:
                inputs, channels = channels, rounded_width(width * width_mult, round_nearest)
                self.features.append(block(inputs, channels, stride, expand_ratio=expansion, norm_layer=norm))
        self.last_channel = rounded_width(1280 * max(1, width_mult), round_nearest)
        self.features.append(unit(channels, self.last_channel, 1))
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(self.last_channel, num_classes))
        initialise(self, linear_deviation=0.01)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(F.adaptive_avg_pool2d(self.features(x), 1).flatten(1))


class MobileNet_V2_Weights(WeightsEnum):
    """The published weights of `mobilenet_v2`."""

    IMAGENET1K_V1 = imagenet("mobilenet_v2-b0353104")
    IMAGENET1K_V2 = imagenet("mobilenet_v2-7ebf99e0", resize=232)
    DEFAULT = IMAGENET1K_V2


@builder(MobileNet_V2_Weights)
def mobilenet_v2(**options: Any) -> MobileNetV2:
    """MobileNetV2."""
    return MobileNetV2(**options)
