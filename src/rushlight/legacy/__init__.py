"""Lua Torch's layers and optimizers, and the functions that PyTorch has removed."""

from rushlight.legacy import nn, optim
