"""Inception v3 (Szegedy et al., 2015)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import rushlight
from rushlight import Tensor, nn
from rushlight.nn import functional as F
from rushlight.vision.models.zoo import State, WeightsEnum, builder, imagenet
from rushlight.vision.transforms.presets import IMAGENET_DEVIATION, IMAGENET_MEAN

__all__ = ["Inception3", "InceptionOutputs", "Inception_V3_Weights", "inception_v3"]

_ACROSS, _DOWN = (1, 7), (7, 1)


class InceptionOutputs(NamedTuple):
    """What the network returns in training."""

    logits: Tensor
    aux_logits: Tensor | None


class BasicConv2d(nn.Module):
    """A convolution, a batch norm and a ReLU. The options are the convolution's."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: Any, **options: Any) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size, bias=False, **options)
        self.bn = nn.BatchNorm2d(out_channels, eps=0.001)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x)).relu_()


class _Mixed(nn.Module):
    """Branches side by side, whose channels are joined with those of a pooling branch.

    A branch is a list of steps, each (filters, size) or (filters, size, size) for two convolutions side by side.
    Without `pooled` filters, the block halves the image: each branch's last step and a maximum have stride 2.
    """

    def __init__(self, channels: int, pooled: int | None, **branches: Sequence[tuple[Any, ...]]) -> None:
        super().__init__()
        self.branches: list[list[list[str]]] = []
        for branch, steps in branches.items():
            self.branches.append(names := [])
            inputs = channels
            for number, (filters, *sizes) in enumerate(steps, 1):
                stem = f"{branch}_{number}" if len(steps) > 1 else branch
                names.append([f"{stem}a", f"{stem}b"] if len(sizes) > 1 else [stem])
                for name, size in zip(names[-1], sizes):
                    same = size // 2 if isinstance(size, int) else (size[0] // 2, size[1] // 2)
                    options = {"stride": 2} if pooled is None and number == len(steps) else {"padding": same}
                    self.add_module(name, BasicConv2d(inputs, filters, size, **options))
                inputs = filters
        self.branch_pool = None if pooled is None else BasicConv2d(channels, pooled, 1)

    def forward(self, x: Tensor) -> Tensor:
        results = []
        for steps in self.branches:
            latest = [x]
            for names in steps:
                latest = [getattr(self, name)(latest[0]) for name in names]
            results += latest
        pooled = F.max_pool2d(x, 3, 2) if self.branch_pool is None else self.branch_pool(F.avg_pool2d(x, 3, 1, 1))
        return rushlight.cat([*results, pooled], 1)


def _fine(channels: int, pooled: int) -> _Mixed:
    twice = [(64, 1), (96, 3), (96, 3)]
    return _Mixed(channels, pooled, branch1x1=[(64, 1)], branch5x5=[(48, 1), (64, 5)], branch3x3dbl=twice)


def _factored(width: int) -> _Mixed:
    once = [(width, 1), (width, _ACROSS), (192, _DOWN)]
    twice = [(width, 1), (width, _DOWN), (width, _ACROSS), (width, _DOWN), (192, _ACROSS)]
    return _Mixed(768, 192, branch1x1=[(192, 1)], branch7x7=once, branch7x7dbl=twice)


def _coarse(channels: int) -> _Mixed:
    fork = (384, (1, 3), (3, 1))
    twice = [(448, 1), (384, 3), fork]
    return _Mixed(channels, 192, branch1x1=[(320, 1)], branch3x3=[(384, 1), fork], branch3x3dbl=twice)


class InceptionAux(nn.Module):
    """The second classifier, which training attaches to the middle of the network."""

    def __init__(self, in_channels: int, num_classes: int) -> None:
        super().__init__()
        self.conv0, self.conv1 = BasicConv2d(in_channels, 128, 1), BasicConv2d(128, 768, 5)
        self.fc = nn.Linear(768, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(F.adaptive_avg_pool2d(self.conv1(self.conv0(F.avg_pool2d(x, 5, 3))), 1).flatten(1))


class Inception3(nn.Module):
    """A classifier of 299 by 299 images. With `aux_logits`, it returns `InceptionOutputs` in training.

    `transform_input` takes images normalised by ImageNet's statistics to the [-1, 1] that the published weights saw.
    """

    def __init__(
        self,
        num_classes: int = 1000,
        aux_logits: bool = True,
        transform_input: bool = False,
        *,
        init_weights: bool | None = None,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.aux_logits, self.transform_input = aux_logits, transform_input
        self.Conv2d_1a_3x3, self.Conv2d_2a_3x3 = BasicConv2d(3, 32, 3, stride=2), BasicConv2d(32, 32, 3)
        self.Conv2d_2b_3x3, self.maxpool1 = BasicConv2d(32, 64, 3, padding=1), nn.MaxPool2d(3, 2)
        self.Conv2d_3b_1x1, self.Conv2d_4a_3x3 = BasicConv2d(64, 80, 1), BasicConv2d(80, 192, 3)
        self.maxpool2 = nn.MaxPool2d(3, 2)
        self.Mixed_5b, self.Mixed_5c, self.Mixed_5d = _fine(192, 32), _fine(256, 64), _fine(288, 64)
        self.Mixed_6a = _Mixed(288, None, branch3x3=[(384, 3)], branch3x3dbl=[(64, 1), (96, 3), (96, 3)])
        self.Mixed_6b, self.Mixed_6c, self.Mixed_6d, self.Mixed_6e = map(_factored, (128, 160, 160, 192))
        self._trunk = [name for name, _ in self.named_children()]
        self.AuxLogits = InceptionAux(768, num_classes) if aux_logits else None
        factored = [(192, 1), (192, _ACROSS), (192, _DOWN), (192, 3)]
        self.Mixed_7a = _Mixed(768, None, branch3x3=[(192, 1), (320, 3)], branch7x7x3=factored)
        self.Mixed_7b, self.Mixed_7c = _coarse(1280), _coarse(2048)
        self.avgpool, self.dropout = nn.AdaptiveAvgPool2d((1, 1)), nn.Dropout(dropout)
        self.fc = nn.Linear(2048, num_classes)
        for name, layer in self.named_modules() if init_weights in (None, True) else ():
            if isinstance(layer, (nn.Conv2d, nn.Linear)):
                nn.init.trunc_normal_(layer.weight, std=0.001 if name == "AuxLogits.fc" else 0.1)

    def forward(self, x: Tensor) -> Any:
        if self.transform_input:
            mean, deviation = x.new_tensor([IMAGENET_MEAN, IMAGENET_DEVIATION])[..., None, None]
            x = x * (2 * deviation) + (2 * mean - 1)
        for name in self._trunk:
            x = getattr(self, name)(x)
        auxiliary = self.AuxLogits(x) if self.training and self.AuxLogits is not None else None
        logits = self.fc(self.dropout(self.avgpool(self.Mixed_7c(self.Mixed_7b(self.Mixed_7a(x))))).flatten(1))
        return InceptionOutputs(logits, auxiliary) if self.training and self.aux_logits else logits


def _without_unused(state: State, model: Inception3) -> State:
    return {name: tensor for name, tensor in state.items() if model.aux_logits or not name.startswith("AuxLogits.")}


class Inception_V3_Weights(WeightsEnum):
    """The published weights of `inception_v3`."""

    IMAGENET1K_V1 = imagenet("inception_v3_google-0cc3c7bd", 342, 299, transform_input=True, init_weights=False)
    DEFAULT = IMAGENET1K_V1


@builder(Inception_V3_Weights, _without_unused)
def inception_v3(**options: Any) -> Inception3:
    """Inception v3, for images of 299 by 299."""
    return Inception3(**options)
