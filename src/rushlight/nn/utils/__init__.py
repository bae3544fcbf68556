"""Tools that act on modules, their parameters and their gradients."""

from rushlight.nn.utils.clip_grad import *
from rushlight.nn.utils import rnn
