"""MXNet's `npx` operators, with its signatures, defaults and gradients, on ordinary tensors."""

from rushlight.npx import image, random, utils
from rushlight.npx.activations import *
from rushlight.npx.detection import *
from rushlight.npx.devices import *
from rushlight.npx.indexing import *
from rushlight.npx.layers import *
from rushlight.npx.modes import *
from rushlight.npx.norms import *
from rushlight.npx.random import scalar_poisson, tensor_poisson
from rushlight.npx.recurrent import *
from rushlight.npx.sequences import *
from rushlight.npx.shapes import *
from rushlight.npx.utils import *
from rushlight.npx.windows import *
