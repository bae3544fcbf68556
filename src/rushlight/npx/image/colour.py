"""Scaling and jittering colours. Results keep the image's dtype: integers saturate, and are truncated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Value, at_least, at_most, float32, maths, select
from rushlight.core.tensor import Tensor
from rushlight.npx.base import Mapping, operator
from rushlight.npx.image.base import draw_between, image_shape
from rushlight.ops.base import FLOATS, Pointwise
from rushlight.ops.base.elementwise import Parametric
from rushlight.ops.exchange import tensor
from rushlight.ops.formats import contiguous_format
from rushlight.ops.limits import iinfo
from rushlight.ops.packing import computed_dtype
from rushlight.ops.random_tensors import randn, randperm
from rushlight.runtime import dtypes

__all__ = [
    "adjust_lighting", "normalize", "random_brightness", "random_color_jitter", "random_contrast", "random_hue",
    "random_lighting", "random_saturation", "to_tensor",
]  # fmt: skip

_GREY = (0.299, 0.587, 0.114)
# The principal components of ImageNet's colours, as columns, and their eigenvalues on a scale of 255.
_COMPONENTS = ((-0.5675, 0.7192, 0.4009), (-0.5808, -0.0045, -0.8140), (-0.5836, -0.6948, 0.4203))
_EIGENVALUES = (55.46, 4.794, 1.148)


def _saturated(x: Value, bounds: tuple[int, int] | None) -> Value:
    return x if bounds is None else at_most(at_least(x, bounds[0]), bounds[1])


def _affine(x: Value, gain: Value, offset: Value, *, bounds: Any) -> Value:
    return _saturated(x * gain + offset, bounds)


def _blend_with_grey(x: Value, red: Value, green: Value, blue: Value, gain: Value, *, bounds: Any) -> Value:
    return _saturated(x * gain + (1 - gain) * (_GREY[0] * red + _GREY[1] * green + _GREY[2] * blue), bounds)


def _turn_hue(red: Value, green: Value, blue: Value, shift: Value, *, bounds: Any) -> Value:
    """A pixel keeps its largest and smallest value. `shift` is the turn plus the channel's phase, in sixths."""
    largest = at_least(at_least(red, green), blue)
    spread = largest - at_most(at_most(red, green), blue)
    others = select(largest == green, blue - red + 2 * spread, red - green + 4 * spread)
    sixths = select(spread > 0, select(largest == red, green - blue, others) / spread, 0) + shift
    sixths -= 6 * maths.floor(sixths / 6)
    return _saturated(largest - spread * at_most(at_least(at_most(sixths, 4 - sixths), 0), 1), bounds)


def _no_hue_gradient(grad: Tensor) -> Tensor:
    raise NotImplementedError("npx.image: a change of hue has no gradient")


def _grey_share(weight: float) -> Any:
    return lambda grad, gain: grad * ((1 - gain) * weight)


class _Recolour:
    """A formula of an image's values, which computes in float32 for an image of integers."""

    def __init__(self, name: str, formula: Any, *derivatives: Any) -> None:
        count = formula.__code__.co_argcount
        self.of_floats = Mapping(name, formula, [None] * count, *derivatives)
        self.of_integers = Mapping(name, formula, [float32] * count)

    def __call__(self, data: Tensor, *others: Any) -> Tensor:
        if data.dtype.kind != dtypes.INTEGER:
            computed_dtype(data.dtype)
            return self.of_floats(data, *others, dtype=data.dtype, bounds=None)
        limits = iinfo(data.dtype)
        return self.of_integers(data, *others, dtype=data.dtype, bounds=(limits.min, limits.max))


_scale = _Recolour("adjust_colour", _affine, lambda grad, gain: grad * gain, None, lambda grad: grad)
_blend = _Recolour("adjust_saturation", _blend_with_grey, lambda grad, gain: grad * gain, *map(_grey_share, _GREY))
_turn = _Recolour("adjust_hue", _turn_hue, *[_no_hue_gradient] * 3)
_standardise: Pointwise = Parametric(
    "normalize", 1, lambda x, mean, std: (x - mean) / std, lambda grad, std: _standardise(grad, 0, std), accepts=FLOATS
)


def _is_coloured(data: Tensor) -> bool:
    if image_shape(data)[2] not in (1, 3):
        raise ValueError(f"expected 1 or 3 channels on the last axis, but got shape {list(data.shape)}")
    return data.shape[-1] == 3


def _vector(data: Tensor, numbers: Any) -> Tensor:
    return tensor(numbers, dtype=dtypes.promote_types(data.dtype, dtypes.float32), device=data.device)


def _brightness(data: Tensor, factor: float) -> Tensor:
    _is_coloured(data)
    return _scale(data, factor, 0.0)


def _contrast(data: Tensor, factor: float) -> Tensor:
    (rows, columns, _), weights = image_shape(data), _vector(data, _GREY if _is_coloured(data) else [1])
    # Down the columns first, so that vectors run along whole rows.
    lines = data.mean(-3, keepdim=True) if data.is_floating_point() else data.sum(-3, keepdim=True) / rows
    grey = (lines * weights).sum((-2, -1), keepdim=True) / columns
    return _scale(data, factor, grey * (1 - factor))


def _saturation(data: Tensor, factor: float) -> Tensor:
    return _blend(data, *data.split(1, -1), factor) if _is_coloured(data) else data.clone()


def _hue(data: Tensor, turns: float) -> Tensor:
    shifts = _vector(data, [6 * (turns % 1) + phase for phase in (5, 3, 1)])
    return _turn(*data.split(1, -1), shifts) if _is_coloured(data) else data.clone()


def _factor(min_factor: float, max_factor: float) -> float:
    if min_factor < 0:
        raise ValueError(f"min_factor must not be negative, but got {min_factor}")
    return draw_between(min_factor, max_factor)


@operator
def to_tensor(data: Tensor) -> Tensor:
    """The image as float32 with its channels first, divided by 255."""
    image_shape(data)
    return data.movedim(-1, -3).to(dtypes.float32, copy=True, memory_format=contiguous_format).div_(255)


@operator
def normalize(data: Tensor, mean: float | Sequence[float] = 0.0, std: float | Sequence[float] = 1.0) -> Tensor:
    """`(data - mean) / std` for floats with their channels first. Each is one number, or one for each channel."""
    means, deviations = (_vector(data, each).view(-1, 1, 1) for each in (mean, std))
    if data.ndim not in (3, 4) or not {len(means), len(deviations)} <= {1, data.shape[-3]}:
        raise ValueError(
            f"expected [channels, height, width] or a batch, and a mean and std for one channel or for each, but got "
            f"shape {list(data.shape)}, {len(means)} means and {len(deviations)} of std"
        )
    return _standardise(data, means, deviations)


@operator
def adjust_lighting(data: Tensor, alpha: Sequence[float]) -> Tensor:
    """The image plus `alpha` times each of the three principal components of ImageNet's colours, as for AlexNet."""
    if len(alpha) != 3:
        raise ValueError(f"alpha must hold 3 numbers, but got {alpha}")
    shifts = [sum(a * b * c for a, b, c in zip(row, _EIGENVALUES, alpha)) for row in _COMPONENTS]
    return _scale(data, 1.0, _vector(data, shifts)) if _is_coloured(data) else data.clone()


@operator
def random_lighting(data: Tensor, alpha_std: float = 0.05) -> Tensor:
    """`adjust_lighting` by normal variates."""
    return adjust_lighting(data, (randn(3, dtype=dtypes.float64, device="cpu") * alpha_std).tolist())


@operator
def random_brightness(data: Tensor, min_factor: float, max_factor: float) -> Tensor:
    """The image times a uniform factor."""
    return _brightness(data, _factor(min_factor, max_factor))


@operator
def random_contrast(data: Tensor, min_factor: float, max_factor: float) -> Tensor:
    """The image with its distance from its mean grey scaled by a uniform factor."""
    return _contrast(data, _factor(min_factor, max_factor))


@operator
def random_saturation(data: Tensor, min_factor: float, max_factor: float) -> Tensor:
    """The image with each pixel's distance from its own grey scaled by a uniform factor."""
    return _saturation(data, _factor(min_factor, max_factor))


@operator
def random_hue(data: Tensor, min_factor: float, max_factor: float) -> Tensor:
    """The image with its hue turned by a uniform fraction of the circle."""
    return _hue(data, draw_between(min_factor, max_factor))


@operator
def random_color_jitter(data: Tensor, brightness: float, contrast: float, saturation: float, hue: float) -> Tensor:
    """The four changes in a random order: three by factors within these amounts of 1, and a turn of up to `hue`."""
    _is_coloured(data)
    changes = [(_brightness, 1, brightness), (_contrast, 1, contrast), (_saturation, 1, saturation), (_hue, 0, hue)]
    result = data
    for number in randperm(4, device="cpu").tolist():
        change, neutral, amount = changes[number]
        result = change(result, neutral + draw_between(-amount, amount)) if amount else result
    return data.clone() if result is data else result
