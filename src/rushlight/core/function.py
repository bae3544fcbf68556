"""Operators whose gradient the user writes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from rushlight.core.modes import intercept, intercepted, no_grad, thread
from rushlight.core.nodes import Gradients, Node, next_sequence
from rushlight.core.saved import FREED, Packed, Saved, check_recordable_write, note_write, record_write
from rushlight.core.tensor import UNTRACKED, Tensor, allocate
from rushlight.runtime import dtypes


class FunctionCtx(Node):
    """What a `Function`'s forward leaves for its backward. It is also the results' `grad_fn`."""

    needs_input_grad: tuple[bool, ...]
    _function: type[Function]
    _to_save: Sequence[Tensor | None] = ()
    _saved: list[Saved | Packed | None] | None
    _dirty: Sequence[Tensor] = ()
    _constant: Sequence[Tensor] = ()
    _not_tensors: Sequence[int] = ()
    _materializes = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `saved_tensors`, which checks that they have not been written to since."""
        for number, tensor in enumerate(tensors):
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(f"save_for_backward saves only tensors, but argument {number} is {type(tensor)}")
        self._to_save = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """The tensors given to `save_for_backward`."""
        if self._saved is None:
            raise RuntimeError(FREED)
        return tuple([each and each.unpack(self) for each in self._saved])

    def mark_dirty(self, *args: Tensor) -> None:
        """Declare the inputs that forward has changed in place. It must also return them."""
        self._dirty = args

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Declare the results that have no gradient."""
        self._constant = args

    def set_materialize_grads(self, value: bool) -> None:
        """Choose whether an unused result's gradient arrives as zeros (the default) or as None."""
        self._materializes = value

    def _tensor_positions(self) -> Sequence[int]:
        return [position for position in range(len(self._edges)) if position not in self._not_tensors]

    def name(self) -> str:
        return f"{self._function.__name__}Backward"

    def _release(self) -> None:
        if self._saved:
            self._saved = None

    def _backward(self, gradients: list[Any], needs: Sequence[bool]) -> Gradients:
        if self._materializes and (len(gradients) > 1 or gradients[0] is None):
            pairs = zip(gradients, self._layouts)
            gradients = [allocate(layout.like()).zero_() if each is None and layout else each for each, layout in pairs]
        returned = self._function.backward(self, *gradients)
        returned = returned if isinstance(returned, (tuple, list)) else (returned,)
        if len(returned) < len(needs) or any(extra is not None for extra in returned[len(needs) :]):
            raise RuntimeError(
                f"function {self.name()} returned an incorrect number of gradients "
                f"(expected {len(needs)}, got {len(returned)})"
            )
        for number in self._not_tensors:
            if returned[number] is not None:
                raise RuntimeError(f"function {self.name()} returned a gradient for input {number}, not a Tensor")
        for gradient, needed in zip(returned, needs):
            if needed and gradient is not None and not isinstance(gradient, Tensor):
                raise TypeError(f"function {self.name()} must return Tensors or None, not {type(gradient).__name__}")
        return returned[: len(needs)]

    def _adopt(self, result: Any, number: int, inputs: Sequence[Tensor], results: Sequence[Any]) -> Any:
        """The tensor that `apply` returns for one of forward's results."""
        if not isinstance(result, Tensor):
            return result
        differentiable = result.dtype.kind >= dtypes.FLOATING and not _among(result, self._constant)
        if _among(result, self._dirty):
            if differentiable:
                check_recordable_write(result)
                record_write(result, self, number)
            return result
        source = next((each for each in inputs if each._storage is result._storage), None)
        if source is None and result._base is not None:
            # Views of one hidden tensor, returned together, would each miss the writes through the others.
            siblings = [each for each in results if isinstance(each, Tensor) and each._storage is result._storage]
            source = result if len(siblings) > 1 else None
        if source is not None or result._node is not None or _among(result, results[:number]):
            result = result.detach()
        # A write to a result that aliases an input would bypass the user's gradient, so it is refused.
        result._base = None if source is None else source if source._base is None else source._base
        result._base_node = UNTRACKED
        if differentiable:
            result._node, result._result_number = self, number
        return result


def _among(tensor: Tensor, tensors: Sequence[Any]) -> bool:
    return id(tensor) in map(id, tensors)


def _missing_forward(*args: Any, **kwargs: Any) -> Any:
    """Compute the results. A subclass defines it, with `ctx` first unless it also defines `setup_context`."""
    raise NotImplementedError("a subclass of autograd.Function must implement forward")


class Function:
    """Subclass this with static methods `forward(ctx, *inputs)` and `backward(ctx, *gradients)`, and call `apply`.

    With a static `setup_context(ctx, inputs, output)`, `forward` takes no `ctx`.
    """

    forward: ClassVar[Callable[..., Any]] = staticmethod(_missing_forward)
    setup_context: ClassVar[Callable[..., Any] | None] = None

    @classmethod
    def backward(cls, ctx: Any, *grad_outputs: Any) -> Any:
        """One gradient, or None, for each of forward's inputs."""
        if hasattr(cls, "vjp"):
            return cls.vjp(ctx, *grad_outputs)
        raise NotImplementedError(f"{cls.__name__} must implement backward or vjp to be differentiated")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"an autograd Function is not called through an instance: use {type(self).__name__}.apply")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run forward, and record backward if any input requires a gradient."""
        if kwargs or cls.setup_context is not None:
            args = _by_position(cls.forward, args, kwargs, takes_context=cls.setup_context is None)
        if intercepted and thread.interceptors["function"]:
            return intercept("function", cls.apply, args, {})
        context = FunctionCtx()
        edges = [each._edge() if isinstance(each, Tensor) else None for each in args]
        context._function, context._saved = cls, []
        context.needs_input_grad = tuple([edge is not None for edge in edges])
        records, thread.records_gradients = thread.records_gradients, False
        try:
            if cls.setup_context is None:
                returned = cls.forward(context, *args)
            else:
                returned = cls.forward(*args)
                cls.setup_context(context, args, returned)
        finally:
            thread.records_gradients = records
        results = returned if isinstance(returned, tuple) else (returned,)
        for tensor in context._dirty:
            if not _among(tensor, results):
                raise RuntimeError(f"{cls.__name__}: a tensor marked as dirty must also be returned")
            note_write(tensor)
        if not (records and any(edges)):
            return returned

        context._edges, context._sequence = edges, next_sequence()
        context._layouts = [each._layout if isinstance(each, Tensor) else None for each in results]
        inputs = [each for each in args if isinstance(each, Tensor)]
        if len(inputs) < len(args):
            context._not_tensors = [number for number, each in enumerate(args) if not isinstance(each, Tensor)]
        adopted = [context._adopt(each, number, inputs, results) for number, each in enumerate(results)]
        own = {id(each): n for n, each in enumerate(adopted) if isinstance(each, Tensor) and each._node is context}
        keep = Saved if thread.saving_hooks is None else Packed
        context._saved = [None if each is None else keep(each, own.get(id(each))) for each in context._to_save]
        context._to_save = context._dirty = context._constant = ()
        if not isinstance(returned, tuple):
            return adopted[0]
        return type(returned)(*adopted) if hasattr(returned, "_fields") else tuple(adopted)


def _by_position(forward: Any, args: tuple[Any, ...], kwargs: dict[str, Any], takes_context: bool) -> tuple[Any, ...]:
    import inspect

    bound = inspect.signature(forward).bind(*[None] * takes_context, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"apply cannot pass the keyword-only arguments {', '.join(bound.kwargs)}")
    return bound.args[takes_context:]


class _NotDifferentiable(Function):
    @staticmethod
    def forward(ctx: Any, count: int, *values: Any) -> Any:
        return values[:count]

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError("trying to differentiate twice a function that was marked with @once_differentiable")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that autograd cannot follow, so that differentiating it raises instead of giving zero."""

    @functools.wraps(backward)
    def wrapper(ctx: Any, *gradients: Any) -> Any:
        with no_grad():
            returned = backward(ctx, *gradients)
        if not thread.records_gradients:
            return returned
        results = returned if isinstance(returned, tuple) else (returned,)
        return _NotDifferentiable.apply(len(results), *results, *gradients, *ctx.saved_tensors)

    return wrapper
