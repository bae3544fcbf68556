"""The instruction sets that kernels compile for, chosen by the CPU's features and never by its vendor."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple


class Target(NamedTuple):
    """An instruction set, and what kernels need to know of it."""

    name: str
    architecture: str
    llvm_cpu: str
    vector_bytes: int
    registers: int
    fuses_multiply_add: bool
    converts_float16: bool
    requires: tuple[str, ...] = ()


_AVX2 = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

# Best first.
TARGETS = {
    "avx512": Target("avx512", "x86_64", "x86-64-v4", 64, 32, True, True, _AVX512),
    "avx2": Target("avx2", "x86_64", "x86-64-v3", 32, 16, True, True, _AVX2),
    "baseline": Target("baseline", "x86_64", "x86-64", 16, 16, False, False),
    # For tests: the vectors and tiles of AVX-512, which LLVM splits so that a machine without it can run them.
    "avx2-wide": Target("avx2-wide", "x86_64", "x86-64-v3", 64, 32, True, True, _AVX2),
    "neon": Target("neon", "aarch64", "generic", 16, 32, True, True),
}
# The oldest that CUDA 13 runs on. The driver assembles the same PTX for any later GPU.
GPU = Target("cuda", "nvptx64", "sm_75", 16, 255, True, True)


def runnable_targets() -> list[Target]:
    """The instruction sets that this machine can run, best first."""
    from llvmlite import binding

    architecture = binding.get_process_triple().partition("-")[0].replace("arm64", "aarch64")
    try:
        features = binding.get_host_cpu_features()
    except RuntimeError:  # LLVM could not ask the CPU, so only what the architecture guarantees is safe
        features = {}
    found = [
        target
        for target in TARGETS.values()
        if target.architecture == architecture and all(features.get(name) for name in target.requires)
    ]
    if not found:
        raise RuntimeError(f"rushlight runs on x86-64 and AArch64 processors, not on {architecture}")
    return found


@functools.cache
def host_target() -> Target:
    """The instruction set of this process: the best one, unless `RUSHLIGHT_ISA` names another."""
    runnable = {target.name: target for target in runnable_targets()}
    name = os.environ.get("RUSHLIGHT_ISA") or next(iter(runnable))
    if name not in runnable:
        raise RuntimeError(f"RUSHLIGHT_ISA is {name!r}, but this machine runs only {', '.join(runnable)}")
    return runnable[name]
