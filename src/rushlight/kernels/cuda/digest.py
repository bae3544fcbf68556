"""A keyed hash of memory, which tells whether contents have changed.

Each word is masked with bits drawn from its position and a random key, and goes through a bijective mixer. The results
are added up, under two keys, by the reduction kernel.
"""

from __future__ import annotations

import array
import functools
import os

from rushlight.codegen import Value, int64, uint64
from rushlight.kernels.counters import mixed
from rushlight.kernels.cuda import copy, reduce
from rushlight.kernels.formulas import Fold, Formula, State
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

_KEYS = array.array("q", os.urandom(16))
_WORDS = {8: dtypes.int64, 4: dtypes.int32, 1: dtypes.uint8}
_SUMS = Fold(lambda type: [(0, int64)] * 2, lambda first, second: [a + b for a, b in zip(first, second)])


def _terms(word: Value, first_key: Value, second_key: Value, *, position: Value) -> State:
    return [mixed(word ^ mixed(position.to(uint64) + key.to(uint64))) for key in (first_key, second_key)]


def plan(digests: Layout, memory: Layout) -> Run:
    """The first row of `digests` takes two words for all of the bytes, and the others zeros."""
    clear = copy.plan(digests, int)

    @functools.cache
    def in_words(size: int) -> Run:
        words, formula = memory.new((memory.numel // size,), _WORDS[size]), Formula(_terms, (uint64, int64, int64))
        return reduce.plan(formula, _SUMS, [digests.new((1,))] * 2, [words, int, int], words.shape, [0])

    def run(output: int, address: int) -> int | None:
        size = next(size for size in _WORDS if not (address | memory.numel) % size)
        return clear(output, 0) or in_words(size)(output, output + 8, address, *_KEYS)

    return run
