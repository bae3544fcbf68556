"""Writing operators in the kernel language: `pointwise` for one formula, `kernel` and `launch` for any other."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from rushlight.codegen import *  # noqa: F403
from rushlight.codegen import Value as Value
from rushlight.codegen import maths as maths
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call
from rushlight.core.tensor import Tensor
from rushlight.ops.base import FLOATS, Pointwise, function
from rushlight.ops.base.pointwise import positional_names
from rushlight.ops.custom import launch as launch

_Python = Callable[..., Any]
_RESERVED = {"axis", "grad", "keepdims", "out", "position", "result"}


def _checked(formula: _Python) -> _Python:
    def element(*operands: Value, **constants: Any) -> Value:
        result = formula(*operands, **constants)
        if not isinstance(result, Value):
            raise TypeError(f"the formula must return one value of the kernel language, not {type(result).__name__}")
        return result

    return element


class _Custom(Pointwise):
    """Where a derivative is missing, the built-in primitives mean zero. A user may just not have written it."""

    has_pure_gradient = False

    def __init__(self, name: str, formula: _Python, derivatives: Mapping[str, _Python]) -> None:
        self.operands = positional_names(formula)
        super().__init__(name, formula, *map(derivatives.get, self.operands), accepts=FLOATS, promotes="float")
        self.formula = _checked(formula)

    def gradient(self, call: Call, grad: Tensor, **attributes: Any) -> Gradients:
        gradients = list[Tensor | None]()
        values = call.operands + call.results
        for operand, need, derivative, reads in zip(self.operands, call.needs, self.derivatives, self.reads):
            if not need:
                gradients.append(None)
                continue
            if derivative is None:
                raise NotImplementedError(f"{self.name} has no gradient for {operand}: add one with .gradient()")
            wanted = {name: attributes[name] for name in inspect.getfullargspec(derivative).kwonlyargs}
            found = derivative(grad, *[values[position] for position in reads], **wanted)
            if not isinstance(found, Tensor):
                raise TypeError(f"{self.name}: the gradient for {operand} must be a Tensor, not {type(found).__name__}")
            gradients.append(found)
        return gradients


class PointwiseOperator:
    """An operator made from the formula for one element, which is written in the kernel language.

    The formula's positional parameters are the operands: tensors or numbers, which broadcast and are promoted to a
    common floating dtype. Keyword-only ones are fixed when compiling. It also takes `out=`, and fuses under `compile`.
    """

    def __init__(self, formula: _Python) -> None:
        # The prefix keeps it from being taken for a built-in operator of the same name.
        self._name, self._formula = f"kernel.{formula.__name__}", formula
        self._signature = inspect.signature(formula)
        for each in self._signature.parameters.values():
            if each.name in _RESERVED or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                raise TypeError(f"pointwise(): {formula.__name__} cannot have the parameter {each}")
        self._derivatives: dict[str, _Python] = {}
        self._primitive = _Custom(self._name, formula, self._derivatives)

        def definition(*args: Any, out: Tensor | None = None, **kwargs: Any) -> Tensor:
            if kwargs or len(args) != len(self._primitive.operands) or len(args) != len(self._signature.parameters):
                bound = self._signature.bind(*args, **kwargs)
                bound.apply_defaults()
                args, kwargs = bound.args, bound.kwargs
            for each in args:
                if not isinstance(each, (Tensor, int, float)):
                    raise TypeError(f"expected tensors and real numbers as operands, but got {type(each).__name__}")
            return self._primitive(*args, out=out, **kwargs)

        definition.__name__ = self._name
        self._public = function(definition)
        functools.update_wrapper(self, formula)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(each, Value) for each in (*args, *kwargs.values())):  # from another formula or a kernel
            return self._formula(*args, **kwargs)
        return self._public(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._formula.__qualname__

    def gradient(self, operand: str) -> Callable[[_Python], _Python]:
        """A decorator for the function on tensors that gives this operand's gradient.

        Its first parameter is the result's gradient. The others ask by name for operands, for `result` or, if they are
        keyword-only, for the formula's constants. Only what is asked for is saved.
        """
        operands = self._primitive.operands
        if operand not in operands:
            raise ValueError(f"{self._name}.gradient(): expected one of the names {operands}, but got {operand!r}")

        def register(derivative: _Python) -> _Python:
            asked = inspect.getfullargspec(derivative)
            unknown = {*asked.args[1:]} - {*operands, "result"}
            unknown |= {*asked.kwonlyargs} - (self._signature.parameters.keys() - {*operands})
            if unknown or not asked.args or asked.args[0] in (*operands, "result"):
                raise TypeError(
                    f"{self._name}.gradient(): expected the parameter grad, then any of {(*operands, 'result')} and, "
                    f"after a *, of the formula's constants, but got {inspect.signature(derivative)}"
                )
            self._derivatives[operand] = derivative
            # A new primitive, since the old one's plans remember what to save.
            self._primitive = _Custom(self._name, self._formula, self._derivatives)
            return derivative

        return register


pointwise = PointwiseOperator
