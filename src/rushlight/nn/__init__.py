"""Layers, losses and their functional forms."""

from rushlight.nn import functional
from rushlight.nn.modules import *
