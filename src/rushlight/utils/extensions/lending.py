"""Handing tensors to compiled code, which autograd cannot see into. Built extensions call these by name."""

from __future__ import annotations

from rushlight.core.modes import thread
from rushlight.core.primitive import check_writable
from rushlight.core.saved import note_write
from rushlight.core.tensor import Tensor
from rushlight.graph.tracer import is_tracing


def readable(tensor: Tensor) -> Tensor:
    """A tensor with the same memory and no history, unless dropping the history would lose a gradient."""
    if is_tracing():
        raise RuntimeError("a trace cannot record a call to an extension, and would keep its result as a constant")
    if not tensor.is_cpu:
        raise RuntimeError(f"an extension takes only tensors on the CPU, but got one on {tensor.device}")
    if tensor.requires_grad and thread.records_gradients:
        raise RuntimeError(
            "autograd cannot see into an extension, but a tensor requires a gradient: make the call in an "
            "autograd.Function or under no_grad, or detach() the tensor"
        )
    return tensor.detach() if tensor.requires_grad else tensor


def will_write(tensor: Tensor) -> None:
    """Count a write, so that a backward pass that saved the old values raises."""
    check_writable(tensor)
    if tensor._layout.repeats:
        raise RuntimeError("several elements of a tensor that is to be written share their memory: clone() it first")
    note_write(tensor)
