"""The one walk over nested containers. Its users differ only in what they count as a container."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

# A container's members, and what makes its like from a list of others. None for a leaf.
Opened: TypeAlias = tuple[Iterable[Any], Callable[[list[Any]], Any]] | None


def built_in(tree: Any) -> Opened:
    """Tuples, lists, dicts and slices. Of their subclasses, only tuples with named members keep their class."""
    if not isinstance(tree, (tuple, list, dict, slice)):
        return None
    if isinstance(tree, dict):
        return tree.values(), lambda members: dict(zip(tree, members))
    if isinstance(tree, slice):
        return (tree.start, tree.stop, tree.step), lambda members: slice(*members)
    if isinstance(tree, list):
        return tree, list
    return tree, type(tree) if hasattr(tree, "n_fields") else getattr(tree, "_make", tuple)


def mapped(function: Callable[[Any], Any], tree: Any, opening: Callable[[Any], Opened] = built_in) -> Any:
    """The tree again, with `function` applied to each leaf in order."""
    opened = opening(tree)
    return function(tree) if opened is None else opened[1]([mapped(function, each, opening) for each in opened[0]])


def leaves(tree: Any, depth: float = math.inf) -> list[Any]:
    """What is in built-in containers, in order. One that lies deeper than `depth` counts as a leaf."""
    opened = built_in(tree) if depth else None
    return [tree] if opened is None else [leaf for each in opened[0] for leaf in leaves(each, depth - 1)]
