"""The checks and small helpers that the factorisations share."""

from __future__ import annotations

from rushlight.core.modes import is_grad_enabled
from rushlight.core.tensor import Tensor
from rushlight.ops.base import all_examples
from rushlight.ops.diagonals import eye
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import Layout, broadcast_shapes

_SUPPORTED = (dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128)


class LinAlgError(RuntimeError):
    """A factorisation failed: the matrix is singular, not positive-definite or not finite."""


def check_matrices(a: Tensor | Layout, square: bool = False, factorable: bool = True) -> None:
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        kind = "square matrices" if square else "matrices"
        raise RuntimeError(f"expected {kind} in the last two dimensions, but got shape {list(a.shape)}")
    if factorable and a.dtype not in _SUPPORTED:
        raise RuntimeError(f"expected float32, float64, complex64 or complex128 matrices, but got {a.dtype}")


def check_system(a: Tensor | Layout, b: Tensor | Layout, left: bool = True) -> tuple[int, ...]:
    """The shape of the solution of `a @ x == b`, or of `x @ a == b`."""
    check_matrices(a, square=True)
    check_matrices(b)
    if a.dtype is not b.dtype:
        raise RuntimeError(f"expected both sides to have one dtype, but got {a.dtype} and {b.dtype}")
    if a.shape[-1] != b.shape[-2 if left else -1]:
        equation = "AX = B" if left else "XA = B"
        raise RuntimeError(f"A of shape {list(a.shape)} and B of shape {list(b.shape)} do not fit {equation}")
    return (*broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])


def raise_failures(info: Tensor, problem: str) -> None:
    """Raise for the first matrix whose `info` is not zero. That number goes into the braces in `problem`."""
    info = all_examples(info)
    if not info.is_meta and (info.any() if info.ndim else info).item():
        number, position = next(pair for pair in enumerate(info.flatten().tolist()) if pair[1])
        raise LinAlgError((f"(Batch element {number}): " if info.ndim else "") + problem.format(position))


def identity(like: Tensor, rows: int | None = None, columns: int | None = None) -> Tensor:
    rows = like.shape[-1] if rows is None else rows
    return eye(rows, columns, dtype=like.dtype, device=like.device)


def diagonal_of(a: Tensor) -> Tensor:
    return a.diagonal(0, -2, -1)


def is_recorded(a: Tensor) -> bool:
    return a.requires_grad and is_grad_enabled()


def column_major(like: Layout, shape: tuple[int, ...], dtype: dtypes.dtype | None = None) -> Layout:
    return like.new(shape, dtype, [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2])
