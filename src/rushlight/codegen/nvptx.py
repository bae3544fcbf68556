"""The CUDA back end: LLVM IR to PTX, which the driver assembles for the GPU at hand."""

from __future__ import annotations

import functools
from typing import Any

from rushlight.codegen.cpu import optimised
from rushlight.codegen.targets import GPU


@functools.cache
def _machine() -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(cpu=GPU.llvm_cpu, opt=2)


def ptx(source: str) -> bytes:
    with optimised(source, _machine()) as module:
        return _machine().emit_assembly(module).encode()
