"""Automatic differentiation."""

from rushlight.core.engine import backward, grad
from rushlight.core.function import Function
from rushlight.core.modes import enable_grad, no_grad, set_grad_enabled
