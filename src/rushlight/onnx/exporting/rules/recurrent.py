"""Recurrent layers and cells."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from rushlight import int32
from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.graphs import Wire, concatenate, emit_many, full, graph, positions
from rushlight.onnx.exporting.rules.creation import dropout
from rushlight.onnx.exporting.rules.indexing import index_add, nonzero
from rushlight.onnx.exporting.rules.pointwise import relu, sigmoid, tanh
from rushlight.onnx.exporting.rules.products import linear
from rushlight.onnx.exporting.rules.shapes import flatten, pieces, unbind
from rushlight.onnx.exporting.rules.table import RULES

_GATE_ORDERS = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2), "rnn_tanh": (0,), "rnn_relu": (0,)}  # ONNX's, among ours


def _gates(cell: str, joined: Wire, dim: int) -> list[Wire]:
    count = len(_GATE_ORDERS[cell])
    return pieces(joined, [joined.shape[dim] // count] * count, dim)


def _step(cell: str, fed: Wire, state: Sequence[Wire], weight: Wire, bias: Wire | None) -> list[Wire]:
    recalled = linear(state[0], weight, bias)
    if cell == "lstm":
        enter, forget, candidate, leave = _gates(cell, fed + recalled, 1)
        carry = sigmoid(forget) * state[1] + sigmoid(enter) * tanh(candidate)
        return [sigmoid(leave) * tanh(carry), carry]
    if cell == "gru":
        new, old = _gates(cell, fed, 1), _gates(cell, recalled, 1)
        candidate = tanh(new[2] + sigmoid(new[0] + old[0]) * old[2])
        return [candidate + sigmoid(new[1] + old[1]) * (state[0] - candidate)]
    return [(tanh if cell == "rnn_tanh" else relu)(fed + recalled)]


def _cell(cell: str, input: Wire, state: Any, input_weight: Wire, weight: Wire, input_bias: Any, bias: Any) -> Any:
    return _step(cell, linear(input, input_weight, input_bias), state if cell == "lstm" else [state], weight, bias)


def _stacked(wires: Sequence[Wire]) -> Wire:
    return concatenate([each.unsqueeze(0) for each in wires])


def _unrolled(cell: str, input: Wire, states: list[Wire], directions: list[list[Any]]) -> list[Wire]:
    """A layer step by step, for what ONNX's operators lack: a projection, and a gradient."""
    outputs, finals = [], []
    for number, (input_weight, weight, input_bias, bias, projection) in enumerate(directions):
        state, steps, order = [each.take(0, number) for each in states], [], -1 if number else 1
        for fed in unbind(linear(input, input_weight, input_bias), 0)[::order]:
            state = _step(cell, fed, state, weight, bias)
            state[0] = state[0] if projection is None else linear(state[0], projection)
            steps.append(state[0])
        outputs.append(_stacked(steps[::order]))
        finals.append(state)
    return [concatenate(outputs, 2), *map(_stacked, zip(*finals))]


def _layer(cell: str, input: Wire, states: list[Wire], directions: list[list[Any]], lengths: Wire | None) -> list[Wire]:
    def arranged(part: int) -> Wire:
        gates = [_gates(cell, each[part], 0) for each in directions]
        return _stacked([concatenate([own[gate] for gate in _GATE_ORDERS[cell]]) for own in gates])

    count, size = len(directions), operator.index(states[0].shape[2])
    bias = None if directions[0][2] is None else concatenate([arranged(2), arranged(3)], 1)
    options: dict[str, Any] = {"hidden_size": size, "direction": "bidirectional" if count > 1 else "forward"}
    if cell != "lstm":
        options |= {"linear_before_reset": 1} if cell == "gru" else {"activations": [cell[4:].capitalize()] * count}
    steps, batch = input.shape[:2]
    results = [(input.dtype, (steps, count, batch, size)), *[(input.dtype, (count, batch, size))] * len(states)]
    inputs = [input, arranged(0), arranged(1), bias, lengths, *states]
    output, *finals = emit_many(cell.partition("_")[0].upper(), inputs, results, **options)
    return [flatten(output.transpose(1, 2), 2), *finals]


def _packed(cell: str, rows: Wire, batch_sizes: Wire, state: Any, *settings: Any) -> list[Wire]:
    """ONNX takes the padded batch, and the length of each sequence."""
    steps, batch = batch_sizes.numel, (state[0] if cell == "lstm" else state).shape[1]
    present = positions(batch) < batch_sizes.unsqueeze(1)
    (places,) = nonzero(present.flatten(), as_tuple=True)
    padded = index_add(full([steps * batch, rows.shape[1]], 0, rows.dtype), 0, places, rows)
    lengths = present.to(int32).sum(0)
    output, *finals = _network(
        cell, padded.reshape(steps, batch, rows.shape[1]), state, *settings, False, lengths=lengths
    )
    return [flatten(output, 0, 1).take(0, places), *finals]


def _network(
    cell: str, input: Wire, state: Any, weights: Any, *settings: Any, lengths: Wire | None = None
) -> list[Wire]:
    if not isinstance(settings[0], int):
        return _packed(cell, input, state, weights, *settings)
    has_biases, layers, p, training, bidirectional, batch_first = settings
    input, states = input.transpose(0, 1) if batch_first else input, list(state) if cell == "lstm" else [state]
    count, projects = 1 + bidirectional, states[0].shape[2] != states[-1].shape[2]
    each = 2 + 2 * has_biases + projects
    groups = [weights[start : start + each] for start in range(0, len(weights), each)]
    groups = [[*own[:2], *(own[2:4] if has_biases else (None, None)), own[-1] if projects else None] for own in groups]
    unrolls, finals = projects or graph().trains, []
    if unrolls and lengths is not None:
        raise OnnxExporterError("packed sequences can have neither a projection nor a gradient in ONNX")
    run = _unrolled if unrolls else functools.partial(_layer, lengths=lengths)
    for layer in range(layers):
        initial = [own.narrow(0, layer * count, count) for own in states]
        input, *final = run(cell, dropout(input, p, training and layer > 0), initial, groups[layer * count :][:count])
        finals.append(final)
    return [input.transpose(0, 1) if batch_first else input, *map(concatenate, zip(*finals))]


for _name in _GATE_ORDERS:
    RULES[_name], RULES[f"{_name}_cell"] = functools.partial(_network, _name), functools.partial(_cell, _name)
