"""Views that reshape, reorder or broadcast."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import index
from typing import Any

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call
from rushlight.core.tensor import Tensor
from rushlight.core.views import View, become, view_shortcut
from rushlight.ops.base import (
    Dims,
    Sizes,
    alias,
    as_sizes,
    attach,
    attribute,
    method,
    operator,
    repeatable,
    wrap_dim,
    wrap_dims,
)
from rushlight.ops.creation import shape_from
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import Layout, Shape, view_strides

__all__ = ["flatten", "permute", "reshape", "squeeze", "swapaxes", "swapdims", "t", "transpose", "unsqueeze"]


def resolved_shape(shape: Shape, numel: int) -> Shape:
    """The shape with its -1, if any, worked out."""
    known = math.prod(size for size in shape if size != -1)
    if shape.count(-1) > 1 or any(size < -1 for size in shape):
        raise RuntimeError(f"invalid shape {list(shape)}: only one dimension can be inferred, and none be negative")
    if -1 in shape and not known:
        raise RuntimeError(f"cannot reshape {numel} elements into shape {list(shape)}: the -1 could be any value")
    if numel % known if -1 in shape else numel != known:
        raise RuntimeError(f"shape '{list(shape)}' is invalid for input of size {numel}")
    return tuple(numel // known if size == -1 else size for size in shape)


class Reshape(View):
    name = "view"

    def infer(self, source: Layout, *, shape: Shape) -> tuple[Layout, int] | None:
        shape = resolved_shape(shape, source.numel)
        strides = view_strides(source, shape)
        return None if strides is None else (source.viewed(shape, strides), 0)

    def gradient(self, call: Call, grad: Tensor, **_: Any) -> Gradients:
        return (_reshaped(grad, call.layouts[0].shape),)


class ReshapeCopy(Reshape):
    """`Reshape` of a copy that nothing else can reach, so that the result is not a view."""

    def __call__(self, source: Tensor, start: int = 0, **attributes: Any) -> Any:  # type: ignore[override]
        result = super().__call__(source, start, **attributes)
        result._base = None
        return result


class Alias(View):
    def infer(self, source: Layout) -> tuple[Layout, int]:
        return source, 0

    def gradient(self, call: Call, grad: Tensor) -> Gradients:
        return (grad,)


class Squeeze(View):
    def infer(self, source: Layout, *, dims: tuple[int, ...] | None) -> tuple[Layout, int]:
        chosen = wrap_dims(dims, source.ndim) if dims != () else ()
        kept = [dim for dim, size in enumerate(source.shape) if size != 1 or dim not in chosen]
        return source.viewed([source.shape[dim] for dim in kept], [source.strides[dim] for dim in kept]), 0

    gradient = Reshape.gradient


class Unsqueeze(View):
    def infer(self, source: Layout, *, dim: int) -> tuple[Layout, int]:
        dim, shape, strides = wrap_dim(dim, source.ndim + 1), source.shape, source.strides
        stride = shape[dim] * strides[dim] if dim < source.ndim else 1
        return source.viewed((*shape[:dim], 1, *shape[dim:]), (*strides[:dim], stride, *strides[dim:])), 0

    gradient = Reshape.gradient


class Permute(View):
    def infer(self, source: Layout, *, order: tuple[int, ...]) -> tuple[Layout, int]:
        if len(order) != source.ndim or len({wrap_dim(dim, source.ndim) for dim in order}) != source.ndim:
            raise RuntimeError(f"{list(order)} must name each of the tensor's {source.ndim} dimensions once")
        return source.viewed([source.shape[dim] for dim in order], [source.strides[dim] for dim in order]), 0

    def gradient(self, call: Call, grad: Tensor, *, order: tuple[int, ...]) -> Gradients:
        return (_permute(grad, order=tuple(sorted(range(len(order)), key=lambda dim: order[dim] % len(order)))),)


class Transpose(View):
    def infer(self, source: Layout, *, dims: tuple[int, int]) -> tuple[Layout, int]:
        first, second = (wrap_dim(dim, source.ndim) for dim in dims)
        order = [second if dim == first else first if dim == second else dim for dim in range(source.ndim)]
        return _permute.infer(source, order=tuple(order))

    def gradient(self, call: Call, grad: Tensor, *, dims: tuple[int, int]) -> Gradients:
        return (_transpose(grad, dims=dims),)


class Expand(View):
    def infer(self, source: Layout, *, shape: Shape) -> tuple[Layout, int]:
        added = len(shape) - source.ndim
        own = (1,) * added + source.shape
        sizes = [own[dim] if size == -1 and dim >= added >= 0 else size for dim, size in enumerate(shape)]
        if added < 0 or any(size < 0 or length not in (1, size) for size, length in zip(sizes, own)):
            raise RuntimeError(f"a tensor of shape {list(source.shape)} cannot be expanded to {list(shape)}")
        strides = [*[0] * added, *source.strides]
        for dim in reversed(range(len(sizes))):
            if sizes[dim] != own[dim]:
                strides[dim] = 0
            elif dim < added and source.ndim:
                strides[dim] = sizes[dim + 1] * strides[dim + 1]
        return source.viewed(sizes, strides), 0

    def gradient(self, call: Call, grad: Tensor, **_: Any) -> Gradients:
        return (grad,)


aliased, _reshape, reshape_copy, _squeeze, _unsqueeze = Alias(), Reshape(), ReshapeCopy(), Squeeze(), Unsqueeze()
_permute, _transpose, _t, _expand = Permute(), Transpose(), Transpose("t"), Expand()


def _reshaped(input: Tensor, shape: Shape) -> Tensor:
    viewed = _reshape(input, shape=shape)
    return reshape_copy(input.contiguous(), shape=shape) if viewed is None else viewed


@operator
@repeatable
def reshape(input: Tensor, *sizes: Sizes, shape: Sizes | None = None) -> Tensor:
    """The same elements in another shape: a view if the strides allow, and otherwise a copy. One size may be -1."""
    return _reshaped(input, shape_from(sizes, shape))


@method
def view(input: Tensor, *sizes: Any, size: Sizes | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """The same memory in another shape, one of whose sizes may be -1, or as another dtype."""
    if dtype is not None and (sizes or size is not None):
        raise TypeError("expected either a shape or a dtype, but got both")
    if dtype is not None or (len(sizes) == 1 and isinstance(sizes[0], dtypes.dtype)):
        return _reinterpreted(input, dtype or sizes[0])
    viewed = _reshape(input, shape=shape_from(sizes, size))
    if viewed is None:
        raise RuntimeError(
            f"view size is not compatible with input tensor's size {list(input.shape)} and stride "
            f"{list(input.stride())}. Use .reshape(...) instead."
        )
    return viewed


def _reinterpreted(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    own, shape = input._layout, input._layout.shape
    old, new = own.dtype.itemsize, dtype.itemsize
    strides = own.strides
    if old != new:
        if strides[-1:] != (1,) or input._offset % new or any(each * old % new for each in (shape[-1], *strides[:-1])):
            raise RuntimeError(
                f"to view {own.dtype} as {dtype}, the last dimension must be contiguous and the bytes divide evenly, "
                f"but got shape {list(shape)} and strides {list(strides)}"
            )
        shape, strides = (*shape[:-1], shape[-1] * old // new), (*(each * old // new for each in strides[:-1]), 1)
    return input.detach()._restrided(Layout(shape, strides, dtype, own.device))


@method
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view` with the shape of `other`."""
    return view(input, other.shape)


@method
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape` to the shape of `other`."""
    return _reshaped(input, other._layout.shape)


def _flat_shape(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Shape | None:
    """None if there is nothing to merge."""
    shape = input._layout.shape
    start, end = wrap_dim(start_dim, len(shape)), wrap_dim(end_dim, len(shape))
    if start > end:
        raise RuntimeError("start_dim cannot come after end_dim")
    return None if start == end and shape else (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])


@operator
@repeatable
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge a range of dimensions into one."""
    shape = _flat_shape(input, start_dim, end_dim)
    return input if shape is None else _reshaped(input, shape)


@operator
def squeeze(input: Tensor, *dims: Sizes, dim: Dims = None) -> Tensor:
    """Drop dimensions of length 1: all of them, or those among the given ones."""
    dims = dims if dim is None else (dim,)
    return _squeeze(input, dims=as_sizes(dims) if dims else None)


@operator
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert a dimension of length 1."""
    return _unsqueeze(input, dim=index(dim))


@operator
def permute(input: Tensor, *order: Sizes, dims: Sequence[int] | None = None) -> Tensor:
    """A view with the dimensions in the given order."""
    return _permute(input, order=shape_from(order, dims))


@operator
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with two dimensions swapped."""
    return _transpose(input, dims=as_sizes((dim0, dim1)))


@operator
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`, under NumPy's name."""
    return transpose(input, axis0, axis1)


@operator
def t(input: Tensor) -> Tensor:
    """A matrix transposed; a tensor of fewer dimensions as it is."""
    if input._layout.ndim > 2:
        raise RuntimeError(f"expects a tensor with <= 2 dimensions, but got {input.ndim}D")
    return _t(input, dims=(0, -1))


@attribute
def T(input: Tensor) -> Tensor:
    """A view with the dimensions reversed."""
    return permute(input, tuple(range(input._layout.ndim - 1, -1, -1)))


@attribute
def mT(input: Tensor) -> Tensor:
    """A view with the last two dimensions swapped."""
    if input._layout.ndim == 1:
        raise RuntimeError("tensor.mT is only supported on matrices or batches of matrices. Got 1-D tensor.")
    return transpose(input, *((-2, -1) if input._layout.ndim else (0, 0)))


@method
def expand(input: Tensor, *sizes: Sizes, size: Sizes | None = None) -> Tensor:
    """A view that repeats dimensions of length 1, and may add some in front. A size of -1 keeps a length."""
    return _expand(input, shape=shape_from(sizes, size))


@method
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand` to the shape of `other`."""
    return _expand(input, shape=other._layout.shape)


def view_in_place(public: Any) -> None:
    """Derive the method `name_`, which gives a tensor the layout of that view of it."""

    def changed(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return become(input, public(input, *args, **kwargs))

    changed.__doc__ = f"`{public.__name__}`, in place."
    attach(f"{public.__name__}_", changed, public.__wrapped__, "in_place")


for _each in (squeeze, unsqueeze, transpose, swapaxes, t):
    view_in_place(_each)


def _shorten(public: Any, primitive: View, read: Callable[..., dict[str, Any]]) -> None:
    attach(public.__name__, view_shortcut(primitive, public, read), public.__wrapped__)


_shorten(view, _reshape, lambda _, *sizes: {"shape": as_sizes(sizes)})
_shorten(reshape, _reshape, lambda _, *sizes: {"shape": as_sizes(sizes)})
_shorten(flatten, _reshape, lambda *args: {"shape": _flat_shape(*args)})
_shorten(expand, _expand, lambda _, *sizes: {"shape": as_sizes(sizes)})
_shorten(permute, _permute, lambda _, *order: {"order": as_sizes(order)})
_shorten(squeeze, _squeeze, lambda _, *dims: {"dims": as_sizes(dims) if dims else None})
_shorten(unsqueeze, _unsqueeze, lambda _, dim: {"dim": dim})
_shorten(transpose, _transpose, lambda _, *dims: {"dims": dims})
_shorten(t, _t, lambda _: {"dims": (0, -1)})
swapdims = alias(transpose, "swapdims")
