"""A recurrent cell run over time as one primitive: a product and one pass of gate arithmetic for each step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core import engine
from rushlight.core.modes import is_grad_enabled
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.cells import CELLS
from rushlight.ops.matmul import check_product_dtypes, linear
from rushlight.ops.packing import saved_operands
from rushlight.ops.slicing import stack
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


class Recurrence(Primitive):
    """From the input's share of the gates, the initial states and the recurrent weight and bias, all contiguous:
    every step's output and the last carry; then, if it `keeps` them for backward, the hidden state and the carry
    that each step began with, and the hidden state's share of the gates.
    """

    saved, differentiable_results = (0, 1, 2, 3, 4, -3, -2, -1), 2

    def infer(
        self, fed: Layout, hidden: Layout, carry: Layout, *weights: Any, cell: str, reverse: bool, keeps: bool
    ) -> Any:
        check_product_dtypes(fed, hidden, carry, *weights)
        (count, batch, width), size, (weight, bias) = fed.shape, hidden.shape[-1], weights
        fits = hidden.shape == carry.shape == (batch, size) and weight.shape == (width, size)
        if not (fits and count and width == CELLS[cell].gates * size and (bias is None or bias.shape == (width,))):
            shapes = ", ".join(str(list(each.shape)) for each in (fed, hidden, carry, weight, bias) if each)
            raise RuntimeError(f"the gates, states and recurrent parameters have inconsistent shapes: {shapes}")
        states = fed.new((count, batch, size))
        return states, fed.new((batch, size)), *((states, states, fed.new(fed.shape)) if keeps else [None] * 3)

    def lower(
        self, kernels: Kernels, outputs: Sequence[Layout], *operands: Any, cell: str, reverse: bool, keeps: bool
    ) -> Run:
        return kernels.recurrence.plan(operands[0], *operands[3:], CELLS[cell].forward, reverse)

    def gradient(
        self, call: Call, for_output: Any, for_last: Any, *, cell: str, reverse: bool, keeps: bool
    ) -> Gradients:
        (fed, hidden, _, weight, _), (_, _, hiddens, carries, recurrent) = saved_operands(call), call.results
        for_output = hidden.new_zeros(fed.shape[0], *hidden.shape) if for_output is None else for_output.contiguous()
        for_last = hidden.new_zeros(hidden.shape) if for_last is None else for_last.contiguous()
        if is_grad_enabled():
            # Fresh views, so that a path from one operand to another is not counted here as well.
            operands: Any = [None if each is None else each.view_as(each) for each in call.operands]
            wanted = [each for each, needed in zip(operands, call.needs) if needed]
            results = _composed(*operands, None, cell, reverse)  # type: ignore[call-arg]
            found = iter(engine.grad(results, wanted, [for_output, for_last], create_graph=True, allow_unused=True))
            return [next(found) if needed else None for needed in call.needs]
        if not keeps:  # a recording made without gradients is being replayed with them
            hiddens, carries, recurrent = self(*saved_operands(call), cell=cell, reverse=reverse, keeps=True)[2:]
        for_fed, for_hidden, for_carry, for_recurrent = _recurrence_backward(
            for_output, for_last, fed, recurrent, carries, weight, cell=cell, reverse=reverse
        )
        rows = (for_fed if for_recurrent is None else for_recurrent).flatten(0, 1)
        for_weight = rows.t() @ hiddens.flatten(0, 1) if call.needs[3] else None
        return for_fed, for_hidden, for_carry, for_weight, rows.sum(0) if call.needs[4] else None


class RecurrenceBackward(Primitive):
    """The gradients of the input's share of the gates, of the initial states, and of the hidden state's share."""

    def infer(self, for_output: Layout, for_last: Layout, fed: Layout, *others: Any, cell: str, reverse: bool) -> Any:
        state, gates = fed.new(for_last.shape), fed.new(fed.shape)
        return gates, state, state, None if CELLS[cell].adds else gates

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Any, cell: str, reverse: bool) -> Run:
        return kernels.recurrence.plan_backward(operands[2], operands[5], CELLS[cell].backward, reverse)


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
    keeps = is_grad_enabled() and any(each is not None and each.requires_grad for each in packed)
    output, last, *_ = _recurrence(*packed, cell=cell, reverse=reverse, keeps=keeps)
    return (output.to(dtype), last.to(dtype)) if is_narrow else (output, last)
