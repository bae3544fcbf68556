"""Starting values for the weights of convolutional networks."""

from __future__ import annotations

from rushlight import nn


def initialise(model: nn.Module, linear_deviation: float | None = None) -> None:
    """Draw filters by He's rule over their outputs, and linear weights with the given deviation. Biases start at 0."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
        elif isinstance(layer, nn.Linear) and linear_deviation is not None:
            nn.init.normal_(layer.weight, 0, linear_deviation)
        else:
            continue
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
