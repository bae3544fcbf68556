"""The contexts that turn the recording of gradients on and off."""

from __future__ import annotations

from rushlight.core.modes import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled"]
