"""The constructors that checkpoints call, under PyTorch's names. A file chooses their arguments, so all are checked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import ops
from rushlight.core.tensor import Tensor, wrap
from rushlight.nn.parameter import Parameter
from rushlight.ops import formats, quantization
from rushlight.ops.storages import TypedStorage, UntypedStorage
from rushlight.runtime import devices, dtypes
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage
from rushlight.serialization.files import BadFileError

MOST_DIMENSIONS = 64
_MOST_REPEATED = 1 << 24  # bytes that strides of 0 may add to indices, all of which are read on loading
LAYOUTS = {repr(each): each for each in vars(formats).values() if isinstance(each, formats.layout)}


def expect(value: Any, kind: Any, what: str) -> Any:
    if not isinstance(value, kind):
        raise BadFileError(f"it is damaged: {what} is of type {type(value).__name__}")
    return value


def _numbers(values: Any, what: str) -> tuple[int, ...]:
    if len(expect(values, (tuple, list), what)) > MOST_DIMENSIONS:
        raise BadFileError(f"a tensor has {len(values)} dimensions, past the limit of {MOST_DIMENSIONS}")
    if not all(type(each) is int and 0 <= each < 1 << 63 for each in values):
        raise BadFileError(f"it is damaged: {what} has something other than whole numbers from 0 to 2^63")
    return tuple(values)


def _layout(sizes: Any, strides: Any, dtype: Any, device: devices.device) -> Layout:
    sizes, strides = _numbers(sizes, "a tensor's shape"), None if strides is None else _numbers(strides, "a stride")
    return Layout(sizes, strides, expect(dtype, dtypes.dtype, "a dtype"), device)


def view_of(storage: Storage, dtype: Any, offset: Any, sizes: Any, strides: Any) -> Tensor:
    """A tensor that is known to lie within its storage. The offset and the strides count elements."""
    layout = _layout(sizes, strides, dtype, storage.device)
    start = _numbers([offset], "a tensor's offset")[0] * dtype.itemsize
    if layout.numel and start + layout.nbytes > storage.nbytes:
        raise BadFileError(
            f"it is damaged: a tensor with shape {list(layout.shape)}, strides {list(layout.strides)} and offset "
            f"{offset} leaves its storage of {storage.nbytes // dtype.itemsize} elements"
        )
    return wrap(storage, layout, start if layout.numel else min(start, storage.nbytes))


def typed(storage: Storage, dtype: dtypes.dtype) -> TypedStorage:
    return TypedStorage(dtype=dtype, device="meta")._over(storage)


def _rebuild_tensor(storage: Any, offset: Any, sizes: Any, strides: Any) -> Tensor:
    return _rebuild_tensor_v2(storage, offset, sizes, strides, False, None)


def _rebuild_tensor_v2(
    storage: Any, offset: Any, sizes: Any, strides: Any, requires_grad: Any, hooks: Any, metadata: Any = None
) -> Tensor:
    dtype = expect(storage, (TypedStorage, UntypedStorage), "a storage")._dtype
    return _rebuild_tensor_v3(storage, offset, sizes, strides, requires_grad, hooks, dtype, metadata)


def _rebuild_tensor_v3(
    storage: Any, offset: Any, sizes: Any, strides: Any, requires_grad: Any, hooks: Any, dtype: Any,
    metadata: Any = None,
) -> Tensor:  # fmt: skip
    """Hooks are never stored: that argument is always empty. `metadata` marks a lazy conjugate or negation."""
    tensor = view_of(
        expect(storage, (TypedStorage, UntypedStorage), "a storage")._storage, dtype, offset, sizes, strides
    )
    for mark, apply in (("conj", ops.conj_physical), ("neg", ops.neg)):
        if metadata is not None and expect(metadata, dict, "a tensor's metadata").get(mark):
            whole = view_of(tensor._storage, dtype, 0, [tensor._storage.nbytes // dtype.itemsize], None)
            tensor = view_of(apply(whole)._storage, dtype, offset, sizes, strides)
    return tensor.requires_grad_(requires_grad)


def _rebuild_meta_tensor_no_storage(dtype: Any, sizes: Any, strides: Any, requires_grad: Any) -> Tensor:
    layout = _layout(sizes, strides, dtype, devices.meta)
    return wrap(Storage.on(devices.meta, layout.nbytes), layout).requires_grad_(requires_grad)


def _rebuild_parameter(data: Any, requires_grad: Any, hooks: Any) -> Tensor:
    return Parameter(expect(data, Tensor, "a parameter's data"), requires_grad)


def _rebuild_parameter_with_state(data: Any, requires_grad: Any, hooks: Any, state: Any) -> Tensor:
    return restore_state(_rebuild_parameter(data, requires_grad, hooks), state)


def _rebuild_from_type_v2(rebuild: Any, cls: Any, arguments: Any, state: Any) -> Tensor:
    if not any(rebuild is each for each in CONSTRUCTORS) or not (isinstance(cls, type) and issubclass(cls, Tensor)):
        raise BadFileError("it is damaged: a tensor's class or constructor is not one")
    tensor = expect(rebuild(*expect(arguments, tuple, "a tensor's description")), Tensor, "a tensor")
    if cls is not Tensor:
        if cls.__module__.startswith("rushlight.") and not issubclass(cls, Parameter):
            raise BadFileError(f"it is damaged: a dense tensor cannot be a {cls.__name__}")
        tensor = Tensor._make_subclass(cls, tensor, tensor.requires_grad)
    return restore_state(tensor, state)


def restore_state(tensor: Any, state: Any) -> Tensor:
    """Give a tensor the attributes that were saved with it. Its own slots, which hold addresses, are out of reach."""
    if hasattr(type(tensor), "__setstate__"):
        tensor.__setstate__(state)
    elif isinstance(state, tuple) and len(state) == 4:  # the earliest releases made a tensor empty, then filled it
        tensor.data = _rebuild_tensor(*state)
    elif isinstance(state, tuple) and len(state) == 5:  # and a parameter likewise
        tensor.requires_grad_(False).data = state[0]
        tensor.requires_grad_(state[3])
    elif state is not None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        vars(tensor).update(expect(attributes or {}, dict, "a tensor's state"))
        for name, value in expect(slots, dict, "a tensor's state").items():
            if hasattr(Tensor, name):
                raise BadFileError(f"it is damaged: it sets {name!r} of a tensor")
            setattr(tensor, name, value)
    return tensor


def _get_layout(name: Any) -> formats.layout:
    return LAYOUTS[expect(name, str, "a layout's name")]


def _rebuild_sparse_tensor(layout: Any, parts: Any) -> Tensor:
    is_coo = layout is formats.sparse_coo
    *tensors, size = expect(parts, tuple, "a sparse tensor")[: 3 if is_coo else 4]
    *indices, values = [expect(each, Tensor, "a part of a sparse tensor") for each in tensors]
    if any(each.nbytes > each._storage.nbytes + _MOST_REPEATED for each in indices):
        raise BadFileError("it is damaged: a sparse tensor has far more indices than their storage holds")
    options = {
        "size": _numbers(size, "a tensor's shape"),
        "device": values.device,
        "requires_grad": values.requires_grad,
    }
    if is_coo:
        is_coalesced = len(parts) > 3 and parts[3] is True
        return rushlight.sparse_coo_tensor(*indices, values.detach(), is_coalesced=is_coalesced, **options)
    return rushlight.sparse_compressed_tensor(*indices, values.detach(), layout=layout, **options)


def _rebuild_qtensor(
    storage: Any, offset: Any, sizes: Any, strides: Any, quantizer: Any, requires_grad: Any, hooks: Any
) -> Tensor:
    dtype = expect(expect(storage, TypedStorage, "a storage").dtype, quantization.QuantizedType, "a quantized dtype")
    integers = view_of(storage._storage, dtype.integers, offset, sizes, strides)
    scheme, *parameters = expect(quantizer, tuple, "a quantizer")
    if scheme is quantization.per_tensor_affine:
        return quantization._make_per_tensor_quantized_tensor(integers, *parameters)
    scales, zero_points, axis = parameters
    if isinstance(scales, list):  # as early releases wrote them
        scales = ops.tensor([expect(each, float, "a scale") for each in scales], dtype=dtypes.float64, device="cpu")
        zero_points = ops.tensor([expect(each, int, "a zero point") for each in zero_points], device="cpu")
    return quantization._make_per_channel_quantized_tensor(integers, scales, zero_points, axis)


CONSTRUCTORS: list[Callable[..., Tensor]] = [
    _rebuild_tensor, _rebuild_tensor_v2, _rebuild_tensor_v3, _rebuild_meta_tensor_no_storage, _rebuild_parameter,
    _rebuild_parameter_with_state, _rebuild_sparse_tensor, _rebuild_qtensor,
]  # fmt: skip
