"""The layers that image models share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import rushlight
from rushlight import Tensor, nn

__all__ = [
    "MLP", "Conv2dNormActivation", "FrozenBatchNorm2d", "Permute", "SqueezeExcitation", "StochasticDepth",
    "stochastic_depth",
]  # fmt: skip

LayerType: TypeAlias = Callable[..., nn.Module]


def _in_place(inplace: bool | None) -> dict[str, bool]:
    return {} if inplace is None else {"inplace": inplace}


class FrozenBatchNorm2d(nn.Module):
    """Batch normalisation whose statistics, scale and shift are all buffers that training leaves alone."""

    def __init__(self, num_features: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps
        for name, value in {"weight": 1.0, "bias": 0.0, "running_mean": 0.0, "running_var": 1.0}.items():
            self.register_buffer(name, rushlight.full((num_features,), value))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any, **named: Any) -> None:
        state_dict.pop(f"{prefix}num_batches_tracked", None)  # so that an ordinary batch norm's state loads
        super()._load_from_state_dict(state_dict, prefix, *rest, **named)

    def forward(self, x: Tensor) -> Tensor:
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        return rushlight.addcmul((self.bias - self.running_mean * scale)[:, None, None], x, scale[:, None, None])

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, eps={self.eps}"


class Conv2dNormActivation(nn.Sequential):
    """A convolution, a norm and an activation. By default it pads to keep the size, and has a bias only if no norm."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = 3,
        stride: Any = 1,
        padding: Any = None,
        groups: int = 1,
        norm_layer: LayerType | None = nn.BatchNorm2d,
        activation_layer: LayerType | None = nn.ReLU,
        dilation: Any = 1,
        inplace: bool | None = True,
        bias: bool | None = None,
    ) -> None:
        if padding is None:
            sizes, gaps = ((each, each) if isinstance(each, int) else each for each in (kernel_size, dilation))
            padding = tuple((size - 1) // 2 * gap for size, gap in zip(sizes, gaps))
        bias = norm_layer is None if bias is None else bias
        super().__init__(nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias))
        if norm_layer is not None:
            self.append(norm_layer(out_channels))
        if activation_layer is not None:
            self.append(activation_layer(**_in_place(inplace)))
        self.out_channels = out_channels


class SqueezeExcitation(nn.Module):
    """Scales each channel by a gate that two small layers compute from the channels' means."""

    def __init__(
        self,
        input_channels: int,
        squeeze_channels: int,
        activation: LayerType = nn.ReLU,
        scale_activation: LayerType = nn.Sigmoid,
    ) -> None:
        super().__init__()
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc1 = nn.Conv2d(input_channels, squeeze_channels, 1)
        self.fc2 = nn.Conv2d(squeeze_channels, input_channels, 1)
        self.activation, self.scale_activation = activation(), scale_activation()

    def forward(self, input: Tensor) -> Tensor:
        return input * self.scale_activation(self.fc2(self.activation(self.fc1(self.avgpool(input)))))


class MLP(nn.Sequential):
    """Linear layers of the given widths. Dropout follows each; a norm and an activation follow all but the last."""

    def __init__(
        self,
        in_channels: int,
        hidden_channels: Sequence[int],
        norm_layer: LayerType | None = None,
        activation_layer: LayerType = nn.ReLU,
        inplace: bool | None = None,
        bias: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        for depth, (inputs, outputs) in enumerate(zip([in_channels, *hidden_channels], hidden_channels), 1):
            self.append(nn.Linear(inputs, outputs, bias))
            if depth < len(hidden_channels):
                if norm_layer is not None:
                    self.append(norm_layer(outputs))
                self.append(activation_layer(**_in_place(inplace)))
            self.append(nn.Dropout(dropout, **_in_place(inplace)))


class Permute(nn.Module):
    """`x.permute(dims)` as a layer."""

    def __init__(self, dims: Sequence[int]) -> None:
        super().__init__()
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.dims)


def stochastic_depth(input: Tensor, p: float, mode: str, training: bool = True) -> Tensor:
    """Zero each "row", or the whole "batch", with probability `p`, and scale what is left to keep the mean."""
    if not 0 <= p <= 1 or mode not in ("batch", "row"):
        raise ValueError(f"stochastic_depth(): needs p in [0, 1] and the mode 'batch' or 'row', not {p} and {mode!r}")
    if not training or p == 0:
        return input
    survives = input.new_empty([len(input) if mode == "row" else 1] + [1] * (input.ndim - 1)).bernoulli_(1 - p)
    return input * (survives / (1 - p) if p < 1 else survives)


class StochasticDepth(nn.Module):
    """`stochastic_depth` as a layer."""

    def __init__(self, p: float, mode: str) -> None:
        super().__init__()
        self.p, self.mode = p, mode

    def forward(self, input: Tensor) -> Tensor:
        return stochastic_depth(input, self.p, self.mode, self.training)

    def extra_repr(self) -> str:
        return f"p={self.p}, mode={self.mode}"
