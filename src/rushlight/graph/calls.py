"""A trace: the calls of public operators that a function made, in order, with the sizes that it computed.

Where `nodes` holds primitives on buffers, to be fused and run, this holds operators on values, to be written out in
another system's terms. It is in static single assignment but for writes: an in-place operator changes its argument.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rushlight.core.tensor import Tensor
from rushlight.core.trees import leaves


@dataclass(eq=False)
class Value:
    """A tensor or a number. `example` is the tensor's layout or the number in the traced run, or None if unknown."""

    kind: type
    example: Any = None


class Call(NamedTuple):
    """`results = function(*args, **kwargs)`, with values in place of tensors and symbols, at any depth.

    `function` is a public operator, `Tensor.detach`, or what gives a number: `Tensor.size`, `Tensor.dim`,
    `Tensor.numel`, or a function of the `operator` or `math` module.
    """

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: Any


class Guard(NamedTuple):
    """What follows holds only if this value equals its example. Python used it as a branch, count or number."""

    value: Value
    use: str
    place: tuple[str, int]  # the file and line


@dataclass
class Trace:
    inputs: Any = None  # the arguments, with values in them
    outputs: Any = None
    steps: list[Call | Guard] = field(default_factory=list)
    captured: dict[Value, Tensor] = field(default_factory=dict)  # tensors from outside: parameters, buffers, constants
    reads: list[tuple[str, int]] = field(default_factory=list)  # where Python read a tensor's contents

    def prune(self) -> None:
        """Drop the numbers that nothing uses."""
        needed, kept = set(values_in(self.outputs)), []
        for step in reversed(self.steps):
            if isinstance(step, Guard):
                needed.add(step.value)
            elif isinstance(step.results, Value) and step.results.kind is not Tensor and step.results not in needed:
                continue
            else:
                needed.update(values_in((step.args, step.kwargs)))
            kept.append(step)
        self.steps = kept[::-1]


def values_in(tree: Any) -> Iterator[Value]:
    return (each for each in leaves(tree) if isinstance(each, Value))
