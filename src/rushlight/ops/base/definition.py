"""From one definition of an operator to its function, method, `out=` and in-place forms."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, Protocol, TypeVar, overload

from rushlight.core.methods import TensorMethods
from rushlight.core.modes import intercept, intercepted, thread
from rushlight.core.primitive import OutputShapeError, Primitive
from rushlight.core.replay import replaying
from rushlight.core.shortcuts import binary_shortcut, for_pairs, in_place_shortcut, unary_shortcut
from rushlight.core.tensor import Tensor
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import NotStridedError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result", covariant=True)
Public = TypeVar("Public")

_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
_SPECIAL_KEYWORDS = frozenset(["out", *_NUMPY_SPELLINGS])
_EXPLAINED = (RuntimeError, IndexError, ValueError, TypeError, OverflowError, AttributeError)


class Operator(Protocol[Parameters, Result]):
    """A public function. Each also takes `out=`."""

    __name__: str
    __wrapped__: Callable[..., Any]

    @overload
    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...
    @overload
    def __call__(self, *args: Any, out: Any, **kwargs: Any) -> Result: ...


class Member(NamedTuple):
    """A method or property of `Tensor`, as the stub file describes it."""

    definition: Callable[..., Any]
    kind: str  # "method", "in_place" or "property"


members: dict[str, Member] = {}


def attach(name: str, implementation: Any, like: Callable[..., Any] | None = None, kind: str = "method") -> None:
    """Add a member to `Tensor` as it is, with no wrapper. `like` gives its signature if that differs."""
    setattr(TensorMethods, name, implementation)
    members[name] = Member(like or implementation, kind)


def _parameter_names(definition: Callable[..., Any]) -> tuple[str, ...]:
    code = definition.__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _public(definition: Callable[..., Any], name: str) -> Any:
    """The hook point around an operator. It also puts the operator's name on the errors that come out of it."""
    by_position = getattr(definition, "shortcut", definition)

    @functools.wraps(definition)
    def public(*args: Any, **kwargs: Any) -> Any:
        if intercepted and thread.interceptors["operator"]:
            return intercept("operator", exported, args, kwargs)
        try:
            try:
                if not kwargs:
                    return by_position(*args)
                if _SPECIAL_KEYWORDS.isdisjoint(kwargs):
                    return definition(*args, **kwargs)
                return _call_with_special_keywords(definition, args, kwargs)
            except NotStridedError as error:
                return error.redirect(exported, args, kwargs)
        except _EXPLAINED as error:
            _explain(error, name, definition, args, kwargs)
            raise

    public.__name__ = public.__qualname__ = name
    vars(public)["_never_in_kernels"] = True  # or its tables, which change with use, would be part of kernels' keys
    exported = replaying(public) if hasattr(definition, "is_repeatable") else public
    vars(exported)["is_operator"] = True
    return exported


def _explain(error: Any, name: str, definition: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if isinstance(error, (AttributeError, TypeError)):
        positional = definition.__code__.co_varnames[: definition.__code__.co_argcount]
        for parameter, given in [*zip(positional, args), *kwargs.items()]:
            wanted = definition.__annotations__.get(parameter)
            if not isinstance(given, Tensor) and (
                wanted == "Tensor" or (wanted == "Tensor | None" and given is not None)
            ):
                raise TypeError(
                    f"{name}(): argument {parameter!r} must be Tensor, not {type(given).__name__}"
                ) from None
    if len(error.args) == 1 and isinstance(error.args[0], str) and not hasattr(error, "_is_named"):
        # Operators call operators; the outermost is the one that the user meant.
        cause = vars(error).setdefault("_cause", error.args[0])
        error.args = (cause if cause.startswith(f"{name}(") else f"{name}(): {cause}",)


def _call_with_special_keywords(definition: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    names = _parameter_names(definition)
    kwargs = {key if key in names else _NUMPY_SPELLINGS.get(key, key): value for key, value in kwargs.items()}
    out = kwargs.pop("out", None)
    if out is None:
        return definition(*args, **kwargs)
    targets = out if isinstance(out, (tuple, list)) else (out,)
    if not all(isinstance(target, Tensor) for target in targets):
        raise TypeError(f"argument 'out' must be a Tensor or a tuple of them, not {type(out).__name__}")
    if _records(*args, *kwargs.values(), *targets):
        raise RuntimeError(
            "functions with out=... arguments don't support automatic differentiation, but one of the arguments "
            "requires grad."
        )
    if "out" in names:
        try:
            return definition(*args, **kwargs, out=out)
        except OutputShapeError:
            pass  # it is resized below
    result = definition(*args, **kwargs)
    results = result if isinstance(result, (tuple, list)) else (result,)
    if len(results) != len(targets):
        raise TypeError(f"argument 'out' must hold {len(results)} tensors, but holds {len(targets)}")
    for target, value in zip(targets, results):
        _check_cast(value, target)
        if target.shape != value.shape:
            if target._layout.numel:
                message = f"An output of shape {list(target.shape)} was resized to {list(value.shape)}"
                warnings.warn(message, stacklevel=3)
            target.resize_(value.shape)
        target.copy_(value)
    return type(result)(targets) if isinstance(result, (tuple, list)) else out


def _records(*arguments: Any) -> bool:
    """Whether an operator on these arguments is recorded for backward."""
    return thread.records_gradients and any(
        each.requires_grad if isinstance(each, Tensor) else isinstance(each, (tuple, list)) and _records(*each)
        for each in arguments
    )


def _check_cast(result: Tensor, target: Tensor) -> None:
    if not dtypes.can_cast(result.dtype, target.dtype):
        raise RuntimeError(f"result type {result.dtype} can't be cast to the desired output type {target.dtype}")


def only_calls(primitive: Primitive, operands: int) -> Callable[[Public], Public]:
    """Promise that a definition, given just this many operands, only calls the primitive. That opens a short path."""

    def mark(definition: Any) -> Any:
        if operands == 1:
            definition.shortcut = unary_shortcut(primitive, definition)
        else:
            definition.shortcut = for_pairs(binary_shortcut(primitive, definition), definition)
            definition.binary_primitive = primitive
        return definition

    return mark


def repeatable(definition: Public) -> Public:
    """Promise that only its arguments decide which primitives a definition calls. A repeated call then skips it."""
    definition.is_repeatable = True  # type: ignore[attr-defined]
    return definition


def function(definition: Callable[Parameters, Result]) -> Operator[Parameters, Result]:
    """A public function.

    If the definition has a keyword `out`, it passes that on to its last primitive. Otherwise the result is copied.
    """
    return _public(definition, definition.__name__)


def operator(definition: Callable[Parameters, Result]) -> Operator[Parameters, Result]:
    """A public function that is also a method of its first argument."""
    public = function(definition)
    attach(definition.__name__, public, definition)
    return public


def method(definition: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """A method with no function form. A leading underscore is dropped from `_name_`, to leave `name` free."""
    name = definition.__name__
    name = name[1:-1] if name[0] == name[-1] == "_" and name[1] != "_" else name
    public = _public(definition, name)
    attach(name, public, definition)
    return public


def attribute(getter: Callable[[Tensor], Result]) -> Callable[[Tensor], Result]:
    """A read-only property of `Tensor`."""
    attach(getter.__name__, property(getter), getter, "property")
    return getter


def in_place(public: Any) -> Callable[..., Tensor]:
    """Derive the method `name_`, which writes an operator's result into its first argument."""
    definition, name = public.__wrapped__, f"{public.__name__}_"

    def directly(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return definition(input, *args, out=input, **kwargs)

    def by_copy(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if _records(input, *args, *kwargs.values()):  # backward may need the values that are about to be replaced
            kept = input.clone()
            result = definition(kept, *[kept if each is input else each for each in args], **kwargs)
        else:
            result = definition(input, *args, **kwargs)
        if result.shape != input.shape:
            raise RuntimeError(
                f"output with shape {list(input.shape)} doesn't match the broadcast shape {list(result.shape)}"
            )
        _check_cast(result, input)
        return input.copy_(result)

    chosen = directly if "out" in _parameter_names(definition) else by_copy
    chosen.__doc__, chosen.__module__ = f"`{public.__name__}`, in place.", definition.__module__
    if hasattr(definition, "binary_primitive"):
        vars(chosen)["shortcut"] = for_pairs(in_place_shortcut(definition.binary_primitive, chosen), chosen)
    derived = _public(chosen, name)
    attach(name, derived, definition, "in_place")
    return derived


def alias(public: Public, name: str) -> Public:
    """Give an operator's method forms a second name. Assign the result to that name for the function form."""
    for suffix in ("", "_"):
        original = public.__name__ + suffix  # type: ignore[attr-defined]
        if original in members:
            attach(name + suffix, vars(TensorMethods)[original], *members[original])
    return public
