"""Primitives that fold elements over some dimensions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Described, Fold, Formula
from rushlight.ops.base.pointwise import broadcast_layout, common_dtype, positional_names
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, broadcast_shapes


def restore_dims(reduced: Tensor, dims: Sequence[int], ndim: int) -> Tensor:
    """Put back, with length 1, the dimensions that a reduction dropped from a tensor of `ndim` dimensions."""
    if reduced.ndim == ndim:
        return reduced
    sizes = iter(reduced.shape)
    return reduced.reshape([1 if dim in dims else next(sizes) for dim in range(ndim)])


class Reduction(Primitive):
    """Called as `reduction(*operands, dims=, keepdim=, results=)`, with wrapped `dims` and a tuple of result dtypes.

    `formula` maps an element of each operand (they broadcast and promote) to a state of `fold`, so that a sum of
    products or of squares makes no temporary. Further attributes reach it as compile-time keywords.

    `derivatives` are as for `Pointwise`. They get `grad` and `result` (where there is only one) with the reduced
    dimensions kept, may ask for `dims`, `shape` and further attributes as keyword-only parameters, and their answer
    is broadcast.
    """

    def __init__(
        self, name: str, fold: Fold, formula: Callable[..., Any], *derivatives: Callable[..., Any] | None
    ) -> None:
        super().__init__(name)
        self.fold, self.formula, self.derivatives = fold, formula, derivatives
        self.differentiable_results = 1 if derivatives else 0
        self.operand_names = positional_names(formula)

    def infer(
        self, *operands: Described, dims: tuple[int, ...], keepdim: bool, results: tuple[dtypes.dtype, ...], **_: Any
    ) -> Layout | tuple[Layout, ...]:
        whole = broadcast_layout(operands, results[0])
        shape = [1 if dim in dims else size for dim, size in enumerate(whole.shape) if keepdim or dim not in dims]
        layouts = tuple(whole.new(shape, dtype) for dtype in results)
        return layouts[0] if len(layouts) == 1 else layouts

    def lower(
        self,
        kernels: Kernels,
        outputs: Sequence[Layout],
        *operands: Described,
        dims: tuple[int, ...],
        keepdim: bool,
        results: tuple[dtypes.dtype, ...],
        **constants: Any,
    ) -> Run:
        dtype = common_dtype(operands)
        shape = broadcast_layout(operands, dtype).shape
        kept = [output.new([1 if dim in dims else size for dim, size in enumerate(shape)]) for output in outputs]
        formula = Formula(self.formula, (dtype.element.computed,) * len(operands), tuple(constants.items()))
        return kernels.reduce.plan(formula, self.fold, kept, operands, shape, dims)

    def saves(self, needs: Sequence[bool]) -> list[int]:
        asked = {
            name for need, each in zip(needs, self.derivatives) if need and each for name in positional_names(each)
        }
        return [number for number, name in enumerate(self.operand_names) if name in asked] + (
            [-1] if "result" in asked else []
        )

    def gradient(self, call: Call, grad: Tensor, *, keepdim: bool, results: Any, **attributes: Any) -> Gradients:
        shapes, dims = [each.shape for each in call.layouts if isinstance(each, Layout)], attributes["dims"]
        shape = shapes[0] if len(shapes) == 1 else broadcast_shapes(*shapes)
        values = {"grad": restore_dims(grad, dims, len(shape)), **dict(zip(self.operand_names, call.operands))}
        if call.results[0] is not None:
            values["result"] = restore_dims(call.results[0], dims, len(shape))
        values.update(attributes, shape=shape)
        gradients: list[Tensor | None] = []
        for need, derivative in zip(call.needs, self.derivatives):
            if need and derivative is not None:
                code = derivative.__code__
                asked = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
                gradients.append(derivative(**{name: values[name] for name in asked}).expand(shape))
            else:
                gradients.append(None)
        return gradients
