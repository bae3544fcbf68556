"""What the elementwise operators share: variations on `Pointwise`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from rushlight.codegen import Type, Value, formats
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Described, Formula
from rushlight.ops.base.pointwise import FLOATS, Pointwise, broadcast_layout
from rushlight.runtime import devices, dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

_conjugate = Pointwise("conj", lambda x: x.conjugate(), lambda grad: conjugate(grad))


def conjugate(value: Any) -> Any:
    """The conjugate of a tensor or a number, for derivatives. A real one is returned as it is."""
    if isinstance(value, Tensor):
        return _conjugate(value) if value._layout.dtype.is_complex else value
    return value.conjugate() if isinstance(value, complex) else value


def flat(grad: Tensor) -> Tensor:
    """The derivative of a step function."""
    return grad.new_zeros(grad.shape)


def unimplemented(grad: Tensor) -> Tensor:
    """Stands for a derivative that is not zero, and that PyTorch does not have either."""
    raise NotImplementedError("the derivative of a special function with respect to this argument is not implemented")


def analytic(
    name: str, on_reals: Callable[[Value], Value], on_complex: Callable[[Value], Value], derivative: Callable[..., Any]
) -> Pointwise:
    """A function of one real or complex number. Integers become floats."""
    return Pointwise(name, lambda x: on_complex(x) if x.type.is_complex else on_reals(x), derivative, promotes="float")


def real_function(name: str, formula: Callable[..., Value], *derivatives: Callable[..., Any]) -> Pointwise:
    """A function of real numbers only. Integers become floats."""
    return Pointwise(name, formula, *derivatives, accepts=FLOATS, promotes="float")


class Parametric(Pointwise):
    """Only the first `deciding` operands decide the dtype. The rest are settings, converted to it."""

    def __init__(self, name: str, deciding: int, *arguments: Any, **options: Any) -> None:
        super().__init__(name, *arguments, **options)
        self.deciding = deciding

    def computed_dtype(self, operands: Sequence[Described]) -> dtypes.dtype:
        dtype = super().computed_dtype(operands[: self.deciding])
        settings = [dtypes.of_number(each) for each in operands[self.deciding :] if isinstance(each, type)]
        if not dtype.is_complex and any(each.is_complex for each in settings):
            raise RuntimeError(f"a complex number cannot be used with tensors of {dtype}")
        return dtype


class Arithmetic(Pointwise):
    """Python numbers alone are accepted too, and give a 0-d tensor."""

    def infer(self, *operands: Described, **attributes: Any) -> Layout:
        if any(isinstance(each, Layout) for each in operands):
            return super().infer(*operands)
        return Layout((), None, self.computed_dtype(operands), devices.cpu)


def rounded_to(value: Value, narrow: Type) -> Value:
    """A float32 value, as it would be after a store to a narrower float."""
    return formats.decode(formats.encode(value, narrow), narrow)


class Rounding(Pointwise):
    """Operands are first rounded to their common dtype even if it is narrow, so that `half(0.1) == 0.1`."""

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Described, **attributes: Any) -> Run:
        dtype, formula = self.computed_dtype(operands), self.formula
        narrow = dtype.element
        if not narrow.is_narrow:
            return super().lower(kernels, outputs, *operands, **attributes)
        fits = tuple(each is None or (isinstance(each, Layout) and each.dtype is dtype) for each in operands)

        def rounding(*values: Value) -> Value:
            return formula(*(value if fit else rounded_to(value, narrow) for value, fit in zip(values, fits)))

        return kernels.pointwise.plan(Formula(rounding, (narrow.computed,) * len(operands)), outputs, operands)


class _ActivationGradient(Parametric):
    saved = (0, 1)
    curvature: Callable[..., Tensor] | None

    def infer(self, *operands: Described, **attributes: Any) -> Layout:
        # The gradient is laid out as the input is, whatever the order of the one that arrives.
        return broadcast_layout([operands[1], operands[0]], self.computed_dtype(operands))

    def saves(self, needs: Sequence[bool]) -> Collection[int]:
        return self.saved

    def gradient(self, call: Call, grad: Tensor, **attributes: Any) -> Gradients:
        upstream, point, *settings = call.operands
        first = self(grad, conjugate(point), *settings) if call.needs[0] else None
        if not call.needs[1]:
            return first, None
        return first, grad * conjugate(upstream * self.curvature(point, *settings)) if self.curvature else flat(grad)


class Activation(Parametric):
    """A function of one tensor and some numbers, whose gradient is one kernel: `backward(grad, point, *numbers)`.

    The point is the input, or the result if `keeps_result`. `curvature(point, *numbers)`, written in operators, is
    the derivative of the slope with respect to that point; None means zero.
    """

    def __init__(
        self,
        name: str,
        formula: Callable[..., Value],
        backward: Callable[..., Value],
        curvature: Callable[..., Tensor] | None = None,
        keeps_result: bool = False,
        accepts: Collection[int] = FLOATS,
        **options: Any,
    ) -> None:
        super().__init__(name, 1, formula, None, accepts=accepts, **options)
        self.saved = (-1,) if keeps_result else (0,)
        self.backward = _ActivationGradient(f"{name}_backward", 2, backward, None)
        self.backward.curvature = curvature

    def saves(self, needs: Sequence[bool]) -> Collection[int]:
        return self.saved

    def gradient(self, call: Call, grad: Tensor, **attributes: Any) -> Gradients:
        point = call.results[0] if self.saved == (-1,) else call.operands[0]
        return (self.backward(grad, conjugate(point), *call.operands[1:]),)
