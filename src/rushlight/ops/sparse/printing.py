"""Sparse tensors as text."""

from __future__ import annotations

from rushlight.core.tensor import Tensor
from rushlight.ops.formats import sparse_coo, sparse_csc, sparse_csr
from rushlight.ops.printing import elements_text, history_remarks, with_remarks
from rushlight.ops.sparse.tensor import SparseTensor, parts
from rushlight.runtime import dtypes

_NAMES = {
    sparse_coo: ("indices", "values"),
    sparse_csr: ("crow_indices", "col_indices", "values"),
    sparse_csc: ("ccol_indices", "row_indices", "values"),
}
_OPENING = "tensor("


def _part_text(name: str, part: Tensor) -> str:
    heading = f"{name}={_OPENING}"
    elements = "..." if part.is_meta else elements_text(part, len(_OPENING) + len(heading))
    size = f", size={tuple(part.shape)}" if part.is_meta or not part.numel() else ""
    return f"{heading}{elements}{size})"


def __repr__(input: Tensor) -> str:
    pattern, values = parts(input)
    texts = map(_part_text, _NAMES[input.layout], (*pattern.stored, values))
    remarks = [*([] if input.is_cpu else [f"device='{input.device}'"]), f"size={tuple(input.shape)}"]
    remarks += [] if input.is_meta else [f"nnz={pattern.count}"]
    default = dtypes.get_default_dtype()
    default_complex = dtypes.complex128 if default is dtypes.float64 else dtypes.complex64
    remarks += [] if input.dtype in (default, default_complex, dtypes.int64, dtypes.bool) else [f"dtype={input.dtype}"]
    remarks += [f"layout={input.layout}", *history_remarks(input)]
    text = _OPENING + (",\n" + " " * len(_OPENING)).join(texts)
    heading = "Parameter containing:\n" if getattr(input, "_is_param", False) else ""
    return heading + with_remarks(text, remarks, len(_OPENING), on_new_line=input.layout is sparse_coo)


SparseTensor.__repr__ = __repr__  # type: ignore[assignment, method-assign]
