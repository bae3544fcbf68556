"""Asserting that two tensors, numbers or containers of them are close."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.runtime import dtypes

# Relative and absolute, by the dtype of the real parts. Any other must match exactly.
_TOLERANCES = {
    dtypes.float16: (1e-3, 1e-5),
    dtypes.bfloat16: (1.6e-2, 1e-5),
    dtypes.float32: (1.3e-6, 1e-5),
    dtypes.float64: (1e-7, 1e-7),
}


def _pairs(actual: Any, expected: Any, place: str = "") -> Iterator[tuple[Any, Any, str]]:
    """The leaves of two containers side by side, with the subscripts that lead to them."""
    both = actual, expected
    if all(isinstance(each, Mapping) for each in both):
        if actual.keys() != expected.keys():
            raise AssertionError(f"The keys of the mappings{place} do not match: {list(actual)} != {list(expected)}")
        keys = actual.keys()
    elif all(isinstance(each, Sequence) and not isinstance(each, str) for each in both):
        if len(actual) != len(expected):
            raise AssertionError(f"The length of the sequences{place} mismatch: {len(actual)} != {len(expected)}")
        keys = range(len(actual))
    else:
        yield actual, expected, place
        return
    for key in keys:
        yield from _pairs(actual[key], expected[key], f"{place}[{key!r}]")


def _as_tensors(actual: Any, expected: Any, allow_subclasses: bool) -> list[Tensor]:
    both = actual, expected
    truths = [isinstance(each, (bool, np.bool_)) for each in both]
    if all(truths) or (not any(truths) and all(isinstance(each, numbers.Number) for each in both)):
        return [ops.as_tensor(np.array(each.item() if isinstance(each, np.generic) else each)) for each in both]
    related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
    if isinstance(actual, (Tensor, np.ndarray)) and (related if allow_subclasses else type(actual) is type(expected)):
        return [each.detach() if isinstance(each, Tensor) else ops.as_tensor(each.copy()) for each in both]
    raise TypeError(f"No comparison pair was able to handle inputs of type {type(actual)} and {type(expected)}.")


def _largest(kind: str, differences: Tensor, wrong: Tensor, allowed: float) -> str:
    position = int(differences.masked_fill(~wrong, -1).argmax())
    index = tuple(map(int, np.unravel_index(position, tuple(wrong.shape))))
    return f"Greatest {kind} difference: {differences[index].item()} at index {index} (up to {allowed} allowed)"


def _difference(actual: Tensor, expected: Tensor, rtol: Any, atol: Any, equal_nan: bool) -> str | None:
    if actual.is_meta or expected.is_meta:
        return None
    if rtol is None:
        rtol, atol = map(max, *(_TOLERANCES.get(each.dtype.to_real(), (0, 0)) for each in (actual, expected)))
    wide = dtypes.complex128 if actual.is_complex() or expected.is_complex() else dtypes.float64
    wide_actual, wide_expected = actual.to(wide), expected.to(wide)
    if rtol or atol or max(actual.dtype.kind, expected.dtype.kind) >= dtypes.FLOATING:
        wrong = ~ops.isclose(wide_actual, wide_expected, rtol=rtol, atol=atol, equal_nan=equal_nan)
    else:  # float64 does not tell large integers apart
        wrong = actual != expected
    count, distance = int(wrong.sum()), (wide_actual - wide_expected).abs()
    if not count:
        return None
    return (
        f"{'Tensor-likes' if wrong.ndim else 'Scalars'} are not {'close' if rtol or atol else 'equal'}!\n\n"
        f"Mismatched elements: {count} / {wrong.numel()} ({count / wrong.numel():.1%})\n"
        f"{_largest('absolute', distance, wrong, atol)}\n"
        f"{_largest('relative', distance / wide_expected.abs(), wrong, rtol)}"
    )


def assert_close(
    actual: Any, expected: Any, *, allow_subclasses: bool = True, rtol: float | None = None, atol: float | None = None,
    equal_nan: bool = False, check_device: bool = True, check_dtype: bool = True, check_layout: bool = True,
    check_stride: bool = False, msg: str | Callable[[str], str] | None = None,
) -> None:  # fmt: skip
    """Raise AssertionError unless `|actual - expected| <= atol + rtol * |expected|` for every element.

    The tolerances default by dtype. Sequences and mappings are compared member by member. `msg` replaces the
    message, or is a function of it.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("Both 'rtol' and 'atol' must be either specified or omitted")
    for ours, theirs, place in _pairs(actual, expected):
        if ours is None and theirs is None:
            continue
        first, second = _as_tensors(ours, theirs, allow_subclasses)
        attributes = {
            "shape": (True, first.shape, second.shape),
            "layout": (check_layout, first.layout, second.layout),
            "stride()": (check_stride, *(each.layout is ops.strided and each.stride() for each in (first, second))),
            "device": (check_device, first.device, second.device),
            "dtype": (check_dtype and not isinstance(ours, numbers.Number), first.dtype, second.dtype),
        }
        faults = (
            f"The values for attribute '{name}' do not match: {one} != {other}."
            for name, (checked, one, other) in attributes.items()
            if checked and one != other
        )
        fault = next(faults, None) or _difference(
            first.to_dense(), second.to_dense().to(first.device), rtol, atol, equal_nan
        )
        if fault is not None:
            fault += f"\n\nThe failure occurred for item {place}" if place else ""
            raise AssertionError(msg(fault) if callable(msg) else msg or fault)


def assert_allclose(
    actual: Any, expected: Any, rtol: float | None = None, atol: float | None = None, equal_nan: bool = True,
    msg: str = "",
) -> None:  # fmt: skip
    """An older and looser `assert_close`, which converts its arguments to tensors and does not compare dtypes."""
    actual = ops.as_tensor(actual)
    expected = expected if isinstance(expected, Tensor) else ops.as_tensor(expected, dtype=actual.dtype)
    if rtol is None and atol is None:
        loose = {dtypes.float16: (1e-3, 1e-3), dtypes.float32: (1e-4, 1e-5), dtypes.float64: (1e-5, 1e-8)}
        rtol, atol = map(max, *(loose.get(each.dtype, (0.0, 0.0)) for each in (actual, expected)))
    assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan, check_dtype=False, msg=msg)
