"""Nested arguments and results as a flat list, and back with their own classes."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from rushlight import Size


class Tree(NamedTuple):
    """A structure, which can be hashed. A leaf has no kind."""

    kind: Any = None
    keys: tuple[Any, ...] = ()
    children: tuple[Tree, ...] = ()

    def rebuild(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        items = [each.rebuild(leaves) for each in self.children]
        if dataclasses.is_dataclass(self.kind):
            made, is_mapping = dict(zip(self.keys, items)), issubclass(self.kind, Mapping)  # type: ignore[arg-type]
            if is_mapping:
                return self.kind(**made)  # type: ignore[operator]
            instance: Any = object.__new__(self.kind)  # type: ignore[arg-type]
            for key, item in made.items():
                object.__setattr__(instance, key, item)
            return instance
        if issubclass(self.kind, Mapping):
            return (dict if self.kind is collections.defaultdict else self.kind)(dict(zip(self.keys, items)))
        return getattr(self.kind, "_make", self.kind)(items)

    def paths(self, stem: str) -> list[str]:
        """A name for each leaf."""
        pairs = zip(self.keys, self.children)
        return (
            [path for key, each in pairs for path in each.paths(f"{stem}_{key}" if stem else str(key))]
            if self.kind
            else [stem]
        )


def flatten(nested: Any, leaves: list[Any]) -> Tree:
    """The structure of tuples, lists, mappings and dataclasses. All else is added to `leaves`."""
    kind = type(nested)
    if isinstance(nested, Mapping):
        items = dict(nested)
    elif dataclasses.is_dataclass(kind):
        items = {each.name: getattr(nested, each.name) for each in dataclasses.fields(nested)}
    elif isinstance(nested, (tuple, list)):
        items, kind = (
            dict(zip(getattr(nested, "_fields", range(len(nested))), nested)),
            Size if isinstance(nested, Size) else kind,
        )
    else:
        leaves.append(nested)
        return Tree()
    return Tree(kind, tuple(items), tuple([flatten(each, leaves) for each in items.values()]))
