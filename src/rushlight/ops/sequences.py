"""Reading nested sequences of numbers into a tensor."""

from __future__ import annotations

import array
import ctypes
import functools
import itertools
import numbers
from collections.abc import Mapping
from typing import Any

from rushlight.core.tensor import Tensor, allocate
from rushlight.ops.conversion import check_fits
from rushlight.runtime import devices, dtypes
from rushlight.runtime.layouts import Layout, Shape

# As `array` spells them.
_TYPE_CODES = {
    dtypes.int8: "b", dtypes.uint8: "B", dtypes.int16: "h", dtypes.uint16: "H", dtypes.int32: "i",
    dtypes.uint32: "I", dtypes.int64: "q", dtypes.uint64: "Q", dtypes.float32: "f", dtypes.float64: "d",
}  # fmt: skip
PYTHON_TYPES: tuple[Any, ...] = (bool, int, float, complex)  # by kind
_NUMBERS, _LISTS = frozenset(PYTHON_TYPES), frozenset([list, tuple])
_PLAIN = _NUMBERS | _LISTS
_MOST_DIMENSIONS = 128


@functools.cache
def from_numpy_dtype(dtype: Any) -> dtypes.dtype:
    if dtype.name not in dtypes.BY_NAME:
        raise TypeError(f"can't convert np.ndarray of type {dtype}: only numbers and booleans are supported")
    return dtypes.BY_NAME[dtype.name]


def _plain(data: Any, seen: set[dtypes.dtype], depth: int = 0) -> Any:
    """The same data as lists of Python numbers. The dtypes of what it held are added to `seen`."""
    if isinstance(data, Tensor):
        if data.numel() != 1:
            raise ValueError("only one element tensors can be converted to Python scalars: use stack()")
        seen.add(data.dtype)
        return data.item()
    if hasattr(data, "__array_interface__") and hasattr(data, "dtype"):
        seen.add(from_numpy_dtype(data.dtype))
        return data.tolist()
    if isinstance(data, numbers.Complex):
        dtype = dtypes.of_number(type(data))
        seen.add(dtype)
        return PYTHON_TYPES[dtype.kind](data)
    if isinstance(data, (str, bytes)):
        raise (ValueError if depth else TypeError)(f"invalid data type {type(data).__name__!r}: expected numbers")
    if isinstance(data, Mapping) or not (hasattr(data, "__len__") and hasattr(data, "__getitem__")):
        raise RuntimeError(f"Could not infer dtype of {type(data).__name__}")
    if depth >= _MOST_DIMENSIONS:
        raise ValueError(f"too many dimensions: the limit is {_MOST_DIMENSIONS}")
    return [_plain(data[position], seen, depth + 1) for position in range(len(data))]


def _flattened(data: Any) -> tuple[Shape, list[Any], set[type]] | None:
    """The shape, the numbers and their types; or None if there is anything but lists and Python numbers."""
    if data.__class__ in _NUMBERS:
        return (), [data], {data.__class__}
    shape: list[int] = []
    first = data
    while first.__class__ in _LISTS:
        if len(shape) >= _MOST_DIMENSIONS:
            raise ValueError(f"too many dimensions: the limit is {_MOST_DIMENSIONS}")
        shape.append(len(first))
        first = first[0] if first else None
    level = [data]
    for dim, length in enumerate(shape):
        types = set(map(type, level))
        if not types <= _PLAIN:
            return None
        if not types <= _LISTS:
            raise TypeError(f"expected sequences at dim {dim}, but found a number among them")
        if wrong := set(map(len, level)) - {length}:
            raise ValueError(f"expected sequence of length {length} at dim {dim} (got {wrong.pop()})")
        level = level[0] if len(level) == 1 else list(itertools.chain.from_iterable(level))
    types = set(map(type, level))
    if not types <= _PLAIN:
        return None
    if not types <= _NUMBERS:
        raise TypeError(f"expected numbers at dim {len(shape)}, but found a sequence among them")
    return tuple(shape), level, types


def _packed(values: list[Any], dtype: dtypes.dtype) -> tuple[array.array[Any], dtypes.dtype]:
    """The values as machine numbers: of `dtype`, or else of a wider one that is returned with them."""
    if dtype is dtypes.bool:
        return array.array("B", map(bool, values)), dtype
    if dtype.is_complex:
        return array.array("d", [part for value in values for part in (value.real, value.imag)]), dtypes.complex128
    dtype = dtype if dtype in _TYPE_CODES else dtypes.float64
    try:
        return array.array(_TYPE_CODES[dtype], values), dtype
    except (OverflowError, TypeError):
        if dtype.is_floating_point or any(isinstance(value, complex) for value in values):
            raise
    for value in values:
        if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63 + (dtype is dtypes.uint64):
            raise ValueError(f"Overflow when unpacking the integer {value}")
        check_fits(value, dtype)
    wrap = None if dtype.is_signed else 1 << dtype.element.bits
    return array.array(_TYPE_CODES[dtype], [int(value) % wrap if wrap else int(value) for value in values]), dtype


def from_sequences(data: Any, dtype: dtypes.dtype | None) -> Tensor:
    """A CPU tensor of a number or nested sequences. By default it has the dtype that they all promote to."""
    seen: set[dtypes.dtype] = set()
    shape, values, types = _flattened(data) or _flattened(_plain(data, seen))  # type: ignore[misc]
    if dtype is None:
        found = seen or [dtypes.of_number(each) for each in types] or [dtypes.get_default_dtype()]
        dtype = functools.reduce(dtypes.promote_types, found)
    packed, held = _packed(values, dtype)
    made = allocate(Layout(shape, None, held, devices.cpu))
    ctypes.memmove(made._storage.address, packed.buffer_info()[0], made._layout.nbytes)
    return made if held is dtype else made.to(dtype)
