"""What an index means, and how scattered values meet, on any device."""

from __future__ import annotations

from collections.abc import Callable

from rushlight.codegen import Value, int64, maximum, minimum, select, uint64

# Each is associative, and takes the earlier value first.
COMBINE: dict[str, Callable[[Value, Value], Value]] = {
    "assign": lambda old, new: new,
    "add": lambda old, new: old + new,
    "multiply": lambda old, new: old * new,
    "maximum": maximum,
    "minimum": minimum,
}


def resolved(index: Value, size: Value, wraps: bool = False) -> tuple[Value, Value]:
    """The position that an index names, and whether it is in range. If it `wraps`, a negative one counts backward."""
    position = index.to(int64)
    if wraps:
        position = select(position < 0, position + size, position)
    return position, position.to(uint64) < size.to(uint64)
