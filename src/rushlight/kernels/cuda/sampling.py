"""Random tensors from Philox4x32-10 (Salmon and others, 2011), so that any thread can make any element.

The key is the generator's seed, and the counter is its offset and a position. A run takes the output's address, then
that of the generator's state on the host, then the sampler's parameters. Outputs are packed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from rushlight.codegen import (
    Arguments,
    Index,
    Pointer,
    Real,
    Span,
    Type,
    Value,
    Variable,
    float64,
    fma,
    uint32,
    uint64,
    when,
)
from rushlight.codegen.gpu import THREADS, block, gpu_kernel, grid_thread, thread
from rushlight.kernels import Kernels
from rushlight.kernels.cuda.iteration import blocks_for
from rushlight.kernels.formulas import Described, Formula, unchanged
from rushlight.kernels.operands import Port, Stream, adapted, ceiling
from rushlight.kernels.variates import advance, normal_pair, unit_interval
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Axis, Layout
from rushlight.runtime.storage import Storage

_BYTES = 16  # that one counter gives
_POSITION_BITS = 40  # more than a GPU has elements. The bits above count the draws for one element.


def _halves(word: Value) -> tuple[Value, Value]:
    return word.to(uint32), (word >> 32).to(uint32)


def philox(seed: Value, offset: Value, position: Value, type: Type) -> list[Value]:
    """128 random bits, as uint32 or uint64 values."""
    (a, b), (c, d), (key, other_key) = _halves(offset), _halves(position), _halves(seed)
    for _ in range(10):
        (low, high), (other_low, other_high) = _halves(a.to(uint64) * 0xD2511F53), _halves(c.to(uint64) * 0xCD9E8D57)
        a, b, c, d = other_high ^ b ^ key, other_low, high ^ d ^ other_key, low
        key, other_key = key + 0x9E3779B9, other_key + 0xBB67AE85
    return (
        [a, b, c, d] if type == uint32 else [high.to(uint64) << 32 | low.to(uint64) for high, low in ((a, b), (c, d))]
    )


class _Source:
    """One element's variates, one at a time."""

    def __init__(self, seed: Value, offset: Value) -> None:
        self.seed, self.offset, self.position = seed, offset, Variable(grid_thread())

    def _uniform_pair(self) -> list[Value]:
        draws = philox(self.seed, self.offset, self.position.value, uint64)
        self.position.value += 1 << _POSITION_BITS
        return [unit_interval(bits, float64) for bits in draws]

    def uniform(self) -> Value:
        return self._uniform_pair()[0]

    def normal(self) -> Value:
        return normal_pair(*self._uniform_pair())[0]


def _dealt(values: Sequence[Value], size: Value) -> Iterator[tuple[Value, Value]]:
    """Each of a thread's values with its position, where that exists. Neighbouring threads take neighbours."""
    for number, value in enumerate(values):
        position = (block() * len(values) + number) * THREADS + thread()
        with when(position < size):
            yield value, position


@gpu_kernel
def elementwise(
    size: Index, seed: Index, offset: Index, arguments: Arguments, *, formula: Formula, streams: tuple[Stream, ...]
) -> None:
    output, *parameters = (Port(stream, arguments) for stream in streams)
    for bits, position in _dealt(philox(seed, offset, grid_thread(), formula.types[0]), size):
        span = Span(position, 1)
        output.store(0, 1, span, *formula([bits, *(each.load(0, 1, span) for each in parameters)]))


@gpu_kernel
def rejecting(
    size: Index, seed: Index, offset: Index, arguments: Arguments, *, formula: Formula, streams: tuple[Stream, ...]
) -> None:
    output, *parameters = (Port(stream, arguments) for stream in streams)
    span = Span(grid_thread(), 1)
    with when(grid_thread() < size):
        values = [each.load(0, 1, span).to(type) for each, type in zip(parameters, formula.types[1:])]
        output.store(0, 1, span, formula.function(_Source(seed, offset), *values, **dict(formula.constants)))


@gpu_kernel
def normal(size: Index, seed: Index, offset: Index, output: Pointer, mean: Real, std: Real, *, element: Type) -> None:
    type = element.computed
    uniform = [unit_interval(bits, type) for bits in philox(seed, offset, grid_thread(), type.unsigned)]
    standard = [each for pair in zip(uniform[::2], uniform[1::2]) for each in normal_pair(*pair)]
    for value, position in _dealt(standard, size):
        output[position] = fma(value, std.to(type), mean.to(type))


def _advancing(launch: Run) -> Run:
    def run(output: int, state: int, *parameters: Any) -> int | None:
        return launch(*advance(state), output, *parameters)

    return run


def plan(formula: Formula, output: Layout, parameters: Sequence[Described], rejects: bool) -> Run:
    """The formula takes random bits of its first type or, if it `rejects`, a `Source`; then the parameters.

    A parameter is a number, or a tensor laid out as the output is.
    """
    size, types = output.numel, [output.dtype.element, *formula.types[1:]]
    streams = tuple(Stream.of(each, Axis(size, (1,)), 0, type) for each, type in zip([output, *parameters], types))
    kernel, threads = (rejecting, size) if rejects else (elementwise, ceiling(size, _BYTES // formula.types[0].size))
    launch = prepare(kernel, output.device, blocks_for(threads), size, formula=formula, streams=streams)
    return _advancing(adapted(launch, [Stream(uint32, "integer")] * 2 + [*streams]))


def plan_normal(output: Layout) -> Run:
    element = output.dtype.element
    blocks = blocks_for(ceiling(output.numel, _BYTES // element.computed.size))
    return _advancing(prepare(normal, output.device, blocks, output.numel, element=element))


def plan_permutation(output: Layout) -> Run:
    """The order of random keys of 64 bits, among which ties are too rare to bias it."""
    row = output.new((1, output.numel))
    draw = plan(Formula(unchanged, (uint64,)), row, [], rejects=False)
    sort = Kernels(output.device).sort.plan(row, row, output.numel - 1, False)

    def run(address: int, state: int) -> None:
        keys = Storage.on(row.device, row.nbytes)
        draw(keys.address, state)
        sort(address, keys.address)

    return run
