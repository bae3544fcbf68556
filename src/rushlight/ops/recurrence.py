"""A recurrent cell run over time as one primitive: a product and one pass of gate arithmetic for each step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Value
from rushlight.core import engine
from rushlight.core.modes import is_grad_enabled
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Formula
from rushlight.ops.cells import CELLS
from rushlight.ops.matmul import check_product_dtypes, linear
from rushlight.ops.slicing import stack
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


class _Steps:
    """The layouts and byte offsets of one step's slices of packed [time, batch, gates * size] tensors."""

    def __init__(self, fed: Layout, gates: int, reverse: bool) -> None:
        count, batch, width = fed.shape
        size = width // gates
        self.state, self.gates = fed.new((batch, size)), fed.new((batch, width))
        self.gate = fed.viewed((batch, size), (width, 1))
        self.shifts = [gate * size * fed.dtype.itemsize for gate in range(gates)]
        # Histories have a slot more than there are steps: a step reads the one on one side and writes the other.
        slot = self.state.nbytes
        self.offsets = [
            (time * slot, time * self.gates.nbytes, (time + reverse) * slot, (time + 1 - reverse) * slot)
            for time in range(count)[:: -1 if reverse else 1]
        ]

    def each_gate(self, *addresses: int) -> list[int]:
        return [address + shift for address in addresses for shift in self.shifts]

    def plan(self, kernels: Kernels, function: Any, inner: Any, outputs: list[Layout], states: int) -> Run:
        operands = [self.state] * states + [self.gate] * (2 * len(self.shifts))
        types = (self.state.dtype.element.computed,) * len(operands)
        formula = Formula(function, types, (("formula", inner),))
        return kernels.pointwise.plan(formula, outputs, operands)


def _advance(*operands: Value, formula: Any) -> tuple[Value, ...]:
    hidden, carry = formula(*operands)
    return hidden, hidden, carry


def _retreat(for_output: Value, for_hidden: Value, *operands: Value, formula: Any) -> tuple[Value, ...]:
    return formula(for_output + for_hidden, *operands)


class Recurrence(Primitive):
    """From the input's share of the gates, the initial states and the recurrent weight and bias, all contiguous:
    every step's output and the last carry; then, for backward, the histories of the hidden state and the carry, and
    the hidden state's share of the gates.
    """

    saved, differentiable_results = (0, 1, 2, 3, 4, -3, -2, -1), 2

    def infer(self, fed: Layout, hidden: Layout, carry: Layout, *weights: Any, cell: str, reverse: bool) -> Any:
        check_product_dtypes(fed, hidden, carry, *weights)
        (count, batch, width), size, (weight, bias) = fed.shape, hidden.shape[-1], weights
        fits = hidden.shape == carry.shape == (batch, size) and weight.shape == (width, size)
        if not (fits and count and width == CELLS[cell].gates * size and (bias is None or bias.shape == (width,))):
            shapes = ", ".join(str(list(each.shape)) for each in (fed, hidden, carry, weight, bias) if each)
            raise RuntimeError(f"the gates, states and recurrent parameters have inconsistent shapes: {shapes}")
        history = fed.new((count + 1, batch, size))
        return fed.new((count, batch, size)), fed.new((batch, size)), history, history, fed.new(fed.shape)

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Any, cell: str, reverse: bool) -> Run:
        steps = _Steps(operands[0], CELLS[cell].gates, reverse)
        copy = kernels.copy.plan(steps.state, steps.state)
        (batch, size), width = steps.state.shape, steps.gates.shape[1]
        pack, multiply = kernels.repeated_matmul.plan(batch, operands[3].viewed((size, width), (1, size)))
        advance = steps.plan(kernels, _advance, CELLS[cell].forward, [steps.state] * 3, 1)

        def run(output: int, last: int, hiddens: int, carries: int, recurrent: int, *sources: Any) -> None:
            fed, hidden, carry, weight, bias = sources
            panels = pack(weight)
            copy(hiddens + steps.offsets[0][2], hidden)
            copy(carries + steps.offsets[0][2], carry)
            for state, gates, before, after in steps.offsets:
                multiply(recurrent + gates, hiddens + before, panels.address, bias)
                shares = steps.each_gate(fed + gates, recurrent + gates)
                advance(output + state, hiddens + after, carries + after, carries + before, *shares)
            copy(last, carries + steps.offsets[-1][3])

        return run

    def gradient(self, call: Call, for_output: Any, for_last: Any, *, cell: str, reverse: bool) -> Gradients:
        (fed, hidden, _, weight, _), (_, _, hiddens, carries, recurrent) = call.operands, call.results
        for_output = hidden.new_zeros(fed.shape[0], *hidden.shape) if for_output is None else for_output.contiguous()
        for_last = hidden.new_zeros(hidden.shape) if for_last is None else for_last.contiguous()
        if is_grad_enabled():
            # Fresh views, so that a path from one operand to another is not counted here as well.
            operands: Any = [None if each is None else each.view_as(each) for each in call.operands]
            wanted = [each for each, needed in zip(operands, call.needs) if needed]
            results = _composed(*operands, None, cell, reverse)  # type: ignore[call-arg]
            found = iter(engine.grad(results, wanted, [for_output, for_last], create_graph=True, allow_unused=True))
            return [next(found) if needed else None for needed in call.needs]
        for_fed, for_hidden, for_carry, for_recurrent = _recurrence_backward(
            for_output, for_last, fed, recurrent, carries, weight, cell=cell, reverse=reverse
        )
        rows = (for_fed if for_recurrent is None else for_recurrent).flatten(0, 1)
        for_weight = rows.t() @ (hiddens[1:] if reverse else hiddens[:-1]).flatten(0, 1) if call.needs[3] else None
        return for_fed, for_hidden, for_carry, for_weight, rows.sum(0) if call.needs[4] else None


class RecurrenceBackward(Primitive):
    """The gradients of the input's share of the gates, of the initial states, and of the hidden state's share."""

    def infer(self, for_output: Layout, for_last: Layout, fed: Layout, *others: Any, cell: str, reverse: bool) -> Any:
        state, gates = fed.new(for_last.shape), fed.new(fed.shape)
        return gates, state, state, None if CELLS[cell].adds else gates

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Any, cell: str, reverse: bool) -> Run:
        kind = CELLS[cell]
        steps, written = _Steps(operands[2], kind.gates, reverse), 1 if kind.adds else 2
        clear, copy = kernels.copy.plan(steps.state, int), kernels.copy.plan(steps.state, steps.state)
        (batch, size), width = steps.state.shape, steps.gates.shape[1]
        pack, multiply = kernels.repeated_matmul.plan(batch, operands[5].viewed((width, size), (size, 1)))
        retreat = steps.plan(kernels, _retreat, kind.backward, [steps.state] + [steps.gate] * kind.gates * written, 4)

        def run(for_fed: int, for_hidden: int, for_carry: int, for_recurrent: int | None, *sources: Any) -> None:
            for_output, for_last, fed, recurrent, carries, weight = sources
            panels = pack(weight)
            clear(for_hidden, 0)
            copy(for_carry, for_last)
            for state, gates, before, _ in reversed(steps.offsets):
                targets = [each + gates for each in (for_fed, for_recurrent) if each is not None]
                states = for_output + state, for_hidden, for_carry, carries + before
                shares = steps.each_gate(fed + gates, recurrent + gates)
                retreat(for_carry, *steps.each_gate(*targets), *states, *shares)
                multiply(for_hidden, targets[-1], panels.address, None)

        return run


_recurrence, _recurrence_backward = Recurrence(), RecurrenceBackward()


def _composed(
    fed: Tensor, hidden: Tensor, carry: Tensor, weight: Tensor, bias: Any, projection: Any, cell: str, reverse: bool
) -> tuple[Tensor, Tensor]:
    outputs, direction = [], -1 if reverse else 1
    for step in fed.unbind()[::direction]:
        hidden, carry = CELLS[cell].composed(carry, step, linear(hidden, weight, bias))
        hidden = hidden if projection is None else linear(hidden, projection)
        outputs.append(hidden)
    return stack(outputs[::direction]), carry


def recur(
    fed: Tensor, hidden: Tensor, carry: Tensor, weight: Tensor, bias: Any, projection: Any, cell: str, reverse: bool
) -> tuple[Tensor, Tensor]:
    """Every step's hidden state, and the last carry, given the input's share of the gates as [time, batch, width]."""
    if projection is not None or not fed.is_floating_point():
        return _composed(fed, hidden, carry, weight, bias, projection, cell, reverse)
    operands: list[Any] = [fed, hidden, carry, weight, bias]
    dtype, is_narrow = fed.dtype, fed.dtype.itemsize < 4
    if is_narrow:
        check_product_dtypes(*operands)
        operands = [None if each is None else each.to(dtypes.float32) for each in operands]
    packed = [None if each is None else each.contiguous() for each in operands]
    output, last, *_ = _recurrence(*packed, cell=cell, reverse=reverse)
    return (output.to(dtype), last.to(dtype)) if is_narrow else (output, last)
