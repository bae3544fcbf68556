"""The rules, a module to a family. An operator with no rule runs as the function that ONNX defines it by, if any."""

from rushlight.onnx.importing.operators import (
    control,
    detection,
    elementwise,
    indexing,
    layers,
    quantization,
    recurrent,
    reductions,
    resizing,
    shapes,
    sources,
    windows,
)
