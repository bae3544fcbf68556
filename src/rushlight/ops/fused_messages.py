"""The steps that `compile` puts in place of a gather and a scatter. They are only ever lowered, never called."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.core.primitive import Primitive
from rushlight.kernels import Kernels
from rushlight.kernels.messages import Expression, Role
from rushlight.ops import arithmetic
from rushlight.ops.addressing import Gather
from rushlight.ops.edges import sort_edges
from rushlight.ops.remembering import digest
from rushlight.runtime import dtypes
from rushlight.runtime.cuda import driver
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, Shape
from rushlight.runtime.storage import Storage


class Positions(Primitive):
    """A vector of indices, checked, packed, and with negative ones counted from the end if it `wraps`."""

    def lower(self, kernels: Kernels, outputs: Any, index: Layout, *, rows: int, wraps: bool, error: Any) -> Run:
        return kernels.grouping.plan_positions(outputs[0], index, rows, wraps)

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        rows, highest = attributes["rows"], int(operands[0].amax())
        found = highest if highest >= rows else int(operands[0].amin())
        return attributes["error"](f"index {found} is out of bounds for dimension 0 with size {rows}")


class CheckedGather(Gather):
    """A gather whose indices another step checks, so that it can be dropped if nothing reads it."""

    can_fail = False


_groupings: weakref.WeakValueDictionary[Any, Storage] = weakref.WeakValueDictionary()


def _plan_grouping(
    kernels: Kernels, sources: Layout, targets: Layout, rows: tuple[int, int]
) -> tuple[Callable[[int, int], Storage], Sequence[Layout]]:
    """A function from the sources and targets to their offsets, followed by their entries, and those two layouts.

    Lists are often computed anew in each call, so a grouping is found by their contents. A step keeps one only when
    it meets the same lists twice in a row, which a sampled batch never is. A CUDA graph cannot ask, and always sorts.
    """
    layouts = sort_edges.infer(sources, targets, rows=rows)
    sort = sort_edges.lower(kernels, layouts, sources, targets, rows=rows)
    memories = [each.new((each.nbytes,), dtypes.uint8) for each in (sources, targets)]
    hashes = [(words, digest.lower(kernels, [words], each)) for each in memories for words in [digest.infer(each)]]
    last: Any = None, None

    def afresh(*addresses: int) -> Storage:
        made = Storage.on(targets.device, layouts[0].nbytes + layouts[1].nbytes)
        sort(made.address, made.address + layouts[0].nbytes, *addresses)
        return made

    def grouping(*addresses: int) -> Storage:
        nonlocal last
        if driver.current.capture is not None:
            return afresh(*addresses)
        digests = Storage.on(targets.device, sum(words.nbytes for words, _ in hashes))
        for (_, run), start, address in zip(hashes, (0, hashes[0][0].nbytes), addresses):
            run(digests.address + start, address)
        digests = digests.copy_on("cpu")
        found = _groupings.get(key := (sources, targets, rows, ctypes.string_at(digests.address, digests.nbytes)))
        if found is None:
            last = last[0], None
            found = _groupings[key] = afresh(*addresses)
        last = key, found if key == last[0] else None
        return found

    return grouping, layouts


class SumByTarget(Primitive):
    """The sum of the messages to each target, plus the number `start` if there is one."""

    def lower(
        self, kernels: Kernels, outputs: Any, start: Any, sources: Layout, targets: Layout, *values: Layout,
        expression: Expression, roles: tuple[Role, ...], rows: tuple[int, int],
    ) -> Run:  # fmt: skip
        grouping, (offsets, entries) = _plan_grouping(kernels, sources, targets, rows)
        lists = sources, targets, offsets, entries
        fold = kernels.messages.plan_fold(outputs[0], lists, values, expression, roles, "sum")
        add = start and arithmetic._add.lower(kernels, outputs, outputs[0], start)

        def run(result: int, start: Any, sources: int, targets: int, *values: int) -> None:
            grouped = grouping(sources, targets)
            fold(result, sources, targets, grouped.address, grouped.address + offsets.nbytes, *values)
            if start:
                add(result, result, start)

        return run


class SumOverFeatures(Primitive):
    """Each edge's message, summed over the dimensions where the result has length one."""

    def lower(
        self, kernels: Kernels, outputs: Any, sources: Layout, targets: Layout, *values: Layout,
        expression: Expression, roles: tuple[Role, ...], rows: tuple[int, int], features: Shape,
    ) -> Run:  # fmt: skip
        lists = sources, targets, None, None
        run = kernels.messages.plan_map(outputs[0], lists, values, expression, roles, features, *rows)
        return lambda result, sources, targets, *values: run(result, sources, targets, None, None, *values)


positions, checked_gather = Positions("positions"), CheckedGather("index")
sum_by_target, sum_over_features = SumByTarget("message_sum"), SumOverFeatures("message")
