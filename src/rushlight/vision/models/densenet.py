"""Densely connected networks (Huang et al., 2016)."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor, nn
from rushlight.nn import functional as F
from rushlight.utils.checkpoint import checkpoint
from rushlight.vision.models.zoo import State, WeightsEnum, builder, imagenet

__all__ = [
    "DenseNet", "DenseNet121_Weights", "DenseNet161_Weights", "DenseNet169_Weights", "DenseNet201_Weights",
    "densenet121", "densenet161", "densenet169", "densenet201",
]  # fmt: skip


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class _DenseLayer(nn.Module):
    """Makes `growth` new channels from all the earlier ones."""

    def __init__(self, channels: int, growth: int, widening: int, drop_rate: float, memory_efficient: bool) -> None:
        super().__init__()
        self.norm1, self.relu1 = nn.BatchNorm2d(channels), nn.ReLU(inplace=True)
        self.conv1 = nn.Conv2d(channels, widening * growth, 1, bias=False)
        self.norm2, self.relu2 = nn.BatchNorm2d(widening * growth), nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(widening * growth, growth, 3, padding=1, bias=False)
        self.drop_rate, self.memory_efficient = drop_rate, memory_efficient

    def _narrowed(self, *earlier: Tensor) -> Tensor:
        return self.conv1(self.relu1(self.norm1(rushlight.cat(earlier, 1))))

    def forward(self, earlier: Sequence[Tensor]) -> Tensor:
        if self.memory_efficient and any(each.requires_grad for each in earlier):
            narrow = checkpoint(self._narrowed, *earlier, use_reentrant=False)
        else:
            narrow = self._narrowed(*earlier)
        return F.dropout(self.conv2(self.relu2(self.norm2(narrow))), self.drop_rate, self.training)


class _DenseBlock(nn.ModuleDict):
    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for layer in self.values():
            features.append(layer(features))
        return rushlight.cat(features, 1)


class DenseNet(nn.Module):
    """Blocks in which each layer reads every earlier one. `memory_efficient` joins their channels again in backward."""

    def __init__(
        self,
        growth_rate: int = 32,
        block_config: Sequence[int] = (6, 12, 24, 16),
        num_init_features: int = 64,
        bn_size: int = 4,
        drop_rate: float = 0,
        num_classes: int = 1000,
        memory_efficient: bool = False,
    ) -> None:
        super().__init__()
        channels = num_init_features
        self.features = _named(
            conv0=nn.Conv2d(3, channels, 7, 2, 3, bias=False),
            norm0=nn.BatchNorm2d(channels),
            relu0=nn.ReLU(inplace=True),
            pool0=nn.MaxPool2d(3, 2, 1),
        )
        for number, depth in enumerate(block_config, 1):
            self.features.add_module(f"denseblock{number}", block := _DenseBlock())
            for index in range(1, depth + 1):
                block[f"denselayer{index}"] = _DenseLayer(channels, growth_rate, bn_size, drop_rate, memory_efficient)
                channels += growth_rate
            if number < len(block_config):
                norm, halving = nn.BatchNorm2d(channels), nn.Conv2d(channels, channels := channels // 2, 1, bias=False)
                transition = _named(norm=norm, relu=nn.ReLU(inplace=True), conv=halving, pool=nn.AvgPool2d(2, 2))
                self.features.add_module(f"transition{number}", transition)
        self.features.add_module("norm5", nn.BatchNorm2d(channels))
        self.classifier = nn.Linear(channels, num_classes)
        nn.init.zeros_(self.classifier.bias)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(F.adaptive_avg_pool2d(self.features(x).relu_(), 1).flatten(1))


def _renamed(state: State, model: DenseNet) -> State:
    """The published files date from when a layer's name could hold a dot, as in "norm.1"."""
    return {re.sub(r"\.(norm|conv)\.([12])\.", r".\1\2.", name): tensor for name, tensor in state.items()}


class DenseNet121_Weights(WeightsEnum):
    """The published weights of `densenet121`."""

    IMAGENET1K_V1 = imagenet("densenet121-a639ec97")
    DEFAULT = IMAGENET1K_V1


class DenseNet161_Weights(WeightsEnum):
    """The published weights of `densenet161`."""

    IMAGENET1K_V1 = imagenet("densenet161-8d451a50")
    DEFAULT = IMAGENET1K_V1


class DenseNet169_Weights(WeightsEnum):
    """The published weights of `densenet169`."""

    IMAGENET1K_V1 = imagenet("densenet169-b2777c0a")
    DEFAULT = IMAGENET1K_V1


class DenseNet201_Weights(WeightsEnum):
    """The published weights of `densenet201`."""

    IMAGENET1K_V1 = imagenet("densenet201-c1103571")
    DEFAULT = IMAGENET1K_V1


@builder(DenseNet121_Weights, _renamed)
def densenet121(**options: Any) -> DenseNet:
    """DenseNet with 121 layers."""
    return DenseNet(32, (6, 12, 24, 16), 64, **options)


@builder(DenseNet161_Weights, _renamed)
def densenet161(**options: Any) -> DenseNet:
    """DenseNet with 161 layers."""
    return DenseNet(48, (6, 12, 36, 24), 96, **options)


@builder(DenseNet169_Weights, _renamed)
def densenet169(**options: Any) -> DenseNet:
    """DenseNet with 169 layers."""
    return DenseNet(32, (6, 12, 32, 32), 64, **options)


@builder(DenseNet201_Weights, _renamed)
def densenet201(**options: Any) -> DenseNet:
    """DenseNet with 201 layers."""
    return DenseNet(32, (6, 12, 48, 32), 64, **options)
