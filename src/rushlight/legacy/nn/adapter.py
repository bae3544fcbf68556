"""Lua Torch's protocol over a layer or function of today, whose gradients come from autograd."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import rushlight
from rushlight import Tensor, nn
from rushlight.legacy.nn.module import Module, Table, gradient_name, leaves, mapped
from rushlight.nn.utils.stateless import functional_call


class _Pass(NamedTuple):
    """The latest forward pass."""

    given: list[Tensor]
    input: Table
    parameters: dict[str, Tensor]
    output: Table


def tracked(tensor: Tensor) -> Tensor:
    """A leaf over the same memory. As in Lua, backward then reads whatever that memory holds by that time."""
    return tensor.data.requires_grad_(tensor.is_floating_point())


def gradients(output: Table, gradOutput: Table, sources: Table) -> Table:
    """A table of gradients in the form of `sources`, with zeros where `output` does not depend on one."""
    roots = [pair for pair in zip(leaves(output), leaves(gradOutput), strict=True) if pair[0].requires_grad]
    wanted = [each for each in leaves(sources) if each.requires_grad]
    found = {}
    if roots and wanted:
        results, seeds = [result for result, _ in roots], [seed.reshape(result.shape) for result, seed in roots]
        found = dict(zip(wanted, rushlight.autograd.grad(results, wanted, seeds, True, allow_unused=True)))
    # Copies, since programs write to `gradInput`, and autograd may hand back a seed or an expanded view.
    return mapped(lambda each: rushlight.zeros_like(each) if found.get(each) is None else found[each].clone(), sources)


class Adapter(Module):
    """Any `nn.Module`, or function of a tensor or a list, as a Lua Torch layer.

    The module's parameters and buffers become attributes of the same names (with "_" for "."), as plain tensors. The
    gradient of `weight` is `gradWeight`, and so on.
    """

    weight: Any
    bias: Any

    def __init__(self, layer: Callable[[Table], Table] | None = None) -> None:
        super().__init__()
        self.layer: Any = layer
        self._latest: _Pass | None = None
        module = layer if isinstance(layer, nn.Module) else nn.Module()
        self._names = {name.replace(".", "_"): name for name, _ in module.named_parameters()}
        self._buffer_names = {name.replace(".", "_"): name for name, _ in module.named_buffers()}
        for attribute, name in self._names.items():
            setattr(self, attribute, module.get_parameter(name).data)
            setattr(self, gradient_name(attribute), rushlight.zeros_like(getattr(self, attribute)))
        for attribute, name in self._buffer_names.items():
            setattr(self, attribute, module.get_buffer(name))

    def _parameter_names(self) -> list[str]:
        return list(self._names)

    def _compute(self, input: Table) -> Table:
        return self.layer(input)

    def updateOutput(self, input: Table) -> Table:
        parameters = {name: tracked(getattr(self, name)) for name in self._names if getattr(self, name) is not None}
        source = mapped(tracked, input)
        with rushlight.enable_grad():
            if isinstance(self.layer, nn.Module):
                tensors: Any = {name: parameters.get(attribute) for attribute, name in self._names.items()}
                tensors |= {name: getattr(self, attribute) for attribute, name in self._buffer_names.items()}
                result = functional_call(self.layer.train(self.train), tensors, (source,))
            else:
                result = self._compute(source)
        self._latest = _Pass(list(leaves(input)), source, parameters, result)
        self.output = mapped(lambda each: each.data, result)
        return self.output

    def _pass_of(self, input: Table) -> _Pass:
        if self._latest is None or not all(
            given is earlier or given.equal(earlier) for given, earlier in zip(leaves(input), self._latest.given)
        ):
            raise RuntimeError(f"{self!r}: a backward pass needs a forward pass on the same input just before it")
        return self._latest

    def updateGradInput(self, input: Table, gradOutput: Table) -> Table:
        latest = self._pass_of(input)
        self.gradInput = gradients(latest.output, gradOutput, latest.input)
        return self.gradInput

    def accGradParameters(self, input: Table, gradOutput: Table, scale: float = 1) -> None:
        latest = self._pass_of(input)
        found = gradients(latest.output, gradOutput, list(latest.parameters.values()))
        for name, gradient in zip(latest.parameters, found):
            getattr(self, gradient_name(name)).add_(gradient, alpha=scale)

    def reset(self, stdv: float | None = None) -> Self:
        """Draw the parameters again: as the layer does, or uniformly with this deviation."""
        if stdv is None and self._names:
            self.layer.reset_parameters()
        for attribute, name in self._names.items():
            if (own := getattr(self, attribute)) is not None:
                bound = 3**0.5 * (stdv or 0)
                own.copy_(self.layer.get_parameter(name).data) if stdv is None else own.uniform_(-bound, bound)
        return self

    def noBias(self) -> Self:
        """Do without the bias."""
        self.bias = self.gradBias = None
        return self

    def clearState(self) -> Self:
        self._latest = None
        return super().clearState()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}  # a recorded graph cannot be copied
