"""The layers, a module to a family."""
from rushlight.nn.modules.module import *
