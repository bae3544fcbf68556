"""Operators that work on each element alone."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.onnx.importing.rules import Operand, chosen, rule
from rushlight.onnx.importing.values import dtype_of

_UNARY = {
    "Abs": "abs", "Acos": "acos", "Acosh": "acosh", "Asin": "asin", "Asinh": "asinh", "Atan": "atan", "Atanh": "atanh",
    "BitwiseNot": "bitwise_not", "Ceil": "ceil", "Cos": "cos", "Cosh": "cosh", "Exp": "exp", "Expm1": "expm1",
    "Floor": "floor", "IsNaN": "isnan", "Log": "log", "Log1p": "log1p", "Neg": "neg", "Not": "logical_not",
    "Reciprocal": "reciprocal", "Relu": "relu", "Round": "round", "Sigmoid": "sigmoid", "Sin": "sin", "Sinh": "sinh",
    "Sqrt": "sqrt", "Tan": "tan", "Tanh": "tanh",
}  # fmt: skip


def _divide(a: Tensor, b: Operand) -> Tensor:
    return a / b if a.is_floating_point() else a.div(b, rounding_mode="trunc")


def _power(a: Tensor, b: Operand) -> Tensor:
    return (a if a.is_floating_point() or isinstance(b, int) else a.double()).pow(b).to(a.dtype)


_BINARY: dict[str, Callable[[Tensor, Operand], Tensor]] = {
    "Add": rushlight.add, "Sub": rushlight.sub, "Mul": rushlight.mul, "Div": _divide, "Pow": _power,
    "And": rushlight.bitwise_and, "Or": rushlight.bitwise_or, "Xor": rushlight.bitwise_xor,
    "BitwiseAnd": rushlight.bitwise_and, "BitwiseOr": rushlight.bitwise_or, "BitwiseXor": rushlight.bitwise_xor,
    "Equal": rushlight.eq, "Greater": rushlight.gt, "GreaterOrEqual": rushlight.ge, "Less": rushlight.lt,
    "LessOrEqual": rushlight.le,
}  # fmt: skip


def _unary(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: function(x)


def _binary(function: Callable[[Tensor, Operand], Tensor]) -> Callable[..., Tensor]:
    def compute(a: Tensor, b: Operand, *, broadcast: int = 0, axis: int | None = None) -> Tensor:
        if broadcast and axis is not None and isinstance(b, Tensor):  # before opset 7, `b` lined up from `axis`
            b = b.reshape(*b.shape, *[1] * (a.ndim - axis % a.ndim - b.ndim))
        return function(a, b)

    return compute


for _operator, _name in _UNARY.items():
    rule(_operator)(_unary(getattr(rushlight, _name)))
for _operator, _function in _BINARY.items():
    rule(_operator)(_binary(_function))

rule("Identity")(lambda input: input)
rule("Erf")(lambda x: x.erf().to(x.dtype))
rule("Sign")(lambda x: x.sign().where(x == x, x))
rule("Where")(lambda condition, x, y: rushlight.where(condition, x, y))
rule("Mod")(lambda a, b, *, fmod: a.fmod(b) if fmod else a.remainder(b))
rule("Max")(lambda *terms: functools.reduce(rushlight.maximum, terms))
rule("Min")(lambda *terms: functools.reduce(rushlight.minimum, terms))
rule("Sum")(lambda *terms: functools.reduce(rushlight.add, terms))
rule("Mean")(lambda *terms: functools.reduce(rushlight.add, terms) / len(terms))
rule("BitCast")(lambda input, *, to: input.view(dtype_of(to)))

rule("Celu")(lambda x, *, alpha: F.celu(x, alpha))
rule("Elu")(lambda x, *, alpha: F.elu(x, alpha))
rule("Selu")(lambda x, *, alpha, gamma: F.elu(x, alpha) * gamma)
rule("Gelu")(lambda x, *, approximate: F.gelu(x, approximate=approximate))
rule("HardSigmoid")(lambda x, *, alpha, beta: (x * alpha + beta).clamp(0, 1))
rule("HardSwish")(lambda x: F.hardswish(x))
rule("LeakyRelu")(lambda x, *, alpha: F.leaky_relu(x, alpha))
rule("Mish")(lambda x: F.mish(x))
rule("Softplus")(lambda x: F.softplus(x, threshold=40))
rule("Softsign")(lambda x: F.softsign(x))
rule("ThresholdedRelu")(lambda x, *, alpha: x.where(x > alpha, 0))
rule("Shrink")(lambda x, *, bias, lambd: (x - x.sign() * bias).where(x.abs() > lambd, 0).to(x.dtype))


@rule("PRelu")
def prelu(x: Tensor, slope: Tensor, *, opset: int) -> Tensor:
    if opset < 7 and slope.ndim == 1:  # one for each channel
        slope = slope.reshape(-1, *[1] * (x.ndim - 2))
    return rushlight.where(x < 0, x * slope, x)


@rule("Clip")
def clip(input: Tensor, min: Operand = None, max: Operand = None) -> Tensor:
    if isinstance(min, Tensor) == isinstance(max, Tensor) and (min is not None or max is not None):
        return input.clamp(min, max)
    raised = input if min is None else input.clamp(min=min)
    return raised if max is None else raised.clamp(max=max)


@rule("IsInf")
def is_inf(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    return (x.isposinf() & bool(detect_positive)) | (x.isneginf() & bool(detect_negative))


@rule("BitShift")
def bit_shift(x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    return chosen(
        {"LEFT": rushlight.bitwise_left_shift, "RIGHT": rushlight.bitwise_right_shift}, direction, "direction"
    )(x, y)


def converted(input: Tensor, dtype: rushlight.dtype, saturate: int) -> Tensor:
    if not dtype.is_floating_point or dtype.itemsize > 1:
        return input.to(dtype)
    wide, largest = input.double() if input.dtype.itemsize > 4 else input.float(), rushlight.finfo(dtype).max
    if saturate:
        return wide.clamp(-largest, largest).to(dtype)
    # `to` saturates in this one type. 464 is halfway from its largest number to the next.
    return (wide.where(wide.abs() <= 464, math.nan) if dtype == rushlight.float8_e4m3fn else wide).to(dtype)


# `round_mode` concerns only the type FLOAT8E8M0, which `dtype_of` refuses.
rule("Cast")(lambda input, *, to, saturate=1, round_mode="": converted(input, dtype_of(to), saturate))
rule("CastLike")(lambda input, like, *, saturate=1, round_mode="": converted(input, like.dtype, saturate))
