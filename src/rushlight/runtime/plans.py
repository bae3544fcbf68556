"""Bounded tables of what was worked out for given layouts, so that a repeated call costs one look-up."""

from __future__ import annotations

from typing import Any, TypeVar

Plan = TypeVar("Plan")

_MOST_ENTRIES = 1 << 14
_MOST_NOTES = 1 << 10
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


def note(table: dict[Any, Plan], key: Any, plan: Plan) -> Plan:
    """`remember` for keys that hold values, which may never recur. The table has its own bound."""
    if len(table) >= _MOST_NOTES:
        table.clear()
    table[key] = plan
    _filled[id(table)] = table
    return plan


def clear() -> None:
    """Forget every plan. Call it when a setting that planners read changes."""
    global _entries
    _entries = 0
    for number in list(_filled):
        _filled.pop(number, {}).clear()
