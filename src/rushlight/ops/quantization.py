"""Quantized tensors, as far as files need them: made, stored, reshaped and converted back, but not computed with."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from operator import index
from typing import Any, NoReturn, Self

from rushlight.core.tensor import Tensor
from rushlight.ops import formats
from rushlight.ops.base import function, operator
from rushlight.ops.storages import storage_class
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import Layout

__all__ = [
    "QInt8Storage", "QInt32Storage", "QUInt8Storage", "dequantize", "int_repr", "per_channel_affine",
    "per_channel_affine_float_qparams", "per_channel_symmetric", "per_tensor_affine", "per_tensor_symmetric",
    "q_per_channel_axis", "q_per_channel_scales", "q_per_channel_zero_points", "q_scale", "q_zero_point", "qint8",
    "qint32", "qscheme", "quantize_per_channel", "quantize_per_tensor", "quint8",
]  # fmt: skip


def _refuse(*ignored: Any) -> NoReturn:
    raise NotImplementedError("this is not supported for quantized tensors: convert with dequantize() first")


class QuantizedType(dtypes.dtype):
    """The dtype of a quantized tensor. No kernel has elements of it."""

    element = property(_refuse)

    def __init__(self, integers: dtypes.dtype) -> None:
        self.integers, self.name, self.itemsize = integers, f"q{integers.name}", integers.itemsize
        self.kind, self.is_signed = integers.kind, integers.is_signed
        self.is_floating_point = self.is_complex = False
        self.lowest = -(1 << 8 * self.itemsize - 1) if self.is_signed else 0
        self.highest = self.lowest + (1 << 8 * self.itemsize) - 1


class qscheme(formats._Constant):
    """How a quantized tensor's integers stand for numbers."""


quint8, qint8, qint32 = map(QuantizedType, (dtypes.uint8, dtypes.int8, dtypes.int32))
QUANTIZED_TYPES = {each.integers: each for each in (quint8, qint8, qint32)}
QUInt8Storage, QInt8Storage, QInt32Storage = (
    storage_class(name, dtype, __name__) for name, dtype in (("QUInt8", quint8), ("QInt8", qint8), ("QInt32", qint32))
)
per_tensor_affine, per_channel_affine = qscheme("per_tensor_affine"), qscheme("per_channel_affine")
per_channel_affine_float_qparams = qscheme("per_channel_affine_float_qparams")
per_tensor_symmetric, per_channel_symmetric = qscheme("per_tensor_symmetric"), qscheme("per_channel_symmetric")


class QuantizedTensor(Tensor):
    """Integers that stand for `(integer - zero_point) * scale`. With an axis, both are vectors along it."""

    __slots__ = ("_integers", "_quantizer")
    _storage = _offset = property(_refuse)
    is_quantized = True

    def __new__(cls, integers: Tensor, quantizer: tuple[Any, ...]) -> QuantizedTensor:
        self = object.__new__(cls)
        self._node = self._base = self._grad = None
        self._hold(integers, quantizer)
        return self

    def __init__(self, *ignored: Any) -> None:
        """`__new__` has done the work."""

    def _hold(self, integers: Tensor, quantizer: tuple[Any, ...]) -> None:
        self._integers, self._quantizer, self._counter = integers, quantizer, integers._counter
        self._layout = Layout(
            integers._layout.shape, integers.stride(), QUANTIZED_TYPES[integers.dtype], integers.device
        )

    def qscheme(self) -> qscheme:
        """Whether there is one scale or one for each channel."""
        if len(self._quantizer) == 2:
            return per_tensor_affine
        return per_channel_affine_float_qparams if self._quantizer[1].is_floating_point() else per_channel_affine

    def detach(self) -> Tensor:
        return QuantizedTensor(self._integers, self._quantizer)

    data = property(detach, _refuse)

    def clone(self, **options: Any) -> Tensor:
        return QuantizedTensor(self._integers.clone(**options), self._quantizer)

    def contiguous(self, **options: Any) -> Tensor:  # type: ignore[override]
        return QuantizedTensor(self._integers.contiguous(**options), self._quantizer)

    def copy_(self, src: Any, non_blocking: bool = False) -> Self:
        """Take the integers and the scales of a tensor of the same dtype."""
        if not isinstance(src, QuantizedTensor) or (src.dtype, src.shape) != (self.dtype, self.shape):
            raise RuntimeError(f"copy_(): expected a {self.dtype} tensor of shape {list(self.shape)}")
        self._hold(self._integers.copy_(src._integers), src._quantizer)
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return QuantizedTensor, (self._integers, self._quantizer)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return QuantizedTensor(*copy.deepcopy((self._integers, self._quantizer), memo))

    def __repr__(self) -> str:  # type: ignore[override]
        names = ("scale", "zero_point", "axis")
        settings = ", ".join(f"{name}={value}" for name, value in zip(names, self._quantizer))
        start = f"{repr(dequantize(self))[:-1]}, size={tuple(self.shape)}, dtype={self.dtype},"
        return f"{start}\n       quantization_scheme={self.qscheme()}, {settings})"


def _rearranging(name: str) -> Callable[..., Tensor]:
    def rearrange(self: QuantizedTensor, *args: Any, **kwargs: Any) -> Tensor:
        quantizer = parameters(self, per_channel=False)
        return QuantizedTensor(getattr(self._integers, name)(*args, **kwargs), quantizer)

    return rearrange


for _name in ("__getitem__", "flatten", "permute", "reshape", "select", "squeeze", "t", "transpose", "unsqueeze"):
    setattr(QuantizedTensor, _name, _rearranging(_name))


def parameters(input: Tensor, per_channel: bool | None = None) -> tuple[Any, ...]:
    """The scale and the zero point, and the axis if there is one."""
    if not isinstance(input, QuantizedTensor):
        raise NotImplementedError(f"expected a quantized tensor, but got one of {input.dtype}")
    if per_channel not in (None, len(input._quantizer) == 3):
        raise RuntimeError(f"expected a tensor quantized per {'channel' if per_channel else 'tensor'}")
    return input._quantizer


def _quantized_type(integers: Tensor) -> QuantizedType:
    if integers.dtype not in QUANTIZED_TYPES:
        raise RuntimeError(f"a quantized tensor holds uint8, int8 or int32, not {integers.dtype}")
    return QUANTIZED_TYPES[integers.dtype]


@function
def _make_per_tensor_quantized_tensor(input: Tensor, scale: float, zero_point: int) -> Tensor:
    """A quantized tensor over these integers."""
    dtype, scale, zero_point = _quantized_type(input), float(scale), index(zero_point)
    if not dtype.lowest <= zero_point <= dtype.highest:
        raise RuntimeError(f"the zero point {zero_point} is out of range for {dtype}")
    return QuantizedTensor(input, (scale, zero_point))


def _per_channel(input: Tensor, scale: Tensor, zero_point: Tensor, axis: int) -> tuple[Tensor, Tensor, int]:
    if not 0 <= index(axis) < input.ndim:
        raise RuntimeError(f"the channel axis {axis} is out of range for {input.ndim} dimensions")
    if not scale.shape == zero_point.shape == (input.shape[axis],) or not scale.is_floating_point():
        raise RuntimeError(f"expected {input.shape[axis]} floating-point scales and as many zero points")
    if zero_point.is_floating_point():
        return scale.detach().float(), zero_point.detach().float(), axis
    return scale.detach().double(), zero_point.long(), axis


@function
def _make_per_channel_quantized_tensor(input: Tensor, scale: Tensor, zero_point: Tensor, axis: int) -> Tensor:
    """A quantized tensor over these integers, with a scale and a zero point for each index along `axis`."""
    _quantized_type(input)
    return QuantizedTensor(input, _per_channel(input, scale, zero_point, axis))


def _along(axis: int, ndim: int, *vectors: Tensor) -> list[Tensor]:
    return [each.view(-1, *[1] * (ndim - axis - 1)) for each in vectors]


def _integers(input: Tensor, scale: Tensor, zero_point: Any, dtype: Any) -> Tensor:
    if input.dtype is not dtypes.float32 or not isinstance(dtype, QuantizedType):
        raise RuntimeError(f"can quantize float32 to quint8, qint8 or qint32, but not {input.dtype} to {dtype}")
    steps = (input.detach() * scale.float().reciprocal() + zero_point).round()  # ties fall as PyTorch's do
    steps = steps.double() if dtype is qint32 else steps
    return steps.nan_to_num(math.inf).clamp(dtype.lowest, dtype.highest).to(dtype.integers)


@function
def quantize_per_tensor(input: Tensor, scale: float | Tensor, zero_point: int | Tensor, dtype: dtypes.dtype) -> Tensor:
    """`round(input / scale + zero_point)`, clamped to the range of `dtype`, as a quantized tensor."""
    scale, zero_point = float(scale), index(zero_point)
    integers = _integers(input, input.new_full((), scale, dtype=dtypes.float32), zero_point, dtype)
    return _make_per_tensor_quantized_tensor(integers, scale, zero_point)


@function
def quantize_per_channel(input: Tensor, scales: Tensor, zero_points: Tensor, axis: int, dtype: dtypes.dtype) -> Tensor:
    """`quantize_per_tensor` with a scale and a zero point for each index along `axis`."""
    scales, zero_points, axis = _per_channel(input, scales.clone(), zero_points.clone(), axis)
    scale, zero_point = _along(axis, input.ndim, scales, zero_points)
    made = QuantizedTensor(_integers(input, scale, zero_point, dtype), (scales, zero_points, axis))
    lowest, highest = _quantized_type(made._integers).lowest, _quantized_type(made._integers).highest
    if not zero_points.is_floating_point() and ((zero_points < lowest) | (zero_points > highest)).any():
        raise RuntimeError(f"a zero point is out of range for {dtype}")
    return made


@operator
def dequantize(input: Tensor) -> Tensor:
    """The float32 numbers that a quantized tensor stands for. Any other tensor is converted to float32."""
    if not isinstance(input, QuantizedTensor):
        return input.float()
    scale, zero_point, *axis = input._quantizer
    if axis:
        scale, zero_point = _along(axis[0], input.ndim, scale, zero_point)
    return ((input._integers.float() - zero_point) * scale).float()


@operator
def int_repr(input: Tensor) -> Tensor:
    """A copy of a quantized tensor's integers."""
    parameters(input)
    return input._integers.clone()  # type: ignore[attr-defined]


@operator
def q_scale(input: Tensor) -> float:
    """The scale of a tensor that is quantized as a whole."""
    return parameters(input, per_channel=False)[0]


@operator
def q_zero_point(input: Tensor) -> int:
    """The integer that stands for zero in a tensor that is quantized as a whole."""
    return parameters(input, per_channel=False)[1]


@operator
def q_per_channel_scales(input: Tensor) -> Tensor:
    """The scale of each channel."""
    return parameters(input, per_channel=True)[0]


@operator
def q_per_channel_zero_points(input: Tensor) -> Tensor:
    """The zero point of each channel."""
    return parameters(input, per_channel=True)[1]


@operator
def q_per_channel_axis(input: Tensor) -> int:
    """The dimension whose indices are the channels."""
    return parameters(input, per_channel=True)[2]
