"""Layers, losses and their functional forms."""

from rushlight.nn import functional
from rushlight.nn.modules import *
from rushlight.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter
from rushlight.nn import common_types, grad, init, parallel, quantized
from rushlight.nn.parallel import DataParallel

del attention, utils  # the star import brought the layers' own modules of these names
from rushlight.nn import attention, utils  # noqa: E402
