"""What the `npx` operators are written with."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias, TypeVar

from rushlight.codegen import Type, Value, at_least, at_most, float64, int64, report
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Described, Formula
from rushlight.ops.base import Pointwise, as_sizes
from rushlight.ops.base.pointwise import broadcast_layout
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

Result = TypeVar("Result")
DtypeLike: TypeAlias = Any  # a dtype, its name, a NumPy dtype or a Python number type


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


def as_dtype(given: DtypeLike, default: dtypes.dtype | None = None) -> dtypes.dtype:
    if given is None or isinstance(given, dtypes.dtype) or given in (bool, int, float):
        return dtypes.resolve(given, default)
    name = given if isinstance(given, str) else getattr(given, "__name__", None) or getattr(given, "name", None)
    if name not in dtypes.BY_NAME:
        raise TypeError(f"{given!r} is not a dtype: expected one such as 'float32' or rushlight.int64")
    return dtypes.BY_NAME[name]


def check_choice(name: str, given: Any, choices: Collection[Any]) -> None:
    if given not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, but got {given!r}")


def check_shape(name: str, tensor: Tensor, *wanted: int | str) -> None:
    """A string names a dimension of any size."""
    shape = tensor._layout.shape
    if len(shape) != len(wanted) or any(not isinstance(a, str) and a != b for a, b in zip(wanted, shape)):
        raise ValueError(f"{name} must have shape [{', '.join(map(str, wanted))}], but has shape {list(shape)}")


def per_dimension(name: str, given: Any, count: int, default: int) -> tuple[int, ...]:
    """A setting such as a stride, for which None and `()` stand for the default."""
    sizes = () if given is None else as_sizes([given])
    if len(sizes) not in (0, count):
        raise ValueError(f"{name} must have {count} entries, but got {list(sizes)}")
    return sizes or (default,) * count


def warn_unused(name: str, cure: str) -> None:
    """For a helper of an operator, where MXNet drops an argument without a word."""
    warnings.warn(f"npx: {name} is not used, as in MXNet: pass {cure} to use it", stacklevel=5)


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


def _truncated(x: Value) -> Value:
    report(x != x)
    return at_most(at_least(x, -(2.0**62)), 2.0**62).to(int64)


_whole = Mapping("whole_numbers", _truncated, [float64], fails_with=ValueError("an index or a length is NaN"))


def whole_numbers(given: Tensor) -> Tensor:
    """Indices, labels or lengths as int64. MXNet programs often hold them in floats."""
    if given.dtype.is_complex:
        raise TypeError(f"indices and lengths cannot be {given.dtype}")
    return _whole(given, dtype=dtypes.int64) if given.dtype.is_floating_point else given.long()


def bounded(name: str, given: Tensor, lowest: int, highest: int) -> Tensor:
    """`whole_numbers`, which must lie in a range."""
    numbers = whole_numbers(given)
    for found in map(int, numbers.aminmax()) if numbers.numel() and not numbers.is_meta else ():
        if not lowest <= found <= highest:
            raise ValueError(f"{name} must be from {lowest} to {highest}, but one is {found}")
    return numbers


def check_counts_to(dtype: dtypes.dtype, highest: int, cure: str = "pass dtype='int64'") -> None:
    """Refuse a dtype for indices that would round or wrap some of them."""
    element = dtype.element.component
    limit = 2 ** (element.mantissa_bits + 1) if element.is_float else int(element.highest)
    if highest > limit:
        raise ValueError(f"{dtype.name} is exact only up to {limit}, but results reach {highest}: {cure}")
