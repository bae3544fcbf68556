"""Ready-made parametrizations: weight norm, spectral norm and orthogonality."""

from __future__ import annotations

import functools
from typing import Any

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module
from rushlight.nn.utils.parametrize import register_parametrization
from rushlight.nn.utils.spectral_norm import as_matrix, improve, output_dim, random_vectors, singular_value
from rushlight.nn.utils.weight_hooks import Layer
from rushlight.nn.utils.weight_norm import norm_except_dim, normalised

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]


def _tensor(module: Module, name: str) -> Tensor:
    tensor = getattr(module, name, None)
    if not isinstance(tensor, Tensor):
        raise ValueError(f"{module._get_name()} has no parameter or buffer named {name!r}")
    return tensor


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return normalised(weight_v, weight_g, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return norm_except_dim(weight, self.dim), weight


def _rename_older_keys(name: str, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
    for number, older in enumerate([f"{prefix}{name}_g", f"{prefix}{name}_v"]):
        if older in state_dict:
            state_dict[f"{prefix}parametrizations.{name}.original{number}"] = state_dict.pop(older)


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Learn a weight as a length for each slice along `dim` (one, if None) and a direction.

    State dicts saved with `nn.utils.weight_norm` load too.
    """
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(functools.partial(_rename_older_keys, name))
    return module


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        super().__init__()
        if n_power_iterations <= 0:
            raise ValueError(f"Expected n_power_iterations to be positive, but got {n_power_iterations}")
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        matrix = as_matrix(weight, dim)
        if weight.ndim > 1:
            for name, vector in zip(("_u", "_v"), random_vectors(matrix, eps)):
                self.register_buffer(name, vector)
            self._power_method(matrix, 15)

    def _power_method(self, matrix: Tensor, steps: int) -> None:
        for _ in range(steps):
            improve(self._u, matrix, self._v, self.eps)
            improve(self._v, matrix.mH, self._u, self.eps)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return F.normalize(weight, dim=0, eps=self.eps)
        matrix = as_matrix(weight, self.dim)
        self._power_method(matrix, self.n_power_iterations if self.training else 0)
        return weight / singular_value(matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Layer:
    """Divide a weight by its largest singular value, whose estimate improves each time it is read in training."""
    parametrization = _SpectralNorm(_tensor(module, name), n_power_iterations, output_dim(module, dim), eps)
    register_parametrization(module, name, parametrization)
    return module


class _Orthogonal(Module):
    """Maps a matrix's lower triangle onto orthonormal columns, then turns them by `base` if there is one."""

    def __init__(self, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        self.orthogonal_map = orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def forward(self, free: Tensor) -> Tensor:
        from rushlight import linalg

        rows, columns = free.shape[-2:]
        if rows < columns:
            return self.forward(free.mT).mT
        if self.orthogonal_map == "householder":
            below, signs = free.tril(-1), free.diagonal(0, -2, -1).int().unsqueeze(-2)
            basis = linalg.householder_product(below, 2 / (1 + below.square().sum(-2))) * signs
        else:
            lower = F.pad(free.tril(), (0, rows - columns))
            skew, identity = lower - lower.mH, ops.eye(rows, dtype=free.dtype, device=free.device)
            is_cayley = self.orthogonal_map == "cayley"
            basis = linalg.solve(identity - skew / 2, identity + skew / 2) if is_cayley else linalg.matrix_exp(skew)
        return self.base @ basis[..., :columns] if hasattr(self, "base") else basis[..., :columns]

    def right_inverse(self, target: Tensor) -> Tensor:
        from rushlight import linalg

        rows, columns = target.shape[-2:]
        if rows < columns:
            return self.right_inverse(target.mT).mT
        if hasattr(self, "base"):
            completion = target.new_empty(*target.shape[:-1], rows - columns).normal_()
            basis, triangle = linalg.qr(ops.cat([target, completion], -1))
            self.base = basis * triangle.diagonal(0, -2, -1).sgn().unsqueeze(-2)
            free = ops.zeros_like(target)
            free.diagonal(0, -2, -1).fill_(-1)  # which every map takes to the identity
            return free
        if self.orthogonal_map != "householder":
            raise NotImplementedError(f"{self.orthogonal_map} cannot be inverted with use_trivialization=False")
        free, scales = target.geqrf()
        signs = free.diagonal(0, -2, -1).sign_()
        signs.copy_(signs.where(scales != 0, -signs))  # `forward` reflects even where the factorisation did not
        return free


def orthogonal(
    module: Layer, name: str = "weight", orthogonal_map: str | None = None, *, use_trivialization: bool = True
) -> Layer:
    """Keep a matrix's rows or columns orthonormal, through the map "matrix_exp", "cayley" or "householder".

    `use_trivialization` stores one more square matrix, and usually speeds convergence (Lezcano-Casado, 2019).
    """
    weight = _tensor(module, name)
    if weight.ndim < 2:
        raise ValueError(f"Expected a matrix or batch of matrices. Got a tensor of {weight.ndim} dimensions.")
    if orthogonal_map is None:
        orthogonal_map = "matrix_exp" if weight.shape[-2] == weight.shape[-1] or weight.is_complex() else "householder"
    if orthogonal_map not in ("matrix_exp", "cayley", *["householder"] * (not weight.is_complex())):
        raise ValueError(f"orthogonal_map must be matrix_exp, cayley or, if real, householder, not {orthogonal_map!r}")
    register_parametrization(module, name, _Orthogonal(orthogonal_map, use_trivialization), unsafe=True)
    return module
