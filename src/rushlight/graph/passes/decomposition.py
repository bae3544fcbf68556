"""Turning the primitives that are formulas, or a few of them, into loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from rushlight.codegen import Value, fma, maths
from rushlight.graph.loops import Loop, Part
from rushlight.graph.nodes import Access, Buffer, Node, Operand, Step, described, users
from rushlight.graph.passes.rows import suits_rows
from rushlight.kernels.formulas import SUM, Fold, Formula, unchanged
from rushlight.ops import normalizers
from rushlight.ops.conversion import Assign
from rushlight.ops.extremes import MAXIMUM
from rushlight.ops.slicing import Join, pieces_of
from rushlight.ops.softmaxes import Softmax, SoftmaxBackward
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import Layout, Shape

_FLOATS = (dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64)


class _Asked(Exception):
    """A primitive's lowering has asked for a hand-written kernel."""


class _Probe:
    """Stands in for a device's kernels."""

    def __init__(self) -> None:
        self.requests: list[Any] = []
        self.pointwise = SimpleNamespace(
            plan=lambda formula, outputs, operands: self._ask(formula, None, outputs, operands, outputs[0].shape, ())
        )
        self.reduce = SimpleNamespace(plan=self._ask)
        self.copy = SimpleNamespace(
            plan=lambda target, source: self.pointwise.plan(_copying(target), [target], [source])
        )

    def _ask(self, *request: Any) -> Any:
        self.requests.append(request)
        return self

    def __getattr__(self, family: str) -> Any:
        raise _Asked


def _copying(target: Layout) -> Formula:
    return Formula(unchanged, (target.dtype.element.computed,))


def _as_loop(node: Node) -> list[Step] | None:
    """A primitive is a loop if its lowering is exactly one generated kernel on its own operands."""
    probe, operands = _Probe(), described(node.operands)
    try:
        run = node.primitive.lower(probe, described(node.outputs), *operands, **node.attributes)
    except _Asked:
        return None
    if run is not probe or len(probe.requests) > 1:
        return None
    formula, fold, outputs, asked, shape, dims = probe.requests[0]
    if list(asked) != operands or len(outputs) != len(node.outputs):
        return None
    written = [each._replace(layout=layout) for each, layout in zip(node.writes(), outputs)]
    return [Loop(Part(formula, written, node.operands, node.origins[0]), tuple(shape), node.in_place, fold, dims)]


def _copy(node: Node, target: Access, source: Operand, in_place: bool) -> Loop:
    return Loop(Part(_copying(target.layout), [target], [source], node.origins[0]), target.layout.shape, in_place)


def _without_last(access: Access, shape: Shape) -> Access:
    return access._replace(layout=access.layout.viewed(shape[:-1], access.layout.strides_for(shape)[:-1]), in_row=False)


def _join(node: Node) -> list[Step]:
    (whole,), dim = node.writes(), node.attributes["dim"]
    in_row = dim == whole.layout.ndim - 1 and None not in node.attributes["lengths"]
    places = pieces_of(whole.layout, dim, node.attributes["lengths"])
    copies: list[Step] = []
    for piece, (place, shift) in zip(node.operands, places):
        target = Access(whole.buffer, place, None, shift, in_row)
        if isinstance(piece, Access) and place.ndim > 1 and place.shape[-1] == 1:  # interleaving makes longer rows
            target, piece = _without_last(target, place.shape), _without_last(piece, place.shape)
        if place.numel:
            copies.append(_copy(node, target, piece, True))
    return copies


class _Builder:
    """Writes a primitive as loops over new buffers."""

    def __init__(self, node: Node) -> None:
        self.node, self.steps = node, list[Step]()
        self.result = next(node.writes())
        self.type = self.result.layout.dtype.element.computed

    def apply(
        self, function: Callable[..., Any], out: Access | Layout, *operands: Operand, fold: Fold | None = None
    ) -> Access:
        out = Access(Buffer(out), out) if isinstance(out, Layout) else out
        part = Part(Formula(function, (self.type,) * len(operands)), [out], operands, self.node.origins[0])
        shape = out.layout.shape if fold is None else self.result.layout.shape
        self.steps.append(Loop(part, shape, False, fold, [len(shape) - 1] if fold else []))
        return out

    def along_rows(self, fold: Fold, function: Callable[..., Any], *operands: Operand) -> Access:
        own = self.result.layout
        return self.apply(function, own.new((*own.shape[:-1], 1)), *operands, fold=fold)


_INVERSE_SUM = SUM._replace(finish=lambda state, count: [1 / state[0]])


def _grown(x: Value, top: Value) -> Value:
    return maths.exp(x - top)


def _product(x: Value, y: Value) -> Value:
    return x * y


def _weighted_excess(grad: Value, weight: Value, mean: Value) -> Value:
    return (grad - mean) * weight


def _softmax(node: Node) -> list[Step]:
    build, (scores,) = _Builder(node), node.operands
    top = build.along_rows(MAXIMUM, unchanged, scores)
    grown = build.apply(_grown, build.result.layout, scores, top)
    build.apply(_product, build.result, grown, build.along_rows(_INVERSE_SUM, unchanged, grown))
    return build.steps


def _softmax_backward(node: Node) -> list[Step]:
    build, (grad, weights) = _Builder(node), node.operands
    mean = build.along_rows(SUM, _product, grad, weights)
    build.apply(_weighted_excess, build.result, grad, weights, mean)
    return build.steps


def _scale(variance: Value, weight: Value | None, eps: Value) -> Value:
    return (1 if weight is None else weight) / maths.sqrt(variance + eps)


def _normalised(x: Value, mean: Value, scale: Value, bias: Value | None) -> Value:
    return (x - mean) * scale if bias is None else fma(x - mean, scale, bias)


def _known_batch_norm(node: Node) -> list[Step]:
    """With running statistics it is a scale and a shift, which a convolution's epilogue can take."""
    build, (input, weight, bias, eps, mean, variance) = _Builder(node), list[Any](node.operands)
    scale = build.apply(_scale, variance.layout, variance, weight, eps)
    shape: Shape = (variance.layout.numel, *[1] * (input.layout.ndim - 2))
    by_channel = [each and each._replace(layout=each.layout.new(shape)) for each in (mean, scale, bias)]
    build.apply(_normalised, build.result, input, *by_channel)
    statistics = zip(list(node.writes())[1:], (mean, variance))
    return [*build.steps, *(_copy(node, target, source, False) for target, source in statistics)]


def _can_compute(node: Node) -> bool:
    """Whether a loop holds these values exactly. Empty results are left to the primitive too."""
    tensors = [each.layout for each in node.accesses()]
    plain = all(each.numel and (each.dtype.kind < dtypes.FLOATING or each.dtype in _FLOATS) for each in tensors)
    numbers = [each for each in described(node.operands) if isinstance(each, type)]
    return plain and all(issubclass(each, (int, float)) for each in numbers) and not node.primitive.can_fail


def _simple(node: Node) -> list[Step] | None:
    if not _can_compute(node):
        return None
    if isinstance(node.primitive, Assign):
        return [_copy(node, next(node.writes()), node.operands[1], node.in_place)]
    if isinstance(node.primitive, Join):
        return _join(node)
    if node.primitive is normalizers.batch_norm and not node.attributes["measures"]:
        return _known_batch_norm(node)
    return _as_loop(node)


def _is_row_softmax(node: Step) -> bool:
    if not (isinstance(node, Node) and isinstance(node.primitive, (Softmax, SoftmaxBackward))):
        return False
    own = next(node.writes()).layout
    is_plain = not node.attributes.get("logarithm", getattr(node.primitive, "logarithm", False))
    return (
        is_plain
        and own.dtype in (dtypes.float32, dtypes.float64)
        and suits_rows(own.shape)
        and node.attributes["dim"] == own.ndim - 1
    )


def decompose(nodes: Sequence[Any]) -> list[Step]:
    steps = [step for node in nodes for step in _simple(node) or [node]]
    # Softmax has a better kernel of its own, unless there is a loop beside it to fuse with.
    touching, split = users(steps), []
    for step in steps:
        if isinstance(step, Node) and _is_row_softmax(step):
            forward = isinstance(step.primitive, Softmax)
            neighbours = touching[next(step.reads() if forward else step.writes()).buffer]
            if isinstance(steps[neighbours[0 if forward else -1]], Loop):
                split += _softmax(step) if forward else _softmax_backward(step)
                continue
        split.append(step)
    return split
