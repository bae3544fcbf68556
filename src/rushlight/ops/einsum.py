"""Einstein summation, as a series of matrix products."""

from __future__ import annotations

import functools
import itertools
import math
import re
import string
from collections.abc import Sequence
from operator import index
from typing import Any, NamedTuple

from rushlight.core.tensor import Tensor
from rushlight.ops.base import function
from rushlight.ops.products import sum_of_products

__all__ = ["einsum"]

# A label is a letter's place here. The dimensions under an ellipsis count back from -1.
_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_SUBSCRIPTS = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class Term(NamedTuple):
    """A tensor with a distinct label for each dimension."""

    tensor: Tensor
    labels: list[int]

    def arranged(self, labels: Sequence[int]) -> Tensor:
        order = [self.labels.index(label) for label in labels]
        return self.tensor if order == sorted(order) else self.tensor.permute(order)


def _split(subscripts: str) -> tuple[list[int], bool, list[int]]:
    """The labels before an ellipsis, whether there is one, and the labels after it."""
    match = _SUBSCRIPTS.fullmatch(subscripts)
    if match is None:
        raise RuntimeError(f"subscripts are letters with at most one ellipsis, but got {subscripts!r}")
    return [*map(_LETTERS.index, match[1])], bool(match[2]), [*map(_LETTERS.index, match[3])]


@functools.lru_cache(256)
def _parse(equation: str, ranks: tuple[int, ...]) -> tuple[list[list[int]], list[int]]:
    """The labels of each operand, and of the result."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if inputs.count(",") + 1 != len(ranks):
        raise RuntimeError(f"the equation {equation!r} has {inputs.count(',') + 1} operands, but got {len(ranks)}")
    operands = []
    for subscripts, rank in zip(inputs.split(","), ranks):
        before, ellipsis, after = _split(subscripts)
        covered = rank - len(before) - len(after)
        if covered < 0 or (covered and not ellipsis):
            raise RuntimeError(f"the subscripts {subscripts!r} do not fit an operand of {rank} dimensions")
        operands.append([*before, *range(-covered, 0), *after])
    used = [label for labels in operands for label in labels]
    if not arrow:
        return operands, sorted({label for label in used if label < 0 or used.count(label) == 1})
    before, ellipsis, after = _split(output)
    result = [*before, *range(min([0, *used]) if ellipsis else 0, 0), *after]
    if len(set(result)) != len(result) or not set(result) <= set(used):
        raise RuntimeError(f"each output subscript must appear once, and in some operand, but got {equation!r}")
    return operands, result


def _from_sublists(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    def letter(label: Any) -> str:
        if label is not Ellipsis and not 0 <= index(label) < len(_LETTERS):
            raise ValueError(f"a subscript in a list must be in [0, {len(_LETTERS)}), but got {label}")
        return "..." if label is Ellipsis else _LETTERS[label]

    equation = ",".join("".join(map(letter, sublist)) for sublist in arguments[1::2])
    if len(arguments) % 2:
        return equation + "->" + "".join(map(letter, arguments[-1])), arguments[:-1:2]
    return equation, arguments[::2]


def _diagonals(tensor: Tensor, labels: list[int]) -> Term:
    for label in [label for place, label in enumerate(labels) if label in labels[:place]]:
        first = labels.index(label)
        second = labels.index(label, first + 1)
        if tensor.shape[first] != tensor.shape[second]:
            raise RuntimeError(f"subscript {_LETTERS[label]} is repeated for unequal sizes in {list(tensor.shape)}")
        tensor = tensor.diagonal(0, first, second)
        labels = [each for place, each in enumerate(labels) if place not in (first, second)] + [label]
    return Term(tensor, labels)


def _sizes(terms: Sequence[Term]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for term in terms:
        for label, size in zip(term.labels, term.tensor.shape):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                name = "..." if label < 0 else _LETTERS[label]
                raise RuntimeError(f"subscript {name} has sizes {sizes[label]} and {size}, which do not broadcast")
    return sizes


def _without_broadcasting(term: Term, sizes: dict[int, int]) -> Term:
    """Drop the dimensions of length 1 that stand for longer ones."""
    labels = [label for label, size in zip(term.labels, term.tensor.shape) if size == sizes[label]]
    return term if labels == term.labels else Term(term.tensor.reshape([sizes[label] for label in labels]), labels)


def _summed(term: Term, kept: Sequence[int], dtype: Any = None) -> Term:
    dims = [dim for dim, label in enumerate(term.labels) if label not in kept]
    return Term(term.tensor.sum(dims, dtype=dtype), [each for each in term.labels if each in kept]) if dims else term


def _contracted(left: Term, right: Term, kept: list[int], sizes: dict[int, int]) -> Term:
    """The product of two terms, summed over the labels that are not `kept`, which also gives the preferred order."""
    left = _summed(left, kept + right.labels, left.tensor.dtype)
    right = _summed(right, kept + left.labels, right.tensor.dtype)
    summed = [label for label in left.labels if label not in kept]
    batch = [label for label in kept if label in left.labels and label in right.labels]
    rows, columns = ([each for each in kept if each in term.labels and each not in batch] for term in (left, right))
    if not summed or not (rows or columns):
        labels = [label for label in kept if label in batch + rows + columns]
        first, second = (
            term.arranged([label for label in labels + summed if label in term.labels]).reshape(
                [sizes[label] if label in term.labels else 1 for label in labels + summed]
            )
            for term in (left, right)
        )
        return Term(sum_of_products(first, second, range(-len(summed), 0)) if summed else first * second, labels)
    if rows and columns and kept.index(columns[0]) < kept.index(rows[0]):  # swapping leaves the result contiguous
        left, right, rows, columns = right, left, columns, rows

    def matrices(term: Term, *groups: list[int]) -> Tensor:
        shape = [sizes[label] for label in batch] + [math.prod(sizes[label] for label in group) for group in groups]
        return term.arranged(batch + groups[0] + groups[1]).reshape(shape)

    labels, product = batch + rows + columns, matrices(left, rows, summed) @ matrices(right, summed, columns)
    return Term(product.reshape([sizes[label] for label in labels]), labels)


def _next_pair(terms: Sequence[Term], result: list[int], sizes: dict[int, int]) -> tuple[int, int, list[int]]:
    """The two terms whose contraction frees the most memory, and the labels that must outlast it."""
    choices = []
    for pair in itertools.combinations(range(len(terms)), 2):
        others = [label for number, term in enumerate(terms) if number not in pair for label in term.labels]
        kept, (left, right) = list(dict.fromkeys(result + others)), (set(terms[number].labels) for number in pair)
        made, *freed = (math.prod(sizes[label] for label in each) for each in ((left | right) & {*kept}, left, right))
        choices.append((left.isdisjoint(right), made - sum(freed), *pair, kept))
    return min(choices)[2:]  # type: ignore[return-value]


@function
def einsum(*args: Any) -> Tensor:
    """Sum products of elements as an equation says, as in `einsum("bij,bjk->bik", a, b)`.

    Labels that the result lacks are summed over, a label repeated in one operand takes a diagonal, and `...` stands
    for the remaining dimensions. With no `->` the result has the labels that appear once, in alphabetical order.
    Labels may also be lists of integers, as in `einsum(a, [0, 1], b, [1, 2], [0, 2])`.
    """
    if len(args) < 2:
        raise ValueError("expected an equation and its operands, or operands each followed by a list of subscripts")
    equation, operands = _from_sublists(args) if isinstance(args[0], Tensor) else (args[0], args[1:])
    operands = operands[0] if len(operands) == 1 and isinstance(operands[0], (tuple, list)) else operands
    if not isinstance(equation, str) or not all(isinstance(each, Tensor) for each in operands):
        raise TypeError("expected a string for the equation, and tensors for the operands")
    labels, result = _parse(equation, tuple(each.ndim for each in operands))
    terms = list(map(_diagonals, operands, labels))
    sizes = _sizes(terms)
    terms = [_without_broadcasting(term, sizes) for term in terms]
    while len(terms) > 1:
        first, second, kept = _next_pair(terms, result, sizes) if len(terms) > 2 else (0, 1, result)
        terms[first] = _contracted(terms[first], terms.pop(second), kept, sizes)
    return _summed(terms[0], result).arranged(result)
