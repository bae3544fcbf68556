"""Primitives that give another layout to the same memory, and so run no kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.core.modes import intercept, intercepted, thread
from rushlight.core.primitive import Plan, Primitive
from rushlight.core.saved import check_recordable_write, note_write
from rushlight.core.tensor import UNTRACKED, Tensor
from rushlight.runtime import plans
from rushlight.runtime.launch import nothing
from rushlight.runtime.layouts import Layout


def view_of(source: Tensor, layout: Layout, shift: int = 0) -> Tensor:
    """A view that starts `shift` bytes after `source`, as yet without a node of its own."""
    view = object.__new__(Tensor)
    view._layout, view._offset = layout, source._offset + shift
    view._storage, view._counter = source._storage, source._counter
    view._node = view._grad = None
    base = view._base = source if source._base is None else source._base
    follows = thread.records_gradients and (source is base or source._base_node is not UNTRACKED)
    view._base_node = base._node if follows else UNTRACKED
    return view


class View(Primitive):
    """Called as `view(source, start, **attributes)`.

    `infer(layout, **attributes)` returns the view's layout, and the bytes that it moves for each unit of `start`.
    The start is a number, not an attribute, so that walking along a dimension reuses one plan. If `infer` returns
    None, no such view exists and the call returns None.
    """

    def __call__(self, source: Tensor, start: int = 0, **attributes: Any) -> Any:  # type: ignore[override]
        if intercepted and thread.interceptors["primitive"]:
            return intercept("primitive", self, (source, start), attributes)
        key = (source._layout, *attributes.items())
        plan, step = self.plans.get(key) or plans.remember(self.plans, key, self._plan_view(source._layout, attributes))
        if plan is None:
            return None
        view: Any = view_of(source, plan.output, start * step)
        if (source._node is not None or view._base._node is not None) and thread.records_gradients:
            self.record(plan, (source, start), attributes, (view,))
        return view

    def _plan_view(self, layout: Layout, attributes: dict[str, Any]) -> tuple[Plan | None, int]:
        inferred = self.infer(layout, **attributes)
        return (None, 0) if inferred is None else (Plan((layout, int), inferred[0], nothing), inferred[1])


def view_shortcut(primitive: View, general: Callable[..., Any], read: Callable[..., dict[str, Any]]) -> Any:
    """A method that does what `general` does, with one look-up when it has seen the layout and arguments before.

    `read(input, *args)` gives the attributes of the call of `primitive` that `general` comes to, if it makes one.
    """
    known: dict[Any, tuple[Plan, dict[str, Any]] | None] = {}

    def learn(input: Tensor, args: tuple[Any, ...]) -> Any:
        result = general(input, *args)
        # Anything else, such as a tensor for a size, could mean something different next time.
        if all(type(number) is int for each in args for number in (each if isinstance(each, tuple) else [each])):
            attributes = read(input, *args)
            plan, _ = primitive.plans.get((input._layout, *attributes.items()), (None, 0))
            plans.remember(known, (input._layout, args), plan and (plan, attributes))
        return result

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        if kwargs or (intercepted and any(thread.interceptors.values())):
            return general(input, *args, **kwargs)
        try:
            found: Any = known.get((input._layout, args), False)
        except TypeError:  # a list
            found = None
        if not found:
            return general(input, *args) if found is None else learn(input, args)
        plan, attributes = found
        view: Any = view_of(input, plan.output)
        if (input._node is not None or view._base._node is not None) and thread.records_gradients:
            primitive.record(plan, (input, 0), attributes, (view,))
        return view

    return functools.update_wrapper(method, general)


class Views(Primitive):
    """Several views of one source with one node, so that backward assembles their gradients once.

    `infer(layout, **attributes)` returns each view's layout and its shift in bytes.
    """

    differentiable_results = 1 << 62

    def __call__(self, source: Tensor, **attributes: Any) -> Any:  # type: ignore[override]
        if intercepted and thread.interceptors["primitive"]:
            return intercept("primitive", self, (source,), attributes)
        key = (source._layout, *attributes.items())
        plan, shifts = self.plans.get(key) or plans.remember(self.plans, key, self._plan_views(source, attributes))
        views = tuple([view_of(source, layout, shift) for layout, shift in zip(plan.outputs, shifts)])
        if thread.records_gradients:
            self.record(plan, (source,), attributes, views)
        return views

    def _plan_views(self, source: Tensor, attributes: dict[str, Any]) -> tuple[Plan, Sequence[int]]:
        pieces = self.infer(source._layout, **attributes)
        return Plan((source._layout,), [layout for layout, _ in pieces], nothing), [shift for _, shift in pieces]


def become(tensor: Tensor, view: Tensor) -> Tensor:
    """Give `tensor` the layout of a view that was just made of it: the in-place form of a view operator."""
    if view._node is not None:
        check_recordable_write(tensor)
    tensor._layout, tensor._offset = view._layout, view._offset
    note_write(tensor)
    if view._node is not None:
        tensor._set_history(view._node, view._result_number)
    elif tensor.is_leaf and tensor._node is not None:
        tensor._node._layouts = (tensor._layout,)
    elif tensor._node is not None:
        raise RuntimeError("cannot change the shape of a tensor that has a grad_fn under no_grad")
    return tensor
