"""Operators with a gradient written by the user."""

from __future__ import annotations

from rushlight.core.function import Function, FunctionCtx, once_differentiable

__all__ = ["Function", "FunctionCtx", "InplaceFunction", "once_differentiable"]


class InplaceFunction(Function):
    """An older base class for functions that call `mark_dirty`."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace
