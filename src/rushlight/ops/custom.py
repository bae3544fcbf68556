"""Running a user's own kernel on tensors."""

from __future__ import annotations

from typing import Any

from rushlight.codegen import Kernel
from rushlight.core.tensor import Tensor
from rushlight.runtime.launch import prepare

__all__ = ["launch"]


def launch(kernel: Kernel, tasks: int, /, *arguments: Any, scratch: int = 0, **fixed: Any) -> int:
    """Run a kernel of `rushlight.codegen` once for each task, and return the status that it reported, or 0.

    A CPU tensor is passed as the address of its first element, and nothing checks what the kernel does with it.
    `scratch` is the bytes of private memory for each thread, and `fixed` are the compile-time parameters. Autograd
    sees none of this: wrap the call in an `autograd.Function` to give it a gradient.
    """
    if any(isinstance(each, Tensor) and not each.is_cpu for each in arguments):
        raise RuntimeError("launch(): kernels take only tensors on the CPU")
    expected = len(kernel.compile(**fixed).signature)
    if len(arguments) != expected:
        raise TypeError(f"launch(): {kernel.name} takes {expected} arguments, but got {len(arguments)}")
    words = [each.data_ptr() if isinstance(each, Tensor) else each for each in arguments]
    return prepare(kernel, tasks, scratch=scratch, **fixed)(*words) or 0
