"""Layers, losses and their functional forms."""

from rushlight.nn import functional
from rushlight.nn.modules import *
from rushlight.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter
from rushlight.nn import common_types, init
import rushlight.nn.utils as utils  # isort: skip  # by its full name, since the layers bring a `utils` of their own
import rushlight.nn.attention as attention  # isort: skip  # likewise
