"""Primitives that are one scalar formula."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

from rushlight.core.modes import intercept, intercepted, thread
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive, check_writable, has_history
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Described, Formula
from rushlight.runtime import devices, dtypes
from rushlight.runtime.dtypes import BOOLEAN, COMPLEX, FLOATING, INTEGER
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, broadcast_shapes, memory_order

# The kinds of dtype that a primitive accepts.
ALL = frozenset([BOOLEAN, INTEGER, FLOATING, COMPLEX])
NUMERIC, ORDERED, REAL = ALL - {BOOLEAN}, ALL - {COMPLEX}, ALL - {BOOLEAN, COMPLEX}
INTEGRAL, INEXACT, FLOATS = frozenset([BOOLEAN, INTEGER]), frozenset([FLOATING, COMPLEX]), frozenset([FLOATING])


def common_dtype(operands: Sequence[Described]) -> dtypes.dtype:
    """The dtype that tensors and Python numbers promote to."""
    tensors = [each for each in operands if isinstance(each, Layout)]
    return dtypes.promote(
        [each.dtype for each in tensors if each.ndim],
        [each.dtype for each in tensors if not each.ndim],
        [dtypes.of_number(each) for each in operands if isinstance(each, type)],
    )


def broadcast_layout(operands: Sequence[Described], dtype: dtypes.dtype) -> Layout:
    """The packed layout of an elementwise result, whose dimensions are ordered as the operands' are."""
    tensors = [each for each in operands if isinstance(each, Layout)]
    if not tensors:
        raise TypeError("expected a Tensor among the operands, but got only numbers")
    shape = broadcast_shapes(*(each.shape for each in tensors))
    lead = next((each for each in tensors if each.device is not devices.cpu), tensors[0])
    if all(each.contiguous and each.shape == shape for each in tensors):
        return lead.new(shape, dtype)
    # Where an operand has the result's length 1, its stride still says where that dimension belongs.
    strides = [
        (0,) * (len(shape) - each.ndim)
        + tuple(stride * (own == full) for stride, own, full in zip(each.strides, each.shape, shape[-each.ndim :]))
        for each in tensors
    ]
    return lead.new(shape, dtype, memory_order(shape, strides))


def positional_names(function: Callable[..., Any]) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]


class Pointwise(Primitive):
    """An elementwise primitive with broadcasting and type promotion.

    `formula` is written in the kernel language. The operands reach it converted to their common dtype (float32 for
    narrower floats), and attributes reach it as compile-time keywords. It may `report` the error in `fails_with`.

    `derivatives` has a function for each operand, or None where there is no gradient. Its parameters ask by name for
    `grad`, `result` and the formula's operands, and only what they ask for is saved. Attributes go to those that
    take keyword-only parameters. With no derivatives at all, the result never requires a gradient.

    `promotes` is "same", "float" (integers become the default float), "bool" (the result is boolean) or "real" (a
    complex operand gives a real result). The first `conditions` operands are booleans that take no part in it.
    """

    writes_in_place = True

    def __init__(
        self,
        name: str,
        formula: Callable[..., Any],
        *derivatives: Callable[..., Any] | None,
        accepts: Collection[int] = ALL,
        promotes: Literal["same", "float", "bool", "real"] = "same",
        conditions: int = 0,
        fails_with: Exception | None = None,
    ) -> None:
        super().__init__(name)
        self.formula, self.derivatives, self.fails_with = formula, derivatives, fails_with
        self.accepts, self.promotes, self.conditions = accepts, promotes, conditions
        self.differentiable_results = 1 if derivatives else 0
        self.writes_in_place = fails_with is None  # a failure must leave the target as it was
        positions = {"result": -1, **{operand: number for number, operand in enumerate(positional_names(formula))}}
        self.reads = [[positions[name] for name in positional_names(each)[1:]] if each else [] for each in derivatives]

    def computed_dtype(self, operands: Sequence[Described]) -> dtypes.dtype:
        dtype = common_dtype(operands[self.conditions :])
        if self.promotes == "float" and dtype.kind < FLOATING:
            dtype = dtypes.get_default_dtype()
        if dtype.kind not in self.accepts or (
            dtype.is_floating_point and dtype.itemsize == 1 and self.promotes != "bool"
        ):
            raise NotImplementedError(f"not implemented for {dtype}")
        return dtype

    def infer(self, *operands: Described, **attributes: Any) -> Layout:
        dtype = self.computed_dtype(operands)
        result = dtypes.bool if self.promotes == "bool" else dtype.to_real() if self.promotes == "real" else dtype
        return broadcast_layout(operands, result)

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Described, **attributes: Any) -> Run:
        types = [dtypes.bool.element] * self.conditions
        types += [self.computed_dtype(operands).element.computed] * (len(operands) - self.conditions)
        return kernels.pointwise.plan(Formula(self.formula, tuple(types), tuple(attributes.items())), outputs, operands)

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        return type(self.fails_with)(*self.fails_with.args) if self.fails_with else RuntimeError(status)

    @property
    def can_fail(self) -> bool:
        return self.fails_with is not None

    def saves(self, needs: Sequence[bool]) -> Collection[int]:
        return {position for need, reads in zip(needs, self.reads) if need for position in reads}

    def gradient(self, call: Call, grad: Tensor, **attributes: Any) -> Gradients:
        values, gradients = call.operands + call.results, list[Tensor | None]()
        for need, derivative, reads in zip(call.needs, self.derivatives, self.reads):
            if need and derivative is not None:
                keywords = attributes if attributes and derivative.__code__.co_kwonlyargcount else {}
                gradients.append(derivative(grad, *[values[position] for position in reads], **keywords))
            else:
                gradients.append(None)
        return gradients


class Update(Primitive):
    """A formula that replaces several tensors in one pass over memory, outside autograd: an optimizer's step.

    It returns the new values of its first `writes` operands, which have one shape, and computes in the first one's
    dtype. An operand may be None, and is then left out of what the formula returns.
    """

    def __init__(self, name: str, formula: Callable[..., Any], writes: int) -> None:
        super().__init__(name)
        self.formula, self.writes = formula, writes

    def __call__(self, *operands: Any, **attributes: Any) -> None:
        if intercepted and thread.interceptors["primitive"]:
            return intercept("primitive", self, operands, attributes)
        if thread.records_gradients and has_history(operands):
            raise RuntimeError(f"{self.name} is not differentiable: call it under no_grad")
        targets = [each for each in operands[: self.writes] if each is not None]
        for target in targets:
            check_writable(target)
        self._overwrite(targets, operands, attributes)

    def infer(self, *operands: Any, **attributes: Any) -> list[Layout]:
        outputs = [each for each in operands[: self.writes] if each is not None]
        for output in outputs:
            self.check_target(broadcast_layout(operands, outputs[0].dtype), output)
        return outputs

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Described, **attributes: Any) -> Run:
        types = (outputs[0].dtype.element.computed,) * len(operands)
        return kernels.pointwise.plan(Formula(self.formula, types, tuple(attributes.items())), outputs, operands)
