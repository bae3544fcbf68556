"""The recursions of connectionist temporal classification, on any device.

The states are the target's labels with a blank before, between and after them. Rows of log-probabilities over the
states are kept in double precision, with two impossible states at each end. `skips` is such a row: zero where a state
may be reached from the last but one, and otherwise minus infinity.
"""

from __future__ import annotations

from rushlight.codegen import Pointer, Span, Value, maths, maximum

MARGIN = 2


def log_sum(*terms: Value) -> Value:
    largest = terms[0].like(-1e300)  # finite, so that impossible terms give no NaN
    for term in terms:
        largest = maximum(largest, term)
    return largest + maths.log(sum((maths.exp(term - largest) for term in terms[1:]), maths.exp(terms[0] - largest)))


def reaching(past: Pointer, skips: Pointer, states: Span | Value) -> Value:
    """The paths from the frame before."""
    return log_sum(past[states], (past - 1)[states], (past - 2)[states] + skips[states])


def leaving(future: Pointer, skips: Pointer, states: Span | Value) -> Value:
    """The paths to the frame after."""
    return log_sum(future[states], (future + 1)[states], (future + 2)[states] + (skips + 2)[states])
