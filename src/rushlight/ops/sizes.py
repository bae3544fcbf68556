"""Arithmetic on sizes, which libraries spell this way so that it also suits symbolic ones."""

from __future__ import annotations

import math
from typing import Any

__all__ = ["sym_float", "sym_int", "sym_ite", "sym_max", "sym_min", "sym_not", "sym_sqrt", "sym_sum"]


sym_float, sym_int, sym_sqrt, sym_sum = float, math.trunc, math.sqrt, sum


def sym_max(a: Any, b: Any) -> Any:
    """The larger number, as a float if either is one."""
    return float(max(a, b)) if isinstance(a, float) or isinstance(b, float) else max(a, b)


def sym_min(a: Any, b: Any) -> Any:
    """The smaller number, as a float if either is one."""
    return -sym_max(-a, -b)


def sym_not(a: Any) -> Any:
    """`not a`."""
    return not a


def sym_ite(b: Any, t: Any, f: Any) -> Any:
    """`t if b else f`."""
    return t if b else f
