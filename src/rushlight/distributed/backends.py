"""The names of backends, and which of them can be used."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any

from rushlight.cuda.nccl import library
from rushlight.distributed.errors import DistError

__all__ = [
    "Backend", "get_default_backend_for_device", "is_available", "is_backend_available", "is_gloo_available",
    "is_mpi_available", "is_nccl_available", "is_ucc_available", "is_xccl_available",
]  # fmt: skip


class Backend(str):
    """The names of backends. "gloo" and "mpi" both mean MPI, and "nccl" adds NCCL for GPUs' collectives."""

    UNDEFINED, GLOO, MPI, NCCL, UCC, XCCL = "undefined", "gloo", "mpi", "nccl", "ucc", "xccl"

    def __new__(cls, name: str) -> Any:
        return name.lower()


def is_available() -> bool:
    """Whether this is Linux, with mpi4py installed."""
    return sys.platform == "linux" and importlib.util.find_spec("mpi4py") is not None


is_gloo_available = is_mpi_available = is_available


def is_nccl_available() -> bool:
    """Whether there is a GPU and NCCL, as well as MPI, which the ranks meet by."""
    return is_available() and library() is not None


def is_ucc_available() -> bool:
    """False: there is no such backend."""
    return False


is_xccl_available = is_ucc_available


def is_backend_available(backend: str) -> bool:
    """Whether `init_process_group` can use a backend."""
    if backend.lower() == Backend.NCCL:
        return is_nccl_available()
    return backend.lower() in (Backend.GLOO, Backend.MPI) and is_available()


def get_default_backend_for_device(device: Any) -> str:
    """The backend for tensors on a device."""
    if str(device).partition(":")[0] == "cuda":
        return Backend.NCCL
    if str(device).partition(":")[0] != "cpu":
        raise ValueError(f"get_default_backend_for_device: there is no backend for {device}")
    return Backend.GLOO


def backend_name(caller: str, backend: str | None) -> str:
    name = Backend(backend or ("cpu:gloo,cuda:nccl" if is_nccl_available() else Backend.GLOO))
    if Backend.NCCL in name and not is_nccl_available():
        raise DistError(f"{caller}: the backend {backend!r} is not available: it needs a GPU and the cuda extra")
    by_device = dict(each.strip().split(":", 1) if ":" in each else ("cpu", each) for each in name.split(","))
    if by_device.get("cpu") not in (Backend.GLOO, Backend.MPI, Backend.NCCL, Backend.UNDEFINED):
        raise DistError(f"{caller}: the backend {backend!r} is not available: use 'gloo', 'mpi' or 'nccl'")
    return name
