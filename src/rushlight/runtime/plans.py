"""Bounded tables of what was worked out for given layouts, so that a repeated call costs one look-up."""

from __future__ import annotations

from typing import Any, TypeVar

Plan = TypeVar("Plan")

_MOST_ENTRIES = 1 << 14
_filled: dict[int, dict[Any, Any]] = {}
_entries = 0


def remember(table: dict[Any, Plan], key: Any, plan: Plan) -> Plan:
    """Store a plan. All tables share one bound, and start afresh when it is reached."""
    global _entries
    if _entries >= _MOST_ENTRIES:
        clear()
    _entries += 1
    table[key] = plan
    _filled[id(table)] = table
    return plan


def clear() -> None:
    """Forget every plan. Call it when a setting that planners read changes."""
    global _entries
    _entries = 0
    for table in list(_filled.values()):
        table.clear()
