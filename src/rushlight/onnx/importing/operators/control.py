"""Branches, loops, sequences and optional values."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.onnx.importing.rules import Number, Subgraph, rule
from rushlight.onnx.importing.values import Known


@rule("If")
def if_(condition: Number, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Any, ...]:
    return tuple(then_branch() if condition else else_branch())


def _stacked(steps: list[list[Tensor]], index: int, axis: int = 0) -> Tensor:
    return rushlight.stack([step[index] for step in steps], axis) if steps else rushlight.empty(0)


@rule("Loop")
def loop(most: Number = None, condition: Number = None, *carried: Any, body: Subgraph, outputs: int) -> tuple[Any, ...]:
    steps: list[list[Tensor]] = []
    state, goes_on = list(carried), condition is None or condition
    while goes_on and (most is None or len(steps) < most):
        verdict, *results = body(Known(len(steps)), Known(True, rushlight.bool), *state)
        state, goes_on = results[: len(carried)], (condition is None and most is not None) or verdict.item()
        steps.append(results[len(carried) :])
    return *state, *(_stacked(steps, index) for index in range(outputs - len(carried)))


@rule("Scan")
def scan(
    *inputs: Any, body: Subgraph, num_scan_inputs: int, outputs: int, opset: int, directions: Any = None,
    scan_input_axes: Any = None, scan_input_directions: Any = None, scan_output_axes: Any = None,
    scan_output_directions: Any = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    zeros = [0] * (len(inputs) + outputs)
    if opset < 9:  # it had a batch axis, and the sequences' lengths came first
        if inputs[0] is not None:
            raise NotImplementedError("sequence_lens is not supported")
        options = {"num_scan_inputs": num_scan_inputs, "outputs": outputs, "scan_input_directions": directions}
        items = [scan(*item, body=body, opset=9, **options) for item in zip(*inputs[1:])]
        return tuple(map(rushlight.stack, zip(*items)))
    count = len(inputs) - num_scan_inputs
    state, steps = list(inputs[:count]), []
    ways = zip(inputs[count:], scan_input_axes or zeros, scan_input_directions or zeros)
    for slices in zip(
        *[each.unbind(axis)[:: -1 if is_backward else 1] for each, axis, is_backward in ways], strict=True
    ):
        results = body(*state, *slices)
        state = results[:count]
        steps.append(results[count:])
    places = zip(range(outputs - count), scan_output_axes or zeros, scan_output_directions or zeros)
    return *state, *(_stacked(steps[:: -1 if is_backward else 1], index, axis) for index, axis, is_backward in places)


@rule("SequenceMap")
def sequence_map(sequence: Any, *others: Any, body: Subgraph, outputs: int) -> tuple[Any, ...]:
    columns = [each if isinstance(each, list) else [each] * len(sequence) for each in others]
    results = [body(*members) for members in zip(sequence, *columns, strict=True)]
    return tuple([result[index] for result in results] for index in range(outputs))


@rule("SequenceAt")
def sequence_at(sequence: Any, position: Number) -> Tensor:
    return sequence[position]


@rule("SequenceInsert")
def sequence_insert(sequence: Any, tensor: Tensor, position: Number = None) -> list[Tensor]:
    if abs(place := len(sequence) if position is None else position) > len(sequence):
        raise IndexError(f"cannot insert at {position} in a sequence of {len(sequence)}")
    return [*sequence[:place], tensor, *sequence[place:]]


@rule("SequenceErase")
def sequence_erase(sequence: Any, position: Number = None) -> list[Tensor]:
    (rest := list(sequence)).pop(-1 if position is None else position)
    return rest


@rule("SplitToSequence")
def split_to_sequence(input: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int) -> list[Tensor]:
    if split is None:
        return list(input.split(1, axis) if keepdims else input.unbind(axis))
    return list(input.split(split.tolist(), axis))


# A list has no element type to record, and neither has None.
rule("SequenceEmpty")(lambda *, dtype=None: [])
rule("Optional")(lambda input=None, *, type=None: input)
rule("SequenceConstruct")(lambda *inputs: list(inputs))
rule("SequenceLength")(lambda sequence: Known(len(sequence)))
rule("ConcatFromSequence")(
    lambda sequence, *, axis, new_axis: (rushlight.stack if new_axis else rushlight.cat)(sequence, axis)
)
rule("OptionalHasElement")(lambda input=None: Known(input is not None, rushlight.bool))


@rule("OptionalGetElement")
def optional_element(input: Any) -> Any:
    if input is None:
        raise ValueError("the optional value is empty")
    return input
