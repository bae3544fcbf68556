"""Reverse-mode differentiation of an ONNX graph, in ONNX's standard operators."""

from __future__ import annotations

import heapq
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.graphs import Node, Wire, concatenate, emit, full, graph, positions, where
from rushlight.onnx.exporting.rules import indexing, products, resizing, shapes, windows
from rushlight.onnx.exporting.rules.pointwise import exp, log, sigmoid, sqrt, trunc

# A rule takes the node and its outputs' gradients, and gives its inputs'. Those that nothing needs are never written
# out, and `differentiate` undoes broadcasting.
Rule = Callable[..., Sequence[Any]]


def _unary(slope: Callable[..., Any]) -> Rule:
    """From the derivative as a function of the input, the output and the attributes."""
    return lambda node, grad: [grad * slope(node.inputs[0], node.outputs[0], **node.attributes)]


def _gate(passes: Wire, grad: Wire) -> Wire:
    return where(passes, grad, 0)


def _power(node: Node, grad: Wire) -> list[Wire]:
    (base, exponent), result = node.inputs, node.outputs[0]
    by_base = _gate(~exponent.equals(0), grad * exponent * base ** (exponent - 1))
    return [by_base, grad * result * log(where(base.equals(0), 1, base))]


def _clip(node: Node, grad: Wire) -> list[Wire]:
    return [_gate(node.inputs[0].equals(node.outputs[0]), grad)]


def _extreme(node: Node, grad: Wire) -> list[Wire]:
    share = where(node.inputs[0].equals(node.inputs[1]), grad / 2, grad)
    return [_gate(each.equals(node.outputs[0]), share) for each in node.inputs]


def _moved(node: Node, grad: Wire) -> list[Wire]:
    """For any operator that only moves elements: applied to their positions, it tells where each came from."""
    source, *settings = node.inputs
    places = emit(node.kind, indexing.numbered(source.shape), *settings, shape=grad.shape, **node.attributes)
    return [indexing.scattered(full(source.shape, 0, grad.dtype), places, grad, "add")]


def _slice(node: Node, grad: Wire) -> list[Wire]:
    if node.notes is None:
        return _moved(node, grad)
    (axis, start), rest = node.notes, [0] * (grad.ndim - 1 - node.notes[0])
    return [shapes.padded(grad, [start, *rest], [node.inputs[0].shape[axis] - start - grad.shape[axis], *rest])]


def _pad(node: Node, grad: Wire) -> list[Wire]:
    if node.notes is None:
        return _moved(node, grad)
    before, after = ([-each for each in side] for side in node.notes)
    return [shapes.padded(grad, before, after)]


def _split(node: Node, *grads: Wire | None) -> list[Wire]:
    parts = [full(own.shape, 0, own.dtype) if each is None else each for each, own in zip(grads, node.outputs)]
    return [concatenate(parts, node.attributes["axis"])]


def _gather(node: Node, grad: Wire) -> list[Wire]:
    (source, index), axis = node.inputs, node.attributes["axis"]
    zeros, rows = full(source.shape, 0, grad.dtype), grad.reshape(*source.resized(axis, index.numel))
    return [indexing.index_add(zeros, axis, index, rows)]


def _gather_elements(node: Node, grad: Wire, ignored: Any = None) -> list[Wire]:
    source, index = node.inputs[0], node.outputs[1] if node.kind == "TopK" else node.inputs[1]
    return [indexing.scatter_elements(full(source.shape, 0, grad.dtype), node.attributes["axis"], index, grad, "add")]


def _scatter(node: Node, grad: Wire) -> list[Any]:
    (target, index, source), result = node.inputs, node.outputs[0]
    axis, reduction = node.attributes["axis"], node.attributes["reduction"]
    if reduction == "mul":
        raise OnnxExporterError("a scatter that multiplies has no gradient in ONNX")
    if reduction in ("add", "none"):
        kept = grad if reduction == "add" else indexing.scatter_elements(grad, axis, index, 0)
        return [kept, None, indexing.gather(grad, axis, index)]
    own, given = target.equals(result), source.equals(indexing.gather(result, axis, index))
    share = grad / indexing.scatter_elements(own.to(grad.dtype), axis, index, given, "add")
    return [_gate(own, share), None, _gate(given, indexing.gather(share, axis, index))]


def _reduction(slope: Callable[[Wire, Wire, list[int]], Any] | None) -> Rule:
    def rule(node: Node, grad: Wire) -> list[Wire]:
        source, axes = node.inputs[0], node.notes
        kept = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
        grad = grad.reshape(*kept)
        return [
            (grad if slope is None else grad * slope(source, node.outputs[0].reshape(*kept), axes)).expand(
                *source.shape
            )
        ]

    return rule


def _shared_among_ties(x: Wire, result: Wire, axes: list[int]) -> Wire:
    ties = x.equals(result).to(x.dtype)
    return ties / ties.sum(*axes, keepdim=True)


def _product_of_others(x: Wire, result: Wire, axes: list[int]) -> Wire:
    zeros, safe = x.equals(0).to(x.dtype), where(x.equals(0), 1, x)
    return _gate((zeros.sum(*axes, keepdim=True) - zeros).equals(0), safe.reduce("Prod", axes, True) / safe)


def _softmax(node: Node, grad: Wire) -> list[Wire]:
    result, axis = node.outputs[0], node.attributes["axis"]
    if node.kind == "LogSoftmax":
        return [grad - exp(result) * grad.sum(axis, keepdim=True)]
    return [result * (grad - (grad * result).sum(axis, keepdim=True))]


def _layer_norm(node: Node, grad: Wire) -> list[Wire]:
    (x, weight, *_), axes = node.inputs, range(node.attributes["axis"], 0)
    centred = x - x.mean(*axes, keepdim=True)
    inverse = 1 / sqrt((centred * centred).mean(*axes, keepdim=True) + node.attributes["epsilon"])
    normal, scaled = centred * inverse, grad * weight
    by_input = scaled - scaled.mean(*axes, keepdim=True) - normal * (scaled * normal).mean(*axes, keepdim=True)
    return [by_input * inverse, grad * normal, grad]


def _matmul(node: Node, grad: Wire) -> list[Wire]:
    first, second = node.inputs
    if second.ndim > 2:
        return [grad @ second.transpose(), first.transpose() @ grad]
    rows, columns = (shapes.flatten(each, 0, -2) for each in (first, grad))  # one product, not one for each of a batch
    return [grad @ second.transpose(), rows.transpose() @ columns]


def _einsum(node: Node, grad: Wire) -> list[Wire]:
    terms, result = node.notes
    if any(len(set(term)) < len(term) for term in terms):
        raise OnnxExporterError("an einsum that takes a diagonal has no gradient in ONNX")
    gradients = []
    for number, (own, term) in enumerate(zip(node.inputs, terms)):
        others, known = ([*each[:number], *each[number + 1 :]] for each in (node.inputs, terms))
        reached = [letter for letter in term if letter in "".join([result, *known])]
        gradient = products.contract([grad, *others], [result, *known], "".join(reached))
        gradients.append(
            gradient.reshape(*[n if x in reached else 1 for n, x in zip(own.shape, term)]).expand(*own.shape)
        )
    return gradients


def _spread_back(grad: Wire, weight: Wire, like: Wire, strides: Any, pads: Any, dilations: Any, group: int) -> Wire:
    """A convolution's transpose, cut or padded to its input's size."""
    whole = windows.convolve_transposed(grad, weight, None, strides, 0, 0, group, dilations)
    before = [-each for each in pads[: grad.ndim - 2]]
    return shapes.padded(
        whole, before, [n - own - first for n, own, first in zip(like.shape[2:], whole.shape[2:], before)]
    )


def _filter_gradient(
    large: Wire, small: Wire, weight: Wire, strides: Any, pads: Any, dilations: Any, group: int
) -> Wire:
    """A convolution in which the batch is the channels, and the strides and dilations trade places."""
    batch, channels, *plane = large.shape
    images = shapes.move(large.reshape(batch, group, channels // group, *plane), (2, 0), (0, 2))
    images = images.reshape(channels // group, group * batch, *plane)
    result = windows.convolve(images, small.transpose(0, 1), None, dilations, pads, strides, group).transpose(0, 1)
    for axis in range(2, weight.ndim):
        result = result.narrow(axis, 0, weight.shape[axis])
    return result


def _convolution(node: Node, grad: Wire) -> list[Wire]:
    x, weight, *_ = node.inputs
    window = [node.attributes[each] for each in ("strides", "pads", "dilations", "group")]
    by_bias = grad.sum(0, *range(2, grad.ndim))
    if node.kind == "Conv":
        return [_spread_back(grad, weight, x, *window), _filter_gradient(x, grad, weight, *window), by_bias]
    by_input = windows.convolve(grad, weight, None, *window)
    for axis in range(2, x.ndim):
        by_input = by_input.narrow(axis, 0, x.shape[axis])
    return [by_input, _filter_gradient(grad, x, weight, *window), by_bias]


def _average_pool(node: Node, grad: Wire) -> list[Wire]:
    """It has no padding, since the rule writes that out for a tracked input."""
    x, taps, rank = node.inputs[0], node.attributes["kernel_shape"], grad.ndim - 2
    weight = full([x.shape[1], 1, *taps], 1 / math.prod(taps), grad.dtype)
    return [_spread_back(grad, weight, x, node.attributes["strides"], [0] * rank, 1, x.shape[1])]


def _max_pool(node: Node, grad: Wire, ignored: Any) -> list[Wire]:
    return [indexing.scattered(full(node.inputs[0].shape, 0, grad.dtype), node.outputs[1], grad, "add")]


def _resize(node: Node, grad: Wire) -> list[Wire]:
    """It is linear along each axis, and resizing the identity gives that matrix."""
    for axis, size in enumerate(node.inputs[0].shape[2:], 2):
        identity = positions(size).unsqueeze(1).equals(positions(size)).to(grad.dtype).reshape(1, 1, size, size)
        factors = node.notes and [1, node.notes[axis - 2]]
        matrix = resizing.resize(identity, [size, grad.shape[axis]], factors, **node.attributes)
        grad = shapes.move(shapes.move(grad, axis, -1) @ matrix.reshape(*matrix.shape[2:]).transpose(), -1, axis)
    return [grad]


def _reshaped(node: Node, grad: Wire) -> list[Wire]:
    return [grad.reshape(*node.inputs[0].shape)]


def _flag(test: Wire, like: Wire) -> Wire:
    return test.to(like.dtype)


_SLOPES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["Ceil", "Floor", "Round", "Sign"], lambda x, y: 0),
    "Abs": lambda x, y: x.apply("Sign"),
    "Acos": lambda x, y: -1 / sqrt(1 - x * x),
    "Acosh": lambda x, y: 1 / sqrt(x * x - 1),
    "Asin": lambda x, y: 1 / sqrt(1 - x * x),
    "Asinh": lambda x, y: 1 / sqrt(x * x + 1),
    "Atan": lambda x, y: 1 / (1 + x * x),
    "Atanh": lambda x, y: 1 / (1 - x * x),
    "Cos": lambda x, y: -x.apply("Sin"),
    "Cosh": lambda x, y: x.apply("Sinh"),
    "Elu": lambda x, y, alpha: where(x > 0, 1, y + alpha),
    "Erf": lambda x, y: exp(-x * x) * (2 / math.sqrt(math.pi)),
    "Exp": lambda x, y: y,
    "HardSigmoid": lambda x, y, alpha, beta: _flag((y > 0) & (y < 1), x) * alpha,
    "HardSwish": lambda x, y: where(x <= -3, 0, where(x >= 3, 1, x / 3 + 0.5)),
    "LeakyRelu": lambda x, y, alpha: where(x > 0, 1, alpha, x.dtype),
    "Log": lambda x, y: 1 / x,
    "Reciprocal": lambda x, y: -y * y,
    "Selu": lambda x, y, alpha, gamma: where(x > 0, gamma, y + alpha * gamma),
    "Sigmoid": lambda x, y: y * (1 - y),
    "Sin": lambda x, y: x.apply("Cos"),
    "Sinh": lambda x, y: x.apply("Cosh"),
    "Softplus": lambda x, y: sigmoid(x),
    "Sqrt": lambda x, y: 0.5 / y,
    "Tan": lambda x, y: 1 + y * y,
    "Tanh": lambda x, y: 1 - y * y,
}
_RULES: dict[str, Rule] = {
    **{kind: _unary(slope) for kind, slope in _SLOPES.items()},
    **dict.fromkeys(["Reshape", "Squeeze", "Unsqueeze"], _reshaped),
    **dict.fromkeys(["Cast", "Expand"], lambda node, grad: [grad]),
    **dict.fromkeys(["Conv", "ConvTranspose"], _convolution),
    **dict.fromkeys(["GatherElements", "TopK"], _gather_elements),
    **dict.fromkeys(["LogSoftmax", "Softmax"], _softmax),
    **dict.fromkeys(["Max", "Min"], _extreme),
    **dict.fromkeys(["ReduceMax", "ReduceMin"], _reduction(_shared_among_ties)),
    "Add": lambda node, grad: [grad, grad],
    "AveragePool": _average_pool,
    "Clip": _clip,
    "Concat": lambda node, grad: shapes.pieces(
        grad, [x.shape[node.attributes["axis"]] for x in node.inputs], node.attributes["axis"]
    ),
    "CumSum": lambda node, grad: [grad.apply("CumSum", node.inputs[1], reverse=1)],
    "Div": lambda node, grad: [grad / node.inputs[1], -grad * node.outputs[0] / node.inputs[1]],
    "Einsum": _einsum,
    "Gather": _gather,
    "Gemm": lambda node, grad: [grad @ node.inputs[1], grad.transpose() @ node.inputs[0], grad],
    "LayerNormalization": _layer_norm,
    "MatMul": _matmul,
    "MaxPool": _max_pool,
    "Mod": lambda node, grad: [grad, -grad * trunc(node.inputs[0] / node.inputs[1])],
    "Mul": lambda node, grad: [grad * node.inputs[1], grad * node.inputs[0]],
    "Neg": lambda node, grad: [-grad],
    "Pad": _pad,
    "Pow": _power,
    "ReduceL2": _reduction(lambda x, y, axes: x / where(y.equals(0), 1, y)),
    "ReduceLogSumExp": _reduction(lambda x, y, axes: exp(x - y)),
    "ReduceMean": _reduction(lambda x, y, axes: 1 / math.prod(x.shape[axis] for axis in axes)),
    "ReduceProd": _reduction(_product_of_others),
    "ReduceSum": _reduction(None),
    "Relu": lambda node, grad: [_gate(node.outputs[0] > 0, grad)],
    "Resize": _resize,
    "ScatterElements": _scatter,
    "Slice": _slice,
    "Split": _split,
    "Sub": lambda node, grad: [grad, -grad],
    "Tile": _moved,
    "Transpose": lambda node, grad: [grad.permute(*map(node.attributes["perm"].index, range(grad.ndim)))],
    "Trilu": lambda node, grad: [grad.apply("Trilu", node.inputs[1], **node.attributes)],
    "Where": lambda node, grad: [None, _gate(node.inputs[0], grad), where(node.inputs[0], 0, grad)],
}


def _fitted(grad: Wire, source: Wire) -> Wire:
    """Undo broadcasting. Dynamic sizes that are not known to be equal are then required to be."""
    extra = grad.ndim - source.ndim
    ones = [axis for axis, size in enumerate(source.shape, extra) if size == 1 != grad.shape[axis]]
    summed = grad.sum(*range(extra), *ones) if extra or ones else grad
    for own, size in zip(grad.shape[extra:], source.shape):
        if size != 1 and sizes.follows_inputs(own - size):
            graph().require(sizes.compute(operator.eq, own, size))
    return summed.reshape(*source.shape).to(source.dtype)


def _sources(node: Node) -> Sequence[Any]:
    return node.custom[0] if node.custom else node.inputs


def differentiate(outputs: Iterable[Wire], seeds: Iterable[Wire]) -> dict[Wire, Wire]:
    """The gradient of each tracked input that the outputs depend on, given theirs."""
    gradients: dict[Wire, Wire] = {}
    waiting: list[tuple[int, Node]] = []

    def add(wires: Iterable[Any], parts: Iterable[Any]) -> None:
        for wire, part in zip(wires, parts):
            if wire is not None and part is not None and wire.is_tracked:
                if wire.node is not None and not any(each in gradients for each in wire.node.outputs):
                    heapq.heappush(waiting, (-wire.node.number, wire.node))
                gradients[wire] = gradients[wire] + _fitted(part, wire) if wire in gradients else _fitted(part, wire)

    add(outputs, seeds)
    while waiting:
        node = heapq.heappop(waiting)[1]
        grads, graph().origin = [gradients.pop(each, None) for each in node.outputs], node.origin
        if node.custom:
            add(_sources(node), node.custom[1](*grads))
            continue
        parts = _RULES[node.kind](node, *grads) if node.kind in _RULES else []
        if any(each is not None and each.is_tracked for each in node.inputs[len(parts) :]):
            raise OnnxExporterError(f"cannot differentiate ONNX's {node.kind}, which comes from {node.origin}")
        add(node.inputs, parts)
    return gradients


def reached_from(output: Wire) -> set[Wire]:
    """The tracked wires that an output's gradient flows to."""
    found, waiting = set(), [output]
    while waiting:
        if (wire := waiting.pop()) is not None and wire.is_tracked and wire not in found:
            found.add(wire)
            waiting += _sources(wire.node) if wire.node else ()
    return found
