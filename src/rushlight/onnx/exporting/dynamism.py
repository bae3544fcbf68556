"""Reading `dynamic_axes` and `dynamic_shapes`, and making the inputs' wires."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from rushlight import Tensor
from rushlight.export import Dim
from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.graphs import Wire

Marks: TypeAlias = dict[tuple[str, int], Dim]  # by an input's or output's name and its axis


def _marks(name: str, tensor: Any, given: Any) -> Marks:
    marks = {}
    for axis, mark in given.items() if isinstance(given, Mapping) else enumerate(given):
        if not (isinstance(axis, int) and -len(tensor.shape) <= axis < len(tensor.shape)):
            raise ValueError(
                f"export(): {name!r} has {len(tensor.shape)} dimensions, so axis {axis!r} cannot be dynamic"
            )
        if isinstance(mark, str):
            label, mark = mark, Dim.DYNAMIC()
            mark.__name__ = label
        elif mark in (Dim.AUTO, Dim.DYNAMIC, Dim.STATIC):
            mark = mark()
        elif mark is None or (isinstance(mark, int) and mark == tensor.shape[axis]):
            continue
        elif not isinstance(mark, Dim):
            raise ValueError(f"export(): axis {axis} of {name!r}, of size {tensor.shape[axis]}, is marked {mark!r}")
        if mark.hint is not Dim.STATIC:
            marks[name, axis % len(tensor.shape)] = mark
    return marks


def from_axes(dynamic_axes: Mapping[str, Any], ends: Mapping[str, Any]) -> Marks:
    """`ends` has something with a shape for each input and output."""
    marks: Marks = {}
    for name, axes in dynamic_axes.items():
        if name in ends:
            marks |= _marks(name, ends[name], axes if isinstance(axes, Mapping) else dict.fromkeys(axes, Dim.DYNAMIC))
        else:
            warnings.warn(f"export(): dynamic_axes has {name!r}, but the names are {list(ends)}", stacklevel=3)
    return marks


def _by_leaf(marked: Any, example: Any, found: dict[int, Any]) -> None:
    if marked is None:
        return
    if isinstance(example, Tensor) and isinstance(marked, (Mapping, tuple, list)):
        found[id(example)] = marked
    elif isinstance(example, Mapping) and isinstance(marked, Mapping) and marked.keys() <= example.keys():
        for key, each in marked.items():
            _by_leaf(each, example[key], found)
    elif isinstance(example, (tuple, list)) and isinstance(marked, (tuple, list)) and len(marked) == len(example):
        for pair in zip(marked, example):
            _by_leaf(*pair, found)
    else:
        have = list(example) if isinstance(example, Mapping) else f"a {type(example).__name__}"
        raise ValueError(f"export(): dynamic_shapes must mirror the arguments, but has {marked!r} for {have}")


def from_shapes(dynamic_shapes: Any, arguments: Mapping[str, Any], inputs: Mapping[str, Tensor]) -> Marks:
    """The marks mirror the arguments, by their order or their names, or else go by the inputs' names."""
    found: dict[int, Any] = {}
    _by_leaf(
        dynamic_shapes, {**inputs, **arguments} if isinstance(dynamic_shapes, Mapping) else [*arguments.values()], found
    )
    return {
        key: mark for name, each in inputs.items() for key, mark in _marks(name, each, found.get(id(each), ())).items()
    }


def input_wires(inputs: Mapping[str, Tensor], marks: Marks) -> dict[str, Wire]:
    """Sizes with one name and one example are the same size. A dynamic size is taken to be at least 1."""
    wires = {name: Wire(tensor.dtype, tensor.shape, name) for name, tensor in inputs.items()}
    known: dict[str, Any] = {}
    for (name, axis), mark in sorted(marks.items(), key=lambda pair: pair[1].root is not pair[1]):
        if name not in wires:
            continue
        wire, example, label = wires[name], inputs[name].shape[axis], repr(mark) or f"{name}_{axis}"
        limits = max(mark.min or 0, 1) if example else 0, mark.max or math.inf
        if not limits[0] <= example <= limits[1]:
            raise ValueError(f"export(): axis {axis} of {name!r} is {example}, outside the range of {label}")
        size = known[mark.__name__] * mark.scale + mark.offset if mark.__name__ in known else None
        if size is None or sizes.evaluate(size, {}) != example:
            if size is not None and not mark.hint:
                raise ValueError(
                    f"export(): {label} is {sizes.evaluate(size, {})}, but axis {axis} of {name!r} is {example}"
                )
            label = label if size is None else f"{name}_{label}"
            size = known[label] = sizes.of(sizes.Atom(label, None, (wire, axis), int, limits, example))
        wire.shape = wire.resized(axis, size)
    return wires


def flexible(wires: Mapping[str, Wire], marks: Marks) -> set[sizes.Atom]:
    """The sizes that `Dim.DYNAMIC` and `Dim.AUTO` mark, whose range the model may narrow."""
    hinted = [wires[name].shape[axis] for (name, axis), mark in marks.items() if not mark.__name__]
    return {atom for size in hinted for atom in sizes.measured_in(size)}


def relabel(declared: Sequence[Any], marks: Marks) -> None:
    """Give the outputs' dynamic sizes the names that `dynamic_axes` has for them."""
    for output in declared:
        for axis, size in enumerate(output.type.tensor_type.shape.dim):
            if (mark := marks.get((output.name, axis))) is not None and mark.__name__:
                size.dim_param = mark.__name__
