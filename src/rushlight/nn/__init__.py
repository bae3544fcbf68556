"""Layers, losses and their functional forms."""

from rushlight.nn import common_types, functional, grad, init, parallel, quantized
from rushlight.nn.modules import *
from rushlight.nn.parallel import DataParallel
from rushlight.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

del attention, utils  # the star import brought the layers' own modules of these names
from rushlight.nn import attention, utils  # noqa: E402
