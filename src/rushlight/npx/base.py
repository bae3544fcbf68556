"""What the `npx` operators are written with."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from rushlight.codegen import Type
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Described, Formula
from rushlight.ops.base import Pointwise
from rushlight.ops.base.pointwise import broadcast_layout
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

Result = TypeVar("Result")


def operator(definition: Callable[..., Result]) -> Callable[..., Result]:
    """A public function, which checks its tensors, puts its name on errors, and takes MXNet's `out=` and `name=`.

    It is no hook point, so autocast and tracing see the operators that it is made of.
    """
    code, title = definition.__code__, f"npx.{definition.__name__}()"
    tensors = [
        (position, name, "None" in kind)
        for position, name in enumerate(code.co_varnames[: code.co_argcount])
        if (kind := definition.__annotations__[name]) in ("Tensor", "Tensor | None")
    ]

    @functools.wraps(definition)
    def public(*args: Any, out: Any = None, name: str | None = None, **kwargs: Any) -> Any:
        for position, parameter, optional in tensors:
            given = args[position] if position < len(args) else kwargs.get(parameter)
            if not (isinstance(given, Tensor) or (optional and given is None)):
                raise TypeError(f"{title}: argument {parameter!r} must be a Tensor, not {type(given).__name__}")
        try:
            result = definition(*args, **kwargs)
            return result if out is None else _delivered(result, out)
        except (RuntimeError, IndexError, ValueError, TypeError, OverflowError) as error:
            if len(error.args) == 1 and isinstance(error.args[0], str):
                cause = vars(error).setdefault("_cause", error.args[0].removeprefix(f"{title}: "))
                error.args = (f"{title}: {cause}",)
            raise

    return public


def _delivered(result: Any, out: Any) -> Any:
    results, targets = (each if isinstance(each, (list, tuple)) else [each] for each in (result, out))
    wanted = [(list(each.shape), each.dtype) for each in results]
    if [isinstance(each, Tensor) and (list(each.shape), each.dtype) for each in targets] != wanted:
        raise ValueError(f"out must match the results' shapes and dtypes, which are {wanted}")
    for target, value in zip(targets, results):
        target.copy_(value)
    return out


class Mapping(Pointwise):
    """A formula whose operands do not promote: `types` gives each one's, and the attribute `dtype` the result's.

    A type of None is the one that the result is computed in.
    """

    def __init__(self, name: str, formula: Any, types: Sequence[Type | None], *derivatives: Any, **options: Any):
        super().__init__(name, formula, *derivatives, **options)
        self.types = types

    def infer(self, *operands: Described, **attributes: Any) -> Layout:
        return broadcast_layout(operands, attributes["dtype"])

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Described, **attributes: Any) -> Run:
        computed = attributes.pop("dtype").element.computed
        formula = Formula(self.formula, tuple(each or computed for each in self.types), tuple(attributes.items()))
        return kernels.pointwise.plan(formula, outputs, operands)
