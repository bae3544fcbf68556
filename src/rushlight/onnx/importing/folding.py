"""The operators that graphs use to compute shapes, on known integers. Each gives None where it does not apply."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight.onnx.importing.values import MOST_KNOWN, Known, dtype_of
from rushlight.runtime import dtypes


def _paired(function: Callable[[Any, Any], Any], dtype: dtypes.dtype = dtypes.int64) -> Callable[..., Known | None]:
    each = np.frompyfunc(function, 2, 1)

    def fold(*arrays: np.ndarray, axis: int | None = None, **unused: Any) -> Known | None:
        return Known(functools.reduce(each, arrays), dtype) if axis is None else None

    return fold


def _quotient(dividend: Any, divisor: Any) -> Any:
    return dividend // divisor if (dividend >= 0) == (divisor > 0) else -(-dividend // divisor)


def _unsqueeze(data: np.ndarray, axes: Any) -> Known:
    return Known(np.expand_dims(data, tuple(np.ravel(axes))))


def _squeeze(data: np.ndarray, axes: Any = None) -> Known:
    return Known(data.squeeze(None if axes is None else tuple(np.ravel(axes))))


def _slice(data: np.ndarray, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Known | None:
    ranges = [slice(None)] * data.ndim
    for place, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis = place if axes is None else axes[place]
        ranges[axis] = slice(max(start, -data.shape[axis]), end, None if steps is None else steps[place])
    return Known(data[tuple(ranges)])


def _filled(input: np.ndarray, value: Any = None) -> Known | None:
    if type(value) is not Known or value.dtype != dtypes.int64 or input.shape != (1,) or type(input[0]) is not int:
        return None
    return Known(value.array.repeat(input[0])) if input[0] <= MOST_KNOWN else None


FOLDS: dict[str, Callable[..., Known | None]] = {
    "Add": _paired(operator.add),
    "Sub": _paired(operator.sub),
    "Mul": _paired(operator.mul),
    "Div": _paired(_quotient),
    "Mod": lambda a, b, fmod: None if fmod else Known(a % b),
    "Neg": lambda x: Known(-x),
    "Shape": lambda data, start=0, end=None: Known(data.shape[start:end]),
    "Size": lambda data: Known(data.size),
    "Equal": _paired(operator.eq, dtypes.bool),
    "Where": lambda *arrays: Known(np.frompyfunc(lambda test, yes, no: yes if test else no, 3, 1)(*arrays)),
    "Gather": lambda data, indices, axis: Known(data.take(indices.astype(np.int64), axis)),
    "Concat": lambda *arrays, axis=1: Known(np.concatenate(arrays, axis)),
    "Reshape": lambda data, shape, **unused: None if 0 in shape else Known(data.reshape(list(shape))),
    "Cast": lambda input, to, **unused: Known(input) if dtype_of(to) == dtypes.int64 else None,
    "Identity": Known,
    "Transpose": lambda data, perm=None: Known(data.transpose(perm)),
    "ReduceProd": lambda data, *axes, keepdims, **rest: (
        Known(np.full([1] * keepdims, math.prod(data), object))
        if data.ndim == 1 and not rest.get("noop_with_empty_axes")
        else None
    ),
    "Unsqueeze": _unsqueeze,
    "Squeeze": _squeeze,
    "Slice": _slice,
    "ConstantOfShape": _filled,
}


def folded(name: str, inputs: list[Any], attributes: dict[str, Any]) -> Known | None:
    for place, each in enumerate(inputs):
        wanted = dtypes.bool if name == "Where" and not place else dtypes.int64
        if each is not None and (type(each) is not Known or each.dtype is not wanted):
            return None
    return FOLDS[name](*[None if each is None else each.array for each in inputs], **attributes)
