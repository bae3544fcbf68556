"""Running a primitive for a whole batch of examples. One that has no rule here runs for each example in turn."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight.core.primitive import Plan, Primitive
from rushlight.core.tensor import Tensor
from rushlight.ops.addressing import Gather, Scatter, values_shape
from rushlight.ops.base.pointwise import Pointwise, common_dtype
from rushlight.ops.base.reduction import Reduction
from rushlight.ops.conversion import Assign, Convert, convert
from rushlight.ops.matmul import Matmul
from rushlight.ops.slicing import Join, stack
from rushlight.ops.softmaxes import Softmax, SoftmaxBackward
from rushlight.runtime.layouts import Layout


class Batch(NamedTuple):
    """An operand that differs by example, along the first dimension."""

    whole: Tensor


def batched_layout(example: Layout, size: int) -> Layout:
    return example.viewed((size, *example.shape), (max(1, example.nbytes // example.dtype.itemsize), *example.strides))


def each_alone(function: Callable[..., Any], operands: Sequence[Any], size: int) -> list[Any]:
    columns = [each.whole.unbind() if isinstance(each, Batch) else [each] * size for each in operands]
    rows = [each if isinstance(each, tuple) else (each,) for each in map(function, *columns)]
    return [stack(column) if isinstance(column[0], Tensor) else None for column in zip(*rows)]


def _aligned(operand: Any, ndim: int) -> Any:
    """So that it broadcasts against a batch of examples that have `ndim` dimensions."""
    if not isinstance(operand, Batch):
        return operand
    size, *shape = operand.whole.shape
    return operand.whole.view(size, *[1] * (ndim - len(shape)), *shape)


def _expanded(operand: Any, size: int) -> Tensor:
    return operand.whole if isinstance(operand, Batch) else operand.expand(size, *operand.shape)


def _broadcasting(plan: Plan, operands: Sequence[Any], conditions: int = 0) -> list[Any]:
    """A 0-d tensor has less say in promotion than a batch of them would, so it is converted first."""
    ndim, aligned = max(plan.layouts[each].ndim for each in plan.tensors), []
    for number, each in enumerate(operands):
        if isinstance(each, Batch) and each.whole.ndim == 1 and number >= conditions:
            each = Batch(each.whole.to(common_dtype(plan.layouts[conditions:])))
        aligned.append(_aligned(each, ndim))
    return aligned


@functools.singledispatch
def _rule(primitive: Any, plan: Any, operands: Any, size: int, /, **attributes: Any) -> Any:
    return tuple(each_alone(functools.partial(primitive, **attributes), operands, size))


@_rule.register(Pointwise)
def _pointwise(primitive: Any, plan: Any, operands: Any, size: int, /, **attributes: Any) -> Any:
    return primitive(*_broadcasting(plan, operands, primitive.conditions), **attributes)


@_rule.register(Reduction)
def _reduction(primitive: Any, plan: Any, operands: Any, size: int, /, *, dims: Any, **attributes: Any) -> Any:
    return primitive(*_broadcasting(plan, operands), dims=tuple(dim + 1 for dim in dims), **attributes)


@_rule.register(Convert)
@_rule.register(Assign)
def _copy(primitive: Any, plan: Any, operands: Any, size: int, /, **attributes: Any) -> Any:
    return convert(_aligned(operands[-1], plan.output.ndim), layout=batched_layout(plan.output, size))


@_rule.register(Join)
def _join(primitive: Any, plan: Any, operands: Any, size: int, /, *, layout: Layout, dim: int, lengths: Any) -> Any:
    pieces = [_expanded(each, size) if isinstance(each, (Batch, Tensor)) else each for each in operands]
    return primitive(*pieces, layout=batched_layout(layout, size), dim=dim + 1, lengths=lengths)


@_rule.register(Softmax)
@_rule.register(SoftmaxBackward)
def _along_dim(primitive: Any, plan: Any, operands: Any, size: int, /, *, dim: int, **attributes: Any) -> Any:
    if not plan.output.ndim:
        return each_alone(functools.partial(primitive, dim=dim, **attributes), operands, size)[0]
    return primitive(*[_expanded(each, size) for each in operands], dim=dim + 1, **attributes)


@_rule.register(Matmul)
def _matmul(primitive: Any, plan: Any, operands: Any, size: int, /, **attributes: Any) -> Any:
    left, right, addend = operands
    left = left if isinstance(right, Batch) else Batch(_expanded(left, size))
    return primitive(*[_aligned(each, plan.output.ndim) for each in (left, right, addend)], **attributes)


def _addressing(
    primitive: Any, plan: Any, operands: Any, size: int, /, *, axes: Any, start: int, **attributes: Any
) -> Any:
    first = primitive.first_index
    (indexed, *values), indices, described = operands[:first], operands[first:], plan.layouts[first:]
    shape = values_shape(plan.layouts[0], described, axes, start)
    if any(isinstance(each, Batch) for each in indices):
        # The indices' broadcast shape has to reach back to the batch.
        end = start + max(each.ndim for each in described)
        indices, start = [_aligned(each, end).expand(size, *shape[:end]) for each in indices], -1
    axes = (0, *(None if each is None else each + 1 for each in axes))
    values = [_aligned(each, len(shape)) for each in values]
    return primitive(_expanded(indexed, size), *values, *indices, axes=axes, start=start + 1, **attributes)


for _kind in (Gather, Scatter):
    _rule.register(_kind, _addressing)


def run_batched(
    primitive: Primitive, plan: Plan, operands: Sequence[Any], attributes: dict[str, Any], size: int
) -> Sequence[Any]:
    """Each result for the whole batch. `plan` is that of one example."""
    results = _rule(primitive, plan, operands, size, **attributes)
    return results if isinstance(results, tuple) else (results,)
