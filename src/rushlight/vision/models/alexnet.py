"""AlexNet, in the single-tower form of Krizhevsky (2014)."""

from __future__ import annotations

from typing import Any

from rushlight import Tensor, nn
from rushlight.vision.models.zoo import WeightsEnum, builder, imagenet

__all__ = ["AlexNet", "AlexNet_Weights", "alexnet"]

# Each convolution's filters, size, stride and padding, and whether pooling follows it.
_STAGES = (
    (64, 11, 4, 2, True),
    (192, 5, 1, 2, True),
    (384, 3, 1, 1, False),
    (256, 3, 1, 1, False),
    (256, 3, 1, 1, True),
)


class AlexNet(nn.Module):
    """Five convolutions and three linear layers."""

    def __init__(self, num_classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        self.features, channels = nn.Sequential(), 3
        for filters, size, stride, padding, pools in _STAGES:
            self.features.extend([nn.Conv2d(channels, filters, size, stride, padding), nn.ReLU(inplace=True)])
            if pools:
                self.features.append(nn.MaxPool2d(3, 2))
            channels = filters
        self.avgpool = nn.AdaptiveAvgPool2d((6, 6))
        self.classifier = nn.Sequential()
        for inputs in (channels * 6 * 6, 4096):
            self.classifier.extend([nn.Dropout(dropout), nn.Linear(inputs, 4096), nn.ReLU(inplace=True)])
        self.classifier.append(nn.Linear(4096, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


class AlexNet_Weights(WeightsEnum):
    """The published weights of `alexnet`."""

    IMAGENET1K_V1 = imagenet("alexnet-owt-7be5be79")
    DEFAULT = IMAGENET1K_V1


@builder(AlexNet_Weights)
def alexnet(**options: Any) -> AlexNet:
    """AlexNet, for images of at least 63 by 63."""
    return AlexNet(**options)
