"""Models as ONNX files. It needs the `onnx` extra."""

import importlib as _importlib
import typing as _typing

from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.export import OperatorExportTypes, TrainingMode, export, is_in_onnx_export
from rushlight.onnx.exporting.program import ONNXProgram

if _typing.TYPE_CHECKING:
    from rushlight.onnx import backend
    from rushlight.onnx.importing import InvalidModelError, load
else:

    def __getattr__(name):  # these import the onnx package, which the rest of this module can do without
        if name == "backend":
            return _importlib.import_module(f"{__name__}.backend")
        if name in ("InvalidModelError", "load"):
            return getattr(_importlib.import_module(f"{__name__}.importing"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
