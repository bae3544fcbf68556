"""From random bits to numbers: the mathematics that the samplers of every device share."""

from __future__ import annotations

import ctypes
import math
from typing import Protocol

from rushlight.codegen import Type, Value, fma, int32, maths, select
from rushlight.runtime.cuda import driver

# On the CPU a state is the Mersenne Twister's 32-bit words, then three 64-bit fields: how many of those words are
# used up, whether a normal variate is left over from the last pair, and that variate.
STATE_WORDS = 624
USED, HAS_SPARE, SPARE = range(STATE_WORDS // 2, STATE_WORDS // 2 + 3)
NORMAL_GROUP = 16  # normal variates made together: the first half gives the radii and the second half the angles
# For a GPU it is a seed and an offset, on the host. PyTorch's offsets count words, of which a counter gives four.
OFFSET_STEP = 4
_SeedAndOffset = ctypes.c_int64 * 2


def advance(state: int) -> tuple[int, int]:
    """The seed and the counter for one draw from the state of a GPU's generator, which moves on."""
    if driver.current.capture is not None:
        raise RuntimeError("random numbers cannot be drawn while a CUDA graph is captured: replays would repeat them")
    seed, offset = words = _SeedAndOffset.from_address(state)
    words[1] = offset + OFFSET_STEP
    return seed, offset // OFFSET_STEP


class Source(Protocol):
    """Scalar float64 variates, for samplers that do not know beforehand how many they need."""

    def uniform(self) -> Value: ...

    def normal(self) -> Value: ...


def unit_interval(bits: Value, type: Type) -> Value:
    """A float in [0, 1), from as many of the low bits as its significand holds."""
    digits = type.mantissa_bits + 1
    return (bits & (1 << digits) - 1).to(type.computed.signed).to(type) * 2.0**-digits


def normal_pair(first: Value, second: Value) -> tuple[Value, Value]:
    """Box and Muller's two independent normal variates, from two uniform ones in [0, 1)."""
    radius, angle = maths.sqrt(-2 * maths.log(1 - first)), 2 * math.pi * second
    # The angle is within one turn, so its reduction is far cheaper than that of a general sine and cosine.
    quarters = fma(second, 4, 0.5).to(int32)
    whole, terms = quarters.to(angle.type), 5 if angle.type.size == 4 else 9
    rest = fma(whole, -4.83826794896619231e-4, fma(whole, -1.5703125, angle))
    cosine, sine = (
        maths.polynomial(rest * rest, [(-1) ** term / math.factorial(2 * term + odd) for term in range(terms)])
        for odd in (0, 1)
    )
    sine, swapped = sine * rest, quarters & 1 != 0
    across = select(swapped, sine, cosine) * select(quarters + 1 & 2 != 0, -radius, radius)
    return across, select(swapped, cosine, sine) * select(quarters & 2 != 0, -radius, radius)
