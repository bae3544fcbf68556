"""Ways to fill a tensor with initial weights. Each works in place, outside autograd, and returns the tensor."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

from rushlight import ops
from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor

_GAINS = {
    **dict.fromkeys(["linear", "sigmoid", "conv1d", "conv2d", "conv3d"], 1),
    **dict.fromkeys(["conv_transpose1d", "conv_transpose2d", "conv_transpose3d"], 1),
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor by which weights make up for a nonlinearity's effect on variance. `param` is leaky_relu's slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, (int, float)):
            raise ValueError(f"negative_slope {param} not a valid number")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"Unsupported nonlinearity {nonlinearity}")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """How many inputs feed one output of a weight shaped (out, in, *kernel), and the reverse."""
    if tensor.ndim < 2:
        raise ValueError("Fan in and fan out can not be computed for tensor with fewer than 2 dimensions")
    outputs, inputs, *kernel = tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"Mode {mode} not supported, please use one of ['fan_in', 'fan_out']")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


@no_grad()
def _no_grad_uniform_(tensor: Tensor, a: float, b: float, generator: Any = None) -> Tensor:
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def _no_grad_normal_(tensor: Tensor, mean: float, std: float, generator: Any = None) -> Tensor:
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def _no_grad_fill_(tensor: Tensor, val: float) -> Tensor:
    return tensor.fill_(val)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Any = None) -> Tensor:
    """Uniform on [a, b)."""
    return _no_grad_uniform_(tensor, a, b, generator)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Any = None) -> Tensor:
    """Normal with the given mean and standard deviation."""
    return _no_grad_normal_(tensor, mean, std, generator)


@no_grad()
def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, generator: Any = None
) -> Tensor:
    """Normal, restricted to [a, b]."""
    if mean < a - 2 * std or mean > b + 2 * std:
        warnings.warn("trunc_normal_: mean is more than 2 std from [a, b], so values may be inaccurate", stacklevel=3)
    if not (std > 0 and a < b):
        raise ValueError(f"trunc_normal_ needs std > 0 and a < b, but got std={std}, a={a} and b={b}")
    if tensor.is_meta:
        return tensor
    low, high = (a - mean) / std, (b - mean) / std
    mass = (math.erf(high / math.sqrt(2)) - math.erf(low / math.sqrt(2))) / 2
    mode = min(max(0, low), high)
    # Draws are repeated until accepted, as in PyTorch, so that one seed gives the same weights. Beyond this reach the
    # density is under 1e-17 of its peak, and uniform proposals from there would only be rejected.
    reach = math.sqrt(mode**2 + 80) * std
    start, stop = max(a, mean - reach), min(b, mean + reach)

    def propose() -> tuple[Tensor, Tensor]:
        draws = ops.empty_like(tensor)
        if mass > 0.3:
            return draws.normal_(mean, std, generator=generator), (draws < a) | (draws > b)
        depth = ((draws.uniform_(start, stop, generator=generator) - mean) / std).square() * -0.5 + mode**2 / 2
        return draws, ops.empty_like(tensor).uniform_(generator=generator).log() > depth

    values, rejected = propose()
    while rejected.any():
        fresh, also_rejected = propose()
        values, rejected = fresh.where(rejected, values), rejected & also_rejected
    return tensor.copy_(values)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """One value throughout."""
    return _no_grad_fill_(tensor, val)


def ones_(tensor: Tensor) -> Tensor:
    """Ones."""
    return _no_grad_fill_(tensor, 1)


def zeros_(tensor: Tensor) -> Tensor:
    """Zeros."""
    return _no_grad_fill_(tensor, 0)


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix, with which a linear layer passes its inputs on."""
    if tensor.ndim != 2:
        raise ValueError("Only tensors with 2 dimensions are supported")
    tensor.zero_().diagonal().fill_(1)
    return tensor


@no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """The weight with which a convolution passes on as many channels of each group as it can."""
    if tensor.ndim not in (3, 4, 5):
        raise ValueError("Only tensors with 3, 4, or 5 dimensions are supported")
    if tensor.shape[0] % groups:
        raise ValueError("dim 0 must be divisible by groups")
    centres = tensor.zero_()[(..., *[size // 2 for size in tensor.shape[2:]])]
    centres.unflatten(0, (groups, tensor.shape[0] // groups)).diagonal(0, 1, 2).fill_(1)
    return tensor


def _xavier_deviation(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor)))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """Uniform around zero with standard deviation `gain * sqrt(2 / (fan_in + fan_out))` (Glorot and Bengio, 2010)."""
    bound = math.sqrt(3) * _xavier_deviation(tensor, gain)
    return _no_grad_uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """`xavier_uniform_` with a normal distribution."""
    return _no_grad_normal_(tensor, 0.0, _xavier_deviation(tensor, gain), generator)


def _is_empty(tensor: Tensor) -> bool:
    if 0 in tensor.shape:
        warnings.warn("Initializing zero-element tensors is a no-op", stacklevel=3)
    return 0 in tensor.shape


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: Any = None
) -> Tensor:
    """Uniform around zero with standard deviation `gain / sqrt(fan)` (He et al., 2015). `a` is leaky_relu's slope."""
    if _is_empty(tensor):
        return tensor
    bound = math.sqrt(3) * (calculate_gain(nonlinearity, a) / math.sqrt(_calculate_correct_fan(tensor, mode)))
    return _no_grad_uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: Any = None
) -> Tensor:
    """`kaiming_uniform_` with a normal distribution."""
    if _is_empty(tensor):
        return tensor
    deviation = calculate_gain(nonlinearity, a) / math.sqrt(_calculate_correct_fan(tensor, mode))
    return _no_grad_normal_(tensor, 0.0, deviation, generator)


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Any = None) -> Tensor:
    """A random matrix with orthonormal rows or columns, times `gain`. Dimensions after the first count as one."""
    from rushlight.linalg import qr

    if tensor.ndim < 2:
        raise ValueError("Only tensors with 2 or more dimensions are supported")
    if not tensor.numel() or tensor.is_meta:
        return tensor
    rows, columns = tensor.shape[0], tensor.shape[1:].numel()
    draws = tensor.new_empty(rows, columns).normal_(0, 1, generator=generator)
    basis, triangle = qr(draws.t() if rows < columns else draws)
    basis = basis * triangle.diagonal().sign()  # without the signs, not every matrix would be equally likely
    return tensor.copy_((basis.t() if rows < columns else basis).reshape(tensor.shape)).mul_(gain)


@no_grad()
def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Any = None) -> Tensor:
    """Normal, with the fraction `sparsity` of each column set to zero."""
    if tensor.ndim != 2:
        raise ValueError("Only tensors with 2 dimensions are supported")
    rows = tensor.shape[0]
    for column in tensor.normal_(0, std, generator=generator).unbind(1):
        column[ops.randperm(rows, generator=generator, device=tensor.device)[: math.ceil(sparsity * rows)]] = 0
    return tensor


def _older_name(current: Any) -> Callable[..., Tensor]:
    @functools.wraps(current)
    def older(*args: Any, **kwargs: Any) -> Tensor:
        name = current.__name__
        warnings.warn(f"`nn.init.{name[:-1]}` is deprecated: use `nn.init.{name}`", FutureWarning, stacklevel=2)
        return current(*args, **kwargs)

    older.__name__ = older.__qualname__ = current.__name__[:-1]
    return older


uniform, normal, constant = map(_older_name, (uniform_, normal_, constant_))
eye, dirac, orthogonal, sparse = map(_older_name, (eye_, dirac_, orthogonal_, sparse_))
xavier_uniform, xavier_normal = map(_older_name, (xavier_uniform_, xavier_normal_))
kaiming_uniform, kaiming_normal = map(_older_name, (kaiming_uniform_, kaiming_normal_))
