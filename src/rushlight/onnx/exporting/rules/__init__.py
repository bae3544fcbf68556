"""A rule for each operator that can be exported, a file to a family."""

from rushlight.onnx.exporting.rules import (
    attention,
    creation,
    indexing,
    losses,
    messages,
    norms,
    pointwise,
    products,
    recurrent,
    reductions,
    resizing,
    shapes,
    table,
    windows,
)
