"""The orthogonal and spectral factorisations, from the LAPACK that NumPy carries."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight.kernels.cpu.arrays import viewer
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


def _finite(a: Any) -> Any:
    if not np.isfinite(a).all():  # LAPACK's iterations might never end
        raise np.linalg.LinAlgError
    return a


def _reflectors(a: Any) -> Sequence[Any]:
    transposed, tau = np.linalg.qr(a, "raw")
    return transposed.mT, tau


_ROUTINES: dict[str, Callable[..., Sequence[Any]]] = {
    "qr": lambda a, mode: (None, np.linalg.qr(a, "r")) if mode == "r" else np.linalg.qr(a, mode),
    "geqrf": _reflectors,
    "svd": lambda a, vectors, full: (
        np.linalg.svd(_finite(a), full) if vectors else (None, np.linalg.svdvals(_finite(a)), None)
    ),
    "eigh": lambda a, vectors, triangle: (
        np.linalg.eigh(a, triangle) if vectors else (np.linalg.eigvalsh(a, triangle), None)
    ),
    "eig": lambda a, vectors: np.linalg.eig(a) if vectors else (np.linalg.eigvals(a), None),
}


def plan(routine: str, outputs: Sequence[Layout | None], a: Layout, **options: Any) -> Run:
    """The run takes the outputs' addresses and then the operand's. It returns 1 if the routine fails."""
    compute, read, targets = _ROUTINES[routine], viewer(a), [viewer(each) if each else None for each in outputs]

    def run(*addresses: int) -> int:
        try:
            with np.errstate(all="ignore"):
                for target, address, result in zip(targets, addresses, compute(read(addresses[-1]), **options)):
                    if target:
                        target(address)[...] = result
        except np.linalg.LinAlgError:
            return 1
        return 0

    return run
