"""The arithmetic of earlier releases of PyTorch, which the code that they wrote relies on."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import Tensor

Function = Callable[..., Any]


class Dialect(enum.IntEnum):
    """Each is named after the rule that it is the last to have."""

    BYTE_COMPARISONS = 0  # to 1.1
    NO_PROMOTION = 1  # 1.2: an integer tensor stays one beside a float, and factories default to floats
    TRUNCATING_DIVISION = 2  # to 1.5
    FLOAT_FULL = 3  # 1.6
    CURRENT = 4


_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_ARITHMETIC = {"add", "sub", "rsub", "mul", "div", "pow", "remainder", "fmod", "clamp", "clamp_min", "clamp_max"}


def _is_fractional(value: Any) -> bool:
    return (
        value.dtype.is_floating_point or value.dtype.is_complex
        if isinstance(value, Tensor)
        else isinstance(value, float)
    )


def _without_promotion(function: Function) -> Function:
    """The tensors with dimensions decide the dtype, or failing those the others. The rest are converted to it."""

    def apply(*args: Any, **kwargs: Any) -> Any:
        tensors = [each for each in args if isinstance(each, Tensor)]
        deciding = [each for each in tensors if each.ndim] or tensors
        if any(map(_is_fractional, deciding)):
            return function(*args, **kwargs)

        def whole(value: Any) -> Any:
            if not _is_fractional(value):
                return value
            return value.to(deciding[0].dtype) if isinstance(value, Tensor) else int(value)

        return function(*map(whole, args), **{name: whole(value) for name, value in kwargs.items()})

    return apply


def _truncating(function: Function) -> Function:
    def divide(left: Any, right: Any, **options: Any) -> Any:
        if not _is_fractional(left) and not _is_fractional(right):
            options.setdefault("rounding_mode", "trunc")
        return function(left, right, **options)

    return divide


def _float_by_default(function: Function) -> Function:
    def make(*args: Any, dtype: Any = None, **options: Any) -> Any:
        return function(*args, dtype=rushlight.get_default_dtype() if dtype is None else dtype, **options)

    return make


def _double_by_default(function: Function) -> Function:
    def make(data: Any, dtype: Any = None, **options: Any) -> Any:
        made = function(data, dtype=dtype, **options)
        return function(data, dtype=rushlight.float64, **options) if dtype is None and _is_fractional(made) else made

    return make


def _as_bytes(function: Function) -> Function:
    return lambda *args: function(*args).byte()


def adapted(name: str, function: Function | None, dialect: Dialect) -> Function | None:
    """A tensor operator as it was."""
    if function is None:
        return None
    stem, is_early = name.removesuffix("_"), dialect <= Dialect.NO_PROMOTION
    if stem == "div" and dialect <= Dialect.TRUNCATING_DIVISION:
        function = _truncating(function)
    if is_early and stem in _ARITHMETIC | _COMPARISONS:
        function = _without_promotion(function)
    if (name == "full" and dialect <= Dialect.FLOAT_FULL) or (name in ("arange", "randint") and is_early):
        function = _float_by_default(function)
    if name == "tensor" and is_early:
        function = _double_by_default(function)
    if name in (*_COMPARISONS, "isnan") and dialect is Dialect.BYTE_COMPARISONS:
        function = _as_bytes(function)
    return function
