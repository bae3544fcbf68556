"""Weight normalisation (Salimans and Kingma, 2016) by a hook. `parametrizations.weight_norm` is the newer form."""

from __future__ import annotations

from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils.weight_hooks import Layer, find_hook, take_hook
from rushlight.ops.base import wrap_dim

__all__ = ["remove_weight_norm", "weight_norm"]


def norm_except_dim(weight: Tensor, dim: int, power: float = 2) -> Tensor:
    """The norm of each slice along `dim`, shaped to broadcast. A `dim` of -1 asks for that of the whole."""
    if dim == -1:
        return weight.norm(power)
    others = [other for other in range(weight.ndim) if other != wrap_dim(dim, weight.ndim)]
    return weight.norm(power, others, keepdim=True) if others else weight.unsqueeze(-1).norm(power, -1)


def normalised(direction: Tensor, length: Tensor, dim: int) -> Tensor:
    return direction * (length / norm_except_dim(direction, dim))


class WeightNorm:
    """The hook that computes a weight from its length and direction before each call."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, module: Module) -> Tensor:
        return normalised(getattr(module, f"{self.name}_v"), getattr(module, f"{self.name}_g"), self.dim)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Learn a weight as a length `<name>_g` for each slice along `dim` (one, if None) and a direction `<name>_v`."""
    if find_hook(module, WeightNorm, name) is not None:
        raise RuntimeError(f"Cannot register two weight_norm hooks on the same parameter {name}")
    hook, weight = WeightNorm(name, dim), module.get_parameter(name).detach()
    module.register_parameter(f"{name}_g", Parameter(norm_except_dim(weight, hook.dim)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    delattr(module, name)
    hook(module, ())
    module.register_forward_pre_hook(hook)
    return module


def remove_weight_norm(module: Layer, name: str = "weight") -> Layer:
    """Undo `weight_norm`, keeping the weight's present value."""
    hook = take_hook(module, WeightNorm, name, "weight_norm")
    setattr(module, name, Parameter(hook.compute_weight(module)))
    del module._parameters[f"{name}_g"], module._parameters[f"{name}_v"]
    return module
