"""Moving an elementwise loop into the first loop that reads its result, so that the values stay in registers."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.graph.loops import Loop, seen_through
from rushlight.graph.nodes import Access, Operand, Overwrites, Step, users

# Beyond these a kernel spills registers, and takes long to compile.
_MOST_PARTS, _MOST_OPERANDS = 48, 24
# A loop that is left alone can transpose in blocks, or run flat over short rows. Fused, it could not.
_WIDEST_STRIDE, _SHORTEST_RUN = 4, 8


def _absorb(consumer: Loop, producer: Loop, is_kept: bool) -> bool:
    (part,), shape = producer.parts, consumer.shape
    (made,) = part.outputs
    reads = [each for each in consumer.reads() if each.buffer is made.buffer]
    read = reads[0].layout.viewed(shape, reads[0].layout.strides_for(shape))
    if any(not each.at_start or each.layout.dtype is not made.layout.dtype for each in reads):
        return False
    if any(each.layout.strides_for(shape) != read.strides for each in reads):
        return False
    if is_kept and (consumer.fold is not None or not read.dense or read.numel != made.layout.numel):
        return False
    if read.numel > made.layout.numel and not producer.is_copy:  # it would be computed many times
        return False
    if part.formula.takes_position:
        numbering = seen_through(made.layout.new(producer.shape), made.layout, read, shape)
        if consumer.fold is not None or numbering is None or not numbering.contiguous:
            return False
    operands: list[Operand] = []
    for each in part.operands:
        if isinstance(each, Access):
            layout = seen_through(each.layout, made.layout, read, shape)
            if layout is None:
                return False
            stays = (
                each.in_row and shape[-1:] == each.layout.shape[-1:] and layout.strides[-1:] == each.layout.strides[-1:]
            )
            each = each._replace(layout=layout, in_row=stays)
        operands.append(each)
    added = [read, *(each.layout for each in operands if isinstance(each, Access))]
    before, after = consumer.innermost(), consumer.innermost(*added)
    if max(after.strides[-len(added) :]) > _WIDEST_STRIDE or after.size < min(before.size, _SHORTEST_RUN):
        return False
    made = made._replace(layout=read)
    consumer.parts.insert(0, part._replace(outputs=[made], operands=operands))
    consumer.kept += [made] * is_kept
    return True


def fuse_loops(steps: Sequence[Step]) -> list[Step]:
    touching, overwrites = users(steps), Overwrites(steps)
    homes = list(range(len(steps)))  # the step that each has become part of
    for position, step in reversed(list(enumerate(steps))):
        if not isinstance(step, Loop) or step.fold is not None or len(step.outputs) > 1 or not step.outputs[0].is_whole:
            continue
        buffer = step.outputs[0].buffer
        readers = sorted({homes[each] for each in touching[buffer] if each != position})
        if not readers or not overwrites.allow_move(step, position, readers[0]):
            continue
        consumer = steps[readers[0]]
        if not isinstance(consumer, Loop) or len(consumer.parts) >= _MOST_PARTS:
            continue
        fits = len(consumer.operands) + len(step.operands) <= _MOST_OPERANDS
        if fits and _absorb(consumer, step, len(readers) > 1 or buffer.slot is not None):
            homes[position] = readers[0]
    return [step for position, step in enumerate(steps) if homes[position] == position]
