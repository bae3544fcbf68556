"""Layers made of layers. They call their members through Lua Torch's protocol, so hand-written ones fit in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self

import rushlight
from rushlight import Tensor
from rushlight.legacy.nn.module import Module, Table, mapped

__all__ = ["Concat", "ConcatTable", "Container", "ParallelTable", "Sequential"]


class Container(Module):
    """Holds the list `modules`."""

    def __init__(self) -> None:
        super().__init__()
        self.modules: list[Module] = []

    def add(self, module: Module) -> Self:
        """Put a layer at the end."""
        return self.insert(module, len(self.modules))

    def insert(self, module: Module, index: int) -> Self:
        """Put a layer before the one at `index`."""
        if not isinstance(module, Module):
            raise TypeError(f"needs a legacy layer, not {type(module).__name__}: wrap it in legacy.nn.Adapter")
        self.modules.insert(index, module)
        return self

    def remove(self, index: int = -1) -> None:
        """Take a layer out."""
        del self.modules[index]

    def get(self, index: int) -> Module:
        """The layer at `index`."""
        return self.modules[index]

    def size(self) -> int:
        """The number of layers."""
        return len(self.modules)

    def _shares(self, input: Table, gradOutput: Table) -> Iterable[tuple[Module, Table, Table]]:
        """Each member with its input and its output's gradient, in the order of the backward pass."""
        raise NotImplementedError

    def accGradParameters(self, input: Table, gradOutput: Table, scale: float = 1) -> None:
        for module, given, gradient in self._shares(input, gradOutput):
            module.accGradParameters(given, gradient, scale)

    def parameters(self) -> tuple[list[Tensor], list[Tensor]] | None:
        found = [pair for module in self.modules if (pair := module.parameters())]
        if not found:
            return None
        return [each for pair in found for each in pair[0]], [each for pair in found for each in pair[1]]

    def clearState(self) -> Self:
        for module in self.modules:
            module.clearState()
        return super().clearState()

    def __repr__(self) -> str:
        members = [f"({index}): {module!r}".replace("\n", "\n  ") for index, module in enumerate(self.modules)]
        return "\n  ".join([f"{super().__repr__()} {{", *members]) + "\n}"


class Sequential(Container):
    """Feeds each layer's output to the next."""

    def __len__(self) -> int:
        return len(self.modules)

    def updateOutput(self, input: Table) -> Table:
        self.output = input
        for module in self.modules:
            self.output = module.updateOutput(self.output)
        return self.output

    def _shares(self, input: Table, gradOutput: Table) -> Iterable[tuple[Module, Table, Table]]:
        for index, module in reversed(list(enumerate(self.modules))):
            yield module, self.modules[index - 1].output if index else input, gradOutput
            gradOutput = module.gradInput

    def updateGradInput(self, input: Table, gradOutput: Table) -> Table:
        self.gradInput = gradOutput
        for module, given, gradient in self._shares(input, gradOutput):
            self.gradInput = module.updateGradInput(given, gradient)
        return self.gradInput


class ParallelTable(Container):
    """Applies each layer to its own member of a list."""

    def updateOutput(self, input: Table) -> Table:
        self.output = [module.updateOutput(each) for module, each in zip(self.modules, input, strict=True)]
        return self.output

    def _shares(self, input: Table, gradOutput: Table) -> Iterable[tuple[Module, Table, Table]]:
        return zip(self.modules, input, gradOutput, strict=True)

    def updateGradInput(self, input: Table, gradOutput: Table) -> Table:
        self.gradInput = [module.updateGradInput(*rest) for module, *rest in self._shares(input, gradOutput)]
        return self.gradInput


class ConcatTable(Container):
    """Applies each layer to the same input, and lists the outputs."""

    def updateOutput(self, input: Table) -> Table:
        self.output = [module.updateOutput(input) for module in self.modules]
        return self.output

    def _shares(self, input: Table, gradOutput: Table) -> Iterable[tuple[Module, Table, Table]]:
        return zip(self.modules, [input] * len(self.modules), gradOutput, strict=True)

    def updateGradInput(self, input: Table, gradOutput: Table) -> Table:
        parts = [module.updateGradInput(*rest) for module, *rest in self._shares(input, gradOutput)]
        self.gradInput = mapped(lambda *terms: sum(terms), *parts)
        return self.gradInput


class Concat(ConcatTable):
    """Applies each layer to the same input, and joins the outputs along `dimension`."""

    def __init__(self, dimension: int) -> None:
        super().__init__()
        self.dimension = dimension

    def updateOutput(self, input: Table) -> Tensor:
        self.output = rushlight.cat(super().updateOutput(input), self.dimension)
        return self.output

    def _shares(self, input: Table, gradOutput: Table) -> Iterable[tuple[Module, Table, Table]]:
        sizes = [module.output.shape[self.dimension] for module in self.modules]
        return super()._shares(input, gradOutput.split(sizes, self.dimension))
