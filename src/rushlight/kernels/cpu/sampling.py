"""The Mersenne Twister MT19937, and the kernels that turn its stream into tensors.

The stream is sequential, so each kernel is one task. A run takes the output's address, then the generator's state,
then the sampler's parameters. Outputs are packed, and are filled in the order of their memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.codegen import (
    Arguments,
    Index,
    Indices,
    Pointer,
    Real,
    Span,
    Type,
    Value,
    Variable,
    at_most,
    blocks,
    float64,
    fma,
    int64,
    kernel,
    local_array,
    loop,
    pick,
    repeat_while,
    shuffle,
    spans,
    subroutine,
    uint32,
    uint64,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.iteration import Axis, Port, Stream, adapted, lanes_for
from rushlight.kernels.formulas import Described, Formula
from rushlight.kernels.variates import HAS_SPARE, NORMAL_GROUP, SPARE, STATE_WORDS, USED, normal_pair, unit_interval
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

_LAG = 397
_BLOCK = 512  # elements drawn at a time, which stay in the first cache until they are transformed
_LONGEST_NARROW_SHUFFLE = (2**32 - 1) // 20  # beyond it, the remainders of 32-bit words are visibly biased


@subroutine
def _twist(state: Indices) -> None:
    """Replace every word of the state. A word depends on none nearer than 227 before it, so vectors are safe."""
    words = state.cast(uint32)
    for start, stop, following, lagged in (
        (0, STATE_WORDS - _LAG, 1, _LAG),
        (STATE_WORDS - _LAG, STATE_WORDS - 1, 1, _LAG - STATE_WORDS),
        (STATE_WORDS - 1, STATE_WORDS, 1 - STATE_WORDS, _LAG - STATE_WORDS),
    ):
        own = words + start
        for span in spans(stop - start, vector_lanes(uint32) if stop - start > 1 else 1):
            joined = own[span] & 0x80000000 | (own + following)[span] & 0x7FFFFFFF
            own[span] = (own + lagged)[span] ^ joined >> 1 ^ -(joined & 1) & 0x9908B0DF
    state[USED] = 0


def _tempered(word: Value) -> Value:
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return word ^ word >> 18


@subroutine
def _next_word(state: Indices) -> Value:
    with when(state[USED] >= STATE_WORDS):
        _twist(state)
    state[USED] += 1
    return _tempered(state.cast(uint32)[state[USED] - 1]).to(int64)


@subroutine
def _next_words(state: Indices, words: Pointer, count: Index, *, element: Type) -> None:
    done = Variable(0)
    for _ in repeat_while(lambda: done.value < count):
        with when(state[USED] >= STATE_WORDS):
            _twist(state)
        length = at_most(count - done.value, STATE_WORDS - state[USED])
        source, target = state.cast(uint32) + state[USED], words + done.value
        for span in spans(length, vector_lanes(uint32)):
            target[span] = _tempered(source[span])
        state[USED] += length
        done.value += length


class _Block:
    """The next `count` draws of 32 or 64 bits. Of two words, the earlier is the more significant."""

    def __init__(self, state: Pointer, count: Value, type: Type) -> None:
        self.draws = local_array(type, _BLOCK)
        _next_words(state, self.draws, count * (type.size // 4), element=uint32)

    def __getitem__(self, span: Span) -> Value:
        bits = self.draws[span]
        return bits if bits.type == uint32 else bits << 32 | bits >> 32


class _Source:
    """One variate at a time."""

    def __init__(self, state: Pointer) -> None:
        self.state = state

    def wide_bits(self) -> Value:
        return (_next_word(self.state) << 32 | _next_word(self.state)).to(uint64)

    def uniform(self) -> Value:
        return unit_interval(self.wide_bits(), float64)

    def normal(self) -> Value:
        return _next_normal(self.state).view(float64)


@subroutine
def _next_normal(state: Indices) -> Value:
    """The bits of a float64. Variates come in pairs, and the second waits in the state."""
    result, source = Variable(state.cast(float64)[SPARE]), _Source(state)
    with when(state[HAS_SPARE] == 0):
        angle = source.uniform()
        result.value, state.cast(float64)[SPARE] = normal_pair(source.uniform(), angle)
    state[HAS_SPARE] ^= 1
    return result.value.view(int64)


def _ports(arguments: Arguments, streams: Sequence[Stream]) -> tuple[Port, Pointer, list[Port]]:
    output, state, *parameters = (Port(stream, arguments) for stream in streams)
    return output, state.pointer, parameters


@kernel
def elementwise(size: Index, arguments: Arguments, *, formula: Formula, streams: tuple[Stream, ...]) -> None:
    output, state, parameters = _ports(arguments, streams)
    for start, count in blocks(size, _BLOCK):
        block = _Block(state, count, formula.types[0])
        for span in spans(count, lanes_for(formula.types)):
            output.store(start, 1, span, *formula([block[span], *(each.load(start, 1, span) for each in parameters)]))


@kernel
def sequential(size: Index, arguments: Arguments, *, formula: Formula, streams: tuple[Stream, ...]) -> None:
    output, state, parameters = _ports(arguments, streams)
    for position in loop(size):
        span = Span(position, 1)
        values = [each.load(0, 1, span).to(type) for each, type in zip(parameters, formula.types[1:])]
        output.store(0, 1, span, formula.function(_Source(state), *values, **dict(formula.constants)))


@kernel
def grouped_normal(size: Index, output: Pointer, state: Indices, mean: Real, std: Real, *, element: Type) -> None:
    """Draws for every element, but writes only the whole groups."""
    type, half = element.computed, NORMAL_GROUP // 2
    width = max(NORMAL_GROUP, 2 * vector_lanes(type))
    halves = [[lane for lane in range(width) if lane // half % 2 == side] for side in (0, 1)]
    restored = [(halves[0] + halves[1]).index(lane) for lane in range(width)]
    for start, count in blocks(size, _BLOCK):
        block = _Block(state, count, type.unsigned)
        for span in spans(count & -NORMAL_GROUP, width):
            uniform = unit_interval(block[span], type)
            standard = shuffle(*normal_pair(*(pick(uniform, lanes) for lanes in halves)), restored)
            (output + start)[span] = fma(standard, std.to(type), mean.to(type))


@kernel
def permutation(size: Index, output: Indices, state: Indices, *, wide: bool) -> None:
    """Fisher and Yates's shuffle; with `wide`, its inside-out form on 64-bit draws."""
    if wide:
        for position in loop(size):
            other = (_Source(state).wide_bits() % (position + 1).to(uint64)).to(int64)
            output[position] = output[other]
            output[other] = position
        return
    for span in spans(size, vector_lanes(int64)):
        output[span] = span.positions
    for start, count in blocks(size - 1, _BLOCK):
        block = _Block(state, count, uint32)
        for position in loop(start, start + count):
            other = position + (block[Span(position - start, 1)] % (size - position).to(uint32)).to(int64)
            output[position], output[other] = output[other], output[position]


def plan(formula: Formula, output: Layout, parameters: Sequence[Described], rejects: bool) -> Run:
    """The formula takes random bits of its first type or, if it `rejects`, a `Source`; then the parameters.

    A parameter is a number, or a tensor laid out as the output is.
    """
    packed = Axis(output.numel, (1,))
    streams = (
        Stream.of(output, packed, 0),
        Stream(int64, "contiguous"),
        *(Stream.of(each, packed, 0, type) for each, type in zip(parameters, formula.types[1:])),
    )
    return adapted(
        prepare(sequential if rejects else elementwise, 1, output.numel, formula=formula, streams=streams), streams
    )


def plan_normal(output: Layout) -> Run:
    """For at least one group of elements. A remainder is covered by a last group that overlaps the one before."""
    element = output.dtype.element
    drawn = output.numel & -NORMAL_GROUP if element.is_narrow else output.numel  # as PyTorch's stream has it
    body, last = (prepare(grouped_normal, 1, size, element=element) for size in (drawn, NORMAL_GROUP))
    offset = (output.numel - NORMAL_GROUP) * output.dtype.itemsize

    def run(address: int, *arguments: Any) -> None:
        body(address, *arguments)
        last(address + offset, *arguments)

    return run if output.numel % NORMAL_GROUP else body


def plan_permutation(output: Layout) -> Run:
    return prepare(permutation, 1, output.numel, wide=output.numel >= _LONGEST_NARROW_SHUFFLE)
