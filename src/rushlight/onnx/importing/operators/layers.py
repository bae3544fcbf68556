"""Products, norms and transforms."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.onnx.importing.rules import Number, rule
from rushlight.onnx.importing.values import dtype_of

rule("MatMul")(lambda a, b: a @ b)
rule("Det")(lambda x: x.det())
rule("Einsum")(lambda *inputs, equation: rushlight.einsum(equation, *inputs))


@rule("Gemm")
def gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None, *, alpha: float, beta: float, transA: int, transB: int,
    broadcast: int = 0,
) -> Tensor:  # fmt: skip
    """`c` is broadcast whether or not an old model asks for it."""
    left, weight = a.mT if transA and a.ndim > 1 else a, b if transB else b.T
    if alpha == beta == 1 and a.is_floating_point() and (c is None or c.shape == weight.shape[:1]):
        return F.linear(left, weight, c)
    product = _scaled(left @ weight.T, alpha)
    return (product if c is None or not beta else product + _scaled(c, beta)).to(a.dtype)


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else (x if x.is_floating_point() else x.double()) * factor


def _over_channels(values: Tensor, x: Tensor) -> Tensor:
    return values.reshape(*values.shape, *[1] * (x.ndim - 1 - values.ndim))


@rule("BatchNormalization")
def batch_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, *, epsilon: float, momentum: float,
    outputs: int, opset: int, training_mode: int = 0, is_test: int = 1, spatial: int = 1,
) -> Any:  # fmt: skip
    trains = training_mode if opset >= 14 else outputs > 1 or not is_test
    if not trains and x.ndim > 1 and scale.ndim == 1 and {scale.dtype, mean.dtype} == {x.dtype}:
        return F.batch_norm(x, mean, variance, scale, bias, eps=epsilon)
    axes = [0, *range(2, x.ndim)] if spatial else [0]
    centre, spread = (x.mean(axes), x.var(axes, correction=0)) if trains else (mean, variance)
    factor = scale * (spread + epsilon).rsqrt()
    result = ((x - _over_channels(centre, x)) * _over_channels(factor, x) + _over_channels(bias, x)).to(x.dtype)
    running = [old * momentum + new.to(old.dtype) * (1 - momentum) for old, new in ((mean, centre), (variance, spread))]
    return result, *running, centre, spread


@rule("InstanceNormalization")
def instance_normalization(input: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    return F.group_norm(input, input.shape[1], scale, bias, epsilon)


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    """The norms' kernels compute in at least float32 by themselves."""
    return x.double() if dtype_of(stash_type) == rushlight.float64 else x


@rule("GroupNormalization")
def group_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float, stash_type: int = 1
) -> Tensor:
    # Before opset 21 there was one scale and bias for each group.
    scale, bias = (each.repeat_interleave(x.shape[1] // each.shape[0]) for each in (scale, bias))
    wide, scale, bias = (_stashed(each, stash_type) for each in (x, scale, bias))
    return F.group_norm(wide, num_groups, scale, bias, epsilon).to(x.dtype)


@rule("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
    outputs: int,
    stash_type: int = 1,
) -> Any:
    wide, shape = _stashed(x, stash_type), x.shape[axis:]
    if wide.dtype == scale.dtype and scale.shape == shape and (bias is None or bias.shape == shape):
        result = F.layer_norm(x, shape, scale, bias, epsilon)
    else:
        result = F.layer_norm(wide, shape, eps=epsilon).to(x.dtype) * scale + (0 if bias is None else bias)
    if outputs == 1:
        return result
    variance, mean = rushlight.var_mean(
        x.to(dtype_of(stash_type)), list(range(x.ndim))[axis:], correction=0, keepdim=True
    )
    return result, mean, (variance + epsilon).rsqrt()


@rule("RMSNormalization")
def rms_normalization(x: Tensor, scale: Tensor, *, axis: int, epsilon: float, stash_type: int) -> Tensor:
    return F.rms_norm(_stashed(x, stash_type), x.shape[axis:], eps=epsilon).to(scale.dtype) * scale


@rule("LpNormalization")
def lp_normalization(input: Tensor, *, axis: int, p: int) -> Tensor:
    length = rushlight.linalg.vector_norm(input, p, axis, keepdim=True)
    return input / length.where(length != 0, 1)


@rule("LRN")
def local_response(x: Tensor, *, size: int, alpha: float, beta: float, bias: float) -> Tensor:
    squares = F.pad(
        x.to(rushlight.promote_types(x.dtype, rushlight.float32)).square().movedim(1, -1), ((size - 1) // 2, size // 2)
    )
    return (x / (bias + alpha * squares.unfold(-1, size, 1).mean(-1).movedim(-1, 1)) ** beta).to(x.dtype)


def _signal(pairs: Tensor) -> Tensor:
    """The last axis holds a real number, or a real and an imaginary part."""
    wide = pairs.to(rushlight.promote_types(pairs.dtype, rushlight.float32))
    return wide[..., 0] if pairs.shape[-1] == 1 else rushlight.complex(*wide.unbind(-1))


@rule("DFT")
def fourier(input: Tensor, length: Number = None, axis: Number = None, *, inverse: int, onesided: int) -> Tensor:
    transforms = [[rushlight.fft.fft, rushlight.fft.rfft], [rushlight.fft.ifft, rushlight.fft.irfft]]
    result = transforms[inverse][onesided](_signal(input), length, range(input.ndim)[-2 if axis is None else axis])
    return (rushlight.view_as_real(result) if result.is_complex() else result[..., None]).to(input.dtype)


@rule("STFT")
def short_time_fourier(
    signal: Tensor, step: Number, window: Tensor | None = None, length: Number = None, *, onesided: int
) -> Tensor:
    frames = (
        (signal if signal.ndim == 3 else signal[..., None])
        .unfold(1, length if window is None else len(window), step)
        .mT
    )
    return fourier(frames if window is None else frames * window[:, None], inverse=0, onesided=onesided)
