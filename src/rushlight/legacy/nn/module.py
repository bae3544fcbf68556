"""The protocol of a Lua Torch layer."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeAlias

import rushlight
from rushlight import Tensor

Table: TypeAlias = Any  # a tensor, or a list of tables


def mapped(change: Callable[..., Any], *tables: Table) -> Table:
    """A table of the same form, from the tensors at each place."""
    if isinstance(tables[0], (list, tuple)):
        return [mapped(change, *members) for members in zip(*tables, strict=True)]
    return change(*tables)


def leaves(table: Table) -> Iterator[Tensor]:
    if isinstance(table, (list, tuple)):
        for member in table:
            yield from leaves(member)
    else:
        yield table


class Stateful:
    """What layers and criteria share: the latest results, copying, and changing type."""

    def __init__(self) -> None:
        self.output: Any = Tensor()
        self.gradInput: Any = Tensor()

    def clearState(self) -> Self:
        """Forget the latest results."""
        Stateful.__init__(self)
        return self

    def clone(self) -> Self:
        """A deep copy."""
        return copy.deepcopy(self)

    def type(self, type: Any) -> Self:
        """Convert every float tensor that this holds. Tensors that were one object stay one."""
        for name, value in vars(self).items():
            for member in leaves(value) if name not in ("output", "gradInput") else ():
                if isinstance(member, Stateful):
                    member.type(type)
                elif isinstance(member, Tensor) and member.is_floating_point():
                    member.data = member.type(type)
        return self

    def float(self) -> Self:
        """Convert to float32."""
        return self.type(rushlight.float32)

    def double(self) -> Self:
        """Convert to float64."""
        return self.type(rushlight.float64)

    def __repr__(self) -> str:
        return f"nn.{type(self).__name__}"


class Module(Stateful):
    """A layer. A subclass defines `updateOutput`, `updateGradInput` and, with parameters, `accGradParameters`."""

    def __init__(self) -> None:
        super().__init__()
        self.train = True

    def updateOutput(self, input: Table) -> Table:
        """Compute `output`, and return it."""
        raise NotImplementedError(f"{self!r} does not define updateOutput")

    def updateGradInput(self, input: Table, gradOutput: Table) -> Table:
        """Compute `gradInput` for the latest forward pass, and return it."""
        raise NotImplementedError(f"{self!r} does not define updateGradInput")

    def accGradParameters(self, input: Table, gradOutput: Table, scale: float = 1) -> None:
        """Add `scale` times the parameters' gradients to those kept so far."""

    def forward(self, input: Table) -> Table:
        """`updateOutput`."""
        return self.updateOutput(input)

    def backward(self, input: Table, gradOutput: Table, scale: float = 1) -> Table:
        """`updateGradInput`, then `accGradParameters`."""
        self.updateGradInput(input, gradOutput)
        self.accGradParameters(input, gradOutput, scale)
        return self.gradInput

    def accUpdateGradParameters(self, input: Table, gradOutput: Table, lr: float) -> None:
        """Take a step of gradient descent at once. The gradients kept so far stay as they are."""
        gradients = (self.parameters() or ([], []))[1]
        kept = [each.clone() for each in gradients]
        self.zeroGradParameters()
        self.accGradParameters(input, gradOutput)
        self.updateParameters(lr)
        mapped(Tensor.copy_, gradients, kept)

    def backwardUpdate(self, input: Table, gradOutput: Table, lr: float) -> Table:
        """`updateGradInput`, then `accUpdateGradParameters`."""
        self.updateGradInput(input, gradOutput)
        self.accUpdateGradParameters(input, gradOutput, lr)
        return self.gradInput

    def _parameter_names(self) -> list[str]:
        return ["weight", "bias"]

    def parameters(self) -> tuple[list[Tensor], list[Tensor]] | None:
        """The parameters and their gradients as two lists, or None if there are none."""
        names = [name for name in self._parameter_names() if getattr(self, name, None) is not None]
        pairs = [getattr(self, name) for name in names], [getattr(self, gradient_name(name)) for name in names]
        return pairs if names else None

    def zeroGradParameters(self) -> None:
        """Set the parameters' gradients to zero."""
        for gradient in (self.parameters() or ([], []))[1]:
            gradient.zero_()

    def updateParameters(self, learningRate: float) -> None:
        """Take a step of gradient descent."""
        for parameter, gradient in dict(zip(*self.parameters() or ())).items():
            parameter.sub_(gradient, alpha=learningRate)

    def flattenParameters(self) -> tuple[Tensor, Tensor]:
        """Move the parameters into one vector and their gradients into another, and return the two."""
        parameters, gradients = self.parameters() or ([], [])
        flat = _flattened(parameters), _flattened(gradients)
        if flat[0].shape != flat[1].shape:
            raise RuntimeError("flattenParameters(): layers that share a parameter must share its gradient too")
        return flat

    getParameters = flattenParameters

    def share(self, other: Module, *names: str) -> Self:
        """Use another layer's tensors of these names, such as "weight" and "gradWeight"."""
        for mine, theirs in zip(self.listModules(), other.listModules(), strict=True):
            vars(mine).update({name: vars(theirs)[name] for name in names if name in vars(theirs)})
        return self

    def listModules(self) -> list[Module]:
        """This layer, and those within it at any depth."""
        return [self, *(inner for child in getattr(self, "modules", ()) for inner in child.listModules())]

    def apply(self, callback: Callable[[Module], Any]) -> None:
        """Call a function on each of `listModules`."""
        for module in self.listModules():
            callback(module)

    def training(self) -> None:
        """Switch dropout and batch statistics on."""
        self.apply(lambda module: setattr(module, "train", True))

    def evaluate(self) -> None:
        """Switch dropout and batch statistics off."""
        self.apply(lambda module: setattr(module, "train", False))


def gradient_name(name: str) -> str:
    return f"grad{name[0].upper()}{name[1:]}"


def _flattened(tensors: list[Tensor]) -> Tensor:
    sharers: dict[Any, list[Tensor]] = {}
    for tensor in tensors:
        sharers.setdefault((tensor._storage, tensor._offset, tensor._layout), []).append(tensor)
    if not sharers:
        return Tensor()
    flat = rushlight.cat([first.flatten() for first, *_ in sharers.values()])
    for group, piece in zip(sharers.values(), flat.split([first.numel() for first, *_ in sharers.values()])):
        for tensor in group:
            tensor.data = piece.view(tensor.shape)
    return flat
