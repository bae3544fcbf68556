"""Moving all of a module's tensors to another dtype, device or memory format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor
from rushlight.nn.modules.base.members import Members
from rushlight.nn.parameter import is_lazy
from rushlight.ops.conversion import destination
from rushlight.ops.creation import empty_like
from rushlight.runtime import devices, dtypes


class _Conversion:
    """One pass of a function over a tree of modules. A tensor held in several places stays one object."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self.function = function
        self.done: dict[Tensor, Any] = {}

    def __call__(self, tensor: Tensor) -> Tensor:
        return self.function(tensor)

    def buffer(self, buffer: Tensor) -> Tensor:
        if buffer not in self.done:
            self.done[buffer] = self._in_place(buffer) if is_lazy(buffer) else self(buffer)
        return self.done[buffer]

    def parameter(self, parameter: Tensor) -> Any:
        if parameter not in self.done:
            with no_grad():
                self.done[parameter] = self._in_place(parameter)
        return self.done[parameter]

    def _in_place(self, tensor: Tensor) -> Tensor:
        """The same object where possible, since optimizers hold it."""
        converted = self(tensor.data if is_lazy(tensor) else tensor)
        gradient = tensor._grad
        if converted.is_meta != tensor.is_meta:  # whoever holds the original must not lose its values
            original, tensor = tensor, Tensor._make_subclass(type(tensor), converted, tensor.requires_grad)
            vars(tensor).update(vars(original))
            tensor.grad = None if gradient is None else self(gradient)
            return tensor
        if converted is not tensor:
            tensor.data = converted
        if gradient is not None:
            gradient.data = self(gradient)
        return tensor


class Conversions(Members):
    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Replace the contents of each parameter, gradient and buffer with `fn` of it."""
        conversion = fn if isinstance(fn, _Conversion) else _Conversion(fn)
        for child in self.children() if recurse else ():
            child._apply(conversion)
        for name, parameter in self._parameters.items():
            if parameter is not None:
                self._parameters[name] = conversion.parameter(parameter)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                self._buffers[name] = conversion.buffer(buffer)
        return self

    def to(
        self,
        *args: Any,
        device: devices.DeviceLike = None,
        dtype: Any = None,
        non_blocking: bool = False,
        memory_format: Any = None,
    ) -> Self:
        """Convert this module in place: `to(device)`, `to(dtype)`, `to(device, dtype)` or `to(tensor)`.

        Integer tensors keep their dtype, and the memory format applies to those of 4 or 5 dimensions.
        """
        device, dtype, non_blocking, _ = destination(*args, device=device, dtype=dtype, non_blocking=non_blocking)
        if dtype is not None and dtype.kind < dtypes.FLOATING:
            raise TypeError(f"nn.Module.to only accepts floating point or complex dtypes, but got {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            if tensor.is_meta and device not in (None, devices.meta):
                raise NotImplementedError("Cannot copy out of meta tensor; no data! Use Module.to_empty() instead")
            return tensor.to(
                device=device,
                dtype=dtype if tensor.dtype.kind >= dtypes.FLOATING else None,
                non_blocking=non_blocking,
                memory_format=memory_format if tensor.ndim in (4, 5) else None,
            )

        return self._apply(convert)

    def to_empty(self, *, device: devices.DeviceLike, recurse: bool = True) -> Self:
        """Move to a device without copying: the elements are not set."""
        return self._apply(lambda tensor: empty_like(tensor, device=device), recurse=recurse)

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self._apply(lambda tensor: tensor.cpu())

    def cuda(self, device: devices.DeviceLike = None) -> Self:
        """Move to a CUDA device."""
        return self.to("cuda" if device is None else device)

    def share_memory(self) -> Self:
        """Move every tensor to memory that other processes can map."""
        return self._apply(lambda tensor: tensor.share_memory_())

    def _cast_floats(self, dtype: dtypes.dtype) -> Self:
        return self._apply(lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor)

    def float(self) -> Self:
        """Cast the floating-point tensors to float32."""
        return self._cast_floats(dtypes.float32)

    def double(self) -> Self:
        """Cast the floating-point tensors to float64."""
        return self._cast_floats(dtypes.float64)

    def half(self) -> Self:
        """Cast the floating-point tensors to float16."""
        return self._cast_floats(dtypes.float16)

    def bfloat16(self) -> Self:
        """Cast the floating-point tensors to bfloat16."""
        return self._cast_floats(dtypes.bfloat16)

    def type(self, dst_type: Any) -> Self:
        """Cast every tensor, integer ones too."""
        return self._apply(lambda tensor: tensor.type(dst_type))
