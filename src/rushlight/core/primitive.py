"""The primitive: the one kind of step that computes, with its shape rule, lowering and gradient in one place."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from rushlight.core.modes import intercept, intercepted, thread
from rushlight.core.nodes import Gradients, Node, next_sequence
from rushlight.core.reuse import run_reusing
from rushlight.core.saved import FREED, Packed, Saved, check_recordable_write, note_write, record_write
from rushlight.core.tensor import Tensor, allocate
from rushlight.kernels import Kernels
from rushlight.kernels.temporaries import through_copies
from rushlight.runtime import devices, dtypes, plans
from rushlight.runtime.launch import Preparable, Run, nothing
from rushlight.runtime.layouts import Layout


class OutputShapeError(RuntimeError):
    """A result does not have the shape of the tensor that it was to be written into."""


class Plan:
    """What one combination of operand layouts and attributes comes to."""

    __slots__ = ("layouts", "output", "outputs", "run", "saves", "tensors")

    def __init__(self, layouts: Sequence[Any], inferred: Layout | Sequence[Layout | None], run: Run) -> None:
        self.layouts, self.run = layouts, run
        self.tensors = [position for position, layout in enumerate(layouts) if isinstance(layout, Layout)]
        self.saves: dict[tuple[bool, ...], Any] = {}  # by which gradients are needed
        self.output = inferred if isinstance(inferred, Layout) else None
        self.outputs = (inferred,) if isinstance(inferred, Layout) else tuple(inferred)

    @property
    def device(self) -> devices.device:
        return next((each.device for each in self.outputs if each is not None), devices.meta)


class Primitive:
    """Call it with operands (tensors, Python numbers or None) by position, and hashable attributes by keyword.

    A plan is made once for the operands' layouts and the attributes, so checks cost nothing on later calls. Numbers
    are not part of it: `infer` and `lower` see only their Python types. A subclass provides:

    - `infer(*layouts, **attributes)`: checks the operands and returns the result's layout, or a tuple of layouts
      (where None gives None). It is all that runs on the meta device.
    - `lower(kernels, outputs, *layouts, **attributes)`: returns the function that computes, given the results'
      addresses and then the operands' addresses or values. It is not asked when no result has elements.
    - `gradient(call, *gradients, **attributes)`: the operands' gradients, written in operators so that higher
      orders follow. Trailing Nones may be left off. The engine undoes broadcasting and promotion.
    - `saves(needs)`: what `gradient` reads, as positions among the operands; negative ones count back from the last
      result. Set `saved` instead where it does not depend on which gradients are needed.

    With `out`, the result goes into that tensor, and autograd treats it as a write.
    """

    name = ""
    saved: Collection[int] = ()
    differentiable_results = 1
    # Whether `lower` takes any layout for its one result, which may also be exactly the memory of an operand.
    writes_in_place = False
    # Whether `lower` takes `finishing=True`, for a run whose last argument is an epilogue.
    takes_epilogue = False
    # The images, among the results and then the operands, that `lower` takes contiguous or channels-last alike.
    any_format: Collection[int] = ()
    # Whether `lower` takes all of its images channels-last, if they agree.
    one_format = False
    # False if the run has an effect beyond its results, and so cannot wait.
    is_recorded = True
    # False if `gradient` may depend on more than the call, as a user's can.
    has_pure_gradient = True
    # The numbers among the operands that `gradient` only passes on.
    seeds: Collection[int] = ()

    def __init__(self, name: str = "") -> None:
        self.name = name or self.name or type(self).__name__
        self.plans: dict[Any, Any] = {}

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"

    infer: Callable[..., Any]
    lower: Callable[..., Run]

    def _no_gradient(self, *ignored: Any, **attributes: Any) -> Gradients:
        raise NotImplementedError(f"the derivative of {self.name} is not implemented")

    gradient: Callable[..., Gradients] = _no_gradient

    def saves(self, needs: Sequence[bool]) -> Collection[int]:
        return self.saved

    def label(self, *layouts: Any, **attributes: Any) -> str:
        """What a call's node is named after, for a primitive that serves several operators."""
        return self.name

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        """The exception for a status that a kernel reported."""
        return RuntimeError(f"{self.name} failed with status {status}")

    @property
    def can_fail(self) -> bool:
        """Whether some values make the run report a status."""
        return type(self).failure is not Primitive.failure

    def __call__(self, *operands: Any, out: Tensor | None = None, **attributes: Any) -> Any:
        if intercepted:
            if thread.interceptors["primitive"]:
                return intercept("primitive", self, operands, attributes if out is None else {**attributes, "out": out})
            if out is None and thread.recorder is not None:
                pending = thread.recorder.call(self, operands, attributes)
                if pending is not None:
                    return pending
        if out is not None:
            return self._write(out, operands, attributes)
        layouts, arguments, is_tracked = gather(operands)
        key = (*layouts, *attributes.items()) if attributes else tuple(layouts)
        plan = self.plans.get(key) or plans.remember(self.plans, key, self._plan(layouts, attributes))
        result: Any
        results: Any
        if plan.output is not None:
            result = allocate(plan.output)
            results = (result,)
            run: Any = plan.run
            if run.__class__ is Preparable:
                status = run_reusing(run, operands[run.position - 1], [result._storage.address, *arguments])
            else:
                status = run(result._storage.address, *arguments)
        else:
            result = results = tuple([layout and allocate(layout) for layout in plan.outputs])
            status = plan.run(*[None if each is None else each._storage.address for each in results], *arguments)
        if status:
            raise self.failure(status, operands, attributes)
        if is_tracked and thread.records_gradients:
            self.record(plan, operands, attributes, results)
        return result

    def planned(self, operands: Sequence[Any], attributes: dict[str, Any]) -> Plan | None:
        """The plan that a call like this one has left."""
        return self.plans.get((*describe(operands), *attributes.items()))

    def outline(self, layouts: Sequence[Any], attributes: dict[str, Any], target: Layout | None = None) -> Plan:
        """A plan that is checked, but has nothing to run yet."""
        inferred = self.infer(*layouts, **attributes)
        if target is not None and isinstance(inferred, Layout):
            self.check_target(inferred, target)
            inferred = target
        plan = Plan(layouts, inferred, nothing)
        self.check_devices(plan.device, [each for each in layouts if isinstance(each, Layout)])
        return plan

    def _plan(self, layouts: Sequence[Any], attributes: dict[str, Any], target: Layout | None = None) -> Plan:
        plan = self.outline(layouts, attributes, target)
        if plan.device is not devices.meta and any(each.numel for each in plan.outputs if each is not None):
            # A tensor of no dimensions on the CPU may join an operation on any device.
            moved = [each.like(device=plan.device) if _is_host_scalar(each, plan) else each for each in layouts]
            plan.run = self.lower(Kernels(plan.device), plan.outputs, *moved, **attributes)
            if moved != list(layouts):
                plan.run = through_copies(
                    plan.run, [*plan.outputs, *layouts], [*plan.outputs, *moved], len(plan.outputs)
                )
        return plan

    def check_devices(self, device: devices.device, operands: Sequence[Layout]) -> None:
        for layout in operands:
            if layout.device is not device and (layout.ndim or layout.device is not devices.cpu):
                raise RuntimeError(
                    f"Expected all tensors to be on the same device, but found at least two devices, {device} and "
                    f"{layout.device}!"
                )

    def check_target(self, result: Layout, target: Layout) -> None:
        if result.shape != target.shape:
            raise OutputShapeError(
                f"output with shape {list(target.shape)} doesn't match the broadcast shape {list(result.shape)}"
            )
        if not dtypes.can_cast(result.dtype, target.dtype):
            raise RuntimeError(f"result type {result.dtype} can't be cast to the desired output type {target.dtype}")
        if target.repeats:
            raise RuntimeError(
                "more than one element of the written-to tensor refers to a single memory location: clone() it first"
            )

    def record(self, plan: Plan, operands: Sequence[Any], attributes: dict[str, Any], results: Sequence[Any]) -> None:
        """Give fresh results their history, if any operand has one."""
        call = Call.of(self, plan, operands, attributes)
        if call is not None:
            for number, result in enumerate(results[: self.differentiable_results]):
                if result is not None and result._layout.dtype.kind >= dtypes.FLOATING:
                    result._node, result._result_number = call, number
            call._save(operands, results)

    def _write(self, target: Tensor, operands: Sequence[Any], attributes: dict[str, Any]) -> Tensor:
        layout = target._layout
        if not self.writes_in_place:
            result = self(*[_snapshot(each, target) for each in operands], **attributes)
            self.check_target(result._layout, layout)
            return target.copy_(result)
        check_writable(target)
        for number, operand in enumerate(operands):
            gap = _overlap(operand, target) if isinstance(operand, Tensor) else None
            if gap is not None and not self.may_alias(number, not gap and _same_elements(operand._layout, layout)):
                # An operand that the write would change under way is read from a copy.
                return self._write(target, [*operands[:number], operand.clone(), *operands[number + 1 :]], attributes)
        call, saved = None, operands
        if thread.records_gradients and layout.dtype.kind >= dtypes.FLOATING:
            overwrites_history = (target if target._base is None else target._base)._node is not None
            if overwrites_history or has_history(operands):
                layouts = describe(operands)
                key = (*layouts, *attributes.items(), "outline", layout)
                plan = self.plans.get(key) or plans.remember(self.plans, key, self.outline(layouts, attributes, layout))
                call = Call.of(self, plan, operands, attributes)
            if call is not None or overwrites_history:
                check_recordable_write(target)
            if call is not None:
                kept = self.saves([edge is not None for edge in call._edges])
                saved = [_snapshot(each, target) if n in kept else each for n, each in enumerate(operands)]
            elif overwrites_history:  # by a result that has no derivative
                return target.copy_(self(*operands, **attributes))
        self._overwrite((target,), operands, attributes)
        if call is not None:
            call._save(saved, (target,))
            record_write(target, call)
        return target

    def _overwrite(self, targets: Sequence[Tensor], operands: Sequence[Any], attributes: dict[str, Any]) -> None:
        if not (intercepted and thread.recorder and thread.recorder.write(self, targets, operands, attributes)):
            for target in targets if intercepted else ():
                target._storage.settle()
            (layouts, arguments, _), layout = gather(operands), targets[0]._layout
            key = (*layouts, *attributes.items(), "into", layout)
            plan = self.plans.get(key) or plans.remember(self.plans, key, self._plan(layouts, attributes, layout))
            status = plan.run(*[each._storage.address + each._offset for each in targets], *arguments)
            if status:
                raise self.failure(status, operands, attributes)
        for target in targets:
            note_write(target)

    def may_alias(self, operand: int, exactly: bool) -> bool:
        """Whether an in-place write may go over the memory of an operand that it `exactly` covers, or does not."""
        return exactly


def _is_host_scalar(operand: Any, plan: Plan) -> bool:
    return isinstance(operand, Layout) and not operand.ndim and operand.device is devices.cpu is not plan.device


def gather(operands: Sequence[Any]) -> tuple[list[Any], list[Any], bool]:
    """What a plan is looked up by, what its run is given, and whether any operand may have a history."""
    layouts: list[Any] = []
    arguments, is_tracked = [], False
    for operand in operands:
        if isinstance(operand, Tensor):
            layouts.append(operand._layout)
            arguments.append(operand._storage.address + operand._offset)
            if operand._node is not None or (operand._base is not None and operand._base._node is not None):
                is_tracked = True
        else:
            layouts.append(None if operand is None else operand.__class__)
            arguments.append(operand)
    return layouts, arguments, is_tracked


def describe(operands: Sequence[Any]) -> list[Any]:
    """What `infer` and `lower` are told of operands."""
    return [each._layout if isinstance(each, Tensor) else None if each is None else each.__class__ for each in operands]


def has_history(operands: Sequence[Any]) -> bool:
    for each in operands:
        if isinstance(each, Tensor) and (each._node or (each._base is not None and each._base._node)):
            return True
    return False


def _overlap(operand: Tensor, target: Tensor) -> int | None:
    """The bytes from the target's start to the operand's, if their memory overlaps."""
    gap, mine, other = operand._offset - target._offset, target._storage, operand._storage
    if mine is not other:
        if not (mine.exposed and other.exposed):
            return None
        gap += other.address - mine.address
    return gap if -operand._layout.nbytes < gap < target._layout.nbytes and mine.device is not devices.meta else None


def check_writable(target: Tensor) -> None:
    if target._storage.readonly:
        raise RuntimeError("cannot write to a tensor that shares read-only memory: clone() it first")


def _same_elements(first: Layout, second: Layout) -> bool:
    return first is second or (
        (first.numel, first.dtype.itemsize) == (second.numel, second.dtype.itemsize)
        and first.strides_for(second.shape) == second.strides_for(second.shape)
    )


def _snapshot(operand: Any, target: Tensor) -> Any:
    """A copy of an operand that backward may read after the write to `target` has changed it."""
    shares = isinstance(operand, Tensor) and operand._storage is target._storage
    return operand.clone() if shares and thread.records_gradients else operand


class Call(Node):
    """A recorded call of a primitive, and what its `gradient` is told.

    `needs` says which operands' gradients are wanted, and `layouts` describes the operands. `operands` and `results`
    hold the tensors that were saved, with None for the others; operands that are numbers are always there.
    """

    needs: Sequence[bool]
    operands: Any
    results: Any

    def __init__(self, primitive: Primitive, plan: Plan, edges: Sequence[Any], attributes: dict[str, Any]) -> None:
        self._primitive, self._plan, self._attributes, self._edges = primitive, plan, attributes, edges
        self.layouts: Any = plan.layouts
        self._layouts, self._sequence = plan.outputs, next_sequence()
        self._tape = thread.backward_tape

    @staticmethod
    def of(primitive: Primitive, plan: Plan, operands: Sequence[Any], attributes: dict[str, Any]) -> Call | None:
        edges = [each._edge() if isinstance(each, Tensor) else None for each in operands]
        return Call(primitive, plan, edges, attributes) if any(edges) and primitive.differentiable_results else None

    def become(self, other: Call) -> None:
        """Take the edges and the gradient of a call that has the same first result, for all who refer to this one."""
        vars(self).update(vars(other))

    def name(self) -> str:
        words = self._primitive.label(*self.layouts, **self._attributes).split("_")
        return "".join(word[:1].upper() + word[1:] for word in words) + "Backward0"

    def _tensor_positions(self) -> Sequence[int]:
        return self._plan.tensors

    def _save(self, operands: Sequence[Any], results: Sequence[Any]) -> None:
        plan, needs = self._plan, tuple(map(bool, self._edges))
        self._positions: Any = plan.saves.get(needs)
        if self._positions is None:
            self._positions = plan.saves[needs] = self._saved_positions(needs)
        values, kept = (*operands, *results), [*operands, *[None] * len(results)]
        for position in plan.tensors:
            kept[position] = None
        keep = Saved if thread.saving_hooks is None else Packed
        for position, result_number in self._positions.items():
            kept[position] = keep(values[position], result_number)
        self._kept: list[Any] | None = kept

    def _saved_positions(self, needs: Sequence[bool]) -> dict[int, int | None]:
        """The tensors to save, with the result number of each whose history is this node."""
        layouts: Any = (*self.layouts, *self._layouts)
        found: dict[int, int | None] = {}
        for position in self._primitive.saves(needs):
            if isinstance(layouts[position], Layout):
                number = len(self._layouts) + position
                own = position < 0 and number < self._primitive.differentiable_results
                found[position] = number if own and layouts[position].dtype.kind >= dtypes.FLOATING else None
        return found

    def _release(self) -> None:
        if self._positions:
            self._kept = None

    def _backward(self, gradients: list[Tensor | None], needs: Sequence[bool]) -> Gradients:
        if self._kept is None:
            raise RuntimeError(FREED)
        kept = self._kept.copy()
        for position in self._positions:
            kept[position] = self._kept[position].unpack(self)
        # The node may be in several threads' passes at once, so each pass gets its own view of it.
        call = object.__new__(Call)
        call.needs, call.layouts = needs, self.layouts
        call.operands, call.results = kept[: len(needs)], kept[len(needs) :]
        return self._primitive.gradient(call, *gradients[: self._primitive.differentiable_results], **self._attributes)
