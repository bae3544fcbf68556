"""Getting modules ready for `vmap`."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.core.tensor import Tensor
from rushlight.nn import Module
from rushlight.nn.modules.batchnorm import _BatchNorm
from rushlight.ops import stack


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like modules, stacked into new leaves, for running them as an ensemble."""
    if len({(type(each), each.training) for each in models}) != 1:
        raise RuntimeError("stack_module_state(): expected one or more models of one class, all in one mode")

    def stacked(tables: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        return {
            name: stack([each[name].detach() for each in tables]).requires_grad_(first.requires_grad)
            for name, first in tables[0].items()
        }

    parameters = stacked([dict(each.named_parameters()) for each in models])
    return parameters, stacked([dict(each.named_buffers()) for each in models])


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Stop every batch norm from keeping running statistics, which `vmap` cannot update."""
    for each in root.modules():
        if isinstance(each, _BatchNorm):
            each.running_mean = each.running_var = each.num_batches_tracked = None
            each.track_running_stats = False
    return root
