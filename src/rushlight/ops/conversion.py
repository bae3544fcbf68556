"""Copies: to another dtype, device or memory format, and into existing tensors."""

from __future__ import annotations

import builtins
import warnings
from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Value
from rushlight.core.modes import intercepted, thread
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.saved import note_write
from rushlight.core.tensor import Tensor, allocate
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Described, Formula
from rushlight.kernels.temporaries import plan_copy
from rushlight.ops.base import Number, attach, function, method, operator, repeatable
from rushlight.ops.formats import contiguous_format, formatted, memory_format, preserve_format
from rushlight.runtime import devices, dtypes
from rushlight.runtime.cuda import transfers
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["clone", "detach", "detach_", "fill", "fill_", "zero_"]


def _same(value: Value) -> Value:
    return value


def _plan_copy(kernels: Kernels, target: Layout, source: Described) -> Run:
    if isinstance(source, Layout) and (source.dtype is target.dtype or source.device is not target.device):
        return plan_copy(target, source)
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

    def __call__(self, source: Any, *, layout: Layout, out: Tensor | None = None) -> Any:  # type: ignore[override]
        # Every factory, cast and clone comes through here, so a planned call takes no further Python.
        is_tensor = isinstance(source, Tensor)
        plan = self.plans.get((source._layout if is_tensor else source.__class__, ("layout", layout)))
        if plan is None or intercepted or out is not None:
            return super().__call__(source, layout=layout, out=out)
        result = allocate(layout)
        plan.run(result._storage.address, source._storage.address + source._offset if is_tensor else source)
        if (
            is_tensor
            and (source._node or (source._base is not None and source._base._node))
            and thread.records_gradients
        ):
            self.record(plan, (source,), {"layout": layout}, (result,))
        return result

    def infer(self, source: Described, *, layout: Layout) -> Layout:
        _check_source(source, layout)
        return layout

    def check_devices(self, device: devices.device, operands: Sequence[Layout]) -> None:
        """Copying is how data changes device."""

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], source: Described, *, layout: Layout) -> Run:
        return _plan_copy(kernels, layout, source)

    def gradient(self, call: Call, grad: Tensor, *, layout: Layout) -> Gradients:
        return (grad,)

    def label(self, source: Layout, *, layout: Layout) -> str:
        return "clone" if source.dtype is layout.dtype and source.device is layout.device else "to_copy"


class Assign(Primitive):
    """`Convert` into a tensor that exists. That tensor is an operand too, so that its old history gets zeros."""

    writes_in_place = True
    check_devices = Convert.check_devices

    def into(self, target: Tensor, source: Any) -> Tensor:
        """The call, at once if it has a plan, no overlap to consider and no history to record."""
        if intercepted:
            return self(target, source, out=target)
        layout, storage, untracked = target._layout, target._storage, not thread.records_gradients
        if isinstance(source, Tensor):
            described, argument = source._layout, source._storage.address + source._offset
            is_apart = source._storage is not storage and not (storage.exposed and source._storage.exposed)
            is_plain = is_apart and (untracked or not source.requires_grad)
        else:
            described, argument, is_plain = source.__class__, source, True
        plan = self.plans.get((layout, described, "into", layout))
        has_history = not untracked and (target if target._base is None else target._base)._node is not None
        if plan is None or not is_plain or has_history or storage.readonly:
            return self(target, source, out=target)
        plan.run(storage.address + target._offset, 0, argument)
        note_write(target)
        return target

    def infer(self, target: Layout, source: Described) -> Layout:
        _check_source(source, target)
        return target.like()

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], target: Layout, source: Described) -> Run:
        copy = _plan_copy(kernels, outputs[0], source)
        return lambda output, target, source: copy(output, source)

    def gradient(self, call: Call, grad: Tensor) -> Gradients:
        return grad.new_zeros(()).expand(grad.shape) if call.needs[0] else None, grad


convert, assign = Convert("clone"), Assign("copy")


def filled(layout: Layout, value: Any) -> Tensor:
    """A new tensor of one number."""
    if value.__class__ is not int or not 0 <= value <= 1:
        check_fits(value, layout.dtype)
    return convert(value, layout=layout)


def _converted(input: Tensor, layout: Layout) -> Tensor:
    """A copy with exactly this layout."""
    return convert(input, layout=layout)


attach("_converted", _converted)


@operator
@repeatable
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
    layout = input._layout
    if memory_format is contiguous_format:
        return input if layout.contiguous else convert(input, layout=layout.new(layout.shape))
    return input if input.is_contiguous(memory_format) else clone(input, memory_format=memory_format)


@method
def copy_(input: Tensor, src: Tensor | Number, non_blocking: bool = False) -> Tensor:
    """Overwrite the elements with those of `src`, broadcast and converted.

    With `non_blocking`, a copy between pinned memory and a GPU returns before it is done.
    """
    extra = src._layout.ndim - input._layout.ndim if isinstance(src, Tensor) else 0
    if extra > 0 and isinstance(src, Tensor) and src.shape[:extra].numel() == 1:
        src = src.reshape(src.shape[extra:])
    if non_blocking and isinstance(src, Tensor) and src._layout.device is not input._layout.device:
        with transfers.unawaited(input._storage, src._storage):
            return assign.into(input, src)
    return assign.into(input, src)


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
    layout = input._layout
    check_fits(value, layout.dtype)
    if layout.dense:
        return assign.into(input, value)
    # Every copy of a repeated element gets the same value, so this is the one write that an expanded tensor allows.
    distinct = input[tuple(slice(None if stride else 1) for stride in layout.strides)] if layout.repeats else input
    assign.into(distinct, value)
    return input


@function
def fill(input: Tensor, value: Tensor | Number) -> Tensor:
    """A tensor like the input, all of one value."""
    return fill_(clone(input), value)


@operator
def zero_(input: Tensor) -> Tensor:
    """Set every element to zero."""
    return assign.into(input, 0) if input._layout.dense else fill_(input, 0)


def destination(
    *args: Any, device: Any = None, dtype: Any = None, non_blocking: bool = False, memory_format: Any = None
) -> tuple[devices.device | None, Any, bool, Any]:
    """The device, dtype, `non_blocking` and memory format that the arguments of a `to` ask for."""
    for argument in args:
        if isinstance(argument, (dtypes.dtype, type)):
            dtype = argument
        elif isinstance(argument, Tensor):
            device, dtype = argument._layout.device, argument._layout.dtype
        elif argument is not None and not isinstance(argument, builtins.bool):
            device = argument
    non_blocking = next((each for each in args if isinstance(each, builtins.bool)), non_blocking)
    device = None if device is None else devices.resolve(device)
    return device, None if dtype is None else dtypes.resolve(dtype), non_blocking, memory_format


@method
@repeatable
def to(
    input: Tensor,
    *args: Any,
    device: devices.DeviceLike = None,
    dtype: dtypes.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: memory_format | None = None,
    tensor: Tensor | None = None,
) -> Tensor:
    """This tensor with another device, dtype or format: `to(dtype)`, `to(device, dtype)` or `to(other_tensor)`.

    It is returned as it is if nothing changes, unless `copy` is set. With `non_blocking`, a copy from pinned memory
    to a GPU returns before it is done.
    """
    own, flags = input._layout, [each for each in args if isinstance(each, builtins.bool)]
    place, dtype, non_blocking, _ = destination(tensor, *args, device=device, dtype=dtype, non_blocking=non_blocking)
    device, dtype, copy = place or own.device, dtype or own.dtype, flags[1] if flags[1:] else copy
    if dtype is own.dtype and device is own.device and not copy and _is_in_format(input, memory_format):
        return input
    if own.dtype.is_complex and not dtype.is_complex and dtype is not dtypes.bool:
        warnings.warn("Casting complex values to real discards the imaginary part", stacklevel=3)
    if non_blocking and device is not own.device:
        thread.has_read_data = True  # a replay would not know whether its source is pinned
        with transfers.unawaited(input._storage):
            return convert(input, layout=formatted(own, memory_format, dtype, device))
    return convert(input, layout=formatted(own, memory_format, dtype, device))


def _is_in_format(input: Tensor, format: memory_format | None) -> bool:
    """Where a shape fits both formats, the strides must also tell later operators which one is meant."""
    if format is None or format is preserve_format:
        return True
    return input.is_contiguous(format) and input._layout.prefers_channels_last == (format is not contiguous_format)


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
def type_as(input: Tensor, other: Tensor) -> Tensor:
    """This tensor with the dtype and device of `other`."""
    return to(input, other.device, other.dtype)


@method
def cpu(input: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """`to("cpu")`."""
    if input._layout.device is devices.cpu and memory_format is None:
        return input
    return to(input, devices.cpu, memory_format=memory_format)


def _attach_cast(name: str, dtype: dtypes.dtype) -> None:
    def cast(input: Tensor, memory_format: memory_format | None = None) -> Tensor:
        if input._layout.dtype is dtype and memory_format is None:
            return input
        return to(input, dtype) if memory_format is None else to(input, dtype, memory_format=memory_format)

    cast.__name__, cast.__doc__ = name, f"`to({dtype.name})`."
    attach(name, cast)


for _name, _dtype in {
    "bool": dtypes.bool, "byte": dtypes.uint8, "char": dtypes.int8, "short": dtypes.int16, "int": dtypes.int32,
    "long": dtypes.int64, "half": dtypes.float16, "bfloat16": dtypes.bfloat16, "float": dtypes.float32,
    "double": dtypes.float64, "chalf": dtypes.complex32, "cfloat": dtypes.complex64, "cdouble": dtypes.complex128,
}.items():  # fmt: skip
    _attach_cast(_name, _dtype)


detach_ = Tensor.detach_
