"""The CPU back end: LLVM IR to object code, and object code into this process."""

from __future__ import annotations

import functools
import itertools
from typing import Any

from rushlight.codegen.targets import Target, host_target

# Compiled code stays for the life of the process: a worker thread may be inside it.
_libraries: list[Any] = []
_library_numbers = itertools.count()


@functools.cache
def _machine(target: Target) -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    triple = "-".join([target.architecture, *binding.get_process_triple().split("-")[1:]])
    return binding.Target.from_triple(triple).create_target_machine(
        cpu=target.llvm_cpu, opt=2, reloc="pic", codemodel="small"
    )


def optimised(source: str, machine: Any) -> Any:
    from llvmlite import binding

    module = binding.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # Kernels are vectorised and unrolled as written, so the heavier pipelines would only add compile time.
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
    with binding.create_pass_builder(machine, options) as builder, builder.getModulePassManager() as passes:
        passes.run(module, builder)
    return module


def object_code(source: str, target: Target) -> bytes:
    with optimised(source, _machine(target)) as module:
        return _machine(target).emit_object(module)


def assembly(source: str, target: Target) -> str:
    with optimised(source, _machine(target)) as module:
        return _machine(target).emit_assembly(module)


@functools.cache
def _linker() -> Any:
    from llvmlite import binding

    # JITLink keeps an object's sections together, which the small code model and AArch64's relocations need.
    return binding.create_lljit_compiler(_machine(host_target()), use_jit_link=True, suppress_errors=True)


def link(code: bytes, symbol: str, imports: dict[str, int]) -> int:
    """Load object code and return the address of `symbol`. An unresolved name raises `RuntimeError`."""
    from llvmlite import binding

    builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(symbol)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    _libraries.append(builder.link(_linker(), f"library{next(_library_numbers)}"))
    return _libraries[-1][symbol]
