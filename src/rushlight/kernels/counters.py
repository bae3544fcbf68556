"""Random bits as a function of a seed and a position, so that any thread can make any of them, and make them again."""

from __future__ import annotations

from rushlight.codegen import Value, uint32, uint64


def random_bits(seed: Value, position: Value) -> Value:
    """32 random bits (uint32) for each int64 position. The int64 seed is a scalar, or the same in every lane.

    Three rounds of multiply and shift, with the constants of Chris Wellons's public-domain search for integer hashes.
    Half of the key enters after the first round, so that two seeds never give shifted copies of one sequence.
    """
    # The key does not depend on the position, so this part leaves the loop.
    key = seed.to(uint64) + 0x1E3779B97F4A7C15
    for multiplier in (0x3F58476D1CE4E5B9, 0x14D049BB133111EB):
        key = (key ^ key >> 30) * multiplier
    key ^= key >> 31
    bits = position.to(uint32) + key.to(uint32)
    bits = (bits ^ bits >> 17) * 0xED5AD4BB + ((position >> 32).to(uint32) ^ (key >> 32).to(uint32))
    bits = (bits ^ bits >> 11) * 0xAC4C1B51
    bits = (bits ^ bits >> 15) * 0x31848BAB
    return bits ^ bits >> 14


def mixed(word: Value) -> Value:
    """A bijection of uint64 words, in which every bit affects all the others."""
    for _ in range(2):
        word = (word ^ word >> 32) * 0x2545F4914F6CDD1D
    return word ^ word >> 29
