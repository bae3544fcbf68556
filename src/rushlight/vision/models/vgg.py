"""The VGG networks of Simonyan and Zisserman (2014)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import Tensor, nn
from rushlight.vision.models.initial import initialise
from rushlight.vision.models.zoo import WeightsEnum, builder, imagenet

__all__ = [
    "VGG", "VGG11_BN_Weights", "VGG11_Weights", "VGG13_BN_Weights", "VGG13_Weights", "VGG16_BN_Weights",
    "VGG16_Weights", "VGG19_BN_Weights", "VGG19_Weights", "vgg11", "vgg11_bn", "vgg13", "vgg13_bn", "vgg16", "vgg16_bn",
    "vgg19", "vgg19_bn",
]  # fmt: skip

# The paper's configurations, from the number of convolutions at each of the five widths.
cfgs: dict[str, list[Any]] = {
    name: [step for width, depth in zip((64, 128, 256, 512, 512), depths) for step in (*[width] * depth, "M")]
    for name, depths in {"A": (1, 1, 2, 2, 2), "B": (2,) * 5, "D": (2, 2, 3, 3, 3), "E": (2, 2, 4, 4, 4)}.items()
}


def make_layers(cfg: Sequence[int | str], batch_norm: bool = False) -> nn.Sequential:
    """A 3x3 convolution for each number of filters, and a pooling for each "M"."""
    layers, channels = nn.Sequential(), 3
    for step in cfg:
        if step == "M":
            layers.append(nn.MaxPool2d(2, 2))
            continue
        layers.append(nn.Conv2d(channels, channels := int(step), 3, padding=1))
        if batch_norm:
            layers.append(nn.BatchNorm2d(channels))
        layers.append(nn.ReLU(inplace=True))
    return layers


class VGG(nn.Module):
    """Three linear layers after `features`, which must give 512 channels."""

    def __init__(
        self, features: nn.Module, num_classes: int = 1000, init_weights: bool = True, dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.features = features
        self.avgpool = nn.AdaptiveAvgPool2d((7, 7))
        self.classifier = nn.Sequential()
        for inputs in (512 * 7 * 7, 4096):
            self.classifier.extend([nn.Linear(inputs, 4096), nn.ReLU(inplace=True), nn.Dropout(dropout)])
        self.classifier.append(nn.Linear(4096, num_classes))
        if init_weights:
            initialise(self, linear_deviation=0.01)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


class VGG11_Weights(WeightsEnum):
    """The published weights of `vgg11`."""

    IMAGENET1K_V1 = imagenet("vgg11-8a719046", init_weights=False)
    DEFAULT = IMAGENET1K_V1


class VGG11_BN_Weights(WeightsEnum):
    """The published weights of `vgg11_bn`."""

    IMAGENET1K_V1 = imagenet("vgg11_bn-6002323d", init_weights=False)
    DEFAULT = IMAGENET1K_V1


class VGG13_Weights(WeightsEnum):
    """The published weights of `vgg13`."""

    IMAGENET1K_V1 = imagenet("vgg13-19584684", init_weights=False)
    DEFAULT = IMAGENET1K_V1


class VGG13_BN_Weights(WeightsEnum):
    """The published weights of `vgg13_bn`."""

    IMAGENET1K_V1 = imagenet("vgg13_bn-abd245e5", init_weights=False)
    DEFAULT = IMAGENET1K_V1


class VGG16_Weights(WeightsEnum):
    """The published weights of `vgg16`."""

    IMAGENET1K_V1 = imagenet("vgg16-397923af", init_weights=False)
    DEFAULT = IMAGENET1K_V1


class VGG16_BN_Weights(WeightsEnum):
    """The published weights of `vgg16_bn`."""

    IMAGENET1K_V1 = imagenet("vgg16_bn-6c64b313", init_weights=False)
    DEFAULT = IMAGENET1K_V1


class VGG19_Weights(WeightsEnum):
    """The published weights of `vgg19`."""

    IMAGENET1K_V1 = imagenet("vgg19-dcbb9e9d", init_weights=False)
    DEFAULT = IMAGENET1K_V1


class VGG19_BN_Weights(WeightsEnum):
    """The published weights of `vgg19_bn`."""

    IMAGENET1K_V1 = imagenet("vgg19_bn-c79401a0", init_weights=False)
    DEFAULT = IMAGENET1K_V1


@builder(VGG11_Weights)
def vgg11(**options: Any) -> VGG:
    """VGG with 11 layers."""
    return VGG(make_layers(cfgs["A"]), **options)


@builder(VGG11_BN_Weights)
def vgg11_bn(**options: Any) -> VGG:
    """VGG with 11 layers and batch normalisation."""
    return VGG(make_layers(cfgs["A"], batch_norm=True), **options)


@builder(VGG13_Weights)
def vgg13(**options: Any) -> VGG:
    """VGG with 13 layers."""
    return VGG(make_layers(cfgs["B"]), **options)


@builder(VGG13_BN_Weights)
def vgg13_bn(**options: Any) -> VGG:
    """VGG with 13 layers and batch normalisation."""
    return VGG(make_layers(cfgs["B"], batch_norm=True), **options)


@builder(VGG16_Weights)
def vgg16(**options: Any) -> VGG:
    """VGG with 16 layers."""
    return VGG(make_layers(cfgs["D"]), **options)


@builder(VGG16_BN_Weights)
def vgg16_bn(**options: Any) -> VGG:
    """VGG with 16 layers and batch normalisation."""
    return VGG(make_layers(cfgs["D"], batch_norm=True), **options)


@builder(VGG19_Weights)
def vgg19(**options: Any) -> VGG:
    """VGG with 19 layers."""
    return VGG(make_layers(cfgs["E"]), **options)


@builder(VGG19_BN_Weights)
def vgg19_bn(**options: Any) -> VGG:
    """VGG with 19 layers and batch normalisation."""
    return VGG(make_layers(cfgs["E"], batch_norm=True), **options)
