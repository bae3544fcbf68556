"""Calls of primitives as straight-line Python, for when nothing is recorded and so only their plans need run."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor, allocate
from rushlight.core.views import View, Views, view_of
from rushlight.runtime.launch import Preparable


class Noted(NamedTuple):
    """One call of a primitive."""

    primitive: Primitive
    operands: Sequence[Any]
    attributes: dict[str, Any]
    results: Sequence[Any]


@functools.lru_cache(1024)
def _maker(source: str) -> Callable[..., Any]:
    """Only numbered names are in the source, so calls that differ in sizes or numbers share it."""
    namespace: dict[str, Any] = {"allocate": allocate, "view_of": view_of}
    exec(source, namespace)
    return namespace["make"]


def unrolled(tensors: Sequence[Tensor], calls: Sequence[Noted], result: Any) -> Callable[..., Any] | None:
    """A function that makes the calls again on tensors of the same layouts. It gives None if a kernel reports."""
    names = {id(each): f"tensor{number}" for number, each in enumerate(tensors)}
    parameters, lines, bound = ", ".join(names.values()), list[str](), list[Any]()

    def bind(value: Any) -> str:
        bound.append(value)
        return f"bound{len(bound) - 1}"

    def define(tensor: Tensor, expression: str) -> str:
        name = names[id(tensor)] = f"tensor{len(tensors) + len(lines)}"
        lines.append(f"{name} = {expression}")
        return name

    def argument(operand: Any) -> str:
        if not isinstance(operand, Tensor):
            return bind(operand)
        return "{0}._storage.address + {0}._offset".format(names[id(operand)])

    for primitive, operands, attributes, results in calls:
        if isinstance(primitive, (View, Views)):
            for view in filter(lambda each: each is not None, results):
                layout, shift = bind(view._layout), bind(view._offset - operands[0]._offset)
                name = define(view, f"view_of({names[id(operands[0])]}, {layout}, {shift})")
                lines += [f"{name}._base = None"] * (view._base is None)
            continue
        plan = primitive.planned(operands, attributes)
        if plan is None or plan.run.__class__ is Preparable:
            return None
        targets = [
            "None" if layout is None else define(each, f"allocate({bind(layout)})") + "._storage.address"
            for each, layout in zip(results, plan.outputs, strict=True)
        ]
        lines.append(f"if {bind(plan.run)}({', '.join([*targets, *map(argument, operands)])}): return None")
    if isinstance(result, tuple):
        lines.append(f"return {bind(type(result))}([{', '.join(names[id(each)] for each in result)}])")
    else:
        lines.append(f"return {names[id(result)]}")
    header = f"def make({', '.join(f'bound{number}' for number in range(len(bound)))}):\n def run({parameters}):"
    return _maker("\n  ".join([header, *lines]) + "\n return run")(*bound)
