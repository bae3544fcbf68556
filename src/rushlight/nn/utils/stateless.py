"""Calling a module with other tensors in place of its own."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.nn.modules.module import Module

__all__ = ["functional_call"]


def _with_ties(own: dict[str, Tensor], given: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The replacements, also under every other name of the tensors that they replace."""
    replacements: dict[Tensor, Tensor] = {}
    for name in given.keys() & own.keys():
        if replacements.setdefault(own[name], given[name]) is not given[name]:
            raise ValueError(f"functional_call got multiple values for the tied tensor {name!r}")
    return {**{name: replacements[tensor] for name, tensor in own.items() if tensor in replacements}, **given}


@contextlib.contextmanager
def _reparametrize_module(
    module: Module, parameters_and_buffers: Mapping[str, Tensor], tie_weights: bool = False, strict: bool = False
) -> Iterator[None]:
    own = dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])
    given = _with_ties(own, parameters_and_buffers) if tie_weights else parameters_and_buffers
    if strict and given.keys() != own.keys():
        missing, unexpected = sorted(own.keys() - given.keys()), sorted(given.keys() - own.keys())
        raise RuntimeError(f"functional_call: Missing key(s): {missing}. Unexpected key(s): {unexpected}.")
    with contextlib.ExitStack() as restore:
        for target, tensor in given.items():
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(f"functional_call: {target!r} must be a Tensor, not {type(tensor).__name__}")
            path, _, name = target.rpartition(".")
            owner = module.get_submodule(path)
            table: Any = next((each for each in (owner._parameters, owner._buffers) if name in each), vars(owner))
            if name in table:
                restore.callback(table.__setitem__, name, table[name])
            else:
                restore.callback(table.pop, name)
            table[name] = tensor
        yield


def functional_call(
    module: Module,
    parameters_and_buffers: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """`module(*args, **kwargs)` with the tensors at the given dotted paths replaced for the length of the call."""
    parts = [parameters_and_buffers] if isinstance(parameters_and_buffers, Mapping) else parameters_and_buffers
    given = {name: tensor for part in parts for name, tensor in part.items()}
    if len(given) != sum(map(len, parts)):
        raise ValueError("functional_call: a name appears in more than one of the dictionaries")
    with _reparametrize_module(module, given, tie_weights, strict):
        return module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **kwargs or {})
