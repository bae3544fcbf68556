"""Keeping images channels-last between convolutions, which then need not transpose them.

A convolution takes each image in either format. Other steps want theirs alike, which ties buffers into groups. A group
changes format only if all of it can, so no step is ever added to convert.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from rushlight.graph.loops import Loop, seen_through
from rushlight.graph.nodes import Access, Buffer, Node, Step
from rushlight.graph.passes.renaming import redirect
from rushlight.runtime.layouts import Layout, channels_last_order

_FEWEST_CHANNELS = 8


def _is_image(layout: Layout) -> bool:
    """Whether it is a batch of images whose format makes a difference."""
    return layout.ndim == 4 and layout.shape[1] > 1 and layout.shape[2] * layout.shape[3] > 1 and layout.numel > 0


def _channels_last(layout: Layout) -> Layout:
    return layout.new(layout.shape, order=channels_last_order(4))


def _can_change(buffer: Buffer) -> bool:
    own = buffer.layout
    return buffer.slot is None and _is_image(own) and own.contiguous and own.shape[1] >= _FEWEST_CHANNELS


def _changed(access: Access) -> Access | None:
    """The same elements once the buffer is channels-last: all of them, or a range of images or channels."""
    own, layout = access.buffer.layout, access.layout
    if access.offset is not None or layout.dtype is not own.dtype or layout.shape[2:] != own.shape[2:]:
        return None
    new = _channels_last(own)
    image, rest = divmod(access.shift // own.dtype.itemsize, own.strides[0])
    channel, rest = divmod(rest, own.strides[1])
    if layout.shape == own.shape and layout.contiguous:
        return access._replace(layout=new)
    seen = seen_through(new, own, layout, layout.shape)
    if seen is None or rest or layout.strides[1] != own.strides[1] or channel + layout.shape[1] > own.shape[1]:
        return None
    return access._replace(layout=seen, shift=(image * new.strides[0] + channel) * own.dtype.itemsize, in_row=False)


def _is_plain(access: Access) -> bool:
    return access.is_whole and access.layout.contiguous and access.layout.shape == access.buffer.layout.shape


def _ties(step: Step) -> tuple[list[Access], list[Access]]:
    """The images that a step takes in either format, and those that it needs alike."""
    accesses = list(step.accesses())
    if isinstance(step, Loop):
        if step.fold is not None and any(_is_image(each.layout) for each in step.outputs):
            return [], []
        spread = [each.layout.strides_for(step.shape) for each in accesses]
        return [], [each for each, own in zip(accesses, spread) if len(own) == 4 and own[1] and (own[2] or own[3])]
    assert isinstance(step, Node)
    images = [each for each in accesses if _is_image(each.layout)]
    free = [accesses[number] for number in step.primitive.any_format]
    is_tied = step.primitive.one_format and all(map(_is_plain, images))
    return [each for each in free if _is_plain(each)], images if is_tied else []


def choose_formats(steps: Sequence[Step]) -> list[Step]:
    groups: dict[Buffer, set[Buffer]] = {}
    wanted, fixed = set[Buffer](), set[Buffer]()
    for step in steps:
        free, tied = _ties(step)
        wanted.update(each.buffer for each in free)
        fixed.update(each.buffer for each in (Counter(step.accesses()) - Counter(free + tied)))
        fixed.update(each.buffer for each in free + tied if not _can_change(each.buffer) or _changed(each) is None)
        group = max((groups.setdefault(each.buffer, {each.buffer}) for each in tied), key=len, default=set())
        for each in tied:
            if groups[each.buffer] is not group:
                group |= groups[each.buffer]
                groups.update(dict.fromkeys(groups[each.buffer], group))
    changing = {
        each
        for buffer in wanted
        for group in [groups.get(buffer, {buffer})]
        if fixed.isdisjoint(group)
        for each in group
    }

    def change(access: Access) -> Access:
        return _changed(access) or access if access.buffer in changing else access

    for step in steps:
        if (
            isinstance(step, Node)
            and step.primitive.one_format
            and any(each.buffer in changing for each in step.accesses())
        ):
            step.attributes = {
                name: _channels_last(value) if isinstance(value, Layout) and _is_image(value) else value
                for name, value in step.attributes.items()
            }
        redirect(step, change, change)
    for buffer in changing:
        buffer.layout = _channels_last(buffer.layout)
    return list(steps)
