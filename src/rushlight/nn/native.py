"""The layers' functions as the top-level namespace has them: with modes as numbers, and with their by-products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn._reduction import reduced
from rushlight.nn.utils.weight_norm import norm_except_dim as slice_norms
from rushlight.ops import normalization
from rushlight.ops.base import function
from rushlight.ops.statistics import var_mean

__all__ = [
    "affine_grid_generator", "binary_cross_entropy_with_logits", "cosine_embedding_loss", "ctc_loss", "grid_sampler",
    "grid_sampler_2d", "grid_sampler_3d", "hinge_embedding_loss", "kl_div", "margin_ranking_loss", "native_batch_norm",
    "native_channel_shuffle", "native_dropout", "native_group_norm", "native_layer_norm", "norm_except_dim",
    "convolution", "poisson_nll_loss", "triplet_margin_loss",
]  # fmt: skip


def _numbered(setting: str, number: int, *names: str) -> str:
    if number not in range(len(names)):
        raise RuntimeError(f"{setting} must be one of {dict(enumerate(names))}, by number, but got {number!r}")
    return names[number]


def _reduction(number: int) -> str:
    return _numbered("reduction", number, "none", "mean", "sum")


@function
def binary_cross_entropy_with_logits(
    input: Tensor, target: Tensor, weight: Tensor | None = None, pos_weight: Tensor | None = None, reduction: int = 0
) -> Tensor:
    """The loss of `nn.functional`, with a `reduction` of 0 (none), 1 (mean) or 2 (sum)."""
    return F.binary_cross_entropy_with_logits(input, target, weight, None, None, _reduction(reduction), pos_weight)


@function
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: int = 0
) -> Tensor:
    """The loss of `nn.functional`, with a `reduction` of 0 (none), 1 (mean) or 2 (sum)."""
    return F.cosine_embedding_loss(input1, input2, target, margin, reduction=_reduction(reduction))


@function
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: int = 0,
    zero_infinity: bool = False,
) -> Tensor:
    """The loss of `nn.functional`, with a `reduction` of 0 (none), 1 (mean) or 2 (sum)."""
    return F.ctc_loss(log_probs, targets, input_lengths, target_lengths, blank, _reduction(reduction), zero_infinity)


@function
def hinge_embedding_loss(input: Tensor, target: Tensor, margin: float = 1.0, reduction: int = 0) -> Tensor:
    """The loss of `nn.functional`, with a `reduction` of 0 (none), 1 (mean) or 2 (sum)."""
    return F.hinge_embedding_loss(input, target, margin, reduction=_reduction(reduction))


@function
def kl_div(input: Tensor, target: Tensor, reduction: int = 0, *, log_target: bool = False) -> Tensor:
    """The loss of `nn.functional`, with a `reduction` of 0 (none), 1 (mean) or 2 (sum)."""
    return reduced(F.kl_div(input, target, reduction="none", log_target=log_target), _reduction(reduction))


@function
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: int = 0
) -> Tensor:
    """The loss of `nn.functional`, with a `reduction` of 0 (none), 1 (mean) or 2 (sum)."""
    return F.margin_ranking_loss(input1, input2, target, margin, reduction=_reduction(reduction))


@function
def poisson_nll_loss(input: Tensor, target: Tensor, log_input: bool, full: bool, eps: float, reduction: int) -> Tensor:
    """The loss of `nn.functional`, with a `reduction` of 0 (none), 1 (mean) or 2 (sum)."""
    return F.poisson_nll_loss(input, target, log_input, full, eps=eps, reduction=_reduction(reduction))


@function
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: int = 0,
) -> Tensor:
    """The loss of `nn.functional`, with a `reduction` of 0 (none), 1 (mean) or 2 (sum)."""
    return F.triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, reduction=_reduction(reduction))


@function
def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`grid_sample`. Modes count from 0: bilinear, nearest, bicubic; and zeros, border, reflection."""
    mode = _numbered("interpolation_mode", interpolation_mode, "bilinear", "nearest", "bicubic")
    padding = _numbered("padding_mode", padding_mode, "zeros", "border", "reflection")
    return F.grid_sample(input, grid, mode, padding, align_corners)


grid_sampler_2d = grid_sampler_3d = grid_sampler
affine_grid_generator, native_channel_shuffle = F.affine_grid, F.channel_shuffle


def _statistics(input: Tensor, dims: Any, eps: float, *parameters: Tensor | None) -> tuple[Tensor, Tensor]:
    """The mean and the reciprocal of the deviation, with `dims` kept, in the parameters' dtype if there are any."""
    dtype = next((each.dtype for each in parameters if each is not None), input.dtype)
    variance, mean = var_mean(input.detach().double(), dims, correction=0, keepdim=True)
    return mean.to(dtype), (variance + eps).rsqrt().to(dtype)


@function
def native_layer_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """`layer_norm`, then the means and the reciprocals of the deviations."""
    output = normalization.layer_norm(input, normalized_shape, weight, bias, eps)
    return output, *_statistics(input, range(-len(normalized_shape), 0), eps, weight, bias)


@function
def native_group_norm(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, N: int, C: int, HxW: int, group: int, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """`group_norm` of [N, C, ...], then the means and the reciprocals of the deviations, each [N, group]."""
    output = normalization.group_norm(input, group, weight, bias, eps)
    mean, scale = _statistics(input.reshape(N, group, C // group * HxW), 2, eps, weight, bias)
    return output, mean.squeeze(2), scale.squeeze(2)


@function
def native_batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """`batch_norm`, then the batch's means and reciprocals of deviations. Those are empty unless `training`."""
    output = normalization.batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps)
    if not training:
        return output, input.new_empty(0), input.new_empty(0)
    mean, scale = _statistics(input, [0, *range(2, input.ndim)], eps, weight, bias, running_mean)
    return output, mean.flatten(), scale.flatten()


@function
def native_dropout(input: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """`dropout`, and the mask of what it kept. A `train` of None counts as True."""
    scales = F.dropout(input.new_ones(input.shape), p, train is None or train)
    return input * scales, scales != 0


@function
def norm_except_dim(v: Tensor, pow: int = 2, dim: int = 0) -> Tensor:
    """The norm of each slice along `dim`, with every dimension kept. A `dim` of -1 gives the norm of the whole."""
    return slice_norms(v, dim, pow)


@function
def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    """A convolution or a transposed one, in as many dimensions as the weight has beyond two."""
    if weight.ndim not in (3, 4, 5):
        raise RuntimeError(f"the weight must have 3, 4 or 5 dimensions, but has {weight.ndim}")
    if transposed:
        convolve = getattr(F, f"conv_transpose{weight.ndim - 2}d")
        return convolve(input, weight, bias, stride, padding, output_padding, groups, dilation)
    return getattr(F, f"conv{weight.ndim - 2}d")(input, weight, bias, stride, padding, dilation, groups)
