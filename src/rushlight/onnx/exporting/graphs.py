"""The ONNX graph under construction: nodes, and the wires between them, whose shapes are symbolic."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import rushlight
from rushlight import Tensor, float32, float64, int64
from rushlight.graph.calls import Guard
from rushlight.onnx.exporting import schemas, sizes
from rushlight.onnx.exporting.errors import FrozenSizeError, OnnxExporterError
from rushlight.onnx.exporting.sizes import Atom, Expression

_current = contextvars.ContextVar["Graph"]("graph")
_numbers = itertools.count()
_COMPARING = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
_RANDOM = {"Dropout", "Multinomial", "RandomNormalLike", "RandomUniformLike"}


def _binary(kind: str, reflected: bool = False) -> Callable[[Wire, Any], Wire]:
    return lambda self, other: pointwise(kind, other, self) if reflected else pointwise(kind, self, other)


class Wire:
    """A value in the graph. With no node it is an input, or if it has a `tensor`, an initializer."""

    def __init__(self, dtype: Any, shape: Iterable[Any], name: str = "", tensor: Tensor | None = None) -> None:
        self.dtype, self.shape, self.name, self.tensor = dtype, tuple(shape), name, tensor
        self.node: Node | None = None
        self.varies = tensor is None  # from run to run
        self.is_tracked = False  # whether a gradient flows back through it

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> Any:
        return math.prod(self.shape)

    def axis(self, dim: int) -> int:
        return operator.index(dim) % max(self.ndim, 1)

    def resized(self, axis: int, *lengths: Any) -> tuple[Any, ...]:
        """The shape with these lengths in place of one axis."""
        return (*self.shape[: self.axis(axis)], *lengths, *self.shape[self.axis(axis) + 1 :])

    def apply(self, kind: str, /, *others: Any, **attributes: Any) -> Wire:
        """The result of an operator that keeps its first input's dtype and shape, unless they are given."""
        return emit(kind, self, *others, **attributes)

    def to(self, dtype: Any) -> Wire:
        return self if dtype is self.dtype else self.apply("Cast", to=dtype, dtype=dtype)

    def detach(self) -> Wire:
        return emit_many("Identity", [self], [(self.dtype, self.shape)], stops=True)[0] if self.is_tracked else self

    def reshape(self, *shape: Any) -> Wire:
        """To a shape that is known to fit."""
        if shape == self.shape:
            return self
        dynamic = [each for each in shape if not isinstance(each, int)]
        if len(dynamic) == 1 and 0 not in shape:
            return self.apply("Reshape", vector(each if isinstance(each, int) else -1 for each in shape), shape=shape)
        return self.apply("Reshape", vector(shape), allowzero=1, shape=shape)

    def flatten(self) -> Wire:
        return self.reshape(self.numel)

    def unsqueeze(self, dim: int) -> Wire:
        axis = operator.index(dim) % (self.ndim + 1)
        return self.apply("Unsqueeze", vector([axis]), shape=(*self.shape[:axis], 1, *self.shape[axis:]))

    def squeeze(self, dim: int) -> Wire:
        return self.apply("Squeeze", vector([self.axis(dim)]), shape=self.resized(dim))

    def permute(self, *dims: int) -> Wire:
        order = [self.axis(each) for each in dims]
        if order == sorted(order):
            return self
        return self.apply("Transpose", perm=order, shape=[self.shape[each] for each in order])

    def transpose(self, first: int = -2, second: int = -1) -> Wire:
        swapped = {self.axis(first): self.axis(second), self.axis(second): self.axis(first)}
        return self.permute(*[swapped.get(each, each) for each in range(self.ndim)])

    def expand(self, *shape: Any) -> Wire:
        sizes.broadcast(self.shape, shape)
        return self if shape == self.shape else self.apply("Expand", vector(shape), shape=shape)

    def narrow(self, dim: int, start: Any, length: Any) -> Wire:
        if start == 0 and length == self.shape[dim]:
            return self
        bounds = vector([start]), vector([start + length]), vector([self.axis(dim)])
        return self.apply("Slice", *bounds, shape=self.resized(dim, length), notes=(self.axis(dim), start))

    def take(self, dim: int, index: Any) -> Wire:
        index = as_wire(index, int64)
        return self.apply("Gather", index, axis=self.axis(dim), shape=self.resized(dim, *index.shape))

    def reduce(self, kind: str, axes: Iterable[int], keepdim: bool = False) -> Wire:
        chosen = sorted(map(self.axis, axes)) if self.ndim else []
        if not chosen:
            return self.unsqueeze(0).reduce(kind, [0])
        shape = [1 if n in chosen else size for n, size in enumerate(self.shape) if keepdim or n not in chosen]
        options = {"keepdims": int(bool(keepdim)), "shape": shape, "notes": chosen}
        if kind == "Sum" or graph().opset >= 18:
            return self.apply(f"Reduce{kind}", vector(chosen), **options)
        return self.apply(f"Reduce{kind}", axes=chosen, **options)

    def sum(self, *axes: int, keepdim: bool = False) -> Wire:
        return self.reduce("Sum", axes, keepdim)

    def mean(self, *axes: int, keepdim: bool = False) -> Wire:
        return self.reduce("Mean", axes, keepdim)

    def equals(self, other: Any) -> Wire:
        return pointwise("Equal", self, other)

    def __matmul__(self, other: Wire) -> Wire:
        sizes.unified(self.shape[-1], other.shape[-min(other.ndim, 2)])
        batch = sizes.broadcast(self.shape[:-2], other.shape[:-2])
        return self.apply("MatMul", other, shape=(*batch, *self.shape[-2:-1], *other.shape[1:][-1:]))

    def __neg__(self) -> Wire:
        return self.apply("Neg") if self.dtype.is_signed else 0 - self

    def __abs__(self) -> Wire:
        return self.apply("Abs")

    def __invert__(self) -> Wire:
        return self.apply("Not")

    def __bool__(self) -> bool:
        raise OnnxExporterError("it needs a plain number where it was given a tensor")

    __add__, __radd__, __sub__, __rsub__ = _binary("Add"), _binary("Add", True), _binary("Sub"), _binary("Sub", True)
    __mul__, __rmul__, __pow__ = _binary("Mul"), _binary("Mul", True), _binary("Pow")
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", True)
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __and__, __or__ = _binary("And"), _binary("Or")


@dataclass(eq=False)
class Node:
    """An ONNX operator. `notes` are for its gradient, which `custom` replaces: the sources, and a function."""

    kind: str
    inputs: Sequence[Any]
    outputs: Sequence[Wire]
    attributes: dict[str, Any]
    origin: str
    notes: Any = None
    custom: tuple[Sequence[Any], Callable[..., Any]] | None = None
    label: str = ""
    number: int = field(default_factory=lambda: next(_numbers))


class Condition(NamedTuple):
    test: Expression
    outcome: bool
    place: str
    guard: Guard | None  # the branch in Python, if it is not an operator that needs it

    def __str__(self) -> str:
        return f"{'' if self.outcome else 'not '}{self.test} at {self.place}"


class Graph:
    """What rules need to know and share. Its nodes are whichever its outputs turn out to need.

    A graph that `trains` keeps to operators that have gradients, and takes its random numbers as inputs.
    """

    def __init__(self, opset: int, trains: bool = False) -> None:
        self.opset, self.trains, self.origin = opset, trains, ""
        self.result_dtype: Any = None  # of the operator that is being translated
        self.result_count = 0
        self.conditions: list[Condition] = []
        self.known: dict[Any, Any] = {}
        self.draws: list[tuple[Wire, Callable[[tuple[int, ...]], Tensor]]] = []
        self.write: Callable[[Wire, Wire], None]  # gives an operator's argument new contents

    def require(self, test: Any, outcome: bool = True, guard: Guard | None = None) -> None:
        """Note that the graph is right only where a test of sizes comes out so."""
        if not isinstance(test, Expression):
            return
        if frozen := sizes.frozen_by(test, outcome):
            raise FrozenSizeError(f"it branches on {test}, which freezes {' and '.join(frozen)}")
        if all(each[:2] != (test, outcome) for each in self.conditions):
            self.conditions.append(Condition(test, outcome, self.origin, guard))

    def branch(self, test: Any) -> bool:
        """A test's outcome for the example, which the graph then requires. That of unknown sizes is taken as false."""
        outcome = sizes.follows_inputs(test) and sizes.evaluate(test, {})
        self.require(test, outcome)
        return outcome

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


def graph() -> Graph:
    return _current.get()


def needs_opset(opset: int, what: str) -> None:
    if graph().opset < opset:
        raise OnnxExporterError(f"{what} needs opset_version={opset} or later")


def measure(wire: Wire, axis: int | None) -> Expression:
    """A size, or with no axis the value of a tensor's one element, that only a run can tell."""
    kind = float if axis is None and wire.dtype.is_floating_point else int
    limits = Atom.bounds if axis is None else (0, math.inf)
    return sizes.of(Atom(f"unknown{next(_numbers)}", None, (wire, axis), kind, limits))


def emit_many(
    kind: str,
    inputs: Sequence[Wire | None],
    results: Sequence[tuple[Any, Iterable[Any]]],
    notes: Any = None,
    stops: bool = False,
    **attributes: Any,
) -> list[Wire]:
    """Add a node, given each result's dtype and shape. A size of None is measured when the graph runs."""
    while inputs[-1] is None:
        inputs = inputs[:-1]
    key = (kind, *inputs, len(results), stops, repr(attributes))
    if key in graph().known and kind not in _RANDOM:
        return graph().known[key]
    schemas.check_dtypes(kind, graph().opset, tuple(None if each is None else each.dtype for each in inputs))
    outputs = graph().known[key] = [Wire(*each) for each in results]
    node = Node(kind, inputs, outputs, attributes, graph().origin, notes)
    present = [each for each in inputs if each is not None]
    for wire in outputs:
        wire.node, wire.varies = node, kind in _RANDOM or any(each.varies for each in present)
        wire.is_tracked = not stops and wire.dtype.is_floating_point and any(each.is_tracked for each in present)
        wire.shape = tuple(measure(wire, axis) if size is None else size for axis, size in enumerate(wire.shape))
    return outputs


def emit(kind: str, /, *inputs: Any, dtype: Any = None, shape: Iterable[Any] | None = None, **attributes: Any) -> Wire:
    result = dtype or inputs[0].dtype, inputs[0].shape if shape is None else shape
    return emit_many(kind, inputs, [result], **attributes)[0]


def constant(value: Any, dtype: Any) -> Wire:
    """Of a number or nested lists of numbers."""
    key = repr(value), dtype
    if key not in graph().known:
        tensor = rushlight.tensor(value, dtype=float64 if dtype.is_floating_point else None, device="cpu").to(dtype)
        graph().known[key] = Wire(dtype, tensor.shape, tensor=tensor)
    return graph().known[key]


def as_wire(value: Any, dtype: Any) -> Wire:
    """A wire, number or expression in this dtype."""
    if isinstance(value, Expression):
        value = _computed(value).reshape()
    return value.to(dtype) if isinstance(value, Wire) else constant(value, dtype)


def pointwise(kind: str, /, *operands: Any, dtype: Any = None, **attributes: Any) -> Wire:
    """An operator that broadcasts. Its operands take `dtype`, or else that of the first wire among them."""
    is_inferred, dtype = dtype is None, dtype or next(each.dtype for each in operands if isinstance(each, Wire))
    is_real = [x.dtype.is_floating_point if isinstance(x, Wire) else sizes.kind_of(x) is float for x in operands]
    if is_inferred and any(is_real) and not dtype.is_floating_point:
        raise OnnxExporterError(f"its translation takes floats, and not {dtype}")
    wires = [as_wire(each, dtype) for each in operands]
    shape = sizes.broadcast(*[each.shape for each in wires])
    return emit(kind, *wires, dtype=rushlight.bool if kind in _COMPARING else dtype, shape=shape, **attributes)


def where(condition: Wire, first: Any, second: Any, dtype: Any = None) -> Wire:
    dtype = dtype or next(each.dtype for each in (first, second) if isinstance(each, Wire))
    if dtype.itemsize < 4 and not dtype.is_floating_point:  # which runtimes have no kernel for
        return where(condition, as_wire(first, dtype), as_wire(second, dtype), rushlight.int32).to(dtype)
    wires = [condition.to(rushlight.bool), as_wire(first, dtype), as_wire(second, dtype)]
    return emit("Where", *wires, dtype=dtype, shape=sizes.broadcast(*[each.shape for each in wires]))


def concatenate(wires: Sequence[Wire], dim: int = 0) -> Wire:
    first, axis = wires[0], wires[0].axis(dim)
    shape = list(first.shape)
    for wire in wires[1:]:
        shape = [a + b if n == axis else sizes.unified(a, b) for n, (a, b) in enumerate(zip(shape, wire.shape))]
    return emit("Concat", *wires, axis=axis, shape=shape) if len(wires) > 1 else first


def vector(lengths: Iterable[Any]) -> Wire:
    """Whole numbers and expressions as one tensor."""
    pieces = []
    for is_dynamic, run in itertools.groupby(lengths, lambda each: isinstance(each, Expression)):
        items = list(run)
        pieces += list(map(_computed, items)) if is_dynamic else [constant(list(map(operator.index, items)), int64)]
    return concatenate(pieces) if pieces else constant([], int64)


def full(shape: Sequence[Any], value: Any, dtype: Any) -> Wire:
    return as_wire(value, dtype).reshape().expand(*shape)


def positions(count: Any) -> Wire:
    return emit("Range", *[as_wire(each, int64) for each in (0, count, 1)], shape=[count])


def drawn(shape: Sequence[Any], dtype: Any, draw: Callable[[tuple[int, ...]], Tensor]) -> Wire:
    """An input that the caller fills with `draw(shape)` on each run."""
    if not all(map(sizes.follows_inputs, shape)):
        raise OnnxExporterError("the number of random values to draw depends on a tensor's contents")
    wire = Wire(dtype, shape, f"random.{len(graph().draws)}")
    graph().draws.append((wire, draw))
    return wire


def floor_divide(first: Wire, second: Any) -> Wire:
    if first.dtype.is_floating_point:  # by way of the remainder, as 1 // 0.1 is 9
        return ((first - remainder(first, second)) / second).apply("Round").detach()
    return (first - remainder(first, second)) / second


def remainder(first: Wire, second: Any) -> Wire:
    if not first.dtype.is_floating_point:
        return pointwise("Mod", first, second)
    rest, second = pointwise("Mod", first, second, fmod=1), as_wire(second, first.dtype)
    return where(((rest < 0) & (second > 0)) | ((rest > 0) & (second < 0)), rest + second, rest)


_NUMBER_RULES: dict[Any, Callable[..., Wire]] = {
    operator.eq: Wire.equals,
    operator.ne: lambda first, second: ~first.equals(second),
    operator.floordiv: floor_divide,
    operator.mod: remainder,
    math.floor: lambda number: number.apply("Floor"),
    math.ceil: lambda number: number.apply("Ceil"),
    min: lambda first, second: where(first < second, first, second),
    max: lambda first, second: where(first > second, first, second),
}


def _computed(number: Any) -> Wire:
    """A number or an expression as a tensor of shape [1]."""
    dtype = {int: int64, float: float64, bool: rushlight.bool}[sizes.kind_of(number)]
    if not isinstance(number, Expression):
        return constant([number], dtype)
    if number in graph().known:
        return graph().known[number]
    if (atom := number.atom) is None:
        products = []
        for factors, count in number.terms.items():
            first, *others = [_computed(sizes.of(each)) for each in factors] or [_computed(count)]
            products.append(math.prod(others, start=first * count if factors and count != 1 else first))
        wire = sum(products[1:], products[0])
    elif atom.function is not None:
        kinds = {atom.kind, *map(sizes.kind_of, atom.operands)}
        common = float64 if float in kinds else int64 if int in kinds else rushlight.bool
        wire = _NUMBER_RULES.get(atom.function, atom.function)(*[_computed(each).to(common) for each in atom.operands])
    else:
        source, axis = atom.operands
        if axis is None:
            wire = source.reshape(1)
        else:
            wire = source.apply("Shape", start=axis, end=axis + 1, dtype=int64, shape=[1])
    return graph().known.setdefault(number, wire.to(dtype))


def widened(wire: Wire) -> Wire:
    """16-bit floats as float32, for a formula whose steps would overflow or round too much."""
    return wire.to(float32) if wire.dtype.is_floating_point and wire.dtype.itemsize < 4 else wire


def nodes_for(outputs: Iterable[Wire], given: Iterable[Wire] = ()) -> list[Node]:
    """The nodes that compute these wires from the given ones, in order."""
    found, seen, waiting = set(), set(given), list(outputs)
    while waiting:
        wire = waiting.pop()
        if wire is not None and wire not in seen and wire.node is not None and wire.node not in found:
            found.add(wire.node)
            waiting += wire.node.inputs
    return sorted(found, key=lambda node: node.number)
