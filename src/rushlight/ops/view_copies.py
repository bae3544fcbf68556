"""Copies of views, and copies of tensors in which a view has been replaced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.base import function, operator, wrap_dim
from rushlight.ops.formats import contiguous_format
from rushlight.ops.strides import view_as_complex, view_as_real

__all__ = [
    "alias_copy", "as_strided_copy", "as_strided_scatter", "detach_copy", "diagonal_copy", "diagonal_scatter",
    "expand_copy", "narrow_copy", "permute_copy", "select_copy", "select_scatter", "slice_copy", "slice_scatter",
    "split_copy", "split_with_sizes_copy", "squeeze_copy", "t_copy", "transpose_copy", "unbind_copy", "unfold_copy",
    "unsqueeze_copy", "view_as_complex_copy", "view_as_real_copy", "view_copy",
]  # fmt: skip


def _overwrite(view: Tensor, src: Tensor) -> None:
    if view.shape != src.shape:
        raise RuntimeError(f"expected src to have the size {list(view.shape)} of its place, but got {list(src.shape)}")
    view.copy_(src)


def _sliced(input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    return input[(slice(None),) * wrap_dim(dim, input.ndim) + (slice(start, end, step),)]


def _copying(name: str, view: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """The function `name_copy`, from the method of that name unless another `view` is given."""

    def definition(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        found = (view or getattr(Tensor, name))(input, *args, **kwargs)
        if isinstance(found, Tensor):
            return found.clone(memory_format=contiguous_format)
        return tuple(each.clone(memory_format=contiguous_format) for each in found)

    definition.__name__, definition.__doc__ = f"{name}_copy", f"A contiguous copy of `{name}`."
    return function(definition)


as_strided_copy, detach_copy, diagonal_copy = map(_copying, ("as_strided", "detach", "diagonal"))
expand_copy, permute_copy, select_copy, split_copy = map(_copying, ("expand", "permute", "select", "split"))
split_with_sizes_copy, squeeze_copy, t_copy = map(_copying, ("split_with_sizes", "squeeze", "t"))
transpose_copy, unbind_copy, unfold_copy = map(_copying, ("transpose", "unbind", "unfold"))
unsqueeze_copy, view_copy = map(_copying, ("unsqueeze", "view"))
alias_copy, slice_copy = _copying("alias", lambda input: input), _copying("slice", _sliced)
view_as_complex_copy = _copying("view_as_complex", view_as_complex)
view_as_real_copy = _copying("view_as_real", view_as_real)


@operator
def narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A contiguous copy of `narrow`."""
    return input.narrow(dim, start, length).clone(memory_format=contiguous_format)


@operator
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy with `src` at one position along a dimension."""
    result = input.clone()
    _overwrite(result.select(dim, index), src)
    return result


@operator
def slice_scatter(
    input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A copy with `src` at `start:end:step` along a dimension."""
    result = input.clone()
    _overwrite(_sliced(result, dim, start, end, step), src)
    return result


@operator
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy with `src` on a diagonal."""
    result = input.clone()
    _overwrite(result.diagonal(offset, dim1, dim2), src)
    return result


@operator
def as_strided_scatter(
    input: Tensor, src: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A copy of the input and its storage, with `src` at `as_strided(size, stride, storage_offset)`."""
    if input._layout.repeats:
        input = input.clone()
    memory = input.as_strided((input._storage.nbytes // input.itemsize,), (1,), 0).clone()
    result = memory.as_strided(input.shape, input.stride(), input.storage_offset())
    _overwrite(result.as_strided(size, stride, storage_offset), src)
    return result
