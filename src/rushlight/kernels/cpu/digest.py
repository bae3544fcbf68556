"""A keyed hash of memory at the speed of reading it, which tells whether contents have changed.

Each block is hashed twice with NH, the inner hash of UMAC, under independent random keys. Whatever the change to a
block, both sums stay the same with a chance of about 2^-64. Blocks are chained through a bijective mixer.
"""

from __future__ import annotations

import array
import functools
import os

from rushlight.codegen import (
    Address,
    Index,
    Indices,
    Span,
    Table,
    Variable,
    at_most,
    blocks,
    constant,
    kernel,
    lane_sum,
    local_array,
    loop,
    task,
    uint8,
    uint64,
    vector_lanes,
    when,
)
from rushlight.kernels.counters import mixed
from rushlight.kernels.cpu.iteration import ceiling
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

_BLOCK_WORDS = 512
_BLOCK_BYTES = 8 * _BLOCK_WORDS
_LOW = (1 << 32) - 1


@kernel
def hash_bytes(size: Index, share: Index, keys: Indices, digests: Indices, memory: Address) -> None:
    start, lanes, keys = task() * share, vector_lanes(uint64), keys.cast(uint64)
    states, padded = [Variable(constant(0, uint64)) for _ in range(2)], local_array(uint8, _BLOCK_BYTES)
    for offset, length in blocks(at_most(share, size - start), _BLOCK_BYTES):
        block, address = memory + (start + offset), Variable((memory + (start + offset)).address)
        with when(length < _BLOCK_BYTES):
            for byte in loop(0, _BLOCK_BYTES, 16):
                padded[Span(byte, 16)] = block[Span(byte, 16, length - byte)]
            address.value = padded.address
        words, sums = keys.at(address.value, uint64), [Variable(constant(0, uint64, lanes)) for _ in states]
        for word in loop(0, _BLOCK_WORDS, lanes):
            (words + (word + 256)).prefetch()
            data = words[Span(word, lanes)]
            for number, total in enumerate(sums):
                key = keys[Span(word + number * _BLOCK_WORDS, lanes)]
                total.value += (data + key & _LOW) * ((data >> 32) + (key >> 32) & _LOW)
        for state, total in zip(states, sums):
            state.value = mixed(state.value + lane_sum(total.value))
    for number, state in enumerate(states):
        digests[2 * task() + number] = state.value


@functools.cache
def _keys() -> Table:
    return Table(array.array("q", os.urandom(2 * _BLOCK_BYTES)))


def plan(digests: Layout, memory: Layout) -> Run:
    """Each row of `digests` takes two words for its share of the bytes."""
    parts = digests.shape[0]
    return prepare(hash_bytes, parts, memory.numel, ceiling(memory.numel, parts * _BLOCK_BYTES) * _BLOCK_BYTES, _keys())
