"""The `_foreach_` functions that libraries' optimizers call: an operator applied to each tensor of a list."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight.core.tensor import Tensor

_NAMES = [
    "abs",
    "acos",
    "add",
    "addcdiv",
    "addcmul",
    "asin",
    "atan",
    "ceil",
    "clamp_max",
    "clamp_min",
    "copy",
    "cos",
    "cosh",
    "div",
    "erf",
    "erfc",
    "exp",
    "expm1",
    "floor",
    "frac",
    "lerp",
    "lgamma",
    "log",
    "log10",
    "log1p",
    "log2",
    "max",
    "maximum",
    "minimum",
    "mul",
    "neg",
    "norm",
    "pow",
    "reciprocal",
    "round",
    "rsqrt",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "sub",
    "tan",
    "tanh",
    "trunc",
    "zero",
]
_METHODS = {"maximum": "clamp_min", "minimum": "clamp_max"}  # which also take numbers
_KEYWORDS = {"scalars": "value", "ord": "p"}


def _for_each(name: str, suffix: str) -> Callable[..., Any]:
    method = _METHODS.get(name, name) + suffix

    def apply(*arguments: Any, **options: Any) -> Any:
        options = {_KEYWORDS.get(key, key): value for key, value in options.items()}
        if name.startswith("addc") and len(arguments) == 4:
            *arguments, options["value"] = arguments  # type: ignore[assignment]
        if isinstance(options.get("value"), Tensor):
            options["value"] = options["value"].tolist()
        counts = {len(each) for each in (*arguments, *options.values()) if isinstance(each, Sequence)}
        if len(counts) != 1 or 0 in counts:
            raise RuntimeError(f"{apply.__name__}(): expected lists of one length, not empty, but got {sorted(counts)}")
        results = []
        for number in range(*counts):
            first, *others = [each[number] if isinstance(each, Sequence) else each for each in arguments]
            keywords = {key: each[number] if isinstance(each, Sequence) else each for key, each in options.items()}
            is_reflected = not isinstance(first, Tensor) and method == "pow"
            results.append(first ** others[0] if is_reflected else getattr(first, method)(*others, **keywords))
        return arguments[0] if suffix else tuple(results)

    apply.__name__ = apply.__qualname__ = f"_foreach_{name}{suffix}"
    return apply


FUNCTIONS = {
    f"_foreach_{name}{suffix}": _for_each(name, suffix)
    for name in _NAMES
    for suffix in ("", "_")
    if hasattr(Tensor, _METHODS.get(name, name) + suffix)
}
