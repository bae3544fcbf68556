"""`vmap`: a function of one example, applied to a batch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.func.levels import Level
from rushlight.ops import cat, stack
from rushlight.ops.base import wrap_dim
from rushlight.ops.generators import Places
from rushlight.utils._pytree import TreeSpec, tree_flatten, tree_leaves

Flat = Callable[[list[Any]], list[Any]]


def _spread(dims: Any, tree: Any, name: str) -> list[int | None]:
    """A dimension for each leaf, from a tree of them that may stop short of the leaves."""
    given, spec = tree_flatten(dims)
    if not all(each is None or isinstance(each, int) for each in given):
        raise ValueError(f"vmap(): {name} must hold integers or None, but got {dims!r}")
    try:
        return [dim for dim, part in zip(given, spec.flatten_up_to(tree)) for _ in tree_leaves(part)]
    except ValueError as error:
        raise ValueError(f"vmap(): {name}={dims!r} does not fit the structure of the values: {error}") from None


def _at_once(function: Flat, leaves: list[Any], mapped: list[bool], size: int) -> tuple[list[Any], list[bool]]:
    """The results, and which of them differ by example."""
    level, places, is_failing = Level(size), Places(), True

    def run() -> tuple[list[Any], list[bool]]:
        examples = [
            level.example(each).requires_grad_(each.requires_grad) if is_mapped else each
            for each, is_mapped in zip(leaves, mapped)
        ]
        with level.active():
            results = function(examples)
        return [level.whole(each) if level.holds(each) else each for each in results], [*map(level.holds, results)]

    try:
        outcome, is_failing = run(), False
    finally:
        level.check_writes(is_failing)
    if places.have_moved():
        raise RuntimeError("vmap(): the function drew random numbers: pass randomness='different' or 'same'")
    return outcome


def _in_turn(function: Flat, leaves: list[Any], mapped: list[bool], size: int, repeats: bool) -> list[list[Any]]:
    """Each result for each example. If it `repeats`, all draw the same random numbers."""
    places, rows = Places(), []
    for row in zip(*[each.unbind() if is_mapped else [each] * size for each, is_mapped in zip(leaves, mapped)]):
        if repeats:
            places.restore()
        rows.append(function(list(row)))
    return [list(column) for column in zip(*rows)]


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """`func` for each position along `in_dims` of its positional arguments, with the results stacked along `out_dims`.

    A dimension of None means that a value is the same for all. Operators run once for the batch, or for `chunk_size`
    examples at a time. A function that draws random numbers needs `randomness` "different" or "same", and then runs
    for each example in turn.
    """
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(f"vmap(): randomness must be 'error', 'different' or 'same', but got {randomness!r}")
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap(): chunk_size must be positive, but got {chunk_size}")

    @functools.wraps(func, updated=())
    def mapping(*args: Any, **kwargs: Any) -> Any:
        (leaves, spec), dims = tree_flatten(args), _spread(in_dims, args, "in_dims")
        mapped = [dim is not None for dim in dims]
        if not all(isinstance(each, Tensor) and each.ndim for each, dim in zip(leaves, dims) if dim is not None):
            raise ValueError("vmap(): only tensors that have a dimension can be mapped over: give others in_dims=None")
        leaves = [each if dim is None else each.movedim(dim, 0) for each, dim in zip(leaves, dims)]
        sizes = {len(each) for each, is_mapped in zip(leaves, mapped) if is_mapped}
        if len(sizes) != 1:
            raise ValueError(f"vmap(): expected the mapped dimensions to have one size, but got {sorted(sizes)}")
        (size,), result_spec, places = sizes, TreeSpec(), list[int | None]()

        def flat(values: list[Any]) -> list[Any]:
            nonlocal result_spec, places
            returned = func(*spec.unflatten(values), **kwargs)
            is_single = isinstance(returned, Tensor) and isinstance(out_dims, tuple) and len(out_dims) == 1
            places = _spread(out_dims[0] if is_single else out_dims, returned, "out_dims")
            results, result_spec = tree_flatten(returned)
            if not all(isinstance(each, Tensor) or place is None for each, place in zip(results, places)):
                raise ValueError("vmap(): the function must return tensors, unless their out_dims is None")
            return results

        def chunk(start: int, count: int) -> list[Any]:
            part = [each[start : start + count] if is_mapped else each for each, is_mapped in zip(leaves, mapped)]
            results, differs = _at_once(flat, part, mapped, count)
            if any(each and place is None for each, place in zip(differs, places)):
                raise ValueError("vmap(): out_dims is None for a result that differs by example")
            return [
                each if own or place is None else each.expand(count, *each.shape)
                for each, own, place in zip(results, differs, places)
            ]

        join: Any = cat
        if randomness != "error" and size:
            columns, join = _in_turn(flat, leaves, mapped, size, randomness == "same"), stack
        else:
            step = chunk_size or size or 1
            chunks = [chunk(start, min(step, size - start)) for start in range(0, size or 1, step)]
            columns = [list(column) for column in zip(*chunks)]
        wholes = [
            each[0] if place is None or (len(each), join) == (1, cat) else join(each)
            for each, place in zip(columns, places)
        ]
        return result_spec.unflatten(
            each if place is None else each.movedim(0, wrap_dim(place, each.ndim))
            for each, place in zip(wholes, places)
        )

    return mapping
