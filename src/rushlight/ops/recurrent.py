"""Recurrent networks of several layers and two directions, over padded or packed sequences, and their cells."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.base import function
from rushlight.ops.cells import CELLS
from rushlight.ops.dropout import drop
from rushlight.ops.matmul import linear
from rushlight.ops.recurrence import recur
from rushlight.ops.slicing import cat, stack

__all__ = ["gru", "gru_cell", "lstm", "lstm_cell", "rnn_relu", "rnn_relu_cell", "rnn_tanh", "rnn_tanh_cell"]


def _joined(pieces: Sequence[Tensor], dim: int = 0) -> Tensor:
    return pieces[0] if len(pieces) == 1 else cat(list(pieces), dim)


def _feed(cell: str, input: Tensor, weight: Tensor, bias: Any, recurrent_bias: Any) -> tuple[Tensor, Tensor | None]:
    """The input's share of the gates, and what remains of the recurrent bias: nothing, if it can be added here."""
    if CELLS[cell].adds and bias is not None and recurrent_bias is not None:
        bias, recurrent_bias = bias + recurrent_bias, None
    return linear(input, weight, bias), recurrent_bias


def _direction(
    cell: str, rows: Tensor, runs: list[tuple[int, int]], state: list[Tensor], weights: list[Any], reverse: bool
) -> tuple[Tensor, ...]:
    """One layer in one direction: its output rows, last hidden state and last carry.

    Each of `runs` is a number of steps and their batch size. Sequences that a run leaves out keep their state.
    """
    input_weight, weight, input_bias, bias, projection = weights
    fed, bias = _feed(cell, rows, input_weight, input_bias, bias)
    pieces = fed.split([steps * batch for steps, batch in runs]) if len(runs) > 1 else (fed,)
    outputs, order = [], -1 if reverse else 1
    for piece, (steps, batch) in zip(pieces[::order], runs[::order]):
        is_whole = batch == runs[0][1]
        hidden, carry = state if is_whole else [each[:batch] for each in state]
        output, carry = recur(
            piece.unflatten(0, (steps, batch)), hidden, carry, weight, bias, projection, cell, reverse
        )
        reached = [output[0 if reverse else -1], carry]
        state = reached if is_whole else [cat([new, old[batch:]]) for new, old in zip(reached, state)]
        outputs.append(output.flatten(0, 1))
    return _joined(outputs[::order]), *state


def _network(
    cell: str,
    rows: Tensor,
    runs: list[tuple[int, int]],
    hx: Any,
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
) -> tuple[Tensor, ...]:
    hiddens, carries = hx if cell == "lstm" else (hx, hx)
    directions = 2 if bidirectional else 1
    count, projects = num_layers * directions, hiddens.shape[-1] != carries.shape[-1]
    each = 2 + 2 * has_biases + projects
    if not runs or not runs[0][0]:
        raise RuntimeError("Expected sequence length to be larger than 0 in RNN")
    if len(params) != count * each:
        raise RuntimeError(f"expected {count * each} weights and biases, but got {len(params)}")
    if not hiddens.shape[:-1] == carries.shape[:-1] == (count, runs[0][1]):
        raise RuntimeError(f"expected states of shape [{count}, {runs[0][1]}, size], but got {list(hiddens.shape)}")
    states, results = list(zip(hiddens.unbind(), carries.unbind())), list[Any]()
    for number, state in enumerate(states):
        own = params[number * each : (number + 1) * each]
        weights = [*own[:2], *(own[2:4] if has_biases else (None, None)), own[-1] if projects else None]
        results.append(_direction(cell, rows, runs, list(state), weights, number % directions == 1))
        if number % directions == directions - 1:
            rows = _joined([result[0] for result in results[-directions:]], 1)
            rows = drop(rows, dropout, train) if dropout and number < count - 1 else rows
    return rows, *[stack([result[part] for result in results]) for part in ((1, 2) if cell == "lstm" else (1,))]


def _run(cell: str, input: Tensor, *args: Any) -> tuple[Tensor, ...]:
    if len(args) != 8:
        raise TypeError(f"expected 9 arguments, but got {len(args) + 1}")
    if not isinstance(args[2], (tuple, list)):
        return _run_padded(cell, input, *args)
    sizes = args[0].tolist()
    if input.ndim != 2 or sum(sizes) != len(input) or sizes != sorted(sizes, reverse=True):
        raise RuntimeError(f"batch_sizes must not rise, and must add up to the rows of data {list(input.shape)}")
    return _network(cell, input, [(len(list(equal)), size) for size, equal in itertools.groupby(sizes)], *args[1:])


def _run_padded(cell: str, input: Tensor, *args: Any) -> tuple[Tensor, ...]:
    *settings, batch_first = args
    if input.ndim != 3:
        raise RuntimeError(f"input must have 3 dimensions, got {input.ndim}")
    input = input.transpose(0, 1) if batch_first else input
    steps, batch, _ = input.shape
    rows, *states = _network(cell, input.flatten(0, 1), [(steps, batch)], *settings)
    output = rows.unflatten(0, (steps, batch))
    return output.transpose(0, 1) if batch_first else output, *states


@function
def lstm(input: Tensor, *args: Any) -> tuple[Tensor, ...]:
    """The output, last hidden states and last cell states of `nn.LSTM`.

    The arguments are `input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first`. For a
    packed sequence they begin `data, batch_sizes, hx` and lack `batch_first`.
    """
    return _run("lstm", input, *args)


@function
def gru(input: Tensor, *args: Any) -> tuple[Tensor, ...]:
    """The output and last hidden states of `nn.GRU`, from the arguments that `lstm` takes."""
    return _run("gru", input, *args)


@function
def rnn_tanh(input: Tensor, *args: Any) -> tuple[Tensor, ...]:
    """The output and last hidden states of `nn.RNN`, from the arguments that `lstm` takes."""
    return _run("tanh", input, *args)


@function
def rnn_relu(input: Tensor, *args: Any) -> tuple[Tensor, ...]:
    """`rnn_tanh` with ReLU."""
    return _run("relu", input, *args)


def _step(cell: str, input: Tensor, hidden: Tensor, carry: Tensor, *weights: Any) -> tuple[Tensor, Tensor]:
    input_weight, weight, input_bias, bias = weights
    if not input.ndim == hidden.ndim == 2 or len(input) != len(hidden):
        raise RuntimeError(f"input {list(input.shape)} and state {list(hidden.shape)} must be batches of one size")
    fed, bias = _feed(cell, input, input_weight, input_bias, bias)
    output, carry = recur(fed.unsqueeze(0), hidden, carry, weight, bias, None, cell, False)
    return output.squeeze(0), carry


@function
def lstm_cell(
    input: Tensor, hx: Sequence[Tensor], w_ih: Tensor, w_hh: Tensor, b_ih: Any = None, b_hh: Any = None
) -> tuple[Tensor, Tensor]:
    """One step of an LSTM: the next hidden state and cell state."""
    hidden, carry = hx
    return _step("lstm", input, hidden, carry, w_ih, w_hh, b_ih, b_hh)


@function
def gru_cell(input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Any = None, b_hh: Any = None) -> Tensor:
    """One step of a GRU."""
    return _step("gru", input, hx, hx, w_ih, w_hh, b_ih, b_hh)[0]


@function
def rnn_tanh_cell(input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Any = None, b_hh: Any = None) -> Tensor:
    """`tanh(linear(input, w_ih, b_ih) + linear(hx, w_hh, b_hh))`."""
    return _step("tanh", input, hx, hx, w_ih, w_hh, b_ih, b_hh)[0]


@function
def rnn_relu_cell(input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Any = None, b_hh: Any = None) -> Tensor:
    """`rnn_tanh_cell` with ReLU."""
    return _step("relu", input, hx, hx, w_ih, w_hh, b_ih, b_hh)[0]
