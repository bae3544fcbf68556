"""Recurrent networks whose parameters are one flat vector."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from operator import index
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from rushlight.npx.arguments import bounded, check_choice, check_shape
from rushlight.npx.base import operator
from rushlight.npx.modes import is_training
from rushlight.ops import recurrent
from rushlight.ops.dropout import drop
from rushlight.ops.matmul import linear
from rushlight.ops.slicing import cat, stack

__all__ = ["rnn"]

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}


def _unpacked(
    parameters: Tensor, gates: int, features: int, size: int, projection: int | None, layers: int, directions: int
) -> list[list[Tensor]]:
    """The two weights, two biases and any projection of each layer and direction. All weights precede the biases."""
    width, output = gates * size, projection or size
    inputs = [features] * directions + [directions * output] * (directions * (layers - 1))
    shapes = [[(width, each), (width, output), *[(output, size)] * bool(projection)] for each in inputs]
    sizes = [math.prod(shape) for own in shapes for shape in own] + [width] * (2 * len(inputs))
    check_shape("parameters", parameters, sum(sizes))
    pieces = iter(parameters.split(sizes))
    weights = [[next(pieces).view(shape) for shape in own] for own in shapes]
    return [[*own[:2], next(pieces), next(pieces), *own[2:]] for own in weights]


def _clipped_direction(
    data: Tensor, state: Sequence[Tensor], weights: Sequence[Tensor], lengths: Any, clip: Any, reverse: bool
) -> tuple[Tensor, ...]:
    """One LSTM layer, a step at a time, since the fused one has no place to clip its cell."""
    (hidden, cell), outputs, order = state, [], -1 if reverse else 1
    for time, fed in list(enumerate(linear(data, weights[0], weights[2]).unbind()))[::order]:
        admit, keep, candidate, emit = (fed + linear(hidden, weights[1], weights[3])).chunk(4, 1)
        new_cell = clip(keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh())
        output = emit.sigmoid() * new_cell.tanh()
        output, is_live = linear(output, weights[4]) if weights[4:] else output, (time < lengths).unsqueeze(1)
        hidden, cell = output.where(is_live, hidden), new_cell.where(is_live, cell)
        outputs.append(output.where(is_live, 0))
    return stack(outputs[::order]), hidden, cell


def _clipped(
    data: Tensor, states: list[Tensor], cells: list[list[Tensor]], lengths: Any, clip: Any, p: float, directions: int
) -> list[Tensor]:
    results: list[tuple[Tensor, ...]] = []
    lengths = states[0].new_full(data.shape[1:2], len(data), dtype=int) if lengths is None else lengths
    for first in range(0, len(cells), directions):
        data = drop(data, p, first > 0 and is_training())
        for number in range(first, first + directions):
            state = [each[number] for each in states]
            results.append(_clipped_direction(data, state, cells[number], lengths, clip, number > first))
        data = cat([result[0] for result in results[first:]], 2)
    return [data, *(stack([result[part] for result in results]) for part in (1, 2))]


def _clipper(lowest: float | None, highest: float | None, replaces_nan: bool) -> Callable[[Tensor], Tensor]:
    if lowest is None or highest is None or not lowest <= highest:
        raise ValueError(f"the LSTM's clip needs a minimum and a maximum in order, but got {lowest} and {highest}")
    return lambda cell: (cell.masked_fill(cell.isnan(), lowest) if replaces_nan else cell).clamp(lowest, highest)


def _fused(mode: str, data: Tensor, states: list[Tensor], lengths: Tensor | None, *settings: Any) -> list[Tensor]:
    network = getattr(recurrent, mode)
    if lengths is None:
        return list(network(data, states if mode == "lstm" else states[0], *settings, False))
    packed = pack_padded_sequence(data, lengths, enforce_sorted=False)
    states = [each[:, packed.sorted_indices] for each in states]
    rows, *states = network(packed.data, packed.batch_sizes, states if mode == "lstm" else states[0], *settings)
    output, _ = pad_packed_sequence(packed._replace(data=rows), total_length=len(data))
    return [output, *(each[:, packed.unsorted_indices] for each in states)]


@operator
def rnn(
    data: Tensor,
    parameters: Tensor,
    state: Tensor,
    state_cell: Tensor | None = None,
    sequence_length: Tensor | None = None,
    mode: str | None = None,
    state_size: int | None = None,
    num_layers: int | None = None,
    bidirectional: bool = False,
    state_outputs: bool = False,
    p: float = 0.0,
    use_sequence_length: bool = False,
    projection_size: int | None = None,
    lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None,
    lstm_state_clip_nan: bool | None = None,
) -> Any:
    """An "rnn_relu", "rnn_tanh", "lstm" or "gru" over [time, batch, features], with PyTorch's equations and gate order.

    States are [layers * directions, batch, size]. `parameters` holds, for each layer and direction, the input's weight,
    the state's and any projection; and after all of those, each one's two biases. `p` is the dropout between layers.
    `state_outputs` gives a list of the output and the last states. From a sequence's length on, its output is 0.
    """
    check_choice("mode", mode, _GATES)
    if mode is None or state_size is None or num_layers is None or min(index(state_size), index(num_layers)) < 1:
        raise ValueError(f"state_size and num_layers must be positive, but got {state_size} and {num_layers}")
    clips = lstm_state_clip_min is not None or lstm_state_clip_max is not None or lstm_state_clip_nan
    if mode != "lstm" and sequence_length is None:  # MXNet drops absent inputs, so lengths may come fourth
        state_cell, sequence_length = None, state_cell
    if (state_cell is None) == (mode == "lstm") or (mode != "lstm" and (projection_size or clips)):
        raise ValueError("an LSTM needs state_cell, and only an LSTM takes that, a projection or a clip")
    if (sequence_length is None) == bool(use_sequence_length):
        raise ValueError("sequence_length must be given if use_sequence_length is true, and only then")
    if not 0 <= p <= 1 or not 0 <= (projection_size or 0) < state_size:
        raise ValueError(f"p must be in [0, 1] and projection_size under state_size, but got {p} and {projection_size}")
    check_shape("data", data, "time", "batch", "features")
    (steps, batch, features), directions = data.shape, 2 if bidirectional else 1
    states = [each for each in (state, state_cell) if each is not None]
    for name, each, size in zip(("state", "state_cell"), states, (projection_size or state_size, state_size)):
        check_shape(name, each, num_layers * directions, batch, size)
    if sequence_length is not None:
        check_shape("sequence_length", sequence_length, batch)
        sequence_length = bounded("sequence_length", sequence_length, 1, steps)
    cells = _unpacked(parameters, _GATES[mode], features, state_size, projection_size, num_layers, directions)
    if clips:
        clip = _clipper(lstm_state_clip_min, lstm_state_clip_max, bool(lstm_state_clip_nan))
        results = _clipped(data, states, cells, sequence_length, clip, p, directions)
    else:
        settings = list(itertools.chain(*cells)), True, num_layers, p, is_training(), bool(bidirectional)
        results = _fused(mode, data, states, sequence_length, *settings)
    return results if state_outputs else results[0]
