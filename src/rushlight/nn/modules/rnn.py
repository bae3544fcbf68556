"""Recurrent layers and their cells."""

from __future__ import annotations

import math
import numbers
import warnings
from typing import Any

from rushlight.amp.autocast_mode import is_autocast_enabled
from rushlight.core.tensor import Tensor
from rushlight.nn import init
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils.rnn import PackedSequence
from rushlight.ops import recurrent
from rushlight.ops.creation import empty
from rushlight.ops.ranges import arange

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


def _reset(module: Module) -> None:
    bound = 1 / math.sqrt(module.hidden_size) if module.hidden_size else 0
    for parameter in module.parameters():
        init.uniform_(parameter, -bound, bound)


def _describe(module: Module, **usual: Any) -> str:
    unusual = [f"{name}={getattr(module, name)}" for name in usual if getattr(module, name, usual[name]) != usual[name]]
    return ", ".join([f"{module.input_size}, {module.hidden_size}", *unusual])


class RNNBase(Module):
    """What `RNN`, `GRU` and `LSTM` share.

    The input is [time, batch, input_size] ([batch, time, input_size] with `batch_first`), one sequence without the
    batch, or a `PackedSequence`. States are [num_layers * directions, batch, hidden_size], and zero if not given. A
    call returns the last layer's output at every step, and the last states. `dropout` applies between layers.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.mode, self.input_size, self.hidden_size, self.num_layers = mode, input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.bidirectional, self.proj_size = bias, batch_first, bidirectional, proj_size
        self._check_settings(dropout)
        self.dropout = float(dropout)
        width, output_size = _GATES[mode] * hidden_size, proj_size or hidden_size
        suffixes = ["", "_reverse"] if bidirectional else [""]
        self._all_weights: list[list[str]] = []
        for layer in range(num_layers):
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (width, output_size * len(suffixes) if layer else input_size),
                "weight_hh": (width, output_size),
                **({"bias_ih": (width,), "bias_hh": (width,)} if bias else {}),
                **({"weight_hr": (proj_size, hidden_size)} if proj_size else {}),
            }
            for suffix in suffixes:
                self._all_weights.append([f"{kind}_l{layer}{suffix}" for kind in shapes])
                for name, shape in zip(self._all_weights[-1], shapes.values()):
                    setattr(self, name, Parameter(empty(shape, device=device, dtype=dtype)))
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    def _check_settings(self, dropout: Any) -> None:
        if self.mode not in _GATES:
            raise ValueError(f"Unrecognized RNN mode: {self.mode}")
        if isinstance(dropout, bool) or not isinstance(dropout, numbers.Real) or not 0 <= float(dropout) <= 1:
            raise ValueError(f"dropout should be a probability in [0, 1], but got {dropout!r}")
        for name in ("input_size", "hidden_size", "bias", "batch_first"):
            given, kind = getattr(self, name), "int" if name.endswith("size") else "bool"
            if not isinstance(given, numbers.Integral if kind == "int" else bool):
                raise TypeError(f"{name} should be of type {kind}, got: {type(given).__name__}")
        if min(self.input_size, self.hidden_size, self.num_layers) <= 0:
            raise ValueError("input_size, hidden_size and num_layers must be greater than zero")
        if not 0 <= self.proj_size < (self.hidden_size if self.mode == "LSTM" else 1):
            raise ValueError("proj_size is only for an LSTM, and must be from 0 to below hidden_size")
        if dropout and self.num_layers == 1:
            warnings.warn(f"dropout={dropout} applies between layers, so num_layers=1 has none", stacklevel=4)

    def reset_parameters(self) -> None:
        """Draw the initial weights again."""
        _reset(self)

    def flatten_parameters(self) -> None:
        """Does nothing: the kernels read the weights wherever they are."""

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._flat_weights_names]

    def _initial_states(self, hx: Any, data: Tensor, batch: tuple[int, ...]) -> list[Tensor]:
        sizes = [self.proj_size or self.hidden_size, self.hidden_size] if self.mode == "LSTM" else [self.hidden_size]
        shapes = [(len(self._all_weights), *batch, size) for size in sizes]
        if hx is None:
            return [data.new_zeros(shape) for shape in shapes]
        states = list(hx) if self.mode == "LSTM" else [hx]
        given = [tuple(state.shape) if isinstance(state, Tensor) else type(state).__name__ for state in states]
        if given != shapes:
            raise RuntimeError(f"{self._get_name()}: Expected hidden states of size {shapes}, got {given}")
        return states

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        data = input.data if isinstance(input, PackedSequence) else input
        if data.ndim not in (2, 3):
            raise ValueError(f"{self._get_name()}: Expected input to be 2D or 3D, got {data.ndim}D instead")
        if data.shape[-1] != self.input_size:
            raise RuntimeError(
                f"{self._get_name()}: input.size(-1) must be equal to input_size. "
                f"Expected {self.input_size}, got {data.shape[-1]}"
            )
        if data.dtype is not (own := self.weight_ih_l0.dtype) and not is_autocast_enabled(data.device.type):
            raise ValueError(f"{self._get_name()}: the input's dtype {data.dtype} is not the weights' {own}")
        output: Any
        if isinstance(input, PackedSequence):
            batch = arange(input.batch_sizes[0]).shape  # a size, which a trace keeps open
            states = self._initial_states(hx, data, batch)
            output, *states = self._run([data, input.batch_sizes], self.permute_hidden(states, input.sorted_indices))
            output, states = input._replace(data=output), self.permute_hidden(states, input.unsorted_indices)
        elif data.ndim == 2:
            states = [state.unsqueeze(1) for state in self._initial_states(hx, data, ())]
            output, *states = (each.squeeze(1) for each in self._run([data.unsqueeze(1)], states, False))
        else:
            states = self._initial_states(hx, data, (data.shape[0 if self.batch_first else 1],))
            output, *states = self._run([data], states, self.batch_first)
        return output, tuple(states) if self.mode == "LSTM" else states[0]

    def _run(self, inputs: list[Tensor], states: list[Tensor], *batch_first: bool) -> tuple[Tensor, ...]:
        settings = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional, *batch_first
        hx = states if self.mode == "LSTM" else states[0]
        return getattr(recurrent, self.mode.lower())(*inputs, hx, self._flat_weights, *settings)

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """A state, or each of several, with its batch reordered."""
        if permutation is None:
            return hx
        if isinstance(hx, Tensor):
            return hx.index_select(1, permutation)
        return tuple(state.index_select(1, permutation) for state in hx)

    def extra_repr(self) -> str:
        return _describe(self, proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False)


class RNN(RNNBase):
    """Elman layers: `h = nonlinearity(W_ih x + b_ih + W_hh h + b_hh)`, with "tanh" or "relu". See `RNNBase`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"Unknown nonlinearity {nonlinearity!r}. Select from 'tanh' or 'relu'.")
        super().__init__(f"RNN_{nonlinearity.upper()}", input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Long short-term memory: `c = f * c + i * g` and `h = o * tanh(c)`, with the gates' rows in the order i, f, g, o.

    The state is the pair `(h, c)`. With `proj_size`, `h` is projected to that size at each step. See `RNNBase`.
    """

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", input_size, hidden_size, *args, **kwargs)


class GRU(RNNBase):
    """Gated recurrent units: `n = tanh(W_in x + b_in + r * (W_hn h + b_hn))` and `h = (1 - z) * n + z * h`.

    The gates' rows are in the order r, z, n. See `RNNBase`.
    """

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", input_size, hidden_size, *args, **kwargs)


class RNNCellBase(Module):
    """One step of a recurrent layer, from [batch, input_size] and states of [batch, hidden_size], or without batch."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        width = num_chunks * hidden_size
        self.weight_ih = Parameter(empty(width, input_size, device=device, dtype=dtype))
        self.weight_hh = Parameter(empty(width, hidden_size, device=device, dtype=dtype))
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, Parameter(empty(width, device=device, dtype=dtype)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the initial weights again."""
        _reset(self)

    def _step(self, function: Any, input: Tensor, hx: Any, is_pair: bool = False) -> Any:
        if hx is None:
            zeros = input.new_zeros(*input.shape[:-1], self.hidden_size)
            hx = (zeros, zeros) if is_pair else zeros
        for each in (input, *hx) if is_pair else (input, hx):
            if each.ndim not in (1, 2):
                raise ValueError(f"{self._get_name()}: Expected input and state to be 1D or 2D, got {each.ndim}D")
        if input.ndim == 2:
            return function(input, hx, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        result = self._step(function, input[None], [each[None] for each in hx] if is_pair else hx[None], is_pair)
        return tuple(each[0] for each in result) if is_pair else result[0]

    def extra_repr(self) -> str:
        return _describe(self, bias=True, nonlinearity="tanh")


class RNNCell(RNNCellBase):
    """One step of `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        if self.nonlinearity not in ("tanh", "relu"):
            raise RuntimeError(f"Unknown nonlinearity: {self.nonlinearity}")
        return self._step(getattr(recurrent, f"rnn_{self.nonlinearity}_cell"), input, hx)


class LSTMCell(RNNCellBase):
    """One step of `LSTM`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        return self._step(recurrent.lstm_cell, input, hx, is_pair=True)


class GRUCell(RNNCellBase):
    """One step of `GRU`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(recurrent.gru_cell, input, hx)
