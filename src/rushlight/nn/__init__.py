"""Layers, losses and their functional forms."""

from rushlight.nn import common_types, functional, grad, init, parallel, quantized
from rushlight.nn.modules import *
from rushlight.nn.parallel import DataParallel
from rushlight.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

# The star import brought the layers' own modules of these names.
del attention, utils  # noqa: F821
from rushlight.nn import attention, utils  # noqa: E402
