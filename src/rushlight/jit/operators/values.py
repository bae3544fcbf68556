"""TorchScript's operators on numbers, strings, lists and dicts, and its built-in functions."""

from __future__ import annotations

import builtins
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.jit.operators import aten

_KEYS = (str, int, float, complex, Tensor, rushlight.device)


class Error(RuntimeError):
    """What an archive's code raises, or what is wrong with that code."""


def is_plain(first: Any, second: Any = None) -> bool:
    """Whether an operator's first two arguments call for its form on plain values."""
    return not isinstance(first, Tensor) and not (
        isinstance(second, Tensor) and isinstance(first, (int, float, complex))
    )


def checked_key(key: Any) -> Any:
    if not isinstance(key, _KEYS):
        raise TypeError(f"a dict cannot have a key of type {type(key).__name__}")
    return key


def _wrapping(apply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Integers have 64 bits."""

    def wrapped(left: Any, right: Any) -> Any:
        result = apply(left, right)
        return (result + (1 << 63)) % (1 << 64) - (1 << 63) if type(result) is int else result

    return wrapped


def _divide(left: Any, right: Any) -> Any:
    if type(right) in (int, float) and right == 0:
        return left * math.copysign(math.inf, right)
    return left / right


def _method(name: str, *kinds: type) -> Callable[..., Any]:
    def call(value: Any, *args: Any) -> Any:
        if not isinstance(value, kinds):
            raise TypeError(f"{name}() is not defined for {type(value).__name__}")
        if isinstance(value, dict) and name in ("get", "pop", "setdefault"):
            checked_key(args[0])
        result = getattr(value, name)(*args)
        return list(result) if name in ("items", "keys", "values") else result

    return call


def _append(values: list[Any], value: Any) -> list[Any]:
    list.append(values, value)
    return values


def set_item(values: Any, key: Any, value: Any) -> Any:
    (dict if isinstance(values, dict) else list).__setitem__(values, checked_key(key), value)
    return values


def get_item(values: Any, key: Any) -> Any:
    if not isinstance(values, (list, tuple, dict, str, Tensor)):
        raise TypeError(f"a {type(values).__name__} has no items")
    return values[key if isinstance(key, slice) else checked_key(key)]


def _slice(values: Any, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return get_item(values, slice(start, end, step))


def _format(template: str, *values: Any) -> str:
    """Only `{}` is special, so no field can reach an attribute."""
    first, *rest = str.split(template, "{}")
    return first + "".join(f"{value}{text}" for value, text in zip(values, rest))


def _split(text: str, separator: str | None = None, most: int = -1) -> list[str]:
    return str.split(text, separator, most)


def _as_int(value: Any) -> Any:
    """A symbolic size stays one."""
    return value if isinstance(value, int) and type(value) is not bool else int(value)


def _raise(message: str, kind: str | None = None) -> None:
    raise Error(f"{kind}: {message}" if kind else message)


def _unwrap(value: Any) -> Any:
    if value is None:
        raise Error("Unwrapping null optional")
    return value


def _warn(message: str, stacklevel: int = 2) -> None:
    warnings.warn(str(message), stacklevel=2)


def _equal(left: Any, right: Any) -> Any:
    if isinstance(left, (list, tuple)) and isinstance(right, (list, tuple)):
        return list(left) == list(right)
    return left == right


def _set_grad_enabled(mode: bool) -> None:
    rushlight.set_grad_enabled(mode)


def _number_to_tensor(value: Any) -> Tensor:
    return rushlight.tensor(value, dtype=rushlight.float64 if isinstance(value, float) else None, device="cpu")


_STRING_METHODS = (
    "capitalize", "endswith", "find", "isalnum", "isalpha", "isdigit", "islower", "isspace", "isupper", "join", "lower",
    "lstrip", "partition", "replace", "rfind", "rpartition", "rsplit", "rstrip", "splitlines", "startswith", "strip",
    "title", "upper",
)  # fmt: skip
_MATHEMATICS = (
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "copysign", "cos", "cosh", "degrees", "erf",
    "erfc", "exp", "expm1", "fabs", "floor", "fmod", "gamma", "gcd", "isfinite", "isinf", "isnan", "lgamma", "log",
    "log10", "log1p", "pow", "radians", "sin", "sinh", "sqrt", "tan", "tanh",
)  # fmt: skip

# Under `torch.`.
OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _MATHEMATICS},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "neg", "abs", "floordiv")},
    **{name: getattr(operator, name) for name in ("__and__", "__or__", "__xor__", "__rshift__")},
    **{name: _wrapping(getattr(operator, name)) for name in ("add", "sub", "mul")},
    **{name: _method(name, str) for name in _STRING_METHODS},
    **{name: _method(name, list) for name in ("extend", "insert", "remove", "reverse")},
    **{name: _method(name, dict) for name in ("get", "items", "keys", "popitem", "setdefault", "update", "values")},
    **{name: _method(name, list, dict) for name in ("clear", "copy", "pop")},
    **{name: _method(name, list, str) for name in ("count", "index")},
    "Delete": _method("pop", list, dict),
    "__contains__": lambda values, value: _method("__contains__", list, tuple, dict, str)(values, checked_key(value)),
    "__derive_index": lambda index, start, step: start + index * step,
    "__getitem__": get_item,
    "__is__": operator.is_,
    "__isnot__": operator.is_not,
    "__lshift__": _wrapping(lambda value, count: value << min(count, 64)),
    "__not__": operator.not_,
    "__range_length": lambda start, end, step: len(range(start, end, step)),
    "_set_item": set_item,
    "_unwrap_optional": _unwrap,
    "add_": lambda values, more: list.__iadd__(values, more),
    "all": all,
    "any": any,
    "append": _append,
    "chr": chr,
    "device": rushlight.device,
    "dict": lambda pairs=(): {
        checked_key(key): value for key, value in (pairs.items() if type(pairs) is dict else pairs)
    },
    "div": _divide,
    "divmod": divmod,
    "eq": _equal,
    "format": _format,
    "is_autocast_cpu_enabled": lambda: rushlight.is_autocast_enabled("cpu"),
    "is_autocast_enabled": lambda device="cuda": rushlight.is_autocast_enabled(device),
    "is_grad_enabled": rushlight.is_grad_enabled,
    "is_scripting": lambda: True,
    "len": len,
    "list": list,
    "list_with_default": lambda sizes, defaults: [
        default if size is None else size for size, default in zip(sizes, defaults[-len(sizes) :])
    ],
    "ne": lambda left, right: operator.eq(_equal(left, right), False),
    "ord": ord,
    "remainder": lambda left, right: left % right if isinstance(left, (int, float)) else _format(left, right),
    "round": lambda value: float(round(value)),
    "select": get_item,
    "set_grad_enabled": _set_grad_enabled,
    "slice": _slice,
    "sort": lambda values, reverse=False: list.sort(values, reverse=reverse),
    "sorted": sorted,
    "split": _split,
    "str": str,
    "sum": sum,
    "wait": lambda result: result,
    "warn": _warn,
}

_PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{
        name: operator.attrgetter(name)
        for name in ("device", "data", "grad", "requires_grad", "is_cpu", "is_cuda", "is_meta", "is_mkldnn", "is_mps")
    },
    **{
        name: operator.attrgetter(name)
        for name in ("is_nested", "is_quantized", "is_sparse", "is_sparse_csr", "is_xpu")
    },
    "shape": lambda tensor: list(tensor.shape),
    "dtype": lambda tensor: aten.DTYPE_NUMBERS[tensor.dtype],
    "layout": lambda tensor: aten.LAYOUTS.index(tensor.layout),
}


def _of_tensor(read: Callable[[Tensor], Any]) -> Callable[[Any], Any]:
    def checked(tensor: Any) -> Any:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"expected a tensor, but got {type(tensor).__name__}")
        return read(tensor)

    return checked


BUILT_IN: dict[str, Callable[..., Any]] = {
    **{f"ops.prim.{name}": _of_tensor(read) for name, read in _PRIMITIVES.items()},
    **{name: getattr(builtins, name) for name in ("bool", "complex", "float", "print", "str")},
    "int": _as_int,
    "fork": lambda function, *args, **kwargs: function(*args, **kwargs),
    "ops.prim.ModuleContainerIndex": lambda modules, key: modules._modules[str(key)],
    "ops.prim.NumToTensor": _number_to_tensor,
    "ops.prim.RaiseException": _raise,
    "ops.prim.abs": abs,
    "ops.prim.index": lambda device: rushlight.device(device).index,
    "ops.prim.max": max,
    "ops.prim.min": min,
    "ops.prim.type": lambda device: rushlight.device(device).type,
    "ops.prim.unchecked_unwrap_optional": lambda value: value,
}
