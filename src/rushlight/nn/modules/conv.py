"""Convolutions and transposed convolutions in one to three dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from rushlight.core.tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.common_types import _size_any_t
from rushlight.nn.modules.base.members import QuickParameter
from rushlight.nn.modules.lazy import LazyModuleMixin
from rushlight.nn.modules.linear import reset_affine
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import _ntuple, _reverse_repeat_tuple
from rushlight.nn.parameter import Parameter, UninitializedParameter
from rushlight.ops.creation import empty

__all__ = [
    "Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d", "LazyConv1d", "LazyConv2d",
    "LazyConv3d", "LazyConvTranspose1d", "LazyConvTranspose2d", "LazyConvTranspose3d",
]  # fmt: skip

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    _dimensions: ClassVar[int]
    weight: Any = QuickParameter()
    bias: Any = QuickParameter()

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: str | tuple[int, ...],
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = kernel_size, stride, dilation
        self.padding: Any = padding
        self.transposed, self.output_padding, self.padding_mode = transposed, output_padding, padding_mode
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, but got {padding_mode!r}")
        self._reversed_padding_repeated_twice = self._padding_by_side()
        self.weight = Parameter(empty(self._weight_shape(), device=device, dtype=dtype))
        self.register_parameter("bias", Parameter(empty(out_channels, device=device, dtype=dtype)) if bias else None)
        self.reset_parameters()

    def _weight_shape(self) -> tuple[int, ...]:
        if self.groups <= 0:
            raise ValueError("groups must be a positive integer")
        for name in ("in_channels", "out_channels"):
            if getattr(self, name) % self.groups:
                raise ValueError(f"{name} must be divisible by groups")
        whole, grouped = (self.out_channels, self.in_channels)[:: -1 if self.transposed else 1]
        return whole, grouped // self.groups, *self.kernel_size

    def _padding_by_side(self) -> Sequence[int]:
        """The padding as `F.pad` takes it."""
        if not isinstance(self.padding, str):
            return _reverse_repeat_tuple(self.padding, 2)
        if self.padding not in ("same", "valid"):
            raise ValueError(f"Invalid padding string {self.padding!r}, should be 'same' or 'valid'")
        if self.padding == "same" and any(step != 1 for step in self.stride):
            raise ValueError("padding='same' is not supported for strided convolutions")
        totals = [gap * (size - 1) * (self.padding == "same") for size, gap in zip(self.kernel_size, self.dilation)]
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]

    def reset_parameters(self) -> None:
        """Draw the initial weights again."""
        reset_affine(self.weight, self.bias)

    def extra_repr(self) -> str:
        count = len(self.kernel_size)
        usual = {"padding": (0,) * count, "dilation": (1,) * count, "output_padding": (0,) * count, "groups": 1}
        parts = [f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, stride={self.stride}"]
        parts += [f"{name}={getattr(self, name)}" for name, value in usual.items() if getattr(self, name) != value]
        parts += ["bias=False"] * (self.bias is None)
        parts += [f"padding_mode={self.padding_mode}"] * (self.padding_mode != "zeros")
        return ", ".join(parts)


class _Conv(_ConvNd):
    _function: ClassVar[str]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _size_any_t,
        stride: _size_any_t = 1,
        padding: str | _size_any_t = 0,
        dilation: _size_any_t = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        each = _ntuple(self._dimensions)
        sides = padding if isinstance(padding, str) else each(padding)
        super().__init__(
            in_channels, out_channels, each(kernel_size), each(stride), sides, each(dilation), False, each(0), groups,
            bias, padding_mode, device=device, dtype=dtype,
        )  # fmt: skip

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._reversed_padding_repeated_twice, mode=self.padding_mode), 0
        return getattr(F, self._function)(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_Conv):
    """`Conv2d` for inputs of shape (N, C, L)."""

    _dimensions, _function = 1, "conv1d"


class Conv2d(_Conv):
    """Cross-correlation of (N, in_channels, H, W) with learnt filters, giving (N, out_channels, H', W').

    `H' = (H + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1`, and N may be left out. `padding` may be
    "same" or "valid", and `padding_mode` "zeros", "reflect", "replicate" or "circular". With `groups`, the channels
    are cut into that many independent convolutions.
    """

    _dimensions, _function = 2, "conv2d"


class Conv3d(_Conv):
    """`Conv2d` for inputs of shape (N, C, D, H, W)."""

    _dimensions, _function = 3, "conv3d"


class _ConvTransposeNd(_ConvNd):
    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Sequence[int],
        padding: Sequence[int],
        kernel_size: Sequence[int],
        num_spatial_dims: int,
        dilation: Sequence[int] | None = None,
    ) -> Sequence[int]:
        """The `output_padding` that gives a result of the requested size."""
        if output_size is None:
            return self.output_padding
        if len(output_size) not in (num_spatial_dims, input.ndim):
            raise ValueError(
                f"{self._get_name()}: for {input.ndim}D input, output_size must have {num_spatial_dims} or "
                f"{input.ndim} elements (got {len(output_size)})"
            )
        settings = zip(input.shape[-num_spatial_dims:], stride, padding, kernel_size, dilation or [1] * len(stride))
        smallest = [(size - 1) * step - 2 * pad + gap * (kernel - 1) + 1 for size, step, pad, kernel, gap in settings]
        extra = [wanted - least for wanted, least in zip(output_size[-num_spatial_dims:], smallest)]
        if not all(0 <= added < step for added, step in zip(extra, stride)):
            largest = [least + step - 1 for least, step in zip(smallest, stride)]
            raise ValueError(
                f"requested an output size of {list(output_size)}, but valid sizes range from {smallest} to {largest}"
            )
        return extra


class _ConvTranspose(_ConvTransposeNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _size_any_t,
        stride: _size_any_t = 1,
        padding: _size_any_t = 0,
        output_padding: _size_any_t = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: _size_any_t = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError(f'Only "zeros" padding mode is supported for {type(self).__name__}')
        each = _ntuple(self._dimensions)
        super().__init__(
            in_channels, out_channels, each(kernel_size), each(stride), each(padding), each(dilation), True,
            each(output_padding), groups, bias, padding_mode, device=device, dtype=dtype,
        )  # fmt: skip

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        stride, padding, dilation, count = self.stride, self.padding, self.dilation, self._dimensions
        extra = self._output_padding(input, output_size, stride, padding, self.kernel_size, count, dilation)
        convolve = getattr(F, f"conv_transpose{count}d")
        return convolve(input, self.weight, self.bias, stride, padding, extra, self.groups, dilation)


class ConvTranspose1d(_ConvTranspose):
    """`ConvTranspose2d` for inputs of shape (N, C, L)."""

    _dimensions = 1


class ConvTranspose2d(_ConvTranspose):
    """The gradient of `Conv2d` with respect to its input, as a layer that enlarges images.

    `H' = (H - 1) * stride - 2 * padding + dilation * (kernel_size - 1) + output_padding + 1`. A call may give
    `output_size` in place of `output_padding`.
    """

    _dimensions = 2


class ConvTranspose3d(_ConvTranspose):
    """`ConvTranspose2d` for inputs of shape (N, C, D, H, W)."""

    _dimensions = 3


class _LazyConvXdMixin(LazyModuleMixin, _ConvNd):
    def __init__(self, out_channels: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, 0, *args, **kwargs)
        self.out_channels = out_channels
        options: dict[str, Any] = {"device": self.weight.device, "dtype": self.weight.dtype}
        self.weight = UninitializedParameter(**options)
        self.bias = None if self.bias is None else UninitializedParameter(**options)

    def reset_parameters(self) -> None:
        if self.in_channels and not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        count = self._dimensions
        if input.ndim not in (count + 1, count + 2):
            raise RuntimeError(
                f"Expected {count + 1}D (unbatched) or {count + 2}D (batched) input to {self._get_name()}, "
                f"but got input of size {list(input.shape)}"
            )
        if self.has_uninitialized_params():
            self.in_channels = input.shape[-count - 1]
            self.weight.materialize(self._weight_shape())
            if self.bias is not None:
                self.bias.materialize((self.out_channels,))
            self.reset_parameters()
        self.in_channels = self.weight.shape[0] if self.transposed else self.weight.shape[1] * self.groups


class LazyConv1d(_LazyConvXdMixin, Conv1d):
    """`Conv1d` without the argument `in_channels`, which it takes from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConvXdMixin, Conv2d):
    """`Conv2d` without the argument `in_channels`, which it takes from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConvXdMixin, Conv3d):
    """`Conv3d` without the argument `in_channels`, which it takes from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvXdMixin, ConvTranspose1d):
    """`ConvTranspose1d` without the argument `in_channels`, which it takes from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvXdMixin, ConvTranspose2d):
    """`ConvTranspose2d` without the argument `in_channels`, which it takes from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvXdMixin, ConvTranspose3d):
    """`ConvTranspose3d` without the argument `in_channels`, which it takes from its first input."""

    cls_to_become = ConvTranspose3d
