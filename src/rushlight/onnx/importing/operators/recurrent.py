"""Recurrent layers. The usual forms run on the fused kernels, and the others a step at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.onnx.importing.operators.indexing import reverse_sequence
from rushlight.onnx.importing.rules import chosen, rule

# Each activation, and its default alpha and beta if it takes them.
_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    "relu": (F.relu,),
    "tanh": (rushlight.tanh,),
    "sigmoid": (rushlight.sigmoid,),
    "softsign": (F.softsign,),
    "softplus": (F.softplus,),
    "elu": (F.elu, 1.0),
    "leakyrelu": (F.leaky_relu, 0.01),
    "thresholdedrelu": (lambda x, alpha: x.where(x > alpha, 0), 1.0),
    "affine": (lambda x, alpha, beta: alpha * x + beta, 1.0, 0.0),
    "scaledtanh": (lambda x, alpha, beta: alpha * (beta * x).tanh(), 1.0, 1.0),
    "hardsigmoid": (lambda x, alpha, beta: (alpha * x + beta).clamp(0, 1), 0.2, 0.5),
}
# Each layer's default activations, its fused kernel, and where that kernel's gates are in ONNX's order.
_KINDS: dict[str, tuple[list[str], Any, tuple[int, ...]]] = {
    "RNN": (["tanh"], rushlight.rnn_tanh, (0,)),
    "GRU": (["sigmoid", "tanh"], rushlight.gru, (1, 0, 2)),
    "LSTM": (["sigmoid", "tanh", "tanh"], rushlight.lstm, (0, 2, 3, 1)),
}


def _functions(names: list[str], alphas: list[float], betas: list[float], clip: float | None) -> list[Any]:
    def bound(function: Any, *defaults: float) -> Any:
        settings = [given.pop(0) if given else default for given, default in zip((alphas, betas), defaults)]
        return lambda x, clips=True: function(x.clamp(-clip, clip) if clip and clips else x, *settings)

    return [bound(*chosen(_ACTIVATIONS, name, "an activation")) for name in names]


def _gru_step(fed: Tensor, hidden: Tensor, weight: Tensor, bias: Tensor, functions: Any, resets_late: int) -> Tensor:
    gate, squash = functions
    (fed_update, fed_reset, fed_new), (update, reset, new) = fed.chunk(3, 1), F.linear(hidden, weight, bias).chunk(3, 1)
    update, reset = gate(fed_update + update), gate(fed_reset + reset)
    recalled = reset * new if resets_late else F.linear(reset * hidden, weight.chunk(3)[2], bias.chunk(3)[2])
    return (1 - update) * squash(fed_new + recalled) + update * hidden


def _lstm_step(sums: Tensor, cell: Tensor, peepholes: Any, functions: Any, is_coupled: int) -> list[Tensor]:
    (gate, squash, finish), (enter, leave, forget, new) = functions, sums.chunk(4, 1)
    enter = gate(enter + peepholes[0] * cell)
    cell = (1 - enter if is_coupled else gate(forget + peepholes[2] * cell)) * cell + enter * squash(new)
    return [gate(leave + peepholes[1] * cell) * finish(cell, False), cell]


def _unrolled(
    step: Callable[..., list[Tensor]], fed: Tensor, state: list[Tensor], lengths: Tensor | None
) -> list[Tensor]:
    outputs = []
    for time, each in enumerate(fed):
        latest = step(each, *state)
        if lengths is not None:
            is_running = (time < lengths)[:, None]
            outputs.append(latest[0].where(is_running, 0))
            state = [new.where(is_running, old) for new, old in zip(latest, state)]
        else:
            outputs.append(latest[0])
            state = latest
    return [rushlight.stack(outputs), *state]


def _layer(kind: str) -> Callable[..., tuple[Tensor, ...]]:
    usual, kernel, order = _KINDS[kind]

    def compute(
        x: Tensor, w: Tensor, r: Tensor, b: Any = None, lengths: Any = None, hidden: Any = None, cell: Any = None,
        p: Any = None, *, direction: str, hidden_size: int | None = None, activations: Any = None,
        activation_alpha: Any = (), activation_beta: Any = (), clip: float | None = None, layout: int = 0,
        linear_before_reset: int = 0, input_forget: int = 0,
    ) -> tuple[Tensor, ...]:  # fmt: skip
        ways = chosen({"forward": [False], "reverse": [True], "bidirectional": [False, True]}, direction, "direction")
        x, size = x.transpose(0, 1) if layout else x, hidden_size or r.shape[-1]
        starts = [
            x.new_zeros(len(ways), x.shape[1], size) if each is None else each.transpose(0, 1) if layout else each
            for each in [hidden, cell][: 1 + (kind == "LSTM")]
        ]
        names = [each.lower() for each in activations or usual * len(ways)]
        functions = _functions(names, list(activation_alpha), list(activation_beta), clip)
        lengths = None if lengths is None or bool((lengths == x.shape[0]).all()) else lengths
        is_usual = names[: len(usual) * len(ways)] == usual * len(ways) and (kind != "GRU" or linear_before_reset)
        is_fused = is_usual and not (clip or input_forget) and lengths is None and p is None

        def turned(steps: Tensor, is_backward: bool) -> Tensor:
            return steps if not is_backward else steps.flip(0) if lengths is None else reverse_sequence(steps, lengths)

        def one_way(way: int, steps: Tensor) -> list[Tensor]:
            fed_bias, bias = (x.new_zeros(2 * w.shape[1]) if b is None else b[way]).chunk(2)
            state, own = [each[way] for each in starts], functions[way * len(usual) :][: len(usual)]
            if is_fused:
                weights = [
                    rushlight.cat([each.split(size)[at] for at in order]) for each in (w[way], r[way], fed_bias, bias)
                ]
                first = [each[None] for each in state]
                outputs, *last = kernel(
                    steps, first if kind == "LSTM" else first[0], weights, True, 1, 0.0, False, False, False
                )
                return [outputs, *(each[0] for each in last)]

            def step(fed: Tensor, hidden: Tensor, cell: Any = None) -> list[Tensor]:
                if kind == "GRU":
                    return [_gru_step(fed, hidden, r[way], bias, own, linear_before_reset)]
                sums = fed + F.linear(hidden, r[way], bias)
                if kind == "RNN":
                    return [own[0](sums)]
                return _lstm_step(sums, cell, (0, 0, 0) if p is None else p[way].chunk(3), own, input_forget)

            return _unrolled(step, F.linear(steps, w[way], fed_bias), state, lengths)

        outputs, *lasts = zip(*[one_way(way, turned(x, is_backward)) for way, is_backward in enumerate(ways)])
        steps = rushlight.stack([turned(*pair) for pair in zip(outputs, ways)], 1)
        return steps.movedim(2, 0) if layout else steps, *(rushlight.stack(each, layout) for each in lasts)

    return compute


for _kind in _KINDS:
    rule(_kind)(_layer(_kind))
