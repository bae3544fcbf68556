"""Tools that act on modules, their parameters and their gradients."""

from rushlight.nn.utils import parametrizations, parametrize, rnn, stateless
from rushlight.nn.utils.clip_grad import *
from rushlight.nn.utils.convert_parameters import *
from rushlight.nn.utils.fusion import *
from rushlight.nn.utils.init import *
from rushlight.nn.utils.memory_format import *
from rushlight.nn.utils.spectral_norm import *
from rushlight.nn.utils.weight_norm import *
