"""Dropout. Masks are a function of a seed and each element's position, so backward remakes them and stores nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Value, int64, select, uint32
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.counters import random_bits
from rushlight.kernels.formulas import Formula
from rushlight.ops.base import function
from rushlight.ops.generators import draw_seed
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = [
    "alpha_dropout", "alpha_dropout_", "dropout", "dropout_", "feature_alpha_dropout", "feature_alpha_dropout_",
    "feature_dropout", "feature_dropout_",
]  # fmt: skip

_SELU_FLOOR = -1.7580993408473766  # what SELU tends to for very negative inputs


def _masked(x: Value, scale: Value, threshold: Value, seed_high: Value, seed_low: Value, *, position: Value) -> Value:
    kept = random_bits(seed_high.to(int64) << 32 | seed_low.to(int64), position) >= threshold
    return x * select(kept, scale, 0)


class Dropout(Primitive):
    """The seed travels as two halves, since a 64-bit operand would halve the lanes of a float32 kernel."""

    writes_in_place = True
    seeds = (3, 4)

    def infer(self, input: Layout, *numbers: type) -> Layout:
        if input.dtype.kind < dtypes.FLOATING or input.dtype.itemsize == 1:
            raise RuntimeError(f"expected a floating-point tensor, but got {input.dtype}")
        return input.like()

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], input: Layout, *numbers: type) -> Run:
        type = input.dtype.element.computed
        formula = Formula(_masked, (type, type.component, uint32, uint32, uint32))
        return kernels.pointwise.plan(formula, outputs, [input, *numbers])

    def gradient(self, call: Call, grad: Tensor) -> Gradients:
        return (self(grad, *call.operands[1:]),)


_dropout = Dropout("dropout")


def seeded_dropout(input: Tensor, p: float, seed: int, out: Tensor | None = None) -> Tensor:
    """Keep and scale the elements where `random_bits(seed, row-major position) >= int(p * 2**32)`."""
    scale, threshold = (0.0, 0) if p == 1 else (1 / (1 - p), int(p * 2**32))
    return _dropout(input, scale, threshold, seed >> 32 & 0xFFFFFFFF, seed & 0xFFFFFFFF, out=out)


def drop(
    input: Tensor, p: Any, train: bool, channels: bool = False, alpha: bool = False, inplace: bool = False
) -> Tensor:
    """Every kind of dropout: of elements or of whole `channels`, to zero or (with `alpha`) to SELU's floor."""
    if not 0 <= p <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {p}")
    if not (train and p and input._layout.numel):
        return input
    p, seed = float(p), draw_seed(input.device)
    if not (channels or alpha):
        return seeded_dropout(input, p, seed, input if inplace else None)
    if channels and input.ndim < 2:
        raise RuntimeError(f"dropping features needs at least 2 dimensions, but got {input.ndim}")
    shape = (*input.shape[:2], *[1] * (input.ndim - 2)) if channels else input.shape
    mask = seeded_dropout(input.new_ones(()).expand(shape), p, seed)
    if not alpha or p == 1:
        return input.mul_(mask) if inplace else input * mask
    # Dropped elements go to SELU's floor; an affine map then restores mean 0 and variance 1.
    kept, gain = (mask != 0).to(input.dtype), ((_SELU_FLOOR**2 * p + 1) * (1 - p)) ** -0.5
    shift = (1 - p - kept) * (gain * _SELU_FLOOR)
    return input.mul_(kept * gain).add_(shift) if inplace else input * (kept * gain) + shift


@function
def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """Zero each element with probability `p`, and divide the rest by `1 - p`."""
    return drop(input, p, train)


@function
def dropout_(input: Tensor, p: float, train: bool) -> Tensor:
    """`dropout`, in place."""
    return drop(input, p, train, inplace=True)


@function
def feature_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`dropout` of whole channels of an input of shape (batch, channels, ...)."""
    return drop(input, p, train, channels=True)


@function
def feature_dropout_(input: Tensor, p: float, train: bool) -> Tensor:
    """`feature_dropout`, in place."""
    return drop(input, p, train, channels=True, inplace=True)


@function
def alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """The dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""
    return drop(input, p, train, alpha=True)


@function
def alpha_dropout_(input: Tensor, p: float, train: bool) -> Tensor:
    """`alpha_dropout`, in place."""
    return drop(input, p, train, alpha=True, inplace=True)


@function
def feature_alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`alpha_dropout` of whole channels of an input of shape (batch, channels, ...)."""
    return drop(input, p, train, channels=True, alpha=True)


@function
def feature_alpha_dropout_(input: Tensor, p: float, train: bool) -> Tensor:
    """`feature_alpha_dropout`, in place."""
    return drop(input, p, train, channels=True, alpha=True, inplace=True)
