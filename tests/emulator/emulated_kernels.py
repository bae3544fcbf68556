"""Compiling the IR of a GPU kernel for the CPU, where it calls `threads.c` for all that a GPU would provide."""

import ctypes
import functools
import hashlib
import importlib.metadata
import os
import re
import subprocess
from pathlib import Path

from llvmlite import binding

from rushlight.codegen import cache, cpu, nvptx
from rushlight.codegen.targets import host_target

real_ptx = nvptx.ptx
ARCHITECTURES = ("sm_80", "sm_90")

_BYTES = {"half": 2, "float": 4, "double": 8}
_TYPE = r"(?:<(?P<lanes>\d+) x )?(?P<scalar>\w+)>?"
_POINTER = r'ptr (?P<pointer>%"[^"]+")'
_ACCESSES = (
    rf"= load {_TYPE}, {_POINTER}, align (?P<alignment>\d+)$",
    rf"^\s*store {_TYPE} .*, {_POINTER}, align (?P<alignment>\d+)$",
    rf"= atomicrmw \w+ {_POINTER}, {_TYPE} (?P<alignment>)",
)
_REPLACED = {
    "read.ptx.sreg.tid.x": "tid(",
    "read.ptx.sreg.ctaid.x": "ctaid(",
    "barrier.cta.sync.aligned.all": "barrier(i64 {site}, ",
    "shfl.sync.idx.i32": "shfl(i64 {site}, ",
    "vote.ballot.sync": "vote(i64 {site}, ",
}
_DECLARATIONS = "declare ptr @emulated_access(ptr, i64, i64, i64, i64)\ndeclare ptr @emulated_shared(i64, i64)"


@functools.cache
def threads():
    source = Path(__file__).with_name("threads.c")
    built = cache.directory() / f"emulator_{hashlib.blake2b(source.read_bytes(), digest_size=16).hexdigest()}"
    if not built.exists():
        built.parent.mkdir(parents=True, exist_ok=True)
        partial = built.with_suffix(f".{os.getpid()}.partial")
        # A fortified longjmp refuses to change stacks.
        subprocess.run(["cc", "-O2", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", source, "-o", partial], check=True)
        partial.replace(built)
    library = ctypes.CDLL(built, ctypes.RTLD_GLOBAL)
    library.launch.argtypes = [ctypes.c_int64, ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64]
    library.launch.restype = ctypes.c_char_p
    library.set_allocation.argtypes, library.set_pinned.argtypes = [ctypes.c_int64] * 4, [ctypes.c_int64] * 2
    return library


def _checked(line, number):
    for kind, pattern in enumerate(_ACCESSES):
        if found := re.search(pattern, line):
            step = _BYTES.get(found["scalar"]) or int(found["scalar"][1:]) // 8
            facts = step * int(found["lanes"] or 1), step, found["alignment"] or step, kind
            call = f"@emulated_access(ptr {found['pointer']}, {', '.join(f'i64 {each}' for each in facts)})"
            start, stop = found.span("pointer")
            return f"%checked{number} = call ptr {call}\n{line[:start]}%checked{number}{line[stop:]}"
    return line


def _for_the_host(source):
    shared = dict(re.findall(r'^(@"shared[^"]*") = .*\[(\d+) x i8\]', source, re.MULTILINE))
    for number, (name, size) in enumerate(shared.items()):
        call = f"call ptr @emulated_shared(i64 {number}, i64 {size})"
        source = source.replace(f"addrspacecast ptr addrspace(3) {name} to ptr", call)
    source = re.sub(r'^@"shared.*|ptx_kernel| addrspace\(1\)|byval\(.*?\) align 8', "", source, flags=re.MULTILINE)
    lines = []
    for number, line in enumerate(source.replace("addrspacecast", "bitcast").splitlines()):
        if found := re.search(r'@"llvm\.nvvm\.([^"]+)"\(', line):
            site = "" if line.startswith("declare") else number
            line = line.replace(found[0], "@emulated_" + _REPLACED[found[1]].format(site=site))
        lines.append(_checked(line, number))
    return "\n".join([*lines, _DECLARATIONS])


@functools.cache
def _machine():
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(cpu=host_target().llvm_cpu, opt=0, reloc="pic", codemodel="small")


def assemble(ptx):
    """Give the PTX to NVIDIA's assembler, for each architecture."""
    (assembler,) = (each for each in importlib.metadata.files("nvidia-cuda-nvcc") if each.name == "ptxas")
    assert b".extern .func" not in ptx, "a kernel calls a function that nothing defines"
    for name in ARCHITECTURES:
        command = [assembler.locate(), f"--gpu-name={name}", "--warning-as-error", "-o", os.devnull, "-"]
        finished = subprocess.run(command, input=ptx, capture_output=True)
        assert not finished.returncode, finished.stderr.decode()


def host_code(source):
    """Takes the place of `nvptx.ptx`. The object code follows the size of the kernel's parameter."""
    if os.environ.get("EMULATOR_ASSEMBLES"):
        assemble(real_ptx(source))
    words = int(re.search(r"byval\(\[(\d+) x", source)[1])
    with binding.parse_assembly(_for_the_host(source)) as module:
        module.triple, module.data_layout = _machine().triple, str(_machine().target_data)
        module.verify()
        return (8 * words).to_bytes(8) + _machine().emit_object(module)


def load(code, symbol):
    """The kernel's address, and the size of its parameter."""
    threads()
    return cpu.link(code[8:], symbol, {}), int.from_bytes(code[:8])
