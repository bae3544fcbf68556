"""The types that TorchScript code is annotated with."""

from collections.abc import Sequence
from typing import Any, Dict, List, Optional, Tuple, TypeAlias, TypeVar, Union  # noqa: UP035

__all__ = [
    "Any",
    "BroadcastingList1",
    "BroadcastingList2",
    "BroadcastingList3",
    "Dict",
    "List",
    "Optional",
    "Tuple",
    "Union",
]

_Item = TypeVar("_Item")

# One number, or one for each of so many dimensions.
BroadcastingList1: TypeAlias = _Item | Sequence[_Item]
BroadcastingList2 = BroadcastingList3 = BroadcastingList1
