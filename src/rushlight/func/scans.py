"""A scan by any associative function, which libraries choose under `compile`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.func.mapping import vmap
from rushlight.ops import cat
from rushlight.utils._pytree import tree_leaves, tree_map


def associative_scan(
    combine_fn: Callable[[Any, Any], Any], xs: Any, dim: int, reverse: bool = False, combine_mode: str = "pointwise"
) -> Any:
    """The running `combine_fn(earlier, later)` of a tree of tensors along `dim`, in logarithmically many steps."""
    if combine_mode not in ("pointwise", "generic"):
        raise ValueError(f"associative_scan(): combine_mode must be 'pointwise' or 'generic', not {combine_mode!r}")
    combine = combine_fn if combine_mode == "pointwise" else vmap(combine_fn)
    totals, gap = tree_map(lambda x: (x.flip(dim) if reverse else x.clone()).movedim(dim, 0), xs), 1
    while gap < len(tree_leaves(totals)[0]):
        totals, gap = _doubled(combine, totals, gap), 2 * gap
    return tree_map(lambda x: (x.flip(0) if reverse else x).movedim(0, dim), totals)


def _doubled(combine: Callable[[Any, Any], Any], totals: Any, gap: int) -> Any:
    later = combine(tree_map(lambda x: x[:-gap], totals), tree_map(lambda x: x[gap:], totals))
    return tree_map(lambda x, rest: cat([x[:gap], rest]), totals, later)
