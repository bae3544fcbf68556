"""Layer, RMS, batch, group and instance norm. The `cudnn_enabled` flags permit a library that the CPU never uses."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight.codegen import Value
from rushlight.core.modes import thread
from rushlight.core.tensor import Tensor
from rushlight.ops import normalizers
from rushlight.ops.base import Update, as_sizes, function, repeatable
from rushlight.ops.packing import computed_dtype, formatted_as, packed, packed_image

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm"]


def _blended(
    mean: Value, variance: Value, new_mean: Value, new_variance: Value, step: Value, unbias: Value
) -> list[Value]:
    return [(1 - step) * mean + step * new_mean, (1 - step) * variance + step * unbias * new_variance]


_update_running = Update("update_running_statistics", _blended, writes=2)


def _parameters(input: Tensor, *parameters: Tensor | None) -> list[Tensor | None]:
    """As the kernels take them. An input of 16 bits may come with parameters of 32."""
    own = input._layout.dtype
    computed = computed_dtype(own)
    for each in parameters:
        if each is not None and each._layout.dtype is not own and each._layout.dtype is not computed:
            raise RuntimeError(f"mixed dtype: expected parameters of {own} like the input, but got {each.dtype}")
    return [None if each is None else packed(each, computed) for each in parameters]


def _check_channels(input: Tensor) -> None:
    if input.ndim < 2:
        raise RuntimeError(f"Expected at least 2 dimensions for input tensor but received {input.ndim}")


def _check_running(input: Tensor, mean: Tensor | None, variance: Tensor | None, measures: bool) -> None:
    if (mean is None) != (variance is None):
        raise ValueError("running_mean and running_var must either both be None or neither be None")
    if mean is None or variance is None:
        if not measures:
            raise RuntimeError("running_mean and running_var must be defined in evaluation mode")
        return
    for name, each in (("running_mean", mean), ("running_var", variance)):
        if each._layout.shape != input._layout.shape[1:2]:
            raise RuntimeError(f"{name} should contain {input.shape[1]} elements, but has shape {list(each.shape)}")
        if each._node is not None and thread.records_gradients:
            raise RuntimeError(f"the norm is not differentiable with respect to {name}, which cannot require grad")
        if not each._layout.dtype.is_floating_point:
            raise RuntimeError(f"expected {name} to be floating point, but got {each.dtype}")


def _unbiasing(count: int) -> float:
    return count / (count - 1) if count > 1 else math.nan


@function
@repeatable
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias` over the last dimensions."""
    over = as_sizes([normalized_shape])
    return normalizers.layer_norm(packed(input), *_parameters(input, weight, bias), float(eps), over=over)[0]


@function
@repeatable
def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """`x / sqrt(mean(x * x) + eps) * weight` over the last dimensions. `eps` defaults to the machine epsilon."""
    over, computed = as_sizes([normalized_shape]), computed_dtype(input.dtype.to_real())
    if input.ndim < len(over):
        raise ValueError(f"Input tensor must have at least {len(over)} dimensions, but got {input.ndim}")
    eps = 2.0**-computed.element.mantissa_bits if eps is None else eps
    if input.dtype.is_complex:
        normalizers.rms_norm.geometry(input._layout, over=over)  # checks the shape
        normal = input * ((input * input).mean(tuple(range(-len(over), 0)), keepdim=True) + eps).rsqrt()
        return normal if weight is None else normal * weight
    weight = None if weight is None else packed(weight, computed)
    return formatted_as(normalizers.rms_norm(packed(input), weight, None, float(eps), over=over)[0], input)


@function
def batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool = True,
) -> Tensor:
    """Normalise each channel: in `training` by the batch's statistics, which then move the running ones."""
    if input._layout.shape == (0,):
        return batch_norm(input.view(0, 0), weight, bias, running_mean, running_var, training, momentum, eps).view(0)
    _check_channels(input)
    _check_running(input, running_mean, running_var, training)
    given = (None, None) if training else (running_mean, running_var)
    weight, bias, *statistics = _parameters(input, weight, bias, *given)
    output, mean, variance = normalizers.batch_norm(
        packed_image(input), weight, bias, float(eps), *statistics, measures=bool(training)
    )
    layout = input._layout
    if training and running_mean is not None and layout.numel:
        unbias = _unbiasing(layout.numel // layout.shape[1])
        _update_running(running_mean, running_var, mean, variance, float(momentum), unbias)
    return output


@function
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    """Normalise each sample's channels in `num_groups` groups, then scale and shift each channel."""
    _check_channels(input)
    (groups,) = as_sizes([num_groups])
    return normalizers.group_norm(packed_image(input), *_parameters(input, weight, bias), float(eps), groups=groups)[0]


@function
def instance_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool = True,
) -> Tensor:
    """Normalise each channel of each sample: by its own statistics if `use_input_stats`, else by the running ones."""
    if not use_input_stats:
        return batch_norm(packed(input), weight, bias, running_mean, running_var, False, momentum, eps)
    _check_channels(input)
    _check_running(input, running_mean, running_var, True)
    parameters, groups = _parameters(input, weight, bias), max(input.shape[1], 1)
    output, mean, variance = normalizers.group_norm(packed(input), *parameters, float(eps), groups=groups)
    if running_mean is not None and input.numel():
        unbias = _unbiasing(math.prod(input.shape[2:]))
        _update_running(running_mean, running_var, mean.mean(0), variance.mean(0), float(momentum), unbias)
    return output
