"""Reading an ONNX model as a module: its graph is run node by node, by a rule for each operator."""

try:
    import onnx as _onnx
except ImportError as error:
    raise ImportError("reading ONNX needs the onnx package: pip install 'rushlight[onnx]'") from error

from rushlight.onnx.importing.files import load
from rushlight.onnx.importing.model import ImportedModel
from rushlight.onnx.importing.values import InvalidModelError
