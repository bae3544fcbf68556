"""Spectral normalisation (Miyato et al., 2018) by a hook. `parametrizations.spectral_norm` is the newer form."""

from __future__ import annotations

from typing import Any

from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.conv import _ConvTransposeNd
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils.weight_hooks import Layer, find_hook, take_hook

__all__ = ["remove_spectral_norm", "spectral_norm"]


def output_dim(module: Module, dim: int | None) -> int:
    """The dimension of a weight that counts outputs, unless one is given."""
    return int(isinstance(module, _ConvTransposeNd)) if dim is None else dim


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def random_vectors(matrix: Tensor, eps: float) -> list[Tensor]:
    """First guesses at the left and right singular vectors."""
    return [F.normalize(matrix.new_empty(size).normal_(), dim=0, eps=eps) for size in matrix.shape]


@no_grad()
def improve(vector: Tensor, matrix: Tensor, other: Tensor, eps: float) -> None:
    """Half a step of the power method."""
    vector.copy_(F.normalize(matrix @ other, dim=0, eps=eps))


def singular_value(matrix: Tensor, left: Tensor, right: Tensor) -> Tensor:
    # Copies, since a second call may improve the vectors before this call's backward pass.
    return left.conj().clone() @ (matrix @ right.clone())


class SpectralNorm:
    """The hook that divides a weight by its largest singular value before each call."""

    def __init__(self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        if n_power_iterations <= 0:
            raise ValueError(f"Expected n_power_iterations to be positive, but got {n_power_iterations}")
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: Module, do_power_iteration: bool) -> Tensor:
        weight, left, right = (getattr(module, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        matrix = as_matrix(weight, self.dim)
        for _ in range(self.n_power_iterations if do_power_iteration else 0):
            improve(right, matrix.mH, left, self.eps)
            improve(left, matrix, right, self.eps)
        return weight / singular_value(matrix, left, right)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))


def _note_version(module: Module, state_dict: Any, prefix: str, local_metadata: dict[str, Any]) -> None:
    """Without this note, PyTorch takes a state dict for one in its earliest layout."""
    for hook in module._forward_pre_hooks.values():
        if isinstance(hook, SpectralNorm):
            local_metadata.setdefault("spectral_norm", {})[f"{hook.name}.version"] = 1


def spectral_norm(
    module: Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Layer:
    """Learn `<name>_orig`, and use it divided by its largest singular value, whose estimate improves in training."""
    if find_hook(module, SpectralNorm, name) is not None:
        raise RuntimeError(f"Cannot register two spectral_norm hooks on the same parameter {name}")
    hook, weight = SpectralNorm(name, n_power_iterations, output_dim(module, dim), eps), module.get_parameter(name)
    for part, vector in zip("uv", random_vectors(as_matrix(weight, hook.dim), eps)):
        module.register_buffer(f"{name}_{part}", vector)
    delattr(module, name)
    module.register_parameter(f"{name}_orig", weight)
    setattr(module, name, weight.data)  # so that initialisers still reach it
    module.register_forward_pre_hook(hook)
    module.register_state_dict_post_hook(_note_version)
    return module


def remove_spectral_norm(module: Layer, name: str = "weight") -> Layer:
    """Undo `spectral_norm`, keeping the weight's present value."""
    hook = take_hook(module, SpectralNorm, name, "spectral_norm")
    setattr(module, name, Parameter(hook.compute_weight(module, False)))
    for part in ("orig", "u", "v"):
        delattr(module, f"{name}_{part}")
    return module
