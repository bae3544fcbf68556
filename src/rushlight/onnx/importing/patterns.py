"""Layers that exporters spell out in several nodes, found again so that they run as one kernel."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.onnx.importing.graphs import Graph, Step
from rushlight.onnx.importing.values import Known

Pattern = str | tuple[Any, ...]  # a name for any value, or an operator followed by its inputs' patterns


def _scalar(value: Any) -> float:
    """NaN, which equals nothing, unless it is a known scalar."""
    return value.array.item() if type(value) is Known and not value.array.ndim else math.nan


def _are_alike(*values: Any) -> bool:
    return (
        all(isinstance(each, Tensor) and each.dtype == values[0].dtype for each in values)
        and values[0].is_floating_point()
    )


def _linear(steps: list[Step], x: Any, weight: Any, bias: Any) -> Tensor | None:
    fits = _are_alike(x, weight, bias) and weight.ndim == 2 and bias.shape == weight.shape[1:]
    return F.linear(x, weight.T, bias) if fits else None


def _layer_norm(steps: list[Step], x: Any, two: Any, epsilon: Any, scale: Any, bias: Any) -> Tensor | None:
    if not _are_alike(x, scale, bias) or _scalar(two) != 2 or not _scalar(epsilon) >= 0:
        return None
    means = [step.attributes for step in steps if step.operator == "ReduceMean"]
    is_over_last = all(each.get("axes") in ([-1], [x.ndim - 1]) and each["keepdims"] for each in means)
    fits = is_over_last and scale.shape == bias.shape == x.shape[-1:]
    return F.layer_norm(x, scale.shape, scale, bias, _scalar(epsilon)) if fits else None


def _gelu(steps: list[Step], x: Any, root: Any, one: Any, half: Any) -> Tensor | None:
    fits = _are_alike(x) and math.isclose(_scalar(root), 2**0.5, rel_tol=rushlight.finfo(x.dtype).eps)
    return F.gelu(x) if fits and (_scalar(one), _scalar(half)) == (1, 0.5) else None


def _attention(
    steps: list[Step], query: Any, keys: Any, value: Any, mask: Any = None, divisor: Any = None, factor: Any = None
) -> Tensor | None:
    if (
        not _are_alike(query, keys, value, query if mask is None else mask)
        or not query.ndim == keys.ndim == value.ndim == 4
    ):
        return None
    scale = 1 / (_scalar(divisor) or math.nan) if divisor is not None else 1 if factor is None else _scalar(factor)
    (axis,) = [step.attributes["axis"] for step in steps if step.operator == "Softmax"]
    if axis not in (-1, 3) or not scale > 0 or not query.shape[:2] == keys.shape[:2] == value.shape[:2]:
        return None
    scores = (*query.shape[:3], keys.shape[3])
    # Each size must be 1 or the scores'. As one product, that holds for dynamic sizes with no condition on them.
    if mask is not None and not (
        2 <= mask.ndim <= 4 and all((a - 1) * (a - b) == 0 for a, b in zip(mask.shape[::-1], scores[::-1]))
    ):
        return None
    return F.scaled_dot_product_attention(query, keys.mT, value, mask, scale=scale)


_CENTRED = ("Sub", "x", ("ReduceMean", "x"))
_DEVIATION = ("Sqrt", ("Add", ("ReduceMean", ("Pow", _CENTRED, "two")), "epsilon"))
_GATE = ("Add", ("Erf", ("Div", "x", "root")), "one")
_PRODUCTS = ("MatMul", "query", "keys")
_SCALED = [("Div", _PRODUCTS, "divisor"), ("Mul", _PRODUCTS, "factor"), _PRODUCTS]
# Each function takes the matched steps and the named values, and gives None if those turn out not to suit its kernel.
_LAYERS: list[tuple[Pattern, Callable[..., Tensor | None]]] = [
    (("Add", ("Mul", ("Div", _CENTRED, _DEVIATION), "scale"), "bias"), _layer_norm),
    (("Mul", ("Mul", "x", _GATE), "half"), _gelu),
    (("Mul", ("Mul", "x", "half"), _GATE), _gelu),
    *[(("MatMul", ("Softmax", ("Add", scores, "mask")), "value"), _attention) for scores in _SCALED],
    *[(("MatMul", ("Softmax", scores), "value"), _attention) for scores in _SCALED],
    (("Add", ("MatMul", "x", "weight"), "bias"), _linear),
]


class _Match(NamedTuple):
    names: dict[str, str]
    steps: frozenset[Step]


def _matches(pattern: Pattern, value: str, makers: dict[str, Step], so_far: _Match) -> Iterator[_Match]:
    if isinstance(pattern, str):
        if so_far.names.get(pattern, value) == value:
            yield so_far._replace(names=so_far.names | {pattern: value})
        return
    (operator, *parts), step = pattern, makers.get(value)
    if step is None or (step.operator, len(step.reads)) != (operator, len(parts)) or step.attributes.get("broadcast"):
        return
    for inputs in (step.reads, step.reads[::-1]) if operator in ("Add", "Mul") else [step.reads]:
        found = [so_far._replace(steps=so_far.steps | {step})]
        for part, name in zip(parts, inputs):
            found = [longer for each in found for longer in _matches(part, name, makers, each)]
        yield from found


class _Layer(Step):
    """Several steps as one call, which runs them in turn after all if the values do not suit it."""

    def __init__(self, compute: Callable[..., Tensor | None], names: dict[str, str], steps: list[Step]) -> None:
        self.compute, self.names, self.steps = compute, names, steps
        self.operator, self.name, self.outputs = f"fused {steps[-1].operator}", steps[-1].name, steps[-1].outputs
        self.inputs = self.reads = list(names.values())
        self.subgraphs = {}

    def __call__(self, values: dict[str, Any]) -> Any:
        if (
            result := self.compute(self.steps, **{role: values[name] for role, name in self.names.items()})
        ) is not None:
            return result
        inner = {name: values[name] for name in self.reads}
        for step in self.steps:
            inner[step.outputs[0]] = step(inner)
        return inner[self.outputs[0]]


def fuse_layers(graph: Graph) -> None:
    makers = {step.outputs[0]: step for step in graph.steps}
    uses = Counter([*graph.outputs, *(name for step in graph.steps for name in step.reads)])
    places, steps = {step: place for place, step in enumerate(graph.steps)}, dict(enumerate(graph.steps))

    def is_private(match: _Match, last: Step) -> bool:
        """Whether nothing else reads the values along the way."""
        inside = Counter(name for step in match.steps for name in step.reads)
        made = [step.outputs[0] for step in match.steps - {last}]
        return all(uses[name] == inside[name] and name not in match.names.values() for name in made)

    for pattern, compute in _LAYERS:
        for last in list(makers.values()):
            candidates = _matches(pattern, last.outputs[0], makers, _Match({}, frozenset()))
            if match := next((each for each in candidates if is_private(each, last)), None):
                members = sorted(match.steps, key=places.__getitem__)
                for step in members:
                    del makers[step.outputs[0]], steps[places[step]]
                steps[places[last]] = _Layer(compute, match.names, members)
    graph.steps = [steps[place] for place in sorted(steps)]
    graph.planned()
