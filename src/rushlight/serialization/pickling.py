"""Pickling as PyTorch does: under its names, with storages left out for the file to hold beside the pickle."""

from __future__ import annotations

import io
import pickle
from collections import OrderedDict
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.nn.parameter import Parameter, is_lazy
from rushlight.ops import formats, pickling, quantization
from rushlight.ops.storages import TypedStorage, UntypedStorage, is_storage
from rushlight.runtime import devices, dtypes
from rushlight.runtime.layouts import Size
from rushlight.runtime.storage import Storage
from rushlight.serialization import names, rebuilding

Reduced = tuple[Any, tuple[Any, ...]]

_OWN_REDUCERS = (Tensor.__reduce_ex__, Parameter.__reduce_ex__)


def _sparse(tensor: Any) -> Reduced:
    plain, layout = tensor.detach(), tensor.layout
    if layout is formats.sparse_coo:
        parts = (plain._indices(), plain._values(), plain.shape, plain.is_coalesced())
    elif layout is formats.sparse_csr:
        parts = (plain.crow_indices(), plain.col_indices(), plain.values(), plain.shape)
    else:
        parts = (plain.ccol_indices(), plain.row_indices(), plain.values(), plain.shape)
    return rebuilding._rebuild_sparse_tensor, (layout, parts)


class Pickling:
    """Mixed into a pickler. `storages` gathers each with its key and the dtype that it is first seen with."""

    storages: dict[Storage, tuple[str, dtypes.dtype]]
    id_ending: tuple[None, ...] = ()

    def stored_type(self, storage: Storage, dtype: dtypes.dtype) -> dtypes.dtype:
        is_typed = dtype in names.STORAGE_TYPES and storage.nbytes % dtype.itemsize == 0
        return self.storages.setdefault(storage, (str(len(self.storages)), dtype if is_typed else dtypes.uint8))[1]

    def persistent_id(self, value: Any) -> Any:
        if not is_storage(value):
            return None
        storage = value._storage
        dtype = self.stored_type(storage, value._dtype)
        cls = UntypedStorage if dtype is dtypes.uint8 and type(value) is UntypedStorage else names.STORAGE_TYPES[dtype]
        if isinstance(value, TypedStorage) and value.dtype is not dtype:
            raise RuntimeError(f"save(): a storage of {value.dtype} shares its memory with data of another type")
        key, count = self.storages[storage][0], storage.nbytes // dtype.itemsize
        return ("storage", cls, key, str(storage.device), count, *self.id_ending)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self.reduce_tensor(value)
        if isinstance(value, formats.layout):
            return rebuilding._get_layout, (repr(value),)
        if type(value) is Size:
            return Size, (tuple(value),)
        return getattr(super(), "reducer_override", lambda value: NotImplemented)(value)

    def reduce_tensor(self, tensor: Any) -> Any:
        cls, is_special = type(tensor), tensor.layout is not formats.strided or tensor.is_quantized
        if is_lazy(tensor) or not (is_special or cls.__reduce_ex__ in _OWN_REDUCERS):
            return NotImplemented
        state = vars(tensor) if is_special else pickling._state(tensor)
        if isinstance(tensor, Parameter) and (cls is Parameter or is_special):
            arguments: Any = (tensor.detach(), tensor.requires_grad, OrderedDict())
            if state and not is_special:
                return rebuilding._rebuild_parameter_with_state, (*arguments, state)
            return rebuilding._rebuild_parameter, arguments
        rebuild, described = self.reduce_strided(tensor) if tensor.layout is formats.strided else _sparse(tensor)
        if state or not (cls is Tensor or is_special):
            return rebuilding._rebuild_from_type_v2, (rebuild, Tensor if is_special else cls, described, state or {})
        return rebuild, described

    def reduce_strided(self, tensor: Any) -> Reduced:
        plain = tensor._integers if tensor.is_quantized else tensor
        storage, layout, dtype = plain._storage, plain._layout, tensor.dtype
        if layout.device is devices.meta:
            return rebuilding._rebuild_meta_tensor_no_storage, (
                dtype,
                layout.shape,
                layout.strides,
                plain.requires_grad,
            )
        if layout.numel and plain._offset + layout.nbytes > storage.nbytes:
            raise RuntimeError(f"save(): a tensor of shape {list(layout.shape)} is larger than its resized storage")
        if plain._offset % dtype.itemsize:
            return self.reduce_strided(tensor.detach().clone().requires_grad_(tensor.requires_grad))
        place = (plain._offset // dtype.itemsize, layout.shape, layout.strides)
        ending: Any = (plain.requires_grad, OrderedDict())
        if tensor.is_quantized:
            quantizer = (tensor.qscheme(), *quantization.parameters(tensor))
            return rebuilding._rebuild_qtensor, (rebuilding.typed(storage, dtype), *place, quantizer, *ending)
        if self.stored_type(storage, dtype) is dtype:
            return rebuilding._rebuild_tensor_v2, (rebuilding.typed(storage, dtype), *place, *ending)
        return rebuilding._rebuild_tensor_v3, (plain.untyped_storage(), *place, *ending, dtype)

    def save(self: Any, value: Any, save_persistent_id: bool = True) -> None:
        """The C pickler would import `torch` to check a name, so the Python one is used, and this goes round that."""
        name = None if type(value) in (int, str, tuple) or id(value) in self.memo else names.written_name(value)
        if name is None:
            super().save(value, save_persistent_id)  # type: ignore[misc]
        else:
            self.write(pickle.GLOBAL + "{0}\n{2}\n".format(*name.rpartition(".")).encode())
            self.memoize(value)


def dumps(
    value: Any, module: Any, protocol: int, for_stream: bool
) -> tuple[bytes, dict[Storage, tuple[str, dtypes.dtype]]]:
    """The pickle, and the storages that it refers to."""
    stream, base = io.BytesIO(), pickle._Pickler if module is pickle else module.Pickler
    pickler = type("Pickler", (Pickling, base), {})(stream, protocol=protocol)
    pickler.storages, pickler.id_ending = {}, (None,) * for_stream
    pickler.dump(value)
    return stream.getvalue(), pickler.storages
