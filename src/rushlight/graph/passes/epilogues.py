"""Running an elementwise loop inside the matmul or convolution that feeds it, on blocks that are still in the cache."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.graph.loops import Loop
from rushlight.graph.nodes import Access, Node, Overwrites, Step, described, users
from rushlight.graph.passes.renaming import redirect
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import period_of
from rushlight.runtime import devices

# An epilogue walks in short runs. With more tensors than this beside the result, a pass of its own is quicker.
_MOST_OTHERS = 2


class Finished(Step):
    """A node with a loop as its epilogue."""

    def __init__(self, node: Node, loop: Loop) -> None:
        self.node, self.loop, self.origins = node, loop, [*node.origins, *loop.origins]
        self.outputs, self.operands = [*node.outputs, *loop.outputs], [*node.operands, *loop.operands]

    def lower(self) -> tuple[Any, Any]:
        """The node's run, and the function that binds the loop's arguments into its last."""
        node, loop, outputs = self.node, self.loop, described(self.node.outputs)
        kernels = Kernels(outputs[0].device)
        run = node.primitive.lower(kernels, outputs, *described(node.operands), **node.attributes, finishing=True)
        return run, kernels.epilogue.plan(loop.formula, described(loop.outputs), described(loop.operands))


def _suits(loop: Loop, made: Access) -> bool:
    """Whether the loop walks a result in one order with its other tensors, which may also be by channel or column."""
    lead = loop.outputs[0].layout
    alike = [*loop.outputs, *(each for each in loop.reads() if each.buffer is made.buffer)]
    if not all(each.is_whole and each.layout.strides_for(loop.shape) == lead.strides_for(loop.shape) for each in alike):
        return False
    if any(each.buffer is made.buffer and each.layout.dtype is not made.layout.dtype for each in alike):
        return False
    others = {each.buffer for each in loop.accesses() if period_of(each.layout, lead) == (1, lead.numel)} - {
        made.buffer
    }
    if len(others) > _MOST_OTHERS:
        return False
    periods = {period_of(each.layout, lead) for each in loop.reads()} - {(1, lead.numel), (lead.numel, 1)}
    return len(periods) <= 1 and None not in periods and (lead.contiguous or not loop.formula.takes_position)


def attach_epilogues(steps: Sequence[Step]) -> list[Step]:
    touching, overwrites, result = users(steps), Overwrites(steps), list[Any](steps)
    for position, node in reversed(list(enumerate(steps))):
        if not isinstance(node, Node) or not node.primitive.takes_epilogue:
            continue
        (made,) = node.writes()
        if made.layout.device is not devices.cpu:  # a GPU's products are in libraries, which run no code of ours
            continue
        readers = touching[made.buffer][1:]
        loop = result[readers[0]] if readers else None
        if not isinstance(loop, Loop) or loop.fold is not None or loop.in_place or not _suits(loop, made):
            continue
        if not overwrites.allow_move(node, position, readers[0]):
            continue
        heir = next((each.buffer for each in loop.outputs if each.layout.dtype is made.layout.dtype), None)
        if heir is not None and len(readers) == 1 and made.buffer.slot is None:  # nothing else needs the raw result

            def inherited(access: Access, old: Any = made.buffer, new: Any = heir) -> Access:
                return access._replace(buffer=new) if access.buffer is old else access

            redirect(node, inherited, inherited)
            redirect(loop, inherited, inherited)
        for each in node.reads():
            touching[each.buffer] = sorted({*touching[each.buffer], readers[0]} - {position})
        result[position], result[readers[0]] = None, Finished(node, loop)
    return [each for each in result if each is not None]
