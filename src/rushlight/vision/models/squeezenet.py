"""SqueezeNet (Iandola et al., 2016)."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor, nn
from rushlight.vision.models.zoo import WeightsEnum, builder, imagenet

__all__ = ["SqueezeNet", "SqueezeNet1_0_Weights", "SqueezeNet1_1_Weights", "squeezenet1_0", "squeezenet1_1"]

# Each version's first filters, their size, and the fire modules that a pooling comes before.
_VERSIONS = {"1_0": (96, 7, (0, 3, 7)), "1_1": (64, 3, (0, 2, 4))}


class Fire(nn.Module):
    """A 1x1 convolution that narrows, then 1x1 and 3x3 ones side by side."""

    def __init__(self, inplanes: int, squeeze_planes: int, expand1x1_planes: int, expand3x3_planes: int) -> None:
        super().__init__()
        self.squeeze, self.squeeze_activation = nn.Conv2d(inplanes, squeeze_planes, 1), nn.ReLU(inplace=True)
        self.expand1x1 = nn.Conv2d(squeeze_planes, expand1x1_planes, 1)
        self.expand1x1_activation = nn.ReLU(inplace=True)
        self.expand3x3 = nn.Conv2d(squeeze_planes, expand3x3_planes, 3, padding=1)
        self.expand3x3_activation = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.squeeze_activation(self.squeeze(x))
        points, patches = self.expand1x1(narrow), self.expand3x3(narrow)
        return rushlight.cat([self.expand1x1_activation(points), self.expand3x3_activation(patches)], 1)


class SqueezeNet(nn.Module):
    """Eight fire modules, and a convolution that scores the classes at each place."""

    def __init__(self, version: str = "1_0", num_classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        if version not in _VERSIONS:
            raise ValueError(f"SqueezeNet's version must be '1_0' or '1_1', not {version!r}")
        channels, size, pooled = _VERSIONS[version]
        self.num_classes = num_classes
        self.features = nn.Sequential(nn.Conv2d(3, channels, size, 2), nn.ReLU(inplace=True))
        for index, narrow in enumerate((16, 16, 32, 32, 48, 48, 64, 64)):
            if index in pooled:
                self.features.append(nn.MaxPool2d(3, 2, ceil_mode=True))
            self.features.append(Fire(channels, narrow, 4 * narrow, 4 * narrow))
            channels = 8 * narrow
        scorer = nn.Conv2d(channels, num_classes, 1)
        self.classifier = nn.Sequential(nn.Dropout(dropout), scorer, nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.normal_(layer.weight, std=0.01) if layer is scorer else nn.init.kaiming_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.features(x)).flatten(1)


class SqueezeNet1_0_Weights(WeightsEnum):
    """The published weights of `squeezenet1_0`."""

    IMAGENET1K_V1 = imagenet("squeezenet1_0-b66bff10")
    DEFAULT = IMAGENET1K_V1


class SqueezeNet1_1_Weights(WeightsEnum):
    """The published weights of `squeezenet1_1`."""

    IMAGENET1K_V1 = imagenet("squeezenet1_1-b8a52dc0")
    DEFAULT = IMAGENET1K_V1


@builder(SqueezeNet1_0_Weights)
def squeezenet1_0(**options: Any) -> SqueezeNet:
    """SqueezeNet as the paper has it."""
    return SqueezeNet("1_0", **options)


@builder(SqueezeNet1_1_Weights)
def squeezenet1_1(**options: Any) -> SqueezeNet:
    """SqueezeNet with earlier pooling, which takes less work."""
    return SqueezeNet("1_1", **options)
