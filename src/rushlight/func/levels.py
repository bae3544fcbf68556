"""Tensors that stand for one example of a batch.

The batch belongs to the storage, so a view of such a tensor is an ordinary view. Autograd records twice: the calls on
examples, for derivatives inside `vmap`, and the calls on whole batches that stand for them, for those outside.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rushlight.core.function import FunctionCtx
from rushlight.core.modes import intercepting, thread
from rushlight.core.primitive import Plan, Primitive, describe, has_history
from rushlight.core.tensor import Tensor, wrap
from rushlight.func.rules import Batch, batched_layout, each_alone, run_batched
from rushlight.ops.conversion import convert
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

_FOREIGN_WRITE = "vmap(): cannot write a value that differs by example into a tensor that is not mapped over"


class Batched(Storage):
    """One example's memory. `whole` has all the examples along its first dimension."""

    whole: Tensor

    @property
    def address(self) -> int:  # type: ignore[override]
        raise RuntimeError("vmap(): a tensor that is mapped over has no single value for item(), `if` or a mask to use")

    def __del__(self) -> None:
        self.release(vars(self).get("address", 0))


class Level:
    """One call of `vmap`. It takes the thread's primitives as a recorder does."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.widened: weakref.WeakKeyDictionary[Storage, Any] = weakref.WeakKeyDictionary()
        if thread.recorder is not None:
            thread.recorder.flush("vmap")
        self.outer = thread.recorder if isinstance(thread.recorder, Level) else None

    def flush(self, reason: str = "") -> None:
        """Nothing waits to be run."""

    settle = flush

    @contextmanager
    def active(self) -> Iterator[None]:
        with intercepting("function", self._apply), _taken_by(self):
            yield

    def holds(self, value: Any) -> bool:
        return isinstance(value, Tensor) and getattr(value._storage, "level", None) is self

    def example(self, whole: Tensor, layout: Layout | None = None) -> Tensor:
        """One example of a batch, without history. With a `layout` it has just that, since operators rely on it."""
        own = whole._layout.viewed(whole.shape[1:], whole.stride()[1:])
        if layout is not None and (own.dtype, own.strides_for(own.shape)) != (
            layout.dtype,
            layout.strides_for(own.shape),
        ):
            whole = convert(whole, layout=batched_layout(layout, self.size))
        storage = object.__new__(Batched)
        storage.level, storage.whole, storage.nbytes, storage.device = self, whole, (layout or own).nbytes, whole.device
        return wrap(storage, layout or own)

    def whole(self, example: Any) -> Tensor:
        whole, own = example._storage.whole, example._layout
        if whole.requires_grad and not example.requires_grad:
            whole = whole.detach()
        step = whole.stride(0) * whole.dtype.itemsize // own.dtype.itemsize
        layout = own.viewed((self.size, *own.shape), (step, *own.strides))
        return whole if layout is whole._layout and not example._offset else whole._restrided(layout, example._offset)

    def _batches(self, operands: Sequence[Any]) -> list[Any]:
        return [Batch(self.whole(each)) if self.holds(each) else each for each in operands]

    def _run(self, primitive: Primitive, operands: Sequence[Any], attributes: dict[str, Any]) -> tuple[Plan, Any]:
        plan = primitive.outline(describe(operands), attributes)
        return plan, run_batched(primitive, plan, self._batches(operands), attributes, self.size)

    def call(self, primitive: Primitive, operands: Sequence[Any], attributes: dict[str, Any]) -> Any:
        if not any(map(self.holds, operands)):
            return self.outer and self.outer.call(primitive, operands, attributes)
        with _taken_by(self.outer):
            plan, wholes = self._run(primitive, operands, attributes)
            results = [layout and self.example(whole, layout) for whole, layout in zip(wholes, plan.outputs)]
        if thread.records_gradients and has_history(operands):
            primitive.record(plan, operands, attributes, results)
        return tuple(results) if plan.output is None else results[0]

    def write(
        self, primitive: Primitive, targets: Sequence[Any], operands: Sequence[Any], attributes: dict[str, Any]
    ) -> bool:
        if not any(map(self.holds, (*targets, *operands))):
            return self.outer is not None and self.outer.write(primitive, targets, operands, attributes)
        if not primitive.writes_in_place:
            raise NotImplementedError(f"vmap(): {primitive.name} cannot update tensors that are mapped over")
        (target,) = targets
        # Backward may need what is about to be overwritten.
        operands = [each.clone() if getattr(each, "_storage", None) is target._storage else each for each in operands]
        with _taken_by(self.outer):
            _, (value,) = self._run(primitive, operands, attributes)
            if not self.holds(target):
                self._widen(target if target._base is None else target._base)
            if value.requires_grad and target._storage.whole.requires_grad and not target.requires_grad:
                raise RuntimeError("vmap(): cannot record a write through a detached alias of a mapped tensor")
            self.whole(target).copy_(value)
        return True

    def _widen(self, base: Any) -> None:
        """Give a tensor a copy for each example. `check_writes` makes sure that it was only a temporary."""
        storage, layout = base._storage, base._layout
        if base._offset or not layout.dense or layout.nbytes != storage.nbytes:
            raise RuntimeError(_FOREIGN_WRITE)
        whole = convert(base, layout=batched_layout(layout, self.size))
        self.widened[storage] = type(storage), storage.level, getattr(storage, "whole", None)
        storage.__class__, storage.level, storage.whole = Batched, self, whole

    def check_writes(self, is_failing: bool) -> None:
        """A widened tensor that outlives the call came from outside it. It gets its own contents back."""
        if self.widened:
            gc.collect()
        survivors: list[Any] = list(self.widened.items())
        for storage, before in survivors:
            storage.__class__, storage.level, storage.whole = before
        if survivors and not is_failing:
            raise RuntimeError(_FOREIGN_WRITE)

    def _apply(self, apply: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A custom `Function` runs on examples. For derivatives outside, it runs again on each of them."""
        returned, level = apply(*args), thread.recorder
        while isinstance(level, Level) and not any(map(level.holds, args)):
            level = level.outer
        if level is not self or not (thread.records_gradients and has_history(args)):
            return returned
        results = returned if isinstance(returned, tuple) else (returned,)
        with _taken_by(self.outer):
            batches = self._batches(args)
            if not has_history([each.whole if isinstance(each, Batch) else each for each in batches]):
                return returned
            for result, whole in zip(results, each_alone(apply, batches, self.size)):
                if isinstance(result, Tensor):
                    fresh = self.example(whole, result._layout.like())
                    result._storage, result._layout = fresh._storage, fresh._layout
                    result._offset, result._base = 0, None
        # A result that the function has saved needs that history too.
        contexts = {each._node for each in results if isinstance(each, Tensor)}
        for saved in [each._saved for each in contexts if isinstance(each, FunctionCtx) and each._saved]:
            for position, each in enumerate(saved):
                if each is not None and each.result_number is not None:
                    saved[position] = type(each)(results[each.result_number], each.result_number)
        return returned


@contextmanager
def _taken_by(recorder: Level | None) -> Iterator[None]:
    before, thread.recorder = thread.recorder, recorder
    try:
        yield
    finally:
        thread.recorder = before
