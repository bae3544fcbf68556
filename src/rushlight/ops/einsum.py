"""Einstein summation, as a series of matrix products."""

from __future__ import annotations

import functools
import itertools
import math
import re
import string
from collections.abc import Callable, Sequence
from operator import index, itemgetter, matmul, methodcaller, mul
from typing import Any, NamedTuple

from rushlight.core.tensor import Tensor
from rushlight.ops.base import INTEGRAL, function
from rushlight.ops.products import sum_of_products

__all__ = ["einsum"]

# A label is a letter's place here. The dimensions under an ellipsis count back from -1.
_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_SUBSCRIPTS = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class Term(NamedTuple):
    """How to get a tensor from the operands, the shape that it will have, and a label for each dimension.

    Terms are worked out once for an equation and its shapes, and leave out the steps that would change nothing.
    """

    evaluate: Callable[[Sequence[Tensor]], Tensor]
    shape: list[int]
    labels: list[int]

    def then(self, step: Callable[[Tensor], Tensor], labels: list[int]) -> Term:
        """The term after a step that keeps each label's size."""
        evaluate, sizes = self.evaluate, dict(zip(self.labels, self.shape))
        return Term(lambda operands: step(evaluate(operands)), [sizes[label] for label in labels], labels)

    def arranged(self, labels: list[int]) -> Term:
        order = [self.labels.index(label) for label in labels]
        return self if labels == self.labels else self.then(methodcaller("permute", order), labels)

    def reshaped(self, shape: list[int], labels: list[int]) -> Term:
        changed = self if shape == self.shape else self.then(methodcaller("reshape", shape), [])
        return Term(changed.evaluate, shape, labels)


def _split(subscripts: str) -> tuple[list[int], bool, list[int]]:
    """The labels before an ellipsis, whether there is one, and the labels after it."""
    match = _SUBSCRIPTS.fullmatch(subscripts)
    if match is None:
        raise RuntimeError(f"subscripts are letters with at most one ellipsis, but got {subscripts!r}")
    return [*map(_LETTERS.index, match[1])], bool(match[2]), [*map(_LETTERS.index, match[3])]


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[list[int]], list[int]]:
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


def _diagonals(term: Term) -> Term:
    """Make the labels distinct."""
    for label in [label for place, label in enumerate(term.labels) if label in term.labels[:place]]:
        first = term.labels.index(label)
        second = term.labels.index(label, first + 1)
        if term.shape[first] != term.shape[second]:
            raise RuntimeError(f"subscript {_LETTERS[label]} is repeated for unequal sizes in {term.shape}")
        others = [each for place, each in enumerate(term.labels) if place not in (first, second)]
        term = term.then(methodcaller("diagonal", 0, first, second), [*others, label])
    return term


def _sizes(terms: Sequence[Term]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for term in terms:
        for label, size in zip(term.labels, term.shape):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                name = "..." if label < 0 else _LETTERS[label]
                raise RuntimeError(f"subscript {name} has sizes {sizes[label]} and {size}, which do not broadcast")
    return sizes


def _without_broadcasting(term: Term, sizes: dict[int, int]) -> Term:
    """Drop the dimensions of length 1 that stand for longer ones."""
    labels = [label for label, size in zip(term.labels, term.shape) if size == sizes[label]]
    return term.reshaped([sizes[label] for label in labels], labels)


def _summed(term: Term, kept: Sequence[int]) -> Term:
    """Sum over the labels that are not `kept`. That widens integers, as `sum` does."""
    dims, labels = (
        [dim for dim, each in enumerate(term.labels) if each not in kept],
        [*filter(kept.__contains__, term.labels)],
    )
    return term.then(lambda tensor: tensor.sum(dims), labels) if dims else term


def _contracted(left: Term, right: Term, kept: list[int], sizes: dict[int, int]) -> Term:
    """The product of two terms, summed over the labels that are not `kept`, which also gives the preferred order."""
    ranks = len(left.labels) + len(right.labels)
    left, right = _summed(left, kept + right.labels), _summed(right, kept + left.labels)
    may_be_widened = len(left.labels) + len(right.labels) < ranks
    summed = [label for label in left.labels if label not in kept]
    batch = [label for label in kept if label in left.labels and label in right.labels]
    rows, columns = ([each for each in kept if each in term.labels and each not in batch] for term in (left, right))

    def lengths(groups: list[list[int]]) -> list[int]:
        return [math.prod(sizes[label] for label in group) for group in groups]

    def grouped(term: Term, groups: list[list[int]]) -> Callable[[Sequence[Tensor]], Tensor]:
        """The term with a dimension for each group of labels, of length 1 if it has none of them."""
        groups = [[label for label in group if label in term.labels] for group in groups]
        return term.arranged(sum(groups, [])).reshaped(lengths(groups), []).evaluate

    multiply: Callable[[Tensor, Tensor], Tensor]
    if summed and (rows or columns):
        if rows and columns and kept.index(columns[0]) < kept.index(rows[0]):  # swapping leaves the result contiguous
            left, right, rows, columns = right, left, columns, rows
        outer = [[label] for label in batch]
        first, second = grouped(left, [*outer, rows, summed]), grouped(right, [*outer, summed, columns])
        multiply, groups = matmul, [*outer, rows, columns]
    else:
        groups = [[label] for label in kept if label in batch + rows + columns]
        first, second = (grouped(term, groups + [[label] for label in summed]) for term in (left, right))
        multiply = functools.partial(sum_of_products, dims=range(-len(summed), 0)) if summed else mul

    def evaluate(operands: Sequence[Tensor]) -> Tensor:
        a, b = first(operands), second(operands)
        if may_be_widened and {a.dtype.kind, b.dtype.kind} <= INTEGRAL:
            a, b = a.long(), b.long()
        return multiply(a, b)

    labels = sum(groups, [])
    return Term(evaluate, lengths(groups), []).reshaped([sizes[label] for label in labels], labels)


def _next_pair(terms: Sequence[Term], result: list[int], sizes: dict[int, int]) -> tuple[int, int, list[int]]:
    """The two terms whose contraction frees the most memory, and the labels that must outlast it."""
    choices = []
    for pair in itertools.combinations(range(len(terms)), 2):
        others = [label for number, term in enumerate(terms) if number not in pair for label in term.labels]
        kept, (left, right) = list(dict.fromkeys(result + others)), (set(terms[number].labels) for number in pair)
        made, *freed = (math.prod(sizes[label] for label in each) for each in ((left | right) & {*kept}, left, right))
        choices.append((left.isdisjoint(right), made - sum(freed), *pair, kept))
    return min(choices)[2:]


@functools.lru_cache(512)
def _plan(equation: str, *shapes: Sequence[int]) -> Term:
    operands, result = _parse(equation, [len(shape) for shape in shapes])
    terms = [_diagonals(Term(itemgetter(n), list(shapes[n]), labels)) for n, labels in enumerate(operands)]
    sizes = _sizes(terms)
    terms = [_without_broadcasting(term, sizes) for term in terms]
    while len(terms) > 1:
        first, second, kept = _next_pair(terms, result, sizes)
        terms[first] = _contracted(terms[first], terms.pop(second), kept, sizes)
    return _summed(terms[0], result).arranged(result)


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
    return _plan(equation, *[each.shape for each in operands]).evaluate(operands)
