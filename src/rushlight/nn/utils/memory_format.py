"""Changing the memory format of convolutions' weights alone."""

from __future__ import annotations

from typing import Any

from rushlight.nn.modules.conv import _ConvNd
from rushlight.nn.utils.weight_hooks import Layer

__all__ = ["convert_conv2d_weight_memory_format", "convert_conv3d_weight_memory_format"]


def _convert(module: Layer, memory_format: Any, rank: int) -> Layer:
    for layer in module.modules():
        if isinstance(layer, _ConvNd) and layer.weight.ndim == rank:
            layer.weight.data = layer.weight.detach().clone(memory_format=memory_format)
    return module


def convert_conv2d_weight_memory_format(module: Layer, memory_format: Any) -> Layer:
    """Convert the weight of every `Conv2d` and `ConvTranspose2d` in a module."""
    return _convert(module, memory_format, 4)


def convert_conv3d_weight_memory_format(module: Layer, memory_format: Any) -> Layer:
    """Convert the weight of every `Conv3d` and `ConvTranspose3d` in a module."""
    return _convert(module, memory_format, 5)
