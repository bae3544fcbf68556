"""From a list of samples to a batch of the same structure."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import numpy as np

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.runtime import dtypes

_NOT_NUMBERS = "SaUO"  # kinds of NumPy dtype


def _rebuilt(model: Any, members: Any) -> Any:
    """A container like `model` that holds `members`: a dictionary for a mapping, and otherwise a list."""
    if isinstance(model, tuple):
        return type(model)(*members) if hasattr(model, "_fields") else members
    try:
        if not isinstance(model, (MutableMapping, MutableSequence)):
            return type(model)(members)
        made = copy.copy(model)  # which keeps whatever else a subclass holds
        for key, member in members.items() if isinstance(members, dict) else enumerate(members):
            made[key] = member
        return made
    except TypeError:  # such as a range, which cannot be made from its members
        return members


def default_convert(data: Any) -> Any:
    """One sample with its NumPy arrays and numbers turned into tensors."""
    if isinstance(data, (np.ndarray, np.generic)):
        return data if data.dtype.kind in _NOT_NUMBERS else ops.as_tensor(data)
    if isinstance(data, Mapping):
        return _rebuilt(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _rebuilt(data, [default_convert(member) for member in data])
    return data


def _collate_arrays(batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    first = batch[0]
    if first.dtype.kind in _NOT_NUMBERS:
        raise TypeError(f"default_collate: a batch must hold numbers, but found an array of {first.dtype}")
    return collate([ops.as_tensor(each) for each in batch], collate_fn_map=collate_fn_map)


default_collate_fn_map: dict[Any, Callable[..., Any]] = {
    Tensor: lambda batch, *, collate_fn_map=None: ops.stack(batch),
    np.ndarray: _collate_arrays,
    (np.bool_, np.number): lambda batch, *, collate_fn_map=None: ops.as_tensor(np.array(batch)),
    float: lambda batch, *, collate_fn_map=None: ops.tensor(batch, dtype=dtypes.float64),
    int: lambda batch, *, collate_fn_map=None: ops.tensor(batch),
    (str, bytes): lambda batch, *, collate_fn_map=None: batch,
}


def collate(batch: Sequence[Any], *, collate_fn_map: dict[Any, Callable[..., Any]] | None = None) -> Any:
    """Walk into mappings and sequences until the samples' type is in `collate_fn_map`, whose function joins them."""
    first, known = batch[0], collate_fn_map or {}
    join = known.get(type(first)) or next((known[kind] for kind in known if isinstance(first, kind)), None)
    if join is not None:
        return join(batch, collate_fn_map=collate_fn_map)
    if isinstance(first, Mapping):
        return _rebuilt(first, {key: collate([each[key] for each in batch], collate_fn_map=known) for key in first})
    if isinstance(first, Sequence):
        if any(len(each) != len(first) for each in batch):
            raise RuntimeError("default_collate: each element in list of batch should be of equal size")
        return _rebuilt(first, [collate(column, collate_fn_map=known) for column in zip(*batch)])
    raise TypeError(
        f"default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; found {type(first)}"
    )


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack the samples' tensors, arrays and numbers along a new first dimension. Strings stay as they are."""
    return collate(batch, collate_fn_map=default_collate_fn_map)
