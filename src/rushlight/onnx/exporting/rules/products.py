"""Matrix products."""

from __future__ import annotations

import functools
import math
import string
from collections.abc import Sequence
from typing import Any

from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.graphs import Wire, emit, graph
from rushlight.onnx.exporting.rules.shapes import move, roll
from rushlight.onnx.exporting.rules.table import RULES, listed, rule


@rule("matmul", "mm", "bmm", "mv", "dot", "vdot")
def matmul(first: Wire, second: Wire) -> Wire:
    first, second = first.to(graph().result_dtype), second.to(graph().result_dtype)  # autocast may have narrowed them
    product = (first.unsqueeze(0) if first.ndim == 1 else first) @ (second.unsqueeze(1) if second.ndim == 1 else second)
    product = product.squeeze(-2) if first.ndim == 1 else product
    return product.squeeze(-1) if second.ndim == 1 else product


@rule()
def linear(input: Wire, weight: Wire, bias: Wire | None = None) -> Wire:
    if input.ndim == weight.ndim == 2 and input.dtype.is_floating_point and input.dtype is weight.dtype:
        sizes.unified(input.shape[1], weight.shape[1])
        return input.apply("Gemm", weight, bias, transB=1, shape=(input.shape[0], weight.shape[0]))
    product = matmul(input, weight.transpose(0, -1))
    return product if bias is None else product + bias


def _added(input: Wire, product: Wire, beta: Any, alpha: Any) -> Wire:
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (input if beta == 1 else input * beta)


@rule("addmm", "baddbmm", "addmv")
def _add_product(input: Wire, first: Wire, second: Wire, *, beta: Any, alpha: Any) -> Wire:
    return _added(input, matmul(first, second), beta, alpha)


def contract(operands: Sequence[Wire], terms: Sequence[str], result: str) -> Wire:
    """Einsum with a letter for every dimension. Operands are expanded, since ONNX broadcasts only an ellipsis."""
    lengths: dict[str, Any] = {}
    for operand, term in zip(operands, terms):
        for letter, size in zip(term, operand.shape):
            (lengths[letter],) = sizes.broadcast((lengths.get(letter, 1),), (size,))
    operands = [each.expand(*map(lengths.get, term)) for each, term in zip(operands, terms)]
    equation = f"{','.join(terms)}->{result}"
    return emit("Einsum", *operands, equation=equation, shape=map(lengths.get, result), notes=(terms, result))


@rule()
def einsum(equation: Any, *given: Any) -> Wire:
    if not isinstance(equation, str):
        raise OnnxExporterError("only its form with an equation has a translation to ONNX")
    operands = [each.to(graph().result_dtype) for each in (given[0] if isinstance(given[0], (tuple, list)) else given)]
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms, spare = left.split(","), "".join(each for each in string.ascii_letters if each not in equation)
    hidden = [each.ndim - len(term) + 3 if "..." in term else 0 for each, term in zip(operands, terms)]
    ellipsis = spare[: max(hidden)]
    if not arrow:
        result = "..." + "".join(sorted(each for each in left if each.isalpha() and left.count(each) == 1))
    terms = [term.replace("...", ellipsis[len(ellipsis) - count :]) for term, count in zip(terms, hidden)]
    result = result.replace("...", ellipsis)
    used = dict.fromkeys("".join(terms))
    lower = str.maketrans("".join(used), string.ascii_letters[: len(used)])
    return contract(operands, [term.translate(lower) for term in terms], result.translate(lower))


@rule()
def tensordot(first: Wire, second: Wire, dims: Any) -> Wire:
    left, right = (range(-dims, 0), range(dims)) if isinstance(dims, int) else map(listed, dims)
    count = len(left)
    first, second = move(first, left, range(-count, 0)), move(second, right, range(count))
    rows, columns = first.shape[: first.ndim - count], second.shape[count:]
    depth = math.prod(second.shape[:count])
    return matmul(first.reshape(math.prod(rows), depth), second.reshape(depth, math.prod(columns))).reshape(
        *rows, *columns
    )


@rule()
def bilinear(first: Wire, second: Wire, weight: Wire, bias: Wire | None) -> Wire:
    product = einsum("...i,oij,...j->...o", first, weight, second)
    return product if bias is None else product + bias


@rule("cross", "linalg.cross")
def _cross(first: Wire, second: Wire, dim: int | None) -> Wire:
    dim = [sizes.evaluate(each, {}) for each in first.shape].index(3) if dim is None else dim
    return roll(first, -1, dim) * roll(second, 1, dim) - roll(first, 1, dim) * roll(second, -1, dim)


RULES.update(
    {
        "addbmm": lambda x, first, second, *, beta, alpha: _added(x, matmul(first, second).sum(0), beta, alpha),
        "addr": lambda x, first, second, *, beta, alpha: _added(x, first.unsqueeze(1) * second, beta, alpha),
        "inner": lambda x, y: tensordot(x, y, ([-1], [-1])) if x.ndim and y.ndim else RULES["mul"](x, y),
        "linalg.multi_dot": lambda matrices: functools.reduce(matmul, matrices),
        "linalg.vecdot": lambda x, y, dim: (x * y).sum(dim),
        "outer": lambda x, y: RULES["mul"](x.unsqueeze(1), y),
    }
)
