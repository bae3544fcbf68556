"""TorchScript's operators on tensors, which have the signatures of PyTorch's C++ functions.

Most are rushlight's operator of the same name, once the numbers that stand for dtypes and the like are decoded. The
rest are written out here.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.jit.operators import catalogue
from rushlight.nn import functional as F
from rushlight.nn.utils import rnn

Function = Callable[..., Any]

DTYPES = {
    number: getattr(rushlight, name)
    for number, name in {
        0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32", 7: "float64",
        8: "complex32", 9: "complex64", 10: "complex128", 11: "bool", 12: "qint8", 13: "quint8", 14: "qint32",
        15: "bfloat16", 23: "float8_e5m2", 24: "float8_e4m3fn", 25: "float8_e5m2fnuz", 26: "float8_e4m3fnuz",
        27: "uint16", 28: "uint32", 29: "uint64",
    }.items()
}  # fmt: skip
DTYPE_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}
LAYOUTS = [rushlight.strided, rushlight.sparse_coo, rushlight.sparse_csr, None, rushlight.sparse_csc]
_FORMATS = [rushlight.contiguous_format, rushlight.preserve_format, rushlight.channels_last, rushlight.channels_last_3d]
_REDUCTIONS = ["none", "mean", "sum"]
_CODES: dict[str, Any] = {"dtype": DTYPES, "layout": LAYOUTS, "memory_format": _FORMATS}
_DEFAULTING = {*_CODES, "device", "pin_memory", "generator"}  # None is as good as leaving these out

# The functions of `nn.functional` that take the same arguments in the same order.
_FUNCTIONAL = {
    "adaptive_avg_pool2d", "adaptive_avg_pool3d", "avg_pool2d", "avg_pool3d", "gelu", "glu", "hardsigmoid", "hardswish",
    "hardtanh", "hardtanh_", "leaky_relu", "leaky_relu_", "linear", "max_pool2d_with_indices", "mish",
    "max_pool3d_with_indices", "one_hot", "pad", "relu6", "scaled_dot_product_attention", "silu", "softplus",
    "softshrink",
}  # fmt: skip


def _decoded(options: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _CODES[name][value] if name in _CODES and type(value) is int else value
        for name, value in options.items()
        if value is not None or name not in _DEFAULTING
    }


def _decoding(function: Function) -> Function:
    parameters = list(inspect.signature(function).parameters.values())
    positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    place = positional.index("dtype") if "dtype" in positional else 1 << 30

    def decoding(*args: Any, **kwargs: Any) -> Any:
        if len(args) > place and type(args[place]) is int:
            args = (*args[:place], DTYPES[args[place]], *args[place + 1 :])
        return function(*args, **_decoded(kwargs)) if kwargs else function(*args)

    return decoding


def _public(name: str) -> Any:
    return catalogue.operator("", name) or catalogue.operator("Tensor", name)


def _convolution(
    input: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, dilation: Any, transposed: bool,
    output_padding: Any, groups: int, *gpu_switches: bool,
) -> Tensor:  # fmt: skip
    if transposed:
        apply = _public(f"conv_transpose{len(stride)}d")
        return apply(input, weight, bias, stride, padding, output_padding, groups, dilation)
    return _public(f"conv{len(stride)}d")(input, weight, bias, stride, padding, dilation, groups)


def _with_alpha(name: str) -> Function:
    apply = _public(name)

    def scaled(input: Any, other: Any, alpha: Any = 1) -> Tensor:
        return apply(input, other) if type(alpha) is int and alpha == 1 else apply(input, other, alpha=alpha)

    return scaled


def _to(input: Tensor, *args: Any, layout: Any = None, pin_memory: Any = None, **options: Any) -> Tensor:
    if layout not in (None, input.layout) or pin_memory:
        raise NotImplementedError("to() cannot change a layout or pin memory")
    if len(args) > 3 and type(args[-2]) is bool and type(args[-1]) is not bool:  # a format follows the two flags
        args, options = args[:-1], _decoded({"memory_format": args[-1]})
    return input.to(*[DTYPES[each] if type(each) is int else each for each in args], **options)


def _slice(input: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    where = (slice(start, end, step),)
    return input[(slice(None),) * dim + where if dim >= 0 else (..., *where, *(slice(None),) * (-dim - 1))]


def _masks(indices: Sequence[Any]) -> list[Any]:
    return [each.bool() if each is not None and each.dtype is rushlight.uint8 else each for each in indices]


def _index(input: Tensor, indices: Sequence[Any]) -> Tensor:
    return input[tuple(slice(None) if each is None else each for each in _masks(indices))]


def _masking(name: str, place: int) -> Function:
    """Masks were once bytes."""
    apply = _public(name)
    return lambda *args: apply(*args[:place], *_masks(args[place : place + 1]), *args[place + 1 :])


def _size(input: Tensor, dim: int | None = None) -> Any:
    return list(input.size()) if dim is None else input.size(dim)


def _upsample(mode: str, antialias: bool = False) -> Function:
    def upsample(input: Tensor, size: Any, *rest: Any) -> Tensor:
        align_corners, scales = (None, rest) if mode.startswith("nearest") else (rest[0], rest[1:])
        if size is None:
            return F.interpolate(input, None, scales[0], mode, align_corners, antialias=antialias)
        if scales and all(isinstance(each, float) for each in scales):  # they decide where the samples fall
            resized = F.interpolate(input, None, scales, mode, align_corners, antialias=antialias)
            if list(resized.shape[2:]) != list(size):
                raise NotImplementedError(f"the size {size} is not the input's times the scales {scales}")
            return resized
        return F.interpolate(input, size, None, mode, align_corners, antialias=antialias)

    return upsample


def _loss(name: str, *before: str, after: Sequence[str] = ()) -> Function:
    """A loss of two tensors, whose reduction is a number between the arguments named `before` and `after`."""

    def loss(input: Tensor, target: Tensor, *rest: Any, **options: Any) -> Tensor:
        options.update(zip((*before, "reduction", *after), rest))
        return getattr(F, name)(input, target, **{**options, "reduction": _REDUCTIONS[options.get("reduction", 1)]})

    return loss


def _averaging(name: str) -> Function:
    """These losses reduce by their mean unless told otherwise, where their Python namesakes do not reduce."""

    def loss(*args: Any, **kwargs: Any) -> Tensor:
        bound = inspect.signature(_public(name)).bind(*args, **kwargs)
        return _public(name)(**{"reduction": 1, **bound.arguments})

    return loss


def _stft(input: Tensor, *args: Any, **options: Any) -> Tensor:
    """Of the two forms, one has no `center`: the code before it has done the padding."""
    if len(args) <= 5 or not isinstance(args[5], str):
        args, options = args[:4], {**dict(zip(("normalized", "onesided", "return_complex"), args[4:])), **options}
        options.setdefault("center", False)
    return rushlight.stft(input, *args, **options)


def _in_place(apply: Function) -> Function:
    return lambda input, *args, **kwargs: input.copy_(apply(input.clone(), *args, **kwargs))


def _elu(input: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    if scale == input_scale == 1:
        return F.elu(input, alpha)
    return scale * rushlight.where(input > 0, input, F.elu(input * input_scale, alpha))


def _embedding_bag(
    weight: Tensor, indices: Tensor, offsets: Tensor, by_frequency: bool = False, mode: int = 0, sparse: bool = False,
    weights: Any = None, include_last_offset: bool = False, padding_idx: Any = None,
) -> tuple[Any, ...]:  # fmt: skip
    """The other three results only serve PyTorch's backward pass."""
    settings = (by_frequency, ("sum", "mean", "max")[mode], sparse, weights, include_last_offset, padding_idx)
    return F.embedding_bag(indices, weight, offsets, None, 2.0, *settings), None, None, None


def _attention(
    query: Tensor, key: Tensor, value: Tensor, width: int, heads: int, in_weight: Tensor, in_bias: Tensor,
    out_weight: Tensor, out_bias: Tensor, mask: Any = None, need_weights: bool = True, averages: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Any]:  # fmt: skip
    """Self-attention over [batch, length, width]. A mask of type 1 marks each sequence's padding."""
    projections = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3))
    query, key, value = (F.linear(*each).unflatten(-1, (heads, width // heads)).transpose(1, 2) for each in projections)
    scores = query @ key.transpose(2, 3) / (width // heads) ** 0.5
    if mask is not None:
        scores = scores.masked_fill((mask[:, None, None] if mask_type == 1 else mask).bool(), -rushlight.inf)
    weights = scores.softmax(-1)
    output = F.linear((weights @ value).transpose(1, 2).flatten(2), out_weight, out_bias)
    return output, (weights.mean(1) if averages else weights) if need_weights else None


def _encoder_layer(
    input: Tensor, width: int, heads: int, in_weight: Tensor, in_bias: Tensor, out_weight: Tensor, out_bias: Tensor,
    uses_gelu: bool, norm_first: bool, eps: float, *rest: Any,
) -> Tensor:  # fmt: skip
    mask, mask_type = (*rest[8:], None, None)[:2]
    weights = (in_weight, in_bias, out_weight, out_bias)

    def attend(x: Tensor) -> Tensor:
        return _attention(x, x, x, width, heads, *weights, mask, False, False, mask_type)[0]

    def feed(x: Tensor) -> Tensor:
        return F.linear((F.gelu if uses_gelu else F.relu)(F.linear(x, *rest[4:6])), *rest[6:8])

    for block, (weight, bias) in ((attend, rest[0:2]), (feed, rest[2:4])):
        norm = functools.partial(F.layer_norm, normalized_shape=[width], weight=weight, bias=bias, eps=eps)
        input = input + block(norm(input)) if norm_first else norm(input + block(input))
    return input


def _pad_packed(data: Tensor, batch_sizes: Tensor, batch_first: bool, padding: float, length: int) -> Any:
    return rnn.pad_packed_sequence(rnn.PackedSequence(data, batch_sizes), batch_first, padding, length)


def _weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> Tensor:
    return direction * (length / rushlight.norm_except_dim(direction, 2, dim))


def _unpool(count: int) -> Function:
    def unpool(input: Tensor, indices: Tensor, size: Sequence[int], *stride_and_padding: Any) -> Tensor:
        flat = input.new_zeros(*input.shape[:-count], *size).flatten(-count)
        return flat.scatter(-1, indices.flatten(-count), input.flatten(-count)).unflatten(-1, size)

    return unpool


def _unique(input: Tensor, *flags: bool, dim: int | None = None, **options: bool) -> Any:
    return rushlight.unique(input, True, True, True, dim)


def _cast(dtype: rushlight.dtype) -> Function:
    return lambda input, non_blocking=False: input.to(dtype)


def _padding(mode: str) -> Function:
    return lambda input, padding: F.pad(input, padding, mode)


def _spreading(name: str) -> Function:
    return lambda tensors: _public(name)(*tensors)


_BITWISE = {"and": "and", "or": "or", "xor": "xor", "lshift": "left_shift", "rshift": "right_shift"}
_CASTS = {"Byte": 0, "Char": 1, "Short": 2, "Int": 3, "Long": 4, "Half": 5, "Float": 6, "Double": 7}
_AVERAGING = (
    "binary_cross_entropy_with_logits", "cosine_embedding_loss", "ctc_loss", "hinge_embedding_loss", "kl_div",
    "margin_ranking_loss", "triplet_margin_loss",
)  # fmt: skip
_RANKS = (1, 2, 3)
_WRITTEN: dict[str, Function] = {
    **{name: _with_alpha(name) for name in ("add", "add_", "sub", "sub_", "subtract", "rsub")},
    **{name: _averaging(name) for name in _AVERAGING},
    **{f"__{name}__": _public(f"bitwise_{own}") for name, own in _BITWISE.items()},
    **{f"__i{name}__": _public(f"bitwise_{own}_") for name, own in _BITWISE.items()},
    **{f"_cast_{name}": _cast(DTYPES[number]) for name, number in _CASTS.items()},
    **{f"reflection_pad{rank}d": _padding("reflect") for rank in _RANKS},
    **{f"replication_pad{rank}d": _padding("replicate") for rank in _RANKS},
    **{f"upsample_nearest{rank}d": _upsample("nearest") for rank in _RANKS},
    **{f"_upsample_nearest_exact{rank}d": _upsample("nearest-exact") for rank in _RANKS},
    **{f"upsample_{mode}{rank}d": _upsample(mode) for mode, rank in zip(("linear", "bilinear", "trilinear"), _RANKS)},
    **{f"_upsample_{mode}2d_aa": _upsample(mode, antialias=True) for mode in ("bilinear", "bicubic")},
    **{f"adaptive_max_pool{rank}d": getattr(F, f"adaptive_max_pool{rank}d_with_indices") for rank in _RANKS},
    **{f"max_unpool{rank}d": _unpool(rank) for rank in (2, 3)},
    **{
        f"{name}_": _in_place(getattr(F, name))
        for name in ("gelu", "hardsigmoid", "hardswish", "mish", "relu6", "silu")
    },
    **{name: _masking(name, 1) for name in ("masked_fill", "masked_fill_", "masked_scatter", "masked_select")},
    **{name: _loss(name) for name in ("l1_loss", "mse_loss", "multilabel_margin_loss", "soft_margin_loss")},
    **{name: _loss("nll_loss", "weight", after=["ignore_index"]) for name in ("nll_loss", "nll_loss2d", "nll_loss_nd")},
    "Size": list,
    "_convolution": _convolution,
    "_convolution_mode": lambda input, weight, *rest: _public(f"conv{weight.ndim - 2}d")(input, weight, *rest),
    "_native_multi_head_attention": _attention,
    "_pack_padded_sequence": lambda input, lengths, first: tuple(rnn.pack_padded_sequence(input, lengths, first))[:2],
    "_pad_packed_sequence": _pad_packed,
    "_shape_as_tensor": lambda input: rushlight.tensor(list(input.shape), dtype=rushlight.int64),
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "_unique2": _unique,
    "_weight_norm": _weight_norm,
    "alias": lambda input: input[...],
    "binary_cross_entropy": _loss("binary_cross_entropy", "weight"),
    "cdist": lambda left, right, p=2.0, algorithm=None: rushlight.cdist(left, right, p),
    "col2im": F.fold,
    "convolution": _convolution,
    "cpu": lambda input: input.cpu(),
    "cross_entropy_loss": _loss("cross_entropy", "weight", after=["ignore_index", "label_smoothing"]),
    "detach": lambda input: input.detach(),
    "detach_": lambda input: input.detach_(),
    "dim": lambda input: input.dim(),
    "elu": _elu,
    "elu_": _in_place(_elu),
    "embedding_bag": _embedding_bag,
    "expand": lambda input, sizes, implicit=False: input.expand(sizes),
    "huber_loss": _loss("huber_loss", after=["delta"]),
    "im2col": F.unfold,
    "index": _index,
    "index_put": lambda input, indices, *rest: input.index_put(_masks(indices), *rest),
    "index_put_": lambda input, indices, *rest: input.index_put_(_masks(indices), *rest),
    "lift_fresh": lambda input: input,
    "log_sigmoid": F.logsigmoid,
    "mH": lambda input: input.mH,
    "mT": lambda input: input.mT,
    "matrix_H": lambda input: input.H,
    "meshgrid": lambda tensors, indexing="ij": rushlight.meshgrid(*tensors, indexing=indexing),
    "multi_margin_loss": _loss("multi_margin_loss", "p", "margin", "weight"),
    "nonzero_numpy": lambda input: input.nonzero(as_tuple=True),
    "numel": lambda input: input.numel(),
    "numpy_T": lambda input: input.T,
    "pad_sequence": rnn.pad_sequence,
    "requires_grad_": lambda input, requires_grad=True: input.requires_grad_(requires_grad),
    "size": _size,
    "slice": _slice,
    "smooth_l1_loss": _loss("smooth_l1_loss", after=["beta"]),
    "stft": _stft,
    "stride": lambda input, dim=None: list(input.stride()) if dim is None else input.stride(dim),
    "tensordot": lambda left, right, *dims: rushlight.tensordot(left, right, dims),
    "to": _to,
    "unique_consecutive": lambda input, inverse=0, counts=0, dim=None: input.unique_consecutive(True, True, dim),
    "unique_dim": lambda input, dim, *flags: _unique(input, dim=dim),
    "upsample_bicubic2d": _upsample("bicubic"),
    "view": lambda input, sizes: input.view(DTYPES[sizes] if type(sizes) is int else sizes),
    "where": _masking("where", 0),
    **{name: _spreading(name) for name in ("block_diag", "broadcast_tensors", "cartesian_prod", "chain_matmul")},
}


def _listing(function: Function) -> Function:
    """TorchScript has a list where Python has a tuple of any length."""
    return lambda *args, **kwargs: list(function(*args, **kwargs))


_LISTS = {"broadcast_tensors", "chunk", "meshgrid", "split", "split_with_sizes", "tensor_split", "unbind"}


@functools.lru_cache(4096)
def find(name: str) -> Function | None:
    """The operator `torch.name`, or None."""
    namespace, _, rest = name.partition("_")
    found = _WRITTEN.get(name) or (getattr(F, name) if name in _FUNCTIONAL else None)
    if found is None and namespace in ("fft", "linalg", "special"):
        found = catalogue.operator(namespace, rest)
    found = found or _public(name)
    if found is None or found is list:
        return found
    return _listing(_decoding(found)) if name in _LISTS else _decoding(found)
