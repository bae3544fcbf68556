"""Edge lists, and their grouping by target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.messages import BAD_SOURCE
from rushlight.ops.remembering import remembered
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

# Up to this many edges and sources, entries take four bytes each.
NARROW_LIMIT = (1 << 31) - 1


def entry_dtype(count: int) -> dtypes.dtype:
    return dtypes.int32 if count <= NARROW_LIMIT else dtypes.int64


def index_failure(status: int, sources: Any, targets: Tensor, source_rows: int, target_rows: int) -> IndexError:
    """The error for a list that names a row which does not exist."""
    role, indices, rows = (
        ("source", sources, source_rows) if status == BAD_SOURCE else ("destination", targets, target_rows)
    )
    edge = int(((indices < 0) | (indices.long() >= rows)).byte().argmax())
    return IndexError(f"the {role} index {int(indices[edge])} at position {edge} is out of range for {rows} rows")


def check_lists(sources: Layout | None, targets: Layout) -> None:
    for each in (targets,) if sources is None else (sources, targets):
        if each.dtype is not dtypes.int64 and each.dtype is not dtypes.int32:
            raise TypeError(f"indices must have dtype int64 or int32, but got {each.dtype}")
        if each.ndim != 1:
            raise ValueError(f"indices must be a vector, but got shape {list(each.shape)}")
    if sources is not None and sources.numel != targets.numel:
        raise ValueError(f"there are {sources.numel} source indices but {targets.numel} destination indices")


class SortEdges(Primitive):
    """Check the indices, and give the `offsets` and `entries` of the edges in a stable order of their targets.

    Row `r` has `entries[offsets[r]:offsets[r + 1]]`. An entry is an edge's number and, if there are any, its source.
    """

    differentiable_results = 0

    def infer(self, sources: Layout | None, targets: Layout, *, rows: tuple[int, int]) -> tuple[Layout, Layout]:
        check_lists(sources, targets)
        entries = targets.new((targets.numel, 1 if sources is None else 2), entry_dtype(max(targets.numel, rows[0])))
        return targets.new((rows[1] + 1,), dtypes.int64), entries

    def lower(self, kernels: Kernels, outputs: Any, sources: Any, targets: Layout, *, rows: tuple[int, int]) -> Run:
        return kernels.grouping.plan_sort(*outputs, sources, targets, rows[0])

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        return index_failure(status, operands[0], operands[1], *attributes["rows"])


class Boundaries(Primitive):
    """The offsets of ids that are in order, which it checks."""

    differentiable_results = 0

    def infer(self, ids: Layout, *, rows: int) -> Layout:
        check_lists(None, ids)
        return ids.new((rows + 1,), dtypes.int64)

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], ids: Layout, *, rows: int) -> Run:
        return kernels.grouping.plan_boundaries(outputs[0], ids)

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        ids = operands[0]
        if (lowest := int(ids.amin())) < 0:
            return ValueError(f"segment ids must not be negative, but got {lowest}")
        place = int((ids[1:] < ids[:-1]).byte().argmax()) + 1
        return ValueError(
            f"segment ids must be sorted, but {int(ids[place])} at position {place} follows {int(ids[place - 1])}"
        )


sort_edges, boundaries = SortEdges("sort_edges"), Boundaries("segment_boundaries")


def _grouped(targets: Tensor, sources: Tensor | None, rows: tuple[int, int], in_order: bool) -> tuple[Tensor, Any]:
    return (boundaries(targets, rows=rows[1]), None) if in_order else sort_edges(sources, targets, rows=rows)


class Edges(NamedTuple):
    """Edge `e` leads from row `sources[e]` to row `targets[e]`. Without sources, it only belongs to its target."""

    sources: Tensor | None
    targets: Tensor
    source_rows: int
    target_rows: int
    in_order: bool = False  # a promise, for edges without sources, that the targets never fall

    def grouped(self) -> tuple[Tensor, Tensor | None]:
        """The offsets and entries, which are kept while the lists are unchanged. Edges in order need no entries."""
        return remembered(_grouped, self.targets, self.sources, (self.source_rows, self.target_rows), self.in_order)

    def reversed(self) -> Edges:
        assert self.sources is not None
        return Edges(self.targets, self.sources, self.target_rows, self.source_rows)
