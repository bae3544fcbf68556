"""The last step that the normalisation kernels' backward passes share."""

from __future__ import annotations

from rushlight.codegen import Index, Pointer, Type, Variable, constant, float64, kernel, loop, spans, vector_lanes


@kernel
def add_parts(parts: Index, size: Index, first: Pointer, second: Pointer, sums: Pointer, *, element: Type) -> None:
    """Add up sums of shape [parts, 2, size]: the gradients of a weight and a bias."""
    for span in spans(size, vector_lanes(element)):
        totals = [Variable(constant(0, float64, span.lanes)) for _ in range(2)]
        for part in loop(parts):
            for number, total in enumerate(totals):
                total.value += (sums + (2 * part + number) * size)[span].to(float64)
        first[span], second[span] = totals[0].value, totals[1].value
