"""Checking and converting arguments as MXNet programs give them."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from typing import Any, TypeAlias

from rushlight.codegen import Value, at_least, at_most, float64, int64, report
from rushlight.core.tensor import Tensor
from rushlight.npx.base import Mapping
from rushlight.ops.base import as_sizes
from rushlight.runtime import dtypes

DtypeLike: TypeAlias = Any  # a dtype, its name, a NumPy dtype or a Python number type


def as_dtype(given: DtypeLike, default: dtypes.dtype | None = None) -> dtypes.dtype:
    if given is None or isinstance(given, dtypes.dtype) or given in (bool, int, float):
        return dtypes.resolve(given, default)
    name = given if isinstance(given, str) else getattr(given, "__name__", None) or getattr(given, "name", None)
    if name not in dtypes.BY_NAME:
        raise TypeError(f"{given!r} is not a dtype: expected one such as 'float32' or rushlight.int64")
    return dtypes.BY_NAME[name]


def check_choice(name: str, given: Any, choices: Collection[Any]) -> None:
    if given not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, but got {given!r}")


def check_shape(name: str, tensor: Tensor, *wanted: int | str) -> None:
    """A string names a dimension of any size."""
    shape = tensor._layout.shape
    if len(shape) != len(wanted) or any(not isinstance(a, str) and a != b for a, b in zip(wanted, shape)):
        raise ValueError(f"{name} must have shape [{', '.join(map(str, wanted))}], but has shape {list(shape)}")


def per_dimension(name: str, given: Any, count: int, default: int) -> tuple[int, ...]:
    """A setting such as a stride, for which None and `()` stand for the default."""
    sizes = () if given is None else as_sizes([given])
    if len(sizes) not in (0, count):
        raise ValueError(f"{name} must have {count} entries, but got {list(sizes)}")
    return sizes or (default,) * count


def warn_unused(name: str, cure: str) -> None:
    """For a helper of an operator, where MXNet drops an argument without a word."""
    warnings.warn(f"npx: {name} is not used, as in MXNet: pass {cure} to use it", stacklevel=5)


def _truncated(x: Value) -> Value:
    report(x != x)
    return at_most(at_least(x, -(2.0**62)), 2.0**62).to(int64)


_whole = Mapping("whole_numbers", _truncated, [float64], fails_with=ValueError("an index or a length is NaN"))


def whole_numbers(given: Tensor) -> Tensor:
    """Indices, labels or lengths as int64. MXNet programs often hold them in floats."""
    if given.dtype.is_complex:
        raise TypeError(f"indices and lengths cannot be {given.dtype}")
    return _whole(given, dtype=dtypes.int64) if given.dtype.is_floating_point else given.long()


def bounded(name: str, given: Tensor, lowest: int, highest: int) -> Tensor:
    """`whole_numbers`, which must lie in a range."""
    numbers = whole_numbers(given)
    for found in map(int, numbers.aminmax()) if numbers.numel() and not numbers.is_meta else ():
        if not lowest <= found <= highest:
            raise ValueError(f"{name} must be from {lowest} to {highest}, but one is {found}")
    return numbers


def check_counts_to(dtype: dtypes.dtype, highest: int, cure: str = "pass dtype='int64'") -> None:
    """Refuse a dtype for indices that would round or wrap some of them."""
    element = dtype.element.component
    limit = 2 ** (element.mantissa_bits + 1) if element.is_float else int(element.highest)
    if highest > limit:
        raise ValueError(f"{dtype.name} is exact only up to {limit}, but results reach {highest}: {cure}")
