"""The two primitives behind every operator that takes tensors of indices.

Both relate an `indexed` tensor to `values` (a gather's result, a scatter's source) through two attributes:

- `axes` has an entry for each dimension of `indexed`: the dimension of the values that it runs along, or None if
  the next index tensor addresses it.
- `start` is the dimension of the values at which the index tensors' broadcast shape begins.

So `index_select(x[a, b, c], 1, i[n])` has axes (0, None, 2) and start 1, and `gather(x[a, b], 1, i[a, n])` has
axes (0, None) and start 0. With `wraps`, negative indices count from the end. `error` is the exception type for an
index out of range. `checked=True` says that the indices are known to be in range, so nothing need wait to hear it.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Plan, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Described
from rushlight.ops.conversion import convert
from rushlight.runtime import devices, dtypes
from rushlight.runtime.launch import Run, nothing
from rushlight.runtime.layouts import Layout, Shape, broadcast_shapes

Axes = tuple[int | None, ...]


def values_shape(indexed: Layout, indices: Sequence[Layout], axes: Axes, start: int) -> Shape:
    try:
        covered = broadcast_shapes(*(each.shape for each in indices))
    except RuntimeError:
        shapes = ", ".join(str(list(each.shape)) for each in indices)
        raise IndexError(
            f"shape mismatch: indexing tensors could not be broadcast together with shapes {shapes}"
        ) from None
    sizes = {axis: size for axis, size in zip(axes, indexed.shape) if axis is not None}
    for dim, size in enumerate(covered, start):
        if size > sizes.get(dim, size):
            raise RuntimeError(
                f"expected the index of shape {list(covered)} to be no larger than the tensor of shape "
                f"{list(indexed.shape)}, apart from the indexed dimension"
            )
        sizes[dim] = size
    return tuple(sizes[dim] for dim in range(len(sizes)))


def _aligned(
    indexed: Layout, indices: Sequence[Layout], shape: Shape, axes: Axes, start: int
) -> tuple[Layout, list[Layout], list[tuple[int, int]]]:
    """The operands laid over the values' shape, and the size and stride that each index picks in."""
    strides = dict(zip(axes, indexed.strides))
    after = (1,) * (len(shape) - start - max((each.ndim for each in indices), default=0))
    return (
        indexed.viewed(shape, [strides.get(dim, 0) for dim in range(len(shape))]),
        [each.viewed(each.shape + after, each.strides + after) for each in indices],
        [(size, stride) for axis, size, stride in zip(axes, indexed.shape, indexed.strides) if axis is None],
    )


def _plan_check(kernels: Kernels, indexed: Layout, indices: Sequence[Layout], attributes: dict[str, Any]) -> Run:
    covered = broadcast_shapes(*(each.shape for each in indices))
    extents = [(size, 0) for axis, size in zip(attributes["axes"], indexed.shape) if axis is None]
    if 0 in covered or attributes.get("checked"):
        return nothing
    return kernels.index.plan_check(covered, indices, extents, attributes["wraps"])


class Addressing(Primitive):
    """A primitive whose operands end with tensors of indices into the first."""

    first_index = 1

    def _plan(self, layouts: Sequence[Any], attributes: dict[str, Any], target: Layout | None = None) -> Plan:
        plan, indexed, indices = super()._plan(layouts, attributes, target), layouts[0], layouts[self.first_index :]
        if plan.run is nothing and indexed.device is not devices.meta:  # an empty result excuses no index
            check = _plan_check(Kernels(indexed.device), indexed, indices, attributes)
            plan.run = lambda *arguments: check(*arguments[-len(indices) :])
        return plan

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        dims = [dim for dim, axis in enumerate(attributes["axes"]) if axis is None]
        for dim, index in zip(dims, operands[self.first_index :]):
            size = operands[0].shape[dim]
            for found in (index.amax().item(), index.amin().item()):
                if not (-size if attributes["wraps"] else 0) <= found < size:
                    return attributes["error"](f"index {found} is out of bounds for dimension {dim} with size {size}")
        return attributes["error"]("an index changed while it was in use")

    def saves(self, needs: Sequence[bool]) -> range:
        return range(self.first_index, len(needs))


class Gather(Addressing):
    """`gather_at(indexed, *indices, axes=, start=, wraps=, error=)`."""

    def infer(self, indexed: Layout, *indices: Layout, axes: Axes, start: int, **_: Any) -> Layout:
        return indexed.new(values_shape(indexed, indices, axes, start))

    def lower(
        self, kernels: Kernels, outputs: Any, indexed: Layout, *indices: Layout, axes: Axes, start: int, **rest: Any
    ) -> Run:
        aligned = _aligned(indexed, indices, outputs[0].shape, axes, start)
        return kernels.index.plan_gather(outputs[0], *aligned, rest["wraps"], rest.get("checked", False))

    def gradient(self, call: Call, grad: Tensor, **attributes: Any) -> Gradients:
        total, attributes["checked"] = convert(0, layout=call.layouts[0].like()), True
        return (scatter_at(total, grad, *call.operands[1:], combine="add", **attributes, out=total),)


class Scatter(Addressing):
    """`scatter_at(indexed, values, *indices, combine=, axes=, start=, wraps=, error=)`: a changed copy of `indexed`.

    `values` is a number, or a tensor that broadcasts. Repeated indices meet in row-major order, at any thread count.
    Only "assign" and "add" have a gradient here.
    """

    first_index = 2
    writes_in_place = True

    def infer(self, indexed: Layout, values: Described, *indices: Layout, axes: Axes, start: int, **_: Any) -> Layout:
        shape = values_shape(indexed, indices, axes, start)
        if isinstance(values, Layout):
            if values.dtype is not indexed.dtype:
                raise RuntimeError(
                    f"expected the source to have the tensor's dtype {indexed.dtype}, got {values.dtype}"
                )
            if values.ndim > len(shape) or any(a not in (1, b) for a, b in zip(values.shape[::-1], shape[::-1])):
                raise RuntimeError(
                    f"shape mismatch: value tensor of shape {list(values.shape)} cannot be broadcast to indexing "
                    f"result of shape {list(shape)}"
                )
        return indexed.like()

    def may_alias(self, operand: int, exactly: bool) -> bool:
        return exactly and operand == 0

    def lower(
        self, kernels: Kernels, outputs: Any, indexed: Layout, values: Described, *indices: Layout, **attributes: Any
    ) -> Run:
        axes, start, wraps = attributes["axes"], attributes["start"], attributes["wraps"]
        shape = values_shape(indexed, indices, axes, start)
        copy = convert.lower(kernels, outputs, indexed, layout=outputs[0])
        check = _plan_check(kernels, indexed, indices, attributes)
        if 0 in shape:
            return lambda output, source, values, *indices: check(*indices) or copy(output, source)
        target, aligned, extents = _aligned(outputs[0], indices, shape, axes, start)
        scatter = kernels.index.plan_scatter(shape, target, values, aligned, extents, wraps, attributes["combine"])
        checks_itself = kernels.index.SCATTER_CHECKS

        def run(output: int, source: int, values: Any, *indices: int) -> int | None:
            # A refused write must leave the tensor as it was.
            if (output == source or not checks_itself) and check(*indices):
                return 1
            if output != source:
                copy(output, source)
            return scatter(output, values, *indices)

        return run

    def gradient(self, call: Call, grad: Tensor, *, combine: str, **attributes: Any) -> Gradients:
        if combine not in ("assign", "add"):
            raise NotImplementedError(f"the derivative of a scatter that combines by {combine} is not implemented")
        indices, for_indexed, attributes["checked"] = call.operands[2:], grad, True
        if call.needs[0] and combine == "assign":
            for_indexed = scatter_at(grad, 0, *indices, combine="assign", **attributes)
        return for_indexed, gather_at(grad, *indices, **attributes) if call.needs[1] else None


gather_at, scatter_at = Gather("index"), Scatter("index_put")


@functools.cache
def elementwise_along(dim: int, ndim: int) -> dict[str, Any]:
    """The attributes for an index that has an entry for each value, as in `gather`."""
    axes = tuple(None if each == dim else each for each in range(ndim))
    return {"axes": axes, "start": 0, "wraps": False, "error": RuntimeError}


@functools.cache
def slices_along(dim: int, ndim: int, wraps: bool = False) -> dict[str, Any]:
    """The attributes for a vector of indices that each pick a whole slice, as in `index_select`."""
    return {**elementwise_along(dim, ndim), "start": dim, "wraps": wraps, "error": IndexError}


def check_index(index: Tensor, error: type[Exception] = RuntimeError) -> None:
    dtype = index._layout.dtype
    if dtype is not dtypes.int64 and dtype is not dtypes.int32:
        raise error(f"expected an index of dtype int64 or int32, but got {dtype}")


def spread(grad: Tensor, indices: Tensor, dim: int, like: Layout, combine: str = "assign") -> Tensor:
    """The gradient of a tensor from which `indices` picked one element each along `dim`."""
    if not like.ndim:
        return grad
    total = convert(0, layout=like.like())
    return scatter_at(
        total, grad, indices, combine=combine, **elementwise_along(dim, like.ndim), checked=True, out=total
    )
