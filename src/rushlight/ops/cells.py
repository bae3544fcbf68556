"""The gate arithmetic of recurrent cells.

A step sees each gate's share of the input's product and of the hidden state's, and a carry: an LSTM's cell state, or
otherwise the hidden state again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight.codegen import Value, maths, select
from rushlight.core.tensor import Tensor


class Cell(NamedTuple):
    """One kind of cell. `forward` and `backward` are in the kernel language, and `composed` is in operators.

    `forward(carry, *fed, *recurrent)` gives the hidden state and the next carry. `backward` takes their gradients
    first, and gives those of the carry, of `fed` and, unless the cell `adds` the two shares, of `recurrent`.
    """

    gates: int
    adds: bool
    forward: Callable[..., Any]
    backward: Callable[..., Any]
    composed: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


def _lstm_gates(shares: Sequence[Value]) -> tuple[Value, ...]:
    admit, keep, candidate, emit = (shares[gate] + shares[4 + gate] for gate in range(4))
    return maths.sigmoid(admit), maths.sigmoid(keep), maths.tanh(candidate), maths.sigmoid(emit)


def _lstm_forward(carry: Value, *shares: Value) -> tuple[Value, ...]:
    admit, keep, candidate, emit = _lstm_gates(shares)
    carry = keep * carry + admit * candidate
    return emit * maths.tanh(carry), carry


def _lstm_backward(for_hidden: Value, for_carry: Value, carry: Value, *shares: Value) -> tuple[Value, ...]:
    admit, keep, candidate, emit = _lstm_gates(shares)
    squashed = maths.tanh(keep * carry + admit * candidate)
    for_carry = for_carry + for_hidden * emit * (1 - squashed * squashed)
    return (
        for_carry * keep,
        for_carry * candidate * admit * (1 - admit),
        for_carry * carry * keep * (1 - keep),
        for_carry * admit * (1 - candidate * candidate),
        for_hidden * squashed * emit * (1 - emit),
    )


def _lstm_composed(carry: Tensor, fed: Tensor, recurrent: Tensor) -> tuple[Tensor, Tensor]:
    admit, keep, candidate, emit = (fed + recurrent).chunk(4, -1)
    carry = keep.sigmoid() * carry + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * carry.tanh(), carry


def _gru_gates(shares: Sequence[Value]) -> tuple[Value, ...]:
    reset, keep = maths.sigmoid(shares[0] + shares[3]), maths.sigmoid(shares[1] + shares[4])
    return reset, keep, maths.tanh(shares[2] + reset * shares[5])


def _gru_forward(carry: Value, *shares: Value) -> tuple[Value, ...]:
    _, keep, candidate = _gru_gates(shares)
    return (candidate + keep * (carry - candidate),) * 2


def _gru_backward(for_hidden: Value, for_carry: Value, carry: Value, *shares: Value) -> tuple[Value, ...]:
    reset, keep, candidate = _gru_gates(shares)
    total = for_hidden + for_carry
    for_candidate = total * (1 - keep) * (1 - candidate * candidate)
    for_reset = for_candidate * shares[5] * reset * (1 - reset)
    for_keep = total * (carry - candidate) * keep * (1 - keep)
    return total * keep, for_reset, for_keep, for_candidate, for_reset, for_keep, for_candidate * reset


def _gru_composed(carry: Tensor, fed: Tensor, recurrent: Tensor) -> tuple[Tensor, Tensor]:
    shares = *fed.chunk(3, -1), *recurrent.chunk(3, -1)
    reset, keep = (shares[0] + shares[3]).sigmoid(), (shares[1] + shares[4]).sigmoid()
    candidate = (shares[2] + reset * shares[5]).tanh()
    hidden = candidate + keep * (carry - candidate)
    return hidden, hidden


def _tanh_forward(carry: Value, fed: Value, recurrent: Value) -> tuple[Value, ...]:
    return (maths.tanh(fed + recurrent),) * 2


def _tanh_backward(for_hidden: Value, for_carry: Value, carry: Value, fed: Value, recurrent: Value) -> Any:
    hidden = maths.tanh(fed + recurrent)
    return _zero(carry), (for_hidden + for_carry) * (1 - hidden * hidden)


def _relu_forward(carry: Value, fed: Value, recurrent: Value) -> tuple[Value, ...]:
    total = fed + recurrent
    return (select(total < 0, 0, total),) * 2


def _relu_backward(for_hidden: Value, for_carry: Value, carry: Value, fed: Value, recurrent: Value) -> Any:
    return _zero(carry), select(fed + recurrent <= 0, 0, for_hidden + for_carry)


def _zero(like: Value) -> Value:
    return (like < like).to(like.type)  # unlike a product with 0, also for infinities and NaN


def _plain_composed(activation: str) -> Callable[[Tensor, Tensor, Tensor], Any]:
    return lambda carry, fed, recurrent: (getattr(fed + recurrent, activation)(),) * 2


CELLS = {
    "lstm": Cell(4, True, _lstm_forward, _lstm_backward, _lstm_composed),
    "gru": Cell(3, False, _gru_forward, _gru_backward, _gru_composed),
    "tanh": Cell(1, True, _tanh_forward, _tanh_backward, _plain_composed("tanh")),
    "relu": Cell(1, True, _relu_forward, _relu_backward, _plain_composed("relu")),
}
