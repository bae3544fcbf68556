"""Lua Torch's layers that have no parameters: functions of a tensor or of a list of them."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.legacy.nn.adapter import Adapter
from rushlight.legacy.nn.module import Table, leaves
from rushlight.nn import functional as F

__all__ = [
    "Abs", "AddConstant", "CAddTable", "CDivTable", "CMulTable", "CSubTable", "Exp", "FlattenTable", "Identity",
    "JoinTable", "Log", "LogSigmoid", "LogSoftMax", "Max", "Mean", "MulConstant", "Narrow", "Power", "Reshape",
    "Select", "SelectTable", "Sigmoid", "SoftMax", "SoftSign", "SplitTable", "Sqrt", "Square", "Sum", "Tanh",
    "Transpose", "View",
]  # fmt: skip


def _class_dim(input: Tensor) -> int:
    """Vectors and single images have no batch dimension."""
    return 0 if input.ndim in (1, 3) else 1


class Identity(Adapter):
    """Its input."""

    def _compute(self, input: Table) -> Table:
        return input


class Tanh(Adapter):
    """`tanh(x)`."""

    def _compute(self, input: Tensor) -> Tensor:
        return input.tanh()


class Sigmoid(Adapter):
    """`1 / (1 + exp(-x))`."""

    def _compute(self, input: Tensor) -> Tensor:
        return input.sigmoid()


class LogSigmoid(Adapter):
    """`log(sigmoid(x))`."""

    def _compute(self, input: Tensor) -> Tensor:
        return F.logsigmoid(input)


class SoftSign(Adapter):
    """`x / (1 + |x|)`."""

    def _compute(self, input: Tensor) -> Tensor:
        return F.softsign(input)


class Abs(Adapter):
    """`|x|`."""

    def _compute(self, input: Tensor) -> Tensor:
        return input.abs()


class Exp(Adapter):
    """`exp(x)`."""

    def _compute(self, input: Tensor) -> Tensor:
        return input.exp()


class Log(Adapter):
    """`log(x)`."""

    def _compute(self, input: Tensor) -> Tensor:
        return input.log()


class Square(Adapter):
    """`x * x`."""

    def _compute(self, input: Tensor) -> Tensor:
        return input.square()


class Sqrt(Adapter):
    """`sqrt(x)`."""

    def _compute(self, input: Tensor) -> Tensor:
        return input.sqrt()


class SoftMax(Adapter):
    """Probabilities over the classes or channels."""

    def _compute(self, input: Tensor) -> Tensor:
        return input.softmax(_class_dim(input))


class LogSoftMax(Adapter):
    """Log-probabilities over the classes or channels."""

    def _compute(self, input: Tensor) -> Tensor:
        return input.log_softmax(_class_dim(input))


class Power(Adapter):
    """`x ** p`."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def _compute(self, input: Tensor) -> Tensor:
        return input**self.p


class AddConstant(Adapter):
    """`x + constant_scalar`."""

    def __init__(self, constant_scalar: float, inplace: bool = False) -> None:
        super().__init__()
        self.constant_scalar = constant_scalar

    def _compute(self, input: Tensor) -> Tensor:
        return input + self.constant_scalar


class MulConstant(Adapter):
    """`x * constant_scalar`."""

    def __init__(self, constant_scalar: float, inplace: bool = False) -> None:
        super().__init__()
        self.constant_scalar = constant_scalar

    def _compute(self, input: Tensor) -> Tensor:
        return input * self.constant_scalar


class Mean(Adapter):
    """The mean along a dimension."""

    def __init__(self, dimension: int = 0) -> None:
        super().__init__()
        self.dimension = dimension

    def _compute(self, input: Tensor) -> Tensor:
        return input.mean(self.dimension)


class Sum(Adapter):
    """The sum along a dimension."""

    def __init__(self, dimension: int = 0) -> None:
        super().__init__()
        self.dimension = dimension

    def _compute(self, input: Tensor) -> Tensor:
        return input.sum(self.dimension)


class Max(Adapter):
    """The largest value along a dimension."""

    def __init__(self, dimension: int = 0) -> None:
        super().__init__()
        self.dimension = dimension

    def _compute(self, input: Tensor) -> Tensor:
        return input.max(self.dimension)[0]


class Select(Adapter):
    """One slice of a dimension."""

    def __init__(self, dimension: int, index: int) -> None:
        super().__init__()
        self.dimension, self.index = dimension, index

    def _compute(self, input: Tensor) -> Tensor:
        return input.select(self.dimension, self.index)


class Narrow(Adapter):
    """`length` slices of a dimension, from `offset`."""

    def __init__(self, dimension: int, offset: int, length: int = 1) -> None:
        super().__init__()
        self.dimension, self.offset, self.length = dimension, offset, length

    def _compute(self, input: Tensor) -> Tensor:
        return input.narrow(self.dimension, self.offset, self.length)


class Transpose(Adapter):
    """Swaps each given pair of dimensions in turn."""

    def __init__(self, *pairs: tuple[int, int]) -> None:
        super().__init__()
        self.pairs = pairs

    def _compute(self, input: Tensor) -> Tensor:
        return functools.reduce(lambda tensor, pair: tensor.transpose(*pair), self.pairs, input).contiguous()


class View(Adapter):
    """The input in the given shape, or a batch of that shape if it holds more."""

    def __init__(self, *size: Any) -> None:
        super().__init__()
        self.size = rushlight.Size(size[0] if len(size) == 1 and not isinstance(size[0], int) else size)

    def _compute(self, input: Tensor) -> Tensor:
        is_batch = -1 not in self.size and input.numel() != math.prod(self.size)
        return input.reshape((-1, *self.size) if is_batch else self.size)


class Reshape(View):
    """Each item of a batch in the given shape."""

    def _compute(self, input: Tensor) -> Tensor:
        is_batch = input.ndim > 1 and input[0].numel() == math.prod(self.size)
        return input.reshape((len(input), *self.size) if is_batch else self.size)


class CAddTable(Adapter):
    """The sum of a list."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()

    def _compute(self, input: list[Tensor]) -> Tensor:
        return functools.reduce(operator.add, input)


class CMulTable(Adapter):
    """The product of a list."""

    def _compute(self, input: list[Tensor]) -> Tensor:
        return functools.reduce(operator.mul, input)


class CSubTable(Adapter):
    """The first of two less the second."""

    def _compute(self, input: list[Tensor]) -> Tensor:
        return rushlight.sub(*input)


class CDivTable(Adapter):
    """The first of two over the second."""

    def _compute(self, input: list[Tensor]) -> Tensor:
        return rushlight.div(*input)


class JoinTable(Adapter):
    """A list, joined along a dimension."""

    def __init__(self, dimension: int) -> None:
        super().__init__()
        self.dimension = dimension

    def _compute(self, input: list[Tensor]) -> Tensor:
        return rushlight.cat(input, self.dimension)


class SplitTable(Adapter):
    """The list of a dimension's slices."""

    def __init__(self, dimension: int) -> None:
        super().__init__()
        self.dimension = dimension

    def _compute(self, input: Tensor) -> list[Tensor]:
        return list(input.unbind(self.dimension))


class SelectTable(Adapter):
    """One member of a list."""

    def __init__(self, index: int) -> None:
        super().__init__()
        self.index = index

    def _compute(self, input: Table) -> Table:
        return input[self.index]


class FlattenTable(Adapter):
    """The tensors of nested lists, in one list."""

    def _compute(self, input: Table) -> list[Tensor]:
        return list(leaves(input))
