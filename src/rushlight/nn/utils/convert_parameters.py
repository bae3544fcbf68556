"""All of a model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from rushlight.core.tensor import Tensor
from rushlight.ops.slicing import cat

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The elements of all the parameters, one after another."""
    return cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make the parameters consecutive pieces of `vec`, sharing its memory."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vector_to_parameters(): expected a Tensor, but got {type(vec).__name__}")
    parameters = list(parameters)
    sizes = [parameter.numel() for parameter in parameters]
    for parameter, piece in zip(parameters, vec.detach()[: sum(sizes)].split(sizes)):
        parameter.data = piece.view_as(parameter)
