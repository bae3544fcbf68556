"""Residual networks (He et al., 2015), with their grouped (ResNeXt) and wide forms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import Tensor, nn
from rushlight.vision.models.initial import initialise
from rushlight.vision.models.zoo import WeightsEnum, builder, imagenet
from rushlight.vision.ops.misc import LayerType

__all__ = [
    "ResNeXt101_32X8D_Weights", "ResNeXt50_32X4D_Weights", "ResNet", "ResNet101_Weights", "ResNet152_Weights",
    "ResNet18_Weights", "ResNet34_Weights", "ResNet50_Weights", "Wide_ResNet101_2_Weights", "Wide_ResNet50_2_Weights",
    "resnet101", "resnet152", "resnet18", "resnet34", "resnet50", "resnext101_32x8d", "resnext50_32x4d",
    "wide_resnet101_2", "wide_resnet50_2",
]  # fmt: skip


def conv3x3(in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1) -> nn.Conv2d:
    """A 3x3 convolution with no bias, padded to keep the size."""
    return nn.Conv2d(in_planes, out_planes, 3, stride, dilation, dilation, groups, bias=False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> nn.Conv2d:
    """A 1x1 convolution with no bias."""
    return nn.Conv2d(in_planes, out_planes, 1, stride, bias=False)


class _Block(nn.Module):
    """A branch of convolutions, added to its input or to `downsample(input)`."""

    expansion: int

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: LayerType | None = None,
    ) -> None:
        super().__init__()
        self._add_branch(inplanes, planes, stride, groups, base_width, dilation, norm_layer or nn.BatchNorm2d)
        self.downsample, self.stride = downsample, stride

    def _add_branch(self, *sizes: Any) -> None:
        raise NotImplementedError

    def _joined(self, branch: Tensor, x: Tensor) -> Tensor:
        return self.relu(branch.add_(x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Block):
    """Two 3x3 convolutions."""

    expansion = 1

    def _add_branch(self, *sizes: Any) -> None:
        inputs, planes, stride, groups, base_width, dilation, norm = sizes
        if (groups, base_width, dilation) != (1, 64, 1):
            raise ValueError("BasicBlock cannot be grouped, widened or dilated: use Bottleneck")
        self.conv1, self.bn1, self.relu = conv3x3(inputs, planes, stride), norm(planes), nn.ReLU(inplace=True)
        self.conv2, self.bn2 = conv3x3(planes, planes), norm(planes)

    def forward(self, x: Tensor) -> Tensor:
        return self._joined(self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))), x)


class Bottleneck(_Block):
    """A 1x1 convolution that narrows, a 3x3 one that takes the stride, and a 1x1 one that widens."""

    expansion = 4

    def _add_branch(self, *sizes: Any) -> None:
        inputs, planes, stride, groups, base_width, dilation, norm = sizes
        width, outputs = planes * base_width // 64 * groups, planes * self.expansion
        self.conv1, self.bn1 = conv1x1(inputs, width), norm(width)
        self.conv2, self.bn2 = conv3x3(width, width, stride, groups, dilation), norm(width)
        self.conv3, self.bn3, self.relu = conv1x1(width, outputs), norm(outputs), nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        branch = self.relu(self.bn1(self.conv1(x)))
        branch = self.relu(self.bn2(self.conv2(branch)))
        return self._joined(self.bn3(self.conv3(branch)), x)


class ResNet(nn.Module):
    """A stem, four stages of `layers[i]` blocks, and a linear layer.

    `replace_stride_with_dilation` has a flag for each of the last three stages. `zero_init_residual` makes each block
    start as the identity.
    """

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: LayerType | None = None,
    ) -> None:
        super().__init__()
        dilates = replace_stride_with_dilation or [False] * 3
        if len(layers) != 4 or len(dilates) != 3:
            raise ValueError(f"ResNet needs 4 depths and 3 flags for dilation, but got {layers} and {dilates}")
        self._norm_layer = norm_layer or nn.BatchNorm2d
        self.inplanes, self.dilation, self.groups, self.base_width = 64, 1, groups, width_per_group
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), self._norm_layer(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        self.layer1 = self._make_layer(block, 64, layers[0])
        self.layer2, self.layer3, self.layer4 = (
            self._make_layer(block, planes, depth, 2, dilate)
            for planes, depth, dilate in zip((128, 256, 512), layers[1:], dilates)
        )
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(512 * block.expansion, num_classes)
        initialise(self)
        for each in self.modules() if zero_init_residual else ():
            if isinstance(each, _Block) and (scale := getattr(each, "bn3", each.bn2).weight) is not None:
                nn.init.zeros_(scale)

    def _make_layer(self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False) -> nn.Sequential:
        """The next stage. Programs that subclass `ResNet` call this."""
        inputs, outputs, norm = self.inplanes, planes * block.expansion, self._norm_layer
        step, first_dilation = 1 if dilate else stride, self.dilation
        self.inplanes, self.dilation = outputs, self.dilation * stride // step
        keeps_shape = step == 1 and inputs == outputs
        shortcut = None if keeps_shape else nn.Sequential(conv1x1(inputs, outputs, step), norm(outputs))
        stage = nn.Sequential(block(inputs, planes, step, shortcut, self.groups, self.base_width, first_dilation, norm))
        shared = {"groups": self.groups, "base_width": self.base_width, "dilation": self.dilation, "norm_layer": norm}
        return stage.extend([block(outputs, planes, **shared) for _ in range(blocks - 1)])

    def _forward_impl(self, x: Tensor) -> Tensor:
        stem = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        return self.fc(self.avgpool(self.layer4(self.layer3(self.layer2(self.layer1(stem))))).flatten(1))

    def forward(self, x: Tensor) -> Tensor:
        return self._forward_impl(x)


class ResNet18_Weights(WeightsEnum):
    """The published weights of `resnet18`."""

    IMAGENET1K_V1 = imagenet("resnet18-f37072fd")
    DEFAULT = IMAGENET1K_V1


class ResNet34_Weights(WeightsEnum):
    """The published weights of `resnet34`."""

    IMAGENET1K_V1 = imagenet("resnet34-b627a593")
    DEFAULT = IMAGENET1K_V1


class ResNet50_Weights(WeightsEnum):
    """The published weights of `resnet50`."""

    IMAGENET1K_V1 = imagenet("resnet50-0676ba61")
    IMAGENET1K_V2 = imagenet("resnet50-11ad3fa6", resize=232)
    DEFAULT = IMAGENET1K_V2


class ResNet101_Weights(WeightsEnum):
    """The published weights of `resnet101`."""

    IMAGENET1K_V1 = imagenet("resnet101-63fe2227")
    IMAGENET1K_V2 = imagenet("resnet101-cd907fc2", resize=232)
    DEFAULT = IMAGENET1K_V2


class ResNet152_Weights(WeightsEnum):
    """The published weights of `resnet152`."""

    IMAGENET1K_V1 = imagenet("resnet152-394f9c45")
    IMAGENET1K_V2 = imagenet("resnet152-f82ba261", resize=232)
    DEFAULT = IMAGENET1K_V2


class ResNeXt50_32X4D_Weights(WeightsEnum):
    """The published weights of `resnext50_32x4d`."""

    IMAGENET1K_V1 = imagenet("resnext50_32x4d-7cdf4587")
    IMAGENET1K_V2 = imagenet("resnext50_32x4d-1a0047aa", resize=232)
    DEFAULT = IMAGENET1K_V2


class ResNeXt101_32X8D_Weights(WeightsEnum):
    """The published weights of `resnext101_32x8d`."""

    IMAGENET1K_V1 = imagenet("resnext101_32x8d-8ba56ff5")
    IMAGENET1K_V2 = imagenet("resnext101_32x8d-110c445d", resize=232)
    DEFAULT = IMAGENET1K_V2


class Wide_ResNet50_2_Weights(WeightsEnum):
    """The published weights of `wide_resnet50_2`."""

    IMAGENET1K_V1 = imagenet("wide_resnet50_2-95faca4d")
    IMAGENET1K_V2 = imagenet("wide_resnet50_2-9ba9bcbe", resize=232)
    DEFAULT = IMAGENET1K_V2


class Wide_ResNet101_2_Weights(WeightsEnum):
    """The published weights of `wide_resnet101_2`."""

    IMAGENET1K_V1 = imagenet("wide_resnet101_2-32ee1156")
    IMAGENET1K_V2 = imagenet("wide_resnet101_2-d733dc28", resize=232)
    DEFAULT = IMAGENET1K_V2


@builder(ResNet18_Weights)
def resnet18(**options: Any) -> ResNet:
    """ResNet with 18 layers."""
    return ResNet(BasicBlock, [2, 2, 2, 2], **options)


@builder(ResNet34_Weights)
def resnet34(**options: Any) -> ResNet:
    """ResNet with 34 layers."""
    return ResNet(BasicBlock, [3, 4, 6, 3], **options)


@builder(ResNet50_Weights)
def resnet50(**options: Any) -> ResNet:
    """ResNet with 50 layers."""
    return ResNet(Bottleneck, [3, 4, 6, 3], **options)


@builder(ResNet101_Weights)
def resnet101(**options: Any) -> ResNet:
    """ResNet with 101 layers."""
    return ResNet(Bottleneck, [3, 4, 23, 3], **options)


@builder(ResNet152_Weights)
def resnet152(**options: Any) -> ResNet:
    """ResNet with 152 layers."""
    return ResNet(Bottleneck, [3, 8, 36, 3], **options)


@builder(ResNeXt50_32X4D_Weights)
def resnext50_32x4d(**options: Any) -> ResNet:
    """ResNeXt with 50 layers, whose first blocks have 32 groups of 4 channels."""
    return ResNet(Bottleneck, [3, 4, 6, 3], groups=32, width_per_group=4, **options)


@builder(ResNeXt101_32X8D_Weights)
def resnext101_32x8d(**options: Any) -> ResNet:
    """ResNeXt with 101 layers, whose first blocks have 32 groups of 8 channels."""
    return ResNet(Bottleneck, [3, 4, 23, 3], groups=32, width_per_group=8, **options)


@builder(Wide_ResNet50_2_Weights)
def wide_resnet50_2(**options: Any) -> ResNet:
    """ResNet with 50 layers, and bottlenecks twice as wide."""
    return ResNet(Bottleneck, [3, 4, 6, 3], width_per_group=128, **options)


@builder(Wide_ResNet101_2_Weights)
def wide_resnet101_2(**options: Any) -> ResNet:
    """ResNet with 101 layers, and bottlenecks twice as wide."""
    return ResNet(Bottleneck, [3, 4, 23, 3], width_per_group=128, **options)
