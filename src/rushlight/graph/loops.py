"""Steps that apply scalar formulas to every element, and so can be fused."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight.codegen import Type, Value
from rushlight.graph.nodes import Access, Buffer, Operand, Step, described
from rushlight.graph.origins import Origin
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Fold, Formula, State, unchanged
from rushlight.ops.base.elementwise import rounded_to
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, Shape, collapse, memory_order


class Part(NamedTuple):
    """One primitive's formula. Only a loop's last part may have several outputs."""

    formula: Formula
    outputs: Sequence[Access]
    operands: Sequence[Operand]
    origin: Origin


class Instruction(NamedTuple):
    """A formula of earlier values, whose result is rounded as storing it in the type `stored` would."""

    formula: Formula
    operands: tuple[int, ...]
    stored: Type | None


def _evaluate(*loaded: Any, code: tuple[Instruction, ...], kept: tuple[int, ...]) -> State:
    return _evaluate_at(*loaded, position=None, code=code, kept=kept)


def _evaluate_at(*loaded: Any, position: Any, code: tuple[Instruction, ...], kept: tuple[int, ...]) -> State:
    values: list[Value] = list(loaded)
    for formula, operands, stored in code:
        results = formula([*(values[number] for number in operands), position])
        if stored is not None:
            result = results[0].to(stored)
            values.append(rounded_to(result, stored) if stored.is_narrow else result)
    return [*results, *(values[number] for number in kept)]


class Loop(Step):
    """Formulas over one `shape`, to which every operand broadcasts. With a `fold`, it reduces over `dims`.

    An operand that an earlier part makes stays in registers. Of such values, those in `kept` are stored as well.
    """

    def __init__(
        self, part: Part, shape: Shape, in_place: bool = False, fold: Fold | None = None, dims: Sequence[int] = ()
    ) -> None:
        self.parts, self.kept = [part], list[Access]()
        self.shape, self.in_place, self.fold, self.dims = shape, in_place, fold, tuple(dims)

    @property
    def outputs(self) -> list[Access]:  # type: ignore[override]
        return [*self.parts[-1].outputs, *self.kept]

    @property
    def operands(self) -> list[Operand]:  # type: ignore[override]
        if len(self.parts) == 1:
            return list(self.parts[0].operands)
        return [*dict.fromkeys(each for each, _ in self._loads()), None]

    @property
    def origins(self) -> list[Origin]:  # type: ignore[override]
        return [part.origin for part in self.parts]

    def _made(self) -> list[Buffer]:
        return [part.outputs[0].buffer for part in self.parts[:-1]]

    def _loads(self) -> list[tuple[Operand, Type]]:
        """The operands from outside, with the type that each is wanted in."""
        made = self._made()
        uses = (use for part in self.parts for use in zip(part.operands, part.formula.types))
        return [(each, type) for each, type in uses if each and not (isinstance(each, Access) and each.buffer in made)]

    @property
    def formula(self) -> Formula:
        """All the parts as one. It depends on no size, so neither do the kernels made from it."""
        if len(self.parts) == 1:
            return self.parts[0].formula
        operands, made, wanted = self.operands, self._made(), dict(self._loads())

        def number(operand: Any) -> int:
            is_made = isinstance(operand, Access) and operand.buffer in made
            return len(operands) + made.index(operand.buffer) if is_made else operands.index(operand)

        stored = [*(part.outputs[0].layout.dtype.element for part in self.parts[:-1]), None]
        code = tuple(Instruction(p.formula, tuple(map(number, p.operands)), t) for p, t in zip(self.parts, stored))
        types = [
            each.layout.dtype.element.computed if isinstance(each, Access) else wanted[each] for each in operands[:-1]
        ]
        # The last operand is absent. Its type only tells the kernel how many lanes the widest value allows.
        types.append(max((type for part in self.parts for type in part.formula.types), key=lambda type: type.size))
        function = _evaluate_at if any(part.formula.takes_position for part in self.parts) else _evaluate
        constants = ("code", code), ("kept", tuple(map(number, self.kept)))
        return Formula(function, tuple(types), constants, self.parts[-1].formula.folded_type if self.fold else None)

    @property
    def is_copy(self) -> bool:
        return len(self.parts) == 1 and self.parts[0].formula.function is unchanged and self.fold is None

    def order(self) -> list[int]:
        """The dimensions, outermost first, as the kernel walks them."""
        leaders = self.outputs[:1] if self.fold is None else self.reads()
        return memory_order(self.shape, [each.layout.strides_for(self.shape) for each in leaders])

    def innermost(self, *others: Layout) -> Any:
        """The innermost loop, if these layouts were walked too. Their strides come last in it."""
        layouts = [*(each.layout for each in self.accesses()), *others]
        return collapse(self.shape, [each.strides_for(self.shape) for each in layouts], self.order())[0]

    def lower(self) -> Run:
        outputs, operands = described(self.outputs), described(self.operands)
        kernels = Kernels(outputs[0].device)
        if self.fold is not None:
            return kernels.reduce.plan(self.formula, self.fold, outputs, operands, self.shape, self.dims)
        if self.is_copy:
            return kernels.copy.plan(outputs[0], operands[0])
        return kernels.pointwise.plan(self.formula, outputs, operands)


def seen_through(layout: Layout, made: Layout, read: Layout, shape: Shape) -> Layout | None:
    """`layout` broadcasts to `made`, a packed layout of whose memory `read` is a view. This is the same view of it.

    `read` broadcasts to `shape`, which the result has. It is None if strides cannot express it.
    """
    axes = collapse(made.shape, [made.strides, layout.strides_for(made.shape)], made.order())
    strides, reached = [], [0] * len(axes)
    for size, stride in zip(shape, read.strides_for(shape)):
        number = max((number for number, axis in enumerate(axes) if axis.strides[0] <= stride), default=0)
        steps, rest = divmod(stride, axes[number].strides[0] or 1)
        reached[number] += steps * (size - 1)
        if rest or reached[number] >= axes[number].size:
            return None
        strides.append(steps * axes[number].strides[1])
    return layout.viewed(shape, strides)
