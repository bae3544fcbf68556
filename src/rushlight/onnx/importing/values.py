"""What flows along a graph's edges: tensors, lists of them, None for an absent value, and small known arrays."""

from __future__ import annotations

import copy
import math
import os
from typing import Any

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper

import rushlight
from rushlight import Tensor
from rushlight.runtime import dtypes

MOST_KNOWN = 64


class InvalidModelError(RuntimeError):
    """A model is damaged, breaks ONNX's rules, or uses something that is not supported."""


class Known:
    """Sizes or small constants, kept as Python numbers.

    Arithmetic on shapes then reads no tensor, which would cut `compile`'s recording and freeze a dynamic size.
    """

    __slots__ = ("_tensor", "array", "dtype")

    def __init__(self, numbers: Any, dtype: dtypes.dtype = dtypes.int64) -> None:
        self.array, self.dtype = np.asarray(numbers, object), dtype
        self._tensor: Tensor | None = None

    def tolist(self) -> Any:
        return self.array.tolist()

    def tensor(self) -> Tensor:
        if self._tensor is not None:
            return self._tensor
        return rushlight.tensor(self.tolist(), dtype=self.dtype).view(self.array.shape)

    def lasting(self) -> Known:
        """Make the tensor now, for a constant that every call uses."""
        self._tensor = self.tensor()
        return self


def is_fixed_at(size: Any, number: int) -> bool:
    """Compares without freezing a dynamic size."""
    return type(size) is int and size == number


def as_tensor(value: Any) -> Any:
    return value.tensor() if type(value) is Known else value


def storage_of(value: Any) -> Any:
    """The memory that a value holds as a tensor, if any."""
    return getattr(value._tensor if type(value) is Known else value, "_storage", None)


def dtype_of(number: int | str) -> dtypes.dtype:
    """The dtype of one of ONNX's element types, which the first opsets give by name."""
    code = onnx.TensorProto.DataType.Value(number.upper()) if isinstance(number, str) else number
    if code not in helper.get_all_tensor_dtypes():
        raise InvalidModelError(f"there is no element type {number}")
    if (found := dtypes.BY_NAME.get(helper.tensor_dtype_to_np_dtype(code).name)) is None:
        raise InvalidModelError(f"the element type {onnx.TensorProto.DataType.Name(code)} is not supported")
    return found


def type_of(value: Any, has_sizes: bool = False) -> bytes:
    """A value's type and rank, and if asked its sizes, as a serialised `TypeProto`."""
    if value is None:
        return b""
    if isinstance(value, list):
        return helper.make_sequence_type_proto(onnx.TypeProto.FromString(type_of(value[0]))).SerializeToString()
    code = helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype.name))
    sizes = [size if has_sizes and type(size) is int else None for size in as_tensor(value).shape]
    return helper.make_tensor_type_proto(code, sizes).SerializeToString()


def from_array(array: Any) -> Tensor:
    """A copy of a NumPy array of any dtype that rushlight has."""
    array = np.array(array, order="C")
    dtype = dtype_of(helper.np_dtype_to_tensor_dtype(array.dtype))
    if not array.size:
        return rushlight.empty(array.shape, dtype=dtype)
    return rushlight.from_numpy(array.reshape(-1).view(np.uint8)).view(dtype).view(array.shape).clone()


def to_array(tensor: Tensor) -> np.ndarray:
    raw = tensor.detach().clone(memory_format=rushlight.contiguous_format).view(-1).view(rushlight.uint8)
    return raw.cpu().numpy().view(tensor.dtype.name).reshape(tuple(tensor.shape))


def _with_data(proto: onnx.TensorProto, path: str) -> onnx.TensorProto:
    """A copy with its external data read. The onnx package refuses a link, and a file outside the model's folder.

    A download cache such as Hugging Face's links both the model and its data to files that lie side by side elsewhere.
    The model's folder is then that one.
    """
    proto, folder = copy.copy(proto), os.path.dirname(os.path.abspath(path))
    for entry in proto.external_data:
        if entry.key == "location" and os.path.islink(path):
            real_folder, real_name = os.path.split(os.path.realpath(os.path.join(folder, entry.value)))
            if real_folder == os.path.dirname(os.path.realpath(path)):
                folder, entry.value = real_folder, real_name
    external_data_helper.load_external_data_for_tensor(proto, folder)
    proto.data_location = onnx.TensorProto.DEFAULT
    return proto


def read_tensor(proto: onnx.TensorProto | onnx.SparseTensorProto, path: str | None) -> Tensor:
    if isinstance(proto, onnx.SparseTensorProto):
        values, places = read_tensor(proto.values, path), read_tensor(proto.indices, path)
        dense = values.new_zeros(list(proto.dims))
        (dense.view(-1) if places.ndim == 1 else dense)[tuple(places.view(len(places), -1).T)] = values
        return dense
    dtype_of(proto.data_type)
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        if path is None:
            raise InvalidModelError(f"the tensor {proto.name!r} is in external data, so load the model by its path")
        proto = _with_data(proto, path)
    try:
        if min(proto.dims, default=0) < 0:
            raise ValueError("a size is negative")
        return from_array(numpy_helper.to_array(proto))
    except ValueError as error:
        raise InvalidModelError(f"the tensor {proto.name!r} of shape {list(proto.dims)} is damaged: {error}") from error


def constant(tensor: Tensor) -> Tensor | Known:
    is_small = tensor.ndim <= 1 and math.prod(tensor.shape) <= MOST_KNOWN and tensor.dtype != dtypes.uint64
    return Known(tensor.tolist(), tensor.dtype).lasting() if is_small else tensor
