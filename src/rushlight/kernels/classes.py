"""The arithmetic of cross-entropy and negative log-likelihood for class indices, on any device.

Scores are logits, or else log-probabilities already. Log-probabilities are never stored: backward finds them again
from the logits and each line's log-sum-exp. A loss's `state` holds a reduced loss's divisor, and then those.
"""

from __future__ import annotations

from collections.abc import Callable

from rushlight.codegen import Pointer, Span, Type, Value, float64, fma, maths, report, select


class Targets:
    """The classes of the lines at `own`, whether they count, and their weights, which are zero where they do not."""

    def __init__(
        self, targets: Pointer, own: Span, length: Value, ignored: Value, weights: Pointer | None, type: Type
    ) -> None:
        self.classes, self.length, self.type = targets[own], length, type
        wanted, known = (self.classes != ignored) & own.exists, (self.classes >= 0) & (self.classes < length)
        self.counts, self._wrong = wanted & known, wanted & ~known
        self.weight = self.counts.to(type) if weights is None else weights.gather(self.classes, self.counts)

    def check(self) -> None:
        report(self._wrong)

    def smoothed(self, loss: Value, spread: Value, smoothing: Value) -> Value:
        """Mix the weighted loss with `spread`, the sum of those that all the classes would give."""
        return ((1 - smoothing) * loss.to(float64) + smoothing / self.length.to(float64) * spread).to(self.type)


class Slopes:
    """The gradient of a line's scores. `normaliser` is the log-sum-exp of logits, and None for log-probabilities."""

    def __init__(
        self, targets: Targets, grad: Value, normaliser: Value | None, smoothing: Value | None, all_weights: Value
    ) -> None:
        scale, type = select(targets.counts, grad, 0), targets.type
        self._classes, self._on_each, self._parts = targets.classes, None, None
        self._on_target = self._on_all = scale * targets.weight
        if smoothing is not None:
            self._on_target = self._on_target * (1 - smoothing).to(type)
            self._on_each = scale * (smoothing / targets.length.to(float64)).to(type)
            self._on_all = fma(self._on_each, all_weights.to(type), self._on_target)
        if normaliser is not None:  # two parts keep the precision that large logits would otherwise cost
            high = normaliser.to(type)
            self._parts = high, (normaliser - high.to(float64)).to(type)

    def at(
        self, classes: Value, logits: Value | None, weights: Value | None, exp: Callable[[Value], Value] = maths.exp
    ) -> Value:
        """For some classes, given their scores if those are logits, and their weights if they have any."""
        value = select(classes == self._classes, -self._on_target, 0)
        if self._on_each is not None:
            value = value - (self._on_each if weights is None else self._on_each * weights)
        if logits is None or self._parts is None:
            return value
        return fma(exp(logits - self._parts[0] - self._parts[1]), self._on_all, value)
