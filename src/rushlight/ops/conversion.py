"""Copies: to another dtype, device or memory format, and into existing tensors."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Value
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Described, Formula
from rushlight.ops.base import Number, attach, method, operator
from rushlight.ops.formats import contiguous_format, formatted, memory_format, preserve_format
from rushlight.runtime import devices, dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["clone", "detach", "fill_", "zero_"]


def _same(value: Value) -> Value:
    return value


def _plan_copy(kernels: Kernels, target: Layout, source: Described) -> Run:
    if isinstance(source, Layout) and source.dtype is target.dtype:
        return kernels.copy.plan(target, source)
    return kernels.pointwise.plan(Formula(_same, (target.dtype.element.computed,)), [target], [source])


def _check_source(source: Described, target: Layout) -> None:
    if not isinstance(source, Layout):
        dtypes.of_number(source or type(None))
        return
    sizes = zip(reversed(source.shape), reversed(target.shape))
    if source.ndim > target.ndim or any(size not in (1, wanted) for size, wanted in sizes):
        raise RuntimeError(f"a source of shape {list(source.shape)} does not broadcast to shape {list(target.shape)}")
    if source.device is devices.meta and target.device is not devices.meta:
        raise NotImplementedError("Cannot copy out of meta tensor; no data!")


class Convert(Primitive):
    """A new tensor of the given layout, holding a broadcast tensor or number: a clone, a cast or a fill."""

    def infer(self, source: Described, *, layout: Layout) -> Layout:
        _check_source(source, layout)
        return layout

    def check_devices(self, device: devices.device, operands: Sequence[Layout]) -> None:
        """Copying is how data changes device."""

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], source: Described, *, layout: Layout) -> Run:
        return _plan_copy(kernels, layout, source)

    def gradient(self, call: Call, grad: Tensor, *, layout: Layout) -> Gradients:
        return (grad,)


class Assign(Primitive):
    """`Convert` into a tensor that exists. That tensor is an operand too, so that its old history gets zeros."""

    writes_in_place = True
    check_devices = Convert.check_devices  # type: ignore[assignment]

    def infer(self, target: Layout, source: Described) -> Layout:
        _check_source(source, target)
        return target.like()

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], target: Layout, source: Described) -> Run:
        copy = _plan_copy(kernels, outputs[0], source)
        return lambda output, target, source: copy(output, source)

    def gradient(self, call: Call, grad: Tensor) -> Gradients:
        return grad.new_zeros(()).expand(grad.shape) if call.needs[0] else None, grad


convert, assign = Convert("clone"), Assign("copy")


def _converted(input: Tensor, layout: Layout) -> Tensor:
    """A copy with exactly this layout."""
    return convert(input, layout=layout)


attach("_converted", _converted)


@operator
def clone(input: Tensor, *, memory_format: memory_format | None = preserve_format) -> Tensor:
    """A copy in new memory, through which gradients flow."""
    layout = input._layout
    return convert(input, layout=formatted(layout, memory_format, layout.dtype, layout.device))


def detach(input: Tensor) -> Tensor:
    """The same memory without history."""
    return input.detach()


@method
def contiguous(input: Tensor, memory_format: memory_format = contiguous_format) -> Tensor:
    """This tensor if it is packed in the given format, and otherwise a copy that is."""
    return input if input.is_contiguous(memory_format) else clone(input, memory_format=memory_format)


@method
def copy_(input: Tensor, src: Tensor | Number, non_blocking: bool = False) -> Tensor:
    """Overwrite the elements with those of `src`, broadcast and converted. Host copies always finish at once."""
    if isinstance(src, Tensor) and src.ndim > input.ndim and src.numel() == src.shape[src.ndim - input.ndim :].numel():
        src = src.reshape(src.shape[src.ndim - input.ndim :])
    return assign(input, src, out=input)


def check_fits(value: Any, dtype: dtypes.dtype) -> None:
    """Refuse a Python number that `dtype` cannot hold."""
    if isinstance(value, Tensor) or dtype.kind == dtypes.BOOLEAN or dtype.is_complex:
        return
    element = dtype.element
    if isinstance(value, builtins.complex):
        fits = not value.imag
    elif dtype.is_floating_point:
        largest = (2 - 2.0**-element.mantissa_bits) * 2.0**element.exponent_bias
        fits = element.size != 4 or not largest < abs(value) < float("inf")
    else:  # small negative numbers wrap into an unsigned type, as in PyTorch
        fits = (element.lowest or -element.highest) <= value < element.highest + 1
    if not fits:
        raise RuntimeError(f"value {value} cannot be converted to type {dtype} without overflow")


@operator
def fill_(input: Tensor, value: Tensor | Number) -> Tensor:
    """Set every element to a number, or to the value of a 0-d tensor."""
    if isinstance(value, Tensor) and value.ndim:
        raise RuntimeError(f"only a 0-dimension value tensor is supported, but got one with {value.ndim} dimensions")
    check_fits(value, input.dtype)
    layout = input._layout
    # Every copy of a repeated element gets the same value, so this is the one write that an expanded tensor allows.
    distinct = input[tuple(slice(None if stride else 1) for stride in layout.strides)] if layout.repeats else input
    assign(distinct, value, out=distinct)
    return input


@operator
def zero_(input: Tensor) -> Tensor:
    """Set every element to zero."""
    return fill_(input, 0)


@method
def to(
    input: Tensor,
    *args: Any,
    device: devices.DeviceLike = None,
    dtype: dtypes.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: memory_format | None = None,
) -> Tensor:
    """This tensor with another device, dtype or format: `to(dtype)`, `to(device, dtype)` or `to(other_tensor)`.

    It is returned as it is if nothing changes, unless `copy` is set. Host copies always finish at once.
    """
    flags = []
    for argument in args:
        if isinstance(argument, Tensor):
            device, dtype = argument.device, argument.dtype
        elif isinstance(argument, (dtypes.dtype, type)):
            dtype = dtypes.resolve(argument)
        elif isinstance(argument, bool):
            flags.append(argument)
        elif argument is not None:
            device = argument
    own = input._layout
    dtype, device = dtypes.resolve(dtype, own.dtype), own.device if device is None else devices.resolve(device)
    in_format = memory_format is None or memory_format is preserve_format or input.is_contiguous(memory_format)
    if dtype is own.dtype and device is own.device and in_format and not (copy or any(flags[1:])):
        return input
    return convert(input, layout=formatted(own, memory_format, dtype, device))


@method
def cuda(
    input: Tensor,
    device: devices.DeviceLike = None,
    non_blocking: bool = False,
    memory_format: memory_format | None = None,
) -> Tensor:
    """This tensor on a CUDA device."""
    if device is not None and devices.device(device).type != "cuda":
        raise RuntimeError(f"Invalid device {device}, must be cuda device")
    return to(input, "cuda" if device is None else device, non_blocking=non_blocking, memory_format=memory_format)


@method
def to_dense(input: Tensor) -> Tensor:
    """This tensor, which is dense already."""
    return input


@method
def type_as(input: Tensor, other: Tensor) -> Tensor:
    """This tensor with the dtype and device of `other`."""
    return to(input, other.device, other.dtype)


def _attach_shorthand(name: str, **target: Any) -> None:
    def shorthand(input: Tensor, memory_format: memory_format | None = None) -> Tensor:
        return to(input, memory_format=memory_format, **target)

    shorthand.__name__, shorthand.__doc__ = name, f"`to({', '.join(map(repr, target.values()))})`."
    attach(name, shorthand)


_attach_shorthand("cpu", device="cpu")
for _name, _dtype in {
    "bool": dtypes.bool, "byte": dtypes.uint8, "char": dtypes.int8, "short": dtypes.int16, "int": dtypes.int32,
    "long": dtypes.int64, "half": dtypes.float16, "bfloat16": dtypes.bfloat16, "float": dtypes.float32,
    "double": dtypes.float64, "chalf": dtypes.complex32, "cfloat": dtypes.complex64, "cdouble": dtypes.complex128,
}.items():  # fmt: skip
    _attach_shorthand(_name, dtype=_dtype)
