"""The `onnx` package, and what its operators accept."""

from __future__ import annotations

import functools
from typing import Any

from rushlight.onnx.exporting.errors import OnnxExporterError


def package() -> Any:
    try:
        import onnx
    except ImportError as error:
        raise ImportError("exporting to ONNX needs the onnx package: pip install 'rushlight[onnx]'") from error
    return onnx


def element(dtype: Any) -> int:
    names = {"float32": "FLOAT", "float64": "DOUBLE"}
    return getattr(package().TensorProto, names.get(dtype.name, dtype.name.upper().replace("_", "")))


@functools.cache
def check_dtypes(kind: str, opset: int, dtypes: tuple[Any, ...]) -> None:
    formals, bound = package().defs.get_schema(kind, opset).inputs, dict[str, Any]()
    for number, dtype in enumerate(dtypes):
        if dtype is None:
            continue
        formal = formals[min(number, len(formals) - 1)]
        if f"tensor({package().TensorProto.DataType.Name(element(dtype)).lower()})" not in formal.types:
            raise OnnxExporterError(f"ONNX's {kind} does not take {dtype} in opset {opset}")
        if bound.setdefault(formal.type_str, dtype) is not dtype:
            raise OnnxExporterError(f"ONNX's {kind} does not mix {bound[formal.type_str]} with {dtype}")
