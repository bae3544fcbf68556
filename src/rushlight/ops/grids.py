"""Tables of all the combinations of some vectors' elements."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.core.tensor import Tensor
from rushlight.ops.base import function, repeatable
from rushlight.ops.ranges import arange
from rushlight.ops.shapes import listed
from rushlight.ops.slicing import cat, stack
from rushlight.runtime import dtypes

__all__ = ["cartesian_prod", "combinations", "meshgrid", "vander"]


@function
@repeatable
def meshgrid(*tensors: Tensor | Sequence[Tensor], indexing: str | None = None) -> tuple[Tensor, ...]:
    """A view of each vector that runs along its own dimension of a shared grid. "xy" swaps the first two dimensions."""
    vectors = listed(tensors)
    if not vectors or any(each.ndim > 1 for each in vectors) or len({(v.dtype, v.device) for v in vectors}) > 1:
        raise RuntimeError("expects one or more 0-d or 1-d tensors, of the same dtype and device")
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f'indexing must be one of "xy" or "ij", but received: {indexing}')
    dims = [1, 0, *range(2, len(vectors))] if indexing == "xy" and len(vectors) > 1 else range(len(vectors))
    shape = [vectors[dim].numel() for dim in dims]
    return tuple(
        vector.view([size if dim == own else 1 for dim, size in enumerate(shape)]).expand(shape)
        for vector, own in zip(vectors, dims)
    )


def _check_vectors(*tensors: Tensor) -> None:
    for each in tensors:
        if each.ndim != 1:
            raise RuntimeError(f"Expect a 1D vector, but got shape {list(each.shape)}")


@function
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from every vector, in the order of `itertools.product`."""
    _check_vectors(*tensors)
    return tensors[0] if len(tensors) == 1 else stack(meshgrid(tensors), -1).flatten(0, -2)


@function
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to choose `r` of a vector's elements, in the order of `itertools.combinations`."""
    _check_vectors(input)
    if r < 0:
        raise RuntimeError(f"Expect a non-negative number, but got {r}")
    if not r:
        return input.new_empty(0)
    positions = arange(len(input), device=input.device)
    chosen = positions[:, None]
    for _ in range(r - 1):
        rows, following = (chosen[:, -1:] + (not with_replacement) <= positions).nonzero().unbind(1)
        chosen = cat([chosen[rows], following[:, None]], 1)
    return input[chosen]


@function
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """A row for each element of a vector, holding its powers from `N - 1` down to 0."""
    _check_vectors(x)
    count = len(x) if N is None else N
    if count < 0:
        raise RuntimeError(f"N must be non-negative, but got {N}")
    column = x.to(dtypes.promote_types(x.dtype, dtypes.int64))[:, None]
    powers = cat([column.new_ones(len(x), min(count, 1)), column.expand(-1, max(count - 1, 0)).cumprod(1)], 1)
    return powers if increasing else powers.flip(1)
