"""The CRC-32 of a whole from those of its pieces, so that threads can sum the pieces."""

from __future__ import annotations

import functools

_POLYNOMIAL, _ONE = 0xEDB88320, 1 << 31  # the highest bit is the constant term


def _product(left: int, right: int) -> int:
    """Of two polynomials over GF(2), modulo the CRC's."""
    total = 0
    for power in range(32):
        total ^= right if left & (_ONE >> power) else 0
        right = (right >> 1) ^ (_POLYNOMIAL if right & 1 else 0)
    return total


@functools.lru_cache(1024)
def _shift(nbytes: int) -> int:
    """x to the power of that many bytes' bits."""
    if nbytes <= 1:
        return _ONE >> 8 * nbytes
    return _product(_shift(nbytes // 2), _shift(nbytes - nbytes // 2))


def joined(first: int, second: int, second_nbytes: int) -> int:
    """The checksum of one piece followed by another."""
    return _product(first, _shift(second_nbytes)) ^ second if first else second
