"""Activation layers."""

from __future__ import annotations

from typing import Any, ClassVar

from rushlight.core.tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.attention import MultiheadAttention
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.ops.creation import empty

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "SELU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "LeakyReLU",
    "LogSigmoid", "LogSoftmax", "Mish", "MultiheadAttention", "PReLU", "RReLU", "ReLU", "ReLU6", "SiLU", "Sigmoid",
    "Softmax", "Softmax2d", "Softmin", "Softplus", "Softshrink", "Softsign", "Tanh", "Tanhshrink", "Threshold",
]  # fmt: skip


class _Activation(Module):
    """Calls the function of `nn.functional` that it names, with the attributes that it lists."""

    _function: ClassVar[str]
    _settings: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, calls: str = "", settings: tuple[str, ...] = (), **options: Any) -> None:
        super().__init_subclass__(**options)
        if calls:
            cls._function, cls._settings = calls, settings

    def forward(self, input: Tensor) -> Tensor:
        return getattr(F, self._function)(input, *[getattr(self, name) for name in self._settings])

    def extra_repr(self) -> str:
        shown = [name for name in self._settings if name != "inplace" or getattr(self, name)]
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)


class _InPlace(_Activation):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace


class ReLU(_InPlace, calls="relu", settings=("inplace",)):
    """`max(x, 0)`."""


class SELU(_InPlace, calls="selu", settings=("inplace",)):
    """The self-normalising, scaled form of `ELU`."""


class SiLU(_InPlace, calls="silu", settings=("inplace",)):
    """`x * sigmoid(x)`."""


class Mish(_InPlace, calls="mish", settings=("inplace",)):
    """`x * tanh(softplus(x))`."""


class Hardsigmoid(_InPlace, calls="hardsigmoid", settings=("inplace",)):
    """`x / 6 + 1 / 2`, clamped to [0, 1]."""

    extra_repr = Module.extra_repr


class Hardswish(_InPlace, calls="hardswish", settings=("inplace",)):
    """`x * hardsigmoid(x)`."""

    extra_repr = Module.extra_repr


class Sigmoid(_Activation, calls="sigmoid"):
    """`1 / (1 + exp(-x))`."""


class Tanh(_Activation, calls="tanh"):
    """The hyperbolic tangent."""


class LogSigmoid(_Activation, calls="logsigmoid"):
    """`log(sigmoid(x))`."""


class Softsign(_Activation, calls="softsign"):
    """`x / (1 + abs(x))`."""


class Tanhshrink(_Activation, calls="tanhshrink"):
    """`x - tanh(x)`."""


class Threshold(_InPlace, calls="threshold", settings=("threshold", "value", "inplace")):
    """`x` where it is above the threshold, and `value` elsewhere."""

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.threshold, self.value = threshold, value


class Hardtanh(_InPlace, calls="hardtanh", settings=("min_val", "max_val", "inplace")):
    """`x`, clamped to [min_val, max_val]. `min_value` and `max_value` are their deprecated names."""

    def __init__(
        self,
        min_val: float = -1.0,
        max_val: float = 1.0,
        inplace: bool = False,
        min_value: float | None = None,
        max_value: float | None = None,
    ) -> None:
        super().__init__(inplace)
        self.min_val = min_val if min_value is None else min_value
        self.max_val = max_val if max_value is None else max_value
        if not self.max_val > self.min_val:
            raise AssertionError(f"Hardtanh: max_val {self.max_val} must be greater than min_val {self.min_val}")


class ReLU6(Hardtanh):
    """`x`, clamped to [0, 6]."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)

    def extra_repr(self) -> str:
        return "inplace=True" if self.inplace else ""


class LeakyReLU(_InPlace, calls="leaky_relu", settings=("negative_slope", "inplace")):
    """`x` above zero, and `negative_slope * x` below."""

    def __init__(self, negative_slope: float = 1e-2, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope


class RReLU(_InPlace, calls="rrelu", settings=("lower", "upper", "inplace")):
    """A leaky ReLU whose slopes are drawn from [lower, upper] in training, and are the middle of it otherwise."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.lower, self.upper = lower, upper

    def forward(self, input: Tensor) -> Tensor:
        return F.rrelu(input, self.lower, self.upper, self.training, self.inplace)


class _ExponentialLinear(_InPlace):
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha


class ELU(_ExponentialLinear, calls="elu", settings=("alpha", "inplace")):
    """`x` above zero, and `alpha * (exp(x) - 1)` below."""


class CELU(_ExponentialLinear, calls="celu", settings=("alpha", "inplace")):
    """`x` above zero, and `alpha * (exp(x / alpha) - 1)` below."""


class GELU(_Activation, calls="gelu", settings=("approximate",)):
    """`x` times the normal distribution function of it, or with `approximate="tanh"` the usual estimate."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate


class GLU(_Activation, calls="glu", settings=("dim",)):
    """The first half of the input along `dim`, times the sigmoid of the second."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim


class Softplus(_Activation, calls="softplus", settings=("beta", "threshold")):
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is above the threshold."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold


class _Shrink(_Activation):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def extra_repr(self) -> str:
        return str(self.lambd)


class Hardshrink(_Shrink, calls="hardshrink", settings=("lambd",)):
    """`x`, with zeros where its magnitude is at most `lambd`."""


class Softshrink(_Shrink, calls="softshrink", settings=("lambd",)):
    """`x`, moved toward zero by `lambd` but not past it."""


class _AlongDim(_Activation):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim


class Softmax(_AlongDim, calls="softmax", settings=("dim",)):
    """`exp(x)`, scaled to sum to 1 along `dim`."""


class Softmin(_AlongDim, calls="softmin", settings=("dim",)):
    """The softmax of `-x`."""


class LogSoftmax(_AlongDim, calls="log_softmax", settings=("dim",)):
    """The logarithm of the softmax."""


class Softmax2d(Module):
    """The softmax over the channels of an image or a batch of them."""

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in (3, 4):
            raise ValueError(f"Softmax2d: expected input to be 3D or 4D, got {input.ndim}D instead")
        return input.softmax(-3)


class PReLU(Module):
    """A leaky ReLU whose slope is learnt: one in all, or one for each channel."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(empty(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the slopes back to `init`."""
        init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"
