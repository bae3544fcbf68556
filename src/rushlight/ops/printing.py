"""Tensors as text, character for character as PyTorch prints them."""

from __future__ import annotations

import math
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.base import attach
from rushlight.runtime import devices, dtypes

__all__ = ["set_printoptions"]

_PROFILES: dict[str, dict[str, float]] = {
    "default": {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80},
    "short": {"precision": 2, "threshold": 1000, "edgeitems": 2, "linewidth": 80},
    "full": {"precision": 4, "threshold": math.inf, "edgeitems": 3, "linewidth": 80},
}


class PrintOptions:
    """The settings in force."""

    precision, edgeitems, linewidth = 4, 3, 80
    threshold: float = 1000
    sci_mode: bool | None = None


options = PrintOptions()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print.

    A tensor of more than `threshold` elements shows only `edgeitems` at each end of each dimension. `profile` is
    "default", "short" or "full". `sci_mode` turns exponents on or off; None leaves it to the values.
    """
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions(): profile must be one of {list(_PROFILES)}, but got {profile!r}")
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    vars(options).update(_PROFILES.get(profile or "", {}), sci_mode=sci_mode)
    vars(options).update({name: value for name, value in given.items() if value is not None})


class _Column:
    """One notation and width for all of a tensor's real numbers."""

    def __init__(self, values: list[Any]) -> None:
        self.notation = ""
        if values and isinstance(values[0], float):
            values = [value for value in values if value and math.isfinite(value)]
            sizes = [abs(value) for value in values]
            spread = bool(sizes) and (max(sizes) / min(sizes) > 1000 or max(sizes) > 1e8 or min(sizes) < 1e-4)
            if sizes and (spread if options.sci_mode is None else options.sci_mode):
                self.notation = f".{options.precision}e"
            else:
                self.notation = "#.0f" if all(map(float.is_integer, values)) else f".{options.precision}f"
        self.width = max((len(format(value, self.notation)) for value in values), default=1)

    def __call__(self, value: Any) -> str:
        return format(value, self.notation).rjust(self.width)


class _ComplexColumn:
    def __init__(self, values: list[Any]) -> None:
        self.real, self.imaginary = _Column([each.real for each in values]), _Column([each.imag for each in values])
        self.width = self.real.width + self.imaginary.width + 1

    def __call__(self, value: Any) -> str:
        imaginary = self.imaginary(value.imag).lstrip()
        return f"{self.real(value.real)}{'' if imaginary[0] == '-' else '+'}{imaginary}j"


def _edges(tensor: Tensor) -> Any:
    """Nested lists of the elements that a summary shows, with Ellipsis for those left out."""
    if not tensor.ndim:
        return tensor.item()
    length, kept = len(tensor), options.edgeitems
    shown: list[Any] = [*range(kept), ..., *range(length - kept, length)] if length > 2 * kept else [*range(length)]
    return [each if each is ... else _edges(tensor[each]) for each in shown]


def _numbers(nested: Any) -> list[Any]:
    if isinstance(nested, list):
        return [number for each in nested for number in _numbers(each)]
    return [] if nested is ... else [nested]


def _bracketed(nested: Any, ndim: int, column: _Column | _ComplexColumn, indent: int) -> str:
    if not ndim:
        return column(nested)
    if ndim == 1:
        words = [column(each) if each is not ... else " ..." if options.edgeitems else "..." for each in nested]
        count = max(1, (options.linewidth - indent) // (column.width + 2))
        lines = [", ".join(words[start : start + count]) for start in range(0, len(words), count)]
    else:
        lines = ["..." if each is ... else _bracketed(each, ndim - 1, column, indent + 1) for each in nested]
    return "[" + ("," + "\n" * max(1, ndim - 1) + " " * (indent + 1)).join(lines) + "]"


def elements_text(tensor: Tensor, indent: int) -> str:
    """The bracketed elements, for a line on which `indent` characters come before them."""
    if not tensor.numel():
        return "[]"
    tensor = tensor.detach()
    nested = _edges(tensor) if tensor.numel() > options.threshold else tensor.tolist()
    column = (_ComplexColumn if tensor.is_complex() else _Column)(_numbers(nested))
    return _bracketed(nested, tensor.ndim, column, indent)


def _remarks(tensor: Tensor) -> list[str]:
    """What the elements alone do not tell."""
    default, shows_elements = dtypes.get_default_dtype(), tensor.numel() and not tensor.is_meta
    remarks = [] if tensor.device is devices.cpu else [f"device='{tensor.device}'"]
    if tensor.is_meta or (not options.edgeitems if shows_elements else tensor.ndim != 1):
        remarks.append(f"size={tuple(tensor.shape)}")
    default_complex = dtypes.complex128 if default is dtypes.float64 else dtypes.complex64
    if tensor.dtype not in ((default, default_complex, dtypes.int64, dtypes.bool) if shows_elements else (default,)):
        remarks.append(f"dtype={tensor.dtype}")
    return remarks + history_remarks(tensor)


def history_remarks(tensor: Tensor) -> list[str]:
    if tensor.grad_fn is not None:
        return [f"grad_fn=<{tensor.grad_fn.name()}>"]
    return ["requires_grad=True"] if tensor.requires_grad else []


def __repr__(input: Tensor, *, tensor_contents: str | None = None) -> str:
    is_plain = type(input) is Tensor or type(input).__name__ == "Parameter"  # which adds a heading of its own
    text = "tensor(" if is_plain else f"{type(input).__name__}("
    indent = len(text)
    text += tensor_contents or ("..." if input.is_meta else elements_text(input, indent))
    return with_remarks(text, _remarks(input), indent)


def with_remarks(text: str, remarks: list[str], indent: int, on_new_line: bool = False) -> str:
    """The text with the remarks, on as few lines as they fit, and the closing bracket."""
    used = options.linewidth if on_new_line else len(text.rpartition("\n")[2]) + 2
    for remark in remarks:
        if used + len(remark) + 2 > options.linewidth:
            text, used = f"{text},\n{' ' * indent}{remark}", indent + len(remark)
        else:
            text, used = f"{text}, {remark}", used + len(remark) + 2
    return text + ")"


def __format__(input: Tensor, format_spec: str) -> str:
    if not input.ndim and not input.is_meta and (type(input) is Tensor or format_spec):
        return format(input.item(), format_spec)
    return object.__format__(input, format_spec)


attach("__repr__", __repr__)
attach("__format__", __format__)
