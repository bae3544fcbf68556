"""The forms of common operators in the TorchScript of PyTorch 1.2, so that it too can run a traced model.

A form takes the operator's arguments, with a `Value` for each tensor. It gives None where 1.2 would compute something
else, and so does an argument that it has no parameter for. Such a call is written as rushlight's own.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.graph.calls import Call, Value
from rushlight.jit.operators.aten import DTYPE_NUMBERS

Form = Callable[..., Any]

_END = (1 << 63) - 1
_EARLY_TYPES = {dtype: number for dtype, number in DTYPE_NUMBERS.items() if number < 8 or dtype is rushlight.bool}


class Torch:
    """A call of `torch.name`."""

    def __init__(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        self.name, self.args, self.kwargs = name, args, kwargs


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Value) and value.kind is Tensor


def _kind(value: Any) -> type:
    return value.kind if isinstance(value, Value) else type(value)


def _listed(setting: Any, count: int = 1) -> list[Any]:
    """A setting for each dimension, where one number stands for all."""
    given = list(setting) if isinstance(setting, (tuple, list)) else [setting]
    return given * count if len(given) == 1 else given


def _sizes(sizes: tuple[Any, ...]) -> list[Any] | None:
    listed = _listed(sizes[0]) if len(sizes) == 1 else list(sizes)
    return listed if all(_kind(each) is int for each in listed) else None


def _plain(name: str, *parameters: str, **defaults: Any) -> Form:
    """An operator whose arguments have not changed. All are written out by position, and none may be None."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    required = [inspect.Parameter(each, kind) for each in ("input", *parameters)]
    optional = [inspect.Parameter(each, kind, default=value) for each, value in defaults.items()]
    signature = inspect.Signature(required + optional)

    def form(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        dims = [value for key, value in bound.arguments.items() if "dim" in key]
        return Torch(name, *bound.args) if all(_kind(each) is int for each in dims) else None

    return form


def _activation(name: str, **defaults: Any) -> Form:
    def form(input: Value, *args: Any, inplace: bool = False, **kwargs: Any) -> Any:
        inplace = args[len(defaults)] if len(args) > len(defaults) else inplace
        return _plain(name + "_" * inplace, **defaults)(input, *args[: len(defaults)], **kwargs)

    return form


def _arithmetic(name: str) -> Form:
    """Only where no promotion takes place."""

    def form(input: Any, other: Any) -> Any:
        if name in ("add", "mul") and not _is_tensor(input):
            input, other = other, input
        if name == "sub" and not _is_tensor(input) and _kind(input) in (int, float):
            return _arithmetic("rsub")(other, input)
        if not _is_tensor(input) or not (_is_tensor(other) or _kind(other) in (int, float)):
            return None
        types = {each.example.dtype for each in (input, other) if _is_tensor(each) and each.example is not None}
        is_whole = any(not each.is_floating_point for each in types)
        promotes = is_whole and (name.startswith(("div", "pow")) or _kind(other) is float or rushlight.bool in types)
        return None if len(types) > 1 or promotes else Torch(name, input, other)

    return form


def _convolution(count: int, transposed: bool) -> Form:
    def forward(
        input: Value,
        weight: Value,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Any:
        settings = (_listed(each, count) for each in (stride, padding, dilation))
        return None if isinstance(padding, str) else Torch(f"conv{count}d", input, weight, bias, *settings, groups)

    def backward(
        input: Value,
        weight: Value,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Any:
        settings = (_listed(each, count) for each in (stride, padding, output_padding))
        return Torch(f"conv_transpose{count}d", input, weight, bias, *settings, groups, _listed(dilation, count))

    return backward if transposed else forward


def _max_pool(count: int) -> Form:
    def form(
        input: Value,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        settings = (_listed(each, count) for each in (kernel_size, stride or kernel_size, padding, dilation))
        return None if return_indices else Torch(f"max_pool{count}d", input, *settings, ceil_mode)

    return form


def _average_pool(count: int) -> Form:
    def form(
        input: Value,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: Any = None,
    ) -> Any:
        settings = (_listed(each, count) for each in (kernel_size, stride or kernel_size, padding))
        return None if divisor_override else Torch(f"avg_pool{count}d", input, *settings, ceil_mode, count_include_pad)

    return form


def _adaptive_pool(count: int) -> Form:
    def form(input: Value, output_size: Any) -> Any:
        sizes = _sizes((_listed(output_size, count),))
        return sizes and Torch(f"adaptive_avg_pool{count}d", input, sizes)

    return form


def _batch_norm(
    input: Value,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    return Torch(
        "batch_norm", input, weight, bias, running_mean, running_var, training, float(momentum), float(eps), True
    )


def _layer_norm(input: Value, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
    return Torch("layer_norm", input, _listed(normalized_shape), weight, bias, float(eps), True)


def _group_norm(input: Value, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
    return Torch("group_norm", input, num_groups, weight, bias, float(eps), True)


def _embedding(
    input: Value,
    weight: Value,
    padding_idx: Any = None,
    max_norm: Any = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Any:
    if max_norm is not None or (padding_idx or 0) < 0:
        return None
    return Torch("embedding", weight, input, -1 if padding_idx is None else padding_idx, scale_grad_by_freq, sparse)


def _dropout(name: str) -> Form:
    def form(input: Value, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
        return Torch(name + "_" * inplace, input, float(p), training)

    return form


def _recurrent(name: str) -> Form:
    def form(input: Value, state: Any, weights: Any, bias: Any, layers: Any, dropout: Any, *flags: bool) -> Any:
        if (
            _is_tensor(state) != (name != "lstm")
            or not isinstance(weights, (list, tuple))
            or _is_tensor(weights[0]) != (_kind(bias) is bool)
        ):
            return None
        return Torch(
            name,
            input,
            state if _is_tensor(state) else list(state),
            list(weights),
            bias,
            layers,
            float(dropout),
            *flags,
        )

    return form


def _softmax(name: str) -> Form:
    def form(input: Value, dim: Any = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
        return Torch(name, input, dim) if _kind(dim) is int and dtype is None and type(_stacklevel) is int else None

    return form


def _reduction(name: str) -> Form:
    def form(input: Value, dim: Any = None, keepdim: bool = False) -> Any:
        if dim is None:
            return None if keepdim else Torch(name, input)
        return (dims := _sizes((dim,))) and Torch(name, input, dims, keepdim) or None

    return form


def _reshaping(name: str) -> Form:
    return lambda input, *sizes: Torch(name, input, listed) if (listed := _sizes(sizes)) else None


def _factory(name: str) -> Form:
    def form(*sizes: Any, dtype: Any = None, device: Any = None) -> Any:
        dtype, listed = dtype or rushlight.get_default_dtype(), _sizes(sizes)
        is_known = listed and dtype in _EARLY_TYPES and str(device or "cpu") == "cpu"
        return Torch(name, listed, dtype=_EARLY_TYPES[dtype]) if is_known else None

    return form


def _new_zeros(input: Value, *sizes: Any) -> Any:
    """1.2 lacks it, and the dtype must still follow the input's."""
    return (listed := _sizes(sizes)) and Torch("type_as", Torch("zeros", listed), input) or None


def _subscript(input: Any, subscript: Any) -> Any:
    """Plain positions, slices and None. Those after an ellipsis count from the end."""
    items = list(subscript) if isinstance(subscript, tuple) else [subscript]
    ends = [number for number, each in enumerate(items) if each is ...]
    front, back = (items[: ends[0]], items[ends[0] + 1 :]) if ends else (items, [])
    for dim, step, part in ((0, 1, front), (-1, -1, back[::-1])):
        for item in part:
            if _kind(item) is int:
                input = Torch("select", input, dim, item)
                continue
            if item is None:
                input = Torch("unsqueeze", input, dim)
            elif isinstance(item, slice) and (
                bounds := _sizes((_or(item.start, 0), _or(item.stop, _END), _or(item.step, 1)))
            ):
                input = Torch("slice", input, dim, *bounds)
            else:
                return None
            dim += step
    return input if isinstance(input, Torch) else None


def _or(value: Any, default: int) -> Any:
    return default if value is None else value


def _joining(name: str) -> Form:
    return lambda tensors, dim=0: Torch(name, list(tensors), dim)


_UNARY = (
    "abs", "clone", "cos", "exp", "log", "neg", "ones_like", "relu", "relu_", "rsqrt", "sigmoid", "sin", "sqrt", "t",
    "tanh", "zeros_like",
)  # fmt: skip
_BINARY = ("add", "add_", "sub", "sub_", "mul", "mul_", "div", "div_", "pow", "eq", "ne", "lt", "le", "gt", "ge")
_RANKS = (1, 2, 3)
_F = "nn.functional."
_FORMS: dict[str, Any] = {
    **{name: _plain(name) for name in _UNARY},
    **{name: _arithmetic(name) for name in _BINARY if name[-1] != "_"},
    **{f"Tensor.{name}": _arithmetic(name) for name in _BINARY if name[-1] == "_"},
    **{name: _plain(name, "other") for name in ("bmm", "matmul", "mm")},
    **{f"conv{count}d": _convolution(count, False) for count in _RANKS},
    **{f"conv_transpose{count}d": _convolution(count, True) for count in _RANKS},
    **{f"max_pool{count}d": _max_pool(count) for count in _RANKS},
    **{f"{_F * (count > 1)}avg_pool{count}d": _average_pool(count) for count in _RANKS},
    **{f"{_F * (count > 1)}adaptive_avg_pool{count}d": _adaptive_pool(count) for count in _RANKS},
    **{f"{home}{name}": _softmax(name) for home in ("", _F) for name in ("softmax", "log_softmax")},
    **{name: _recurrent(name) for name in ("gru", "lstm", "rnn_relu", "rnn_tanh")},
    **{name: _reduction(name) for name in ("mean", "sum")},
    **{name: _joining(name) for name in ("cat", "stack")},
    **{name: _factory(name) for name in ("ones", "zeros")},
    **{name: _reshaping(name) for name in ("permute", "reshape")},
    **{f"Tensor.{name}": _reshaping(name) for name in ("expand", "repeat", "view")},
    **{f"Tensor.{name}": _plain(name, "other") for name in ("expand_as", "type_as", "view_as")},
    **{name: _plain(name, "dim") for name in ("squeeze", "unsqueeze")},
    "Tensor.__getitem__": _subscript,
    "Tensor.contiguous": _plain("contiguous"),
    "Tensor.new_zeros": _new_zeros,
    "Tensor.to": lambda input, dtype: Torch("to", input, _EARLY_TYPES[dtype]) if dtype in _EARLY_TYPES else None,
    "chunk": _plain("chunk", "chunks", dim=0),
    "flatten": _plain("flatten", start_dim=0, end_dim=-1),
    "layer_norm": _layer_norm,
    "transpose": _plain("transpose", "dim0", "dim1"),
    "unbind": _plain("unbind", dim=0),
    _F + "batch_norm": _batch_norm,
    _F + "dropout": _dropout("dropout"),
    _F + "dropout2d": _dropout("feature_dropout"),
    _F + "elu": _activation("elu", alpha=1.0),
    _F + "embedding": _embedding,
    _F + "gelu": lambda input, approximate="none": Torch("gelu", input) if approximate == "none" else None,
    _F + "group_norm": _group_norm,
    _F + "hardtanh": _activation("hardtanh", min_val=-1.0, max_val=1.0),
    _F + "leaky_relu": _activation("leaky_relu", negative_slope=0.01),
    _F + "linear": lambda input, weight, bias=None: Torch("linear", input, weight, bias),
    _F + "relu": _activation("relu"),
    _F + "relu6": lambda input, inplace=False: Torch("hardtanh" + "_" * inplace, input, 0.0, 6.0),
    _F + "selu": _activation("selu"),
    _F + "softplus": _plain("softplus", beta=1.0, threshold=20.0),
}


def lowered(path: str, call: Call) -> Torch | None:
    """A call of the operator at this path of the catalogue in the terms of PyTorch 1.2, if it has such a form."""
    try:
        return _FORMS[path](*call.args, **call.kwargs) if path in _FORMS else None
    except TypeError:
        return None
