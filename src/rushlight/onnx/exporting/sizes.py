"""Numbers that depend on dynamic sizes. Whole ones are polynomials, so that equal sizes are seen to be equal."""

from __future__ import annotations

import contextlib
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from rushlight.onnx.exporting.errors import FrozenSizeError

COMPARISONS = {
    operator.eq: "==", operator.ne: "!=", operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">=",
}  # fmt: skip
_SIGNS: dict[Any, str] = {
    operator.add: "+", operator.sub: "-", operator.mul: "*", operator.truediv: "/", operator.floordiv: "//",
    operator.mod: "%", operator.pow: "**", operator.and_: "&", operator.or_: "|", **COMPARISONS,
}  # fmt: skip


@dataclass(frozen=True, order=True)
class Atom:
    """A factor that cannot be multiplied out: `function(*operands)`, or without a function, a size that is measured.

    The operands of a measured size are a wire and its axis, or None for the wire's one element. It has an example
    only if it is an input's.
    """

    text: str
    function: Any = field(compare=False)
    operands: tuple[Any, ...] = field(compare=False)
    kind: type = field(default=int, compare=False)
    bounds: tuple[float, float] = field(default=(-math.inf, math.inf), compare=False)
    example: int | None = field(default=None, compare=False)


Terms = Mapping[tuple[Atom, ...], int]


def _method(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Expression, *others: Any) -> Any:
        if not all(isinstance(each, (Expression, int, float)) for each in others):
            return NotImplemented
        return compute(function, *others, self) if reflected else compute(function, self, *others)

    return method


class Expression:
    """A sum of products of atoms. `==` tells whether two are equal for all sizes; using one as a number raises."""

    def __init__(self, terms: Terms) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: (not term[0], term[0])))

    @property
    def atom(self) -> Atom | None:
        """The atom, if it is nothing more."""
        (factors, count), *others = self.terms.items()
        return factors[0] if not others and count == 1 and len(factors) == 1 else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(tuple(self.terms.items()))

    def __repr__(self) -> str:
        products = [
            "*".join([str(count)] * (count != 1 or not factors) + [each.text for each in factors])
            for factors, count in self.terms.items()
        ]
        return " + ".join(products).replace("+ -", "- ")

    def __index__(self, *ignored: Any) -> NoReturn:
        raise FrozenSizeError(f"it needs a fixed number, but {self} is dynamic")

    __bool__ = __int__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = __index__
    __add__, __radd__ = _method(operator.add), _method(operator.add, True)
    __sub__, __rsub__ = _method(operator.sub), _method(operator.sub, True)
    __mul__, __rmul__ = _method(operator.mul), _method(operator.mul, True)
    __truediv__, __rtruediv__ = _method(operator.truediv), _method(operator.truediv, True)
    __floordiv__, __rfloordiv__ = _method(operator.floordiv), _method(operator.floordiv, True)
    __mod__, __rmod__ = _method(operator.mod), _method(operator.mod, True)
    __pow__, __neg__ = _method(operator.pow), _method(operator.neg)


def of(atom: Atom) -> Expression:
    return Expression({(atom,): 1})


def kind_of(number: Any) -> type:
    if not isinstance(number, Expression):
        return type(number)
    return number.atom.kind if number.atom else int


def _terms(number: Any) -> Terms:
    return number.terms if isinstance(number, Expression) else {(): number}


def _sum(terms: Iterable[tuple[tuple[Atom, ...], int]]) -> Any:
    total = Counter[tuple[Atom, ...]]()
    for factors, count in terms:
        total[tuple(sorted(factors))] += count
    kept = {factors: count for factors, count in total.items() if count}
    return Expression(kept) if any(kept) else kept.get((), 0)


def bounds(number: Any) -> tuple[float, float]:
    """What a whole number is known to lie between."""
    low, high = 0.0, 0.0
    for factors, count in _terms(number).items():
        ends: tuple[float, float] = (count, count)
        for atom in factors:
            products = [a * b if a and b else 0 for a in ends for b in atom.bounds]
            ends = min(products), max(products)
        low, high = low + ends[0], high + ends[1]
    return low, high


def _opaque(function: Any, operands: tuple[Any, ...], limits: tuple[float, float] = Atom.bounds) -> Expression:
    kinds = set(map(kind_of, operands))
    if function in COMPARISONS or (function in (operator.and_, operator.or_) and kinds == {bool}):
        kind: type = bool
    elif function in (math.floor, math.ceil):
        kind = int
    else:
        kind = float if float in kinds or function in (operator.truediv, operator.pow) else int
    if function in _SIGNS:
        parts = [f"({each})" if isinstance(each, Expression) and not each.atom else str(each) for each in operands]
        text = f"({parts[0]} {_SIGNS[function]} {parts[1]})"
    else:
        text = f"{function.__name__}({', '.join(map(str, operands))})"
    return of(Atom(text, function, operands, kind, limits))


def _quotient(dividend: Any, divisor: Any) -> Any:
    (factors, count), *others = _terms(divisor).items()
    if dividend == divisor:
        return 1
    if others or count <= 0:
        return _opaque(operator.floordiv, (dividend, divisor))
    whole, rest = [], []
    for own, multiple in _terms(dividend).items():
        if Counter(factors) <= Counter(own) and (not multiple % count or not own):
            whole.append((tuple((Counter(own) - Counter(factors)).elements()), multiple // count))
            multiple %= count
        rest.append((own, multiple))
    left = _sum(rest)
    if not (factors or isinstance(left, Expression)) or left == 0:
        return _sum(whole)
    low, high = bounds(left)
    limits = Atom.bounds if low < 0 else (0, high) if factors or high == math.inf else (low // count, high // count)
    return _sum(whole) + _opaque(operator.floordiv, (left, divisor), limits)


def _extreme(function: Any, first: Any, second: Any) -> Any:
    low, high = bounds(first - second)
    if low >= 0 or high <= 0:
        return first if (low >= 0) == (function is max) else second
    for one, other in ((first, second), (second, first)):
        atom = other.atom if isinstance(other, Expression) else None
        if atom is not None and atom.function in (min, max) and one in atom.operands:
            return other if atom.function is function else one
    ends = [function(pair) for pair in zip(bounds(first), bounds(second))]
    return _opaque(function, tuple(sorted((first, second), key=str)), (ends[0], ends[1]))


def _compared(function: Any, first: Any, second: Any) -> Any:
    low, high = bounds(first - second)
    is_ordering = function not in (operator.eq, operator.ne)
    if function(low, 0) == function(high, 0) and (is_ordering or low == high or not low <= 0 <= high):
        return function(low, 0)
    return _opaque(function, (first, second))


def compute(function: Any, *operands: Any) -> Any:
    """A function of `operator` or `math`, `min` or `max`, of numbers and expressions."""
    if not any(isinstance(each, Expression) for each in operands):
        return function(*operands)
    if any(kind_of(each) is not int for each in operands):
        return _opaque(function, operands)
    first, second = operands[0], operands[-1]
    if function is operator.add:
        return _sum([*_terms(first).items(), *_terms(second).items()])
    if function is operator.mul:
        return _sum((a + b, m * n) for a, m in _terms(first).items() for b, n in _terms(second).items())
    if function in (operator.neg, operator.sub):
        return first * -1 if function is operator.neg else first + second * -1
    if function is operator.floordiv:
        return _quotient(first, second)
    if function is operator.mod:
        limits = (0, bounds(second)[1] - 1) if bounds(second)[0] > 0 else Atom.bounds
        return 0 if first // second * second == first else _opaque(function, operands, limits)
    if function is operator.pow and isinstance(second, int) and second >= 0:
        return math.prod([first] * second)
    if function in (math.floor, math.ceil, operator.abs):
        return _extreme(max, first, -first) if function is operator.abs else first
    if function in (min, max):
        return _extreme(function, first, second)
    return _compared(function, first, second) if function in COMPARISONS else _opaque(function, operands)


def measured_in(number: Any) -> set[Atom]:
    atoms = {atom for factors in _terms(number) for atom in factors}
    nested = [measured_in(each) for atom in atoms if atom.function for each in atom.operands]
    return {atom for atom in atoms if not atom.function}.union(*nested)


def evaluate(number: Any, given: Mapping[Atom, int]) -> Any:
    """The value with these sizes, and the example's for the others."""
    if not isinstance(number, Expression):
        return number
    if (atom := number.atom) is None:
        terms = number.terms.items()
        return sum(count * math.prod(evaluate(of(each), given) for each in factors) for factors, count in terms)
    if atom.function is None:
        return given.get(atom, atom.example)
    return atom.function(*[evaluate(each, given) for each in atom.operands])


def follows_inputs(number: Any) -> bool:
    """Whether the inputs' shapes decide it, so that `evaluate` works."""
    return all(atom.example is not None for atom in measured_in(number))


def frozen_by(number: Any, outcome: Any) -> list[str]:
    """The dynamic sizes that cannot leave their example, alone or with another, if the number is to keep this value."""
    if not follows_inputs(number):
        return []
    examples = {atom: atom.example or 0 for atom in sorted(measured_in(number))}

    def holds(given: dict[Atom, int]) -> bool:
        try:
            return min(given.values()) > 0 and evaluate(number, given) == outcome
        except ArithmeticError:
            return False

    def moves(atom: Atom) -> bool:
        shifts = [*range(1, 65), *range(-64, 0)]
        groups = [{atom, other} for other in examples]
        return any(holds({each: examples[each] + shift for each in group}) for shift in shifts for group in groups)

    if examples and holds({atom: 2 * example for atom, example in examples.items()}):
        return []
    return [f"{atom.text} at {example}" for atom, example in examples.items() if not moves(atom)]


def counterexample(number: Any, outcome: Any, least: int) -> dict[Atom, int] | None:
    """Sizes from `least` up at which the number has another value, if moving one size or all of them finds any."""
    atoms = sorted(measured_in(number))
    tried = [*range(least, 130), *[(1 << power) + step for power in range(8, 32) for step in (0, 1)]]
    for group in [*[[atom] for atom in atoms], atoms]:
        for size in tried:
            given = dict.fromkeys(group, size)
            with contextlib.suppress(ArithmeticError):
                if all(x.bounds[0] <= size <= x.bounds[1] for x in group) and evaluate(number, given) != outcome:
                    return given
    return None


def unified(first: Any, second: Any) -> Any:
    """The size of two dimensions that an operator needs to be equal. A runtime checks that itself."""
    if frozen := frozen_by(first - second, 0):
        raise FrozenSizeError(f"it needs {first} to equal {second}, which freezes {' and '.join(frozen)}")
    return second if isinstance(second, int) else first


def broadcast(*shapes: tuple[Any, ...]) -> tuple[Any, ...]:
    result: list[Any] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            own = result[axis]
            if size == 1 or own == 1 or size == own:
                result[axis] = size if own == 1 else own
            elif isinstance(size, int) or isinstance(own, int):
                result[axis] = unified(own, size)
            else:
                result[axis] = compute(max, own, size)
    return tuple(result)
