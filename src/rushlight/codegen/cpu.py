"""The CPU back end: LLVM IR to object code, and object code into this process."""

from __future__ import annotations

import ctypes
import functools
import itertools
import mmap
import os
import threading
from typing import Any

from rushlight.codegen.targets import Target, host_target

# Compiled code stays for the life of the process: a worker thread may be inside it.
_libraries: list[Any] = []
_library_numbers = itertools.count()
_cores = threading.Semaphore(os.cpu_count() or 1)


@functools.cache
def _llvm_target(architecture: str) -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple("-".join([architecture, *binding.get_process_triple().split("-")[1:]]))


def _machine(target: Target) -> Any:
    family = _llvm_target(target.architecture)
    return family.create_target_machine(cpu=target.llvm_cpu, opt=2, reloc="pic", codemodel="small")


def _parsed(source: str, machine: Any, context: Any = None) -> Any:
    from llvmlite import binding

    module = binding.parse_assembly(source, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return module


def _tuning() -> Any:
    from llvmlite import binding

    # Kernels are vectorised and unrolled as written, so the heavier pipelines would only add compile time.
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
    return options


def optimised(source: str, machine: Any) -> Any:
    """A module after the whole pipeline, for a back end that adds passes of its own to it."""
    from llvmlite import binding

    module = _parsed(source, machine)
    with binding.create_pass_builder(machine, _tuning()) as builder, builder.getModulePassManager() as passes:
        passes.run(module, builder)
    return module


class Translation:
    """One function on its way to machine code. It shares nothing with any other, so each may have a thread."""

    def __init__(self, source: str, target: Target) -> None:
        from llvmlite import binding

        self.machine, self.context = _machine(target), binding.create_context()
        self.module, self.options = _parsed(source, self.machine, self.context), _tuning()
        self.builder = binding.create_pass_builder(self.machine, self.options)
        self.passes = self.builder.getFunctionPassManager()
        self.function = next(each for each in self.module.functions if not each.is_declaration)

    def finish(self, as_object: bool = True) -> bytes:
        from llvmlite.binding import ffi

        # llvmlite has one lock around all of LLVM, for the sake of its global context. The two long calls go round it.
        library = ffi.lib
        # Nothing is left for the collector, which could take that lock during a fork.
        with self.machine, self.context, self.module, self.options, self.builder, self.passes:
            with _cores, ffi.OutputString() as error:
                library.LLVMPY_RunNewFunctionPassManager._cfn(self.passes, self.function, self.builder)
                code = library.LLVMPY_TargetMachineEmitToMemory._cfn(self.machine, self.module, int(as_object), error)
                if not code:
                    raise RuntimeError(str(error))
            try:
                return ctypes.string_at(library.LLVMPY_GetBufferStart(code), library.LLVMPY_GetBufferSize(code))
            finally:
                library.LLVMPY_DisposeMemoryBuffer(code)


def object_code(source: str, target: Target) -> bytes:
    return Translation(source, target).finish()


def assembly(source: str, target: Target) -> str:
    return Translation(source, target).finish(as_object=False).decode()


def _check_that_code_may_be_made() -> None:
    """LLVM aborts the process if a page that it has written cannot be made executable."""
    with mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) as page:
        start, size = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page))), ctypes.c_size_t(len(page))
        if ctypes.CDLL(None, use_errno=True).mprotect(start, size, mmap.PROT_READ | mmap.PROT_EXEC):
            raise RuntimeError(
                "rushlight compiles its kernels as it runs, but this process may not have executable memory "
                f"({os.strerror(ctypes.get_errno())}). A policy such as MemoryDenyWriteExecute or SELinux forbids it"
            )


@functools.cache
def _linker() -> Any:
    from llvmlite import binding

    _check_that_code_may_be_made()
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
