"""Automatic differentiation."""

from rushlight.autograd import function, functional, grad_mode, graph, profiler
from rushlight.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from rushlight.autograd.gradcheck import gradcheck, gradgradcheck
from rushlight.autograd.variable import Variable
from rushlight.core.engine import backward, grad
from rushlight.core.function import Function
from rushlight.core.modes import enable_grad, inference_mode, no_grad, set_grad_enabled
