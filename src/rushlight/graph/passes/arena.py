"""Placing the temporaries of a program in one block, where those that are never needed together share memory."""

from __future__ import annotations

import bisect

from rushlight.graph.nodes import Buffer


def place(touching: dict[Buffer, list[int]]) -> tuple[dict[Buffer, int], int]:
    """Each temporary's offset, and the size of the block. Each takes the lowest gap that fits when it is made."""
    places: dict[Buffer, int] = {}
    live: list[tuple[int, int, int]] = []  # start, end and last use, by start
    size = 0
    for buffer, positions in touching.items():
        if buffer.slot is None:
            live, start = [each for each in live if each[2] >= positions[0]], 0
            nbytes = -(-buffer.layout.nbytes // 64) * 64
            for begin, end, _ in live:
                if start + nbytes <= begin:
                    break
                start = max(start, end)
            bisect.insort(live, (start, start + nbytes, positions[-1]))
            places[buffer], size = start, max(size, start + nbytes)
    return places, size
