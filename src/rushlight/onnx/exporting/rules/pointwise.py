"""Arithmetic, comparisons, activations and casts."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight.onnx.exporting import graphs
from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.graphs import Wire, as_wire, full, graph, needs_opset, pointwise, where, widened
from rushlight.onnx.exporting.rules.table import RULES, promoted, rule

_SERIES_LIMIT = 0.01  # below it, exp(x) - 1 and log(1 + x) cancel too much


def _in_result_dtype(formula: Callable[..., Wire]) -> Callable[..., Wire]:
    def translate(*operands: Any, **options: Any) -> Wire:
        return formula(*[as_wire(each, graph().result_dtype) for each in operands], **options)

    return translate


def _operator(kind: str) -> Callable[..., Wire]:
    return functools.partial(pointwise, kind)


def _rounding(kind: str) -> Callable[[Wire], Wire]:
    return lambda x: x.apply(kind) if x.dtype.is_floating_point else x


def exp(x: Wire) -> Wire:
    return x.apply("Exp")


def log(x: Wire) -> Wire:
    return x.apply("Log")


def sqrt(x: Wire) -> Wire:
    return x.apply("Sqrt")


def sigmoid(x: Wire) -> Wire:
    return x.apply("Sigmoid")


def tanh(x: Wire) -> Wire:
    return x.apply("Tanh")


def relu(x: Wire) -> Wire:
    return x.apply("Relu") if x.dtype.is_floating_point else where(x > 0, x, 0)


def trunc(x: Wire) -> Wire:
    return where(x < 0, x.apply("Ceil"), x.apply("Floor")) if x.dtype.is_floating_point else x


def _is_nan(x: Wire) -> Wire:
    return ~x.equals(x)


def _is_infinite(x: Wire, sign: int = 0) -> Wire:
    if not x.dtype.is_floating_point:
        return full(x.shape, False, rushlight.bool)
    return (x if sign else abs(x)).equals((sign or 1) * math.inf)


def _extreme(kind: str, logical: str) -> Callable[[Wire, Wire], Wire]:
    return lambda x, y: pointwise(logical if x.dtype is rushlight.bool else kind, x, y)


maximum, minimum = _extreme("Max", "Or"), _extreme("Min", "And")


def _bitwise(kind: str) -> Callable[..., Wire]:
    def translate(*operands: Wire) -> Wire:
        if operands[0].dtype is rushlight.bool:
            return pointwise(kind, *operands)
        needs_opset(18, "bitwise arithmetic on integers")
        return pointwise(f"Bitwise{kind}", *operands)

    return translate


def _angle(y: Wire, x: Wire) -> Wire:
    angle = (y / where(x.equals(0) & y.equals(0), 1, x)).apply("Atan")
    return where(x < 0, angle + where(y < 0, -math.pi, math.pi, y.dtype), angle)


def _add_exponentials(x: Wire, y: Wire) -> Wire:
    return where(x.equals(y), (x + y) / 2 + math.log(2), maximum(x, y) + (-abs(x - y)).apply("Softplus"))


def times_log(x: Wire, y: Wire) -> Wire:
    return x * log(where(x.equals(0) & ~_is_nan(y), 1, y))


_FORMULAS: dict[str, Callable[..., Wire]] = {
    **{
        name: _operator(name.capitalize())
        for name in (
            "abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "erf", "exp", "log", "reciprocal",
            "sigmoid", "sign", "sin", "sinh", "sqrt", "tan", "tanh",
        )
    },
    **{f"bitwise_{name}": _bitwise(name.capitalize()) for name in ("and", "not", "or", "xor")},
    "atan2": _angle,
    "ceil": _rounding("Ceil"),
    "copysign": lambda x, y: where((y < 0) | (1 / y < 0), -abs(x), abs(x)),
    "deg2rad": lambda x: x * (math.pi / 180),
    "erfc": lambda x: 1 - x.apply("Erf"),
    "exp2": lambda x: pointwise("Pow", 2, x),
    "expm1": lambda x: where(abs(x) < _SERIES_LIMIT, x + x * x * (1 / 2 + x * (1 / 6 + x / 24)), exp(x) - 1),
    "floor": _rounding("Floor"),
    "floor_divide": graphs.floor_divide,
    "fmax": lambda x, y: where((x > y) | _is_nan(y), x, y),
    "fmin": lambda x, y: where((x < y) | _is_nan(y), x, y),
    "fmod": lambda x, y: pointwise("Mod", x, y, fmod=1) if x.dtype.is_floating_point else x - x / y * y,
    "frac": lambda x: x - trunc(x),
    "heaviside": lambda x, at_zero: where(x.equals(0), at_zero, x > 0),
    "hypot": lambda x, y: sqrt(x * x + y * y),
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "log10": lambda x: log(x) / math.log(10),
    "log1p": lambda x: where(abs(x) < _SERIES_LIMIT, x - x * x * (1 / 2 - x * (1 / 3 - x / 4)), log(1 + x)),
    "log2": lambda x: log(x) / math.log(2),
    "logaddexp": _add_exponentials,
    "maximum": maximum,
    "minimum": minimum,
    "mul": _extreme("Mul", "And"),
    "neg": Wire.__neg__,
    "positive": lambda x: x,
    "rad2deg": lambda x: x * (180 / math.pi),
    "relu": relu,
    "remainder": graphs.remainder,
    "rsqrt": lambda x: sqrt(x).apply("Reciprocal"),
    "sgn": _operator("Sign"),
    "sinc": lambda x: where(x.equals(0), 1, (x * math.pi).apply("Sin") / where(x.equals(0), 1, x * math.pi)),
    "square": lambda x: x * x,
    "true_divide": _operator("Div"),
    "trunc": trunc,
    "xlogy": times_log,
}  # fmt: skip
RULES.update({name: _in_result_dtype(formula) for name, formula in _FORMULAS.items()})


def _comparison(compare: Callable[[Wire, Wire], Wire]) -> Callable[[Any, Any], Wire]:
    def translate(first: Any, second: Any) -> Wire:
        dtype = promoted(first, second)
        operands = [as_wire(each, dtype) for each in (first, second)]
        is_narrow = dtype.itemsize < 4 and not dtype.is_floating_point
        return compare(*[each.to(rushlight.int32) if is_narrow else each for each in operands])

    return translate


RULES.update({name: _comparison(getattr(Wire, f"__{name}__")) for name in ("lt", "le", "gt", "ge")})
RULES.update(
    {
        f"logical_{name}": functools.partial(pointwise, name.capitalize(), dtype=rushlight.bool)
        for name in ("and", "not", "or", "xor")
    }
)
RULES.update(
    {
        "eq": _comparison(Wire.equals),
        "ne": _comparison(lambda x, y: ~x.equals(y)),
        "isfinite": lambda x: ~(_is_nan(x) | _is_infinite(x)),
        "isinf": _is_infinite,
        "isnan": _is_nan,
        "isneginf": functools.partial(_is_infinite, sign=-1),
        "isposinf": functools.partial(_is_infinite, sign=1),
        "detach": Wire.detach,
        "F.hardsigmoid": lambda x: x.apply("HardSigmoid", alpha=1 / 6, beta=0.5),
        "F.hardswish": _operator("HardSwish"),
        "F.leaky_relu": lambda x, slope: x.apply("LeakyRelu", alpha=float(slope)),
        "F.elu": lambda x, alpha: x.apply("Elu", alpha=float(alpha)),
        "F.logsigmoid": lambda x: -(-x).apply("Softplus"),
        "F.mish": lambda x: x * tanh(x.apply("Softplus")),
        "F.relu": relu,
        "F.relu6": lambda x: clamp(x, 0, 6),
        "F.silu": lambda x: x * sigmoid(x),
        "F.softshrink": lambda x, width: x - clamp(x, -width, width),
        "F.softsign": _in_result_dtype(lambda x: x / (1 + abs(x))),
        "F.tanhshrink": _in_result_dtype(lambda x: x - tanh(x)),
        "hardshrink": lambda x, width: where(abs(x) <= width, 0, x),
    }
)


@rule("to", "type_as", "cpu", "clone", "contiguous", "conj", "resolve_conj", "resolve_neg")
def _converted(input: Wire, *options: Any, **keywords: Any) -> Wire:
    """The device and the memory format mean nothing in ONNX."""
    return input.to(graph().result_dtype)


def _scaled(operand: Any, factor: Any) -> Wire:
    wire = as_wire(operand, graph().result_dtype)
    return wire if factor == 1 else pointwise("And" if wire.dtype is rushlight.bool else "Mul", wire, factor)


def _sum(kind: str) -> Callable[..., Wire]:
    def translate(input: Any, other: Any, tensor: Any, *, alpha: Any) -> Wire:
        other, alpha = (other, alpha) if tensor is None else (tensor, other)  # the old order has the factor second
        is_logical = graph().result_dtype is rushlight.bool
        return pointwise("Or" if is_logical else kind, _scaled(input, 1), _scaled(other, alpha))

    return translate


def _fused(kind: str) -> Callable[..., Wire]:
    def translate(input: Wire, first: Any, second: Any, third: Any, *, value: Any) -> Wire:
        value, first, second = (value, first, second) if third is None else (first, second, third)
        return _scaled(input, 1) + pointwise(kind, _scaled(first, value), second)

    return translate


RULES.update(add=_sum("Add"), sub=_sum("Sub"), addcmul=_fused("Mul"), addcdiv=_fused("Div"))


@rule()
def rsub(input: Wire, other: Any, *, alpha: Any) -> Wire:
    return _scaled(other, 1) - _scaled(input, alpha)


@rule()
def div(input: Any, other: Any, *, rounding_mode: str | None) -> Wire:
    input, other = _scaled(input, 1), _scaled(other, 1)
    if rounding_mode == "floor":
        return graphs.floor_divide(input, other)
    return trunc(input / other) if rounding_mode else input / other


@rule("pow", "float_power")
def _power(input: Any, exponent: Any) -> Wire:
    return _scaled(input, 1) ** exponent


@rule("round")
def _round(input: Wire, *, decimals: int) -> Wire:
    if not decimals:
        return _rounding("Round")(input)
    scale = 10 ** abs(decimals)
    return _rounding("Round")(input * scale) / scale if decimals > 0 else _rounding("Round")(input / scale) * scale


@rule("clamp", "F.hardtanh")
def _clamp(input: Wire, low: Any, high: Any) -> Wire:
    return clamp(_scaled(input, 1), low, high)


def clamp(input: Wire, low: Any = None, high: Any = None) -> Wire:
    limits = [None if each is None else as_wire(each, input.dtype) for each in (low, high)]
    if not any(each is not None and (each.ndim or each.is_tracked) for each in limits):
        return input.apply("Clip", *limits)
    input = input if limits[0] is None else maximum(input, limits[0])
    return input if limits[1] is None else minimum(input, limits[1])


RULES.update(clamp_min=lambda x, low: _clamp(x, low, None), clamp_max=lambda x, high: _clamp(x, None, high))


@rule("where")
def _where(condition: Wire, input: Any, other: Any) -> Any:
    if input is None:
        return RULES["nonzero"](condition, as_tuple=True)
    return where(condition, input, other, graph().result_dtype)


@rule("Tensor.where")
def _where_method(input: Wire, condition: Wire, other: Any) -> Wire:
    return _where(condition, input, other)


@rule()
def masked_fill(input: Wire, mask: Wire, value: Any) -> Wire:
    return where(mask, value, input, input.dtype)


@rule()
def nan_to_num(input: Wire, nan: Any, high: Any, low: Any) -> Wire:
    if not input.dtype.is_floating_point:
        return input
    largest = rushlight.finfo(input.dtype).max
    result = where(_is_nan(input), nan or 0, input)
    result = where(_is_infinite(input, 1), largest if high is None else high, result)
    return where(_is_infinite(input, -1), -largest if low is None else low, result)


@rule()
def isclose(input: Wire, other: Wire, rtol: float, atol: float, equal_nan: bool) -> Wire:
    x, y = (each if each.dtype.is_floating_point else each.to(rushlight.float64) for each in (input, other))
    close = x.equals(y) | ((abs(x - y) <= atol + rtol * abs(y)) & ~_is_infinite(x - y))
    return close | (_is_nan(x) & _is_nan(y)) if equal_nan else close


@rule()
def logit(input: Wire, eps: float | None) -> Wire:
    x = _scaled(input, 1) if eps is None else _clamp(input, eps, 1 - eps)
    return log(x / (1 - x))


@rule("F.gelu")
def _gelu(x: Wire, approximate: str) -> Wire:
    if graph().opset >= 20:
        return x.apply("Gelu", approximate=approximate)
    if approximate == "none":
        return x * ((x / math.sqrt(2)).apply("Erf") + 1) * 0.5
    return x * (tanh((x + widened(x) ** 3 * 0.044715) * math.sqrt(2 / math.pi)) + 1) * 0.5


@rule("selu", "F.selu")
def _selu(x: Wire) -> Wire:
    return x.apply("Selu", alpha=1.6732632423543772, gamma=1.0507009873554805)


@rule("celu", "F.celu")
def _celu(x: Wire, alpha: float) -> Wire:
    return (x / alpha).apply("Elu", alpha=1.0) * alpha if alpha > 0 else where(x > 0, x, (exp(x / alpha) - 1) * alpha)


@rule("threshold", "F.threshold")
def _threshold(x: Wire, threshold: Any, value: Any) -> Wire:
    return where(x <= threshold, value, x)


@rule("F.softplus")
def _softplus(x: Wire, beta: float, threshold: float) -> Wire:
    if beta == 1 and threshold >= 20:  # from where the two agree to nine digits
        return x.apply("Softplus")
    return where(x * beta > threshold, x, (x * beta).apply("Softplus") / beta)


@rule()
def prelu(x: Wire, weight: Wire) -> Wire:
    slopes = weight.reshape(weight.numel, *[1] * (x.ndim - 2)) if x.ndim > 1 else weight.reshape()
    return where(x > 0, x, x * slopes) if graph().trains else x.apply("PRelu", slopes)


@rule("rrelu", "F.rrelu")
def _rrelu(x: Wire, lower: float, upper: float, training: bool, generator: Any = None) -> Wire:
    if training:
        raise OnnxExporterError("its random slopes in training have no translation to ONNX")
    return x.apply("LeakyRelu", alpha=(lower + upper) / 2)


@rule("F.glu")
def _glu(x: Wire, dim: int) -> Wire:
    half = x.shape[dim] // 2
    return x.narrow(dim, 0, half) * sigmoid(x.narrow(dim, half, half))
