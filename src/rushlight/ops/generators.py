"""Random number generators, and the primitive that draws from one."""

from __future__ import annotations

import os
import struct
import threading
from collections.abc import Callable, Sequence
from operator import index
from typing import Any, Self

from rushlight.codegen import Type, Value, uint64
from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor, wrap
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Described, Formula
from rushlight.kernels.variates import STATE_WORDS
from rushlight.runtime import devices, dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

__all__ = ["Generator", "default_generator", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]

_HELD = struct.Struct(f"{STATE_WORDS}Iqqd")  # see kernels.variates
# PyTorch's layout, so that checkpoints interchange: seed, words left plus one, whether seeded, words used, the words,
# the spare normal variate, and whether there is one.
_EXCHANGED = struct.Struct(f"<QiiQ{STATE_WORDS}Q8xd8xi12x")
_FRESH = STATE_WORDS + 1  # the count of used words in a state that was only just seeded
_DEFAULT_SEED = 67280421310721

# Kernels run without the GIL. One lock serves every generator, so that a fork can wait for all draws in progress.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def _tensor_of(content: bytes, dtype: dtypes.dtype) -> Tensor:
    return wrap(Storage.holding(content), Layout((len(content) // dtype.itemsize,), None, dtype, devices.cpu))


class Generator:
    """A stream of random numbers: the Mersenne Twister, which gives PyTorch's CPU numbers for the same seed."""

    def __init__(self, device: devices.DeviceLike = "cpu") -> None:
        self.device = devices.resolve(device or devices.cpu)
        if self.device is not devices.cpu:
            raise RuntimeError(f"Generator(): the {self.device} device has no random numbers")
        self.manual_seed(_DEFAULT_SEED)

    def manual_seed(self, seed: int) -> Self:
        """Restart the stream. Only the seed's low 32 bits decide it; a negative seed counts back from 2**64."""
        if not hasattr(seed, "__index__") or isinstance(seed, bool):
            raise RuntimeError(f"manual_seed(): the seed must be an integer, but got {type(seed).__name__}")
        if not -(2**63) <= index(seed) < 2**64:
            raise ValueError(f"manual_seed(): the seed must fit in 64 bits, but got {seed}")
        words = [word := index(seed) & 0xFFFFFFFF]
        words += [word := 1812433253 * (word ^ word >> 30) + number & 0xFFFFFFFF for number in range(1, STATE_WORDS)]
        return self._restart(index(seed) % 2**64, *words, _FRESH, False, 0)

    def _restart(self, seed: int, *fields: float) -> Self:
        with _lock:
            self._seed, self._state = seed, _tensor_of(_HELD.pack(*fields), dtypes.int64)
        return self

    def seed(self) -> int:
        """Restart the stream from a seed that the operating system picks, and return that seed."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed

    def get_state(self) -> Tensor:
        """The place in the stream, as bytes in PyTorch's layout."""
        with _lock:
            seed, (*words, used, has_spare, spare) = self._seed, _HELD.unpack(self._state._storage.memory())
        left, used = (1, 0) if used == _FRESH else (_FRESH - used, used)
        return _tensor_of(
            _EXCHANGED.pack(seed, left, 1, used, *words, spare if has_spare else 0, has_spare), dtypes.uint8
        )

    def set_state(self, new_state: Tensor) -> Self:
        """Go back to a place that `get_state` gave."""
        if not isinstance(new_state, Tensor) or new_state.dtype is not dtypes.uint8:
            raise TypeError("set_state(): RNG state must be a tensor of dtype torch.uint8")
        if new_state.numel() != _EXCHANGED.size:
            raise RuntimeError(f"set_state(): RNG state must have {_EXCHANGED.size} bytes, but has {new_state.numel()}")
        content = bytes(new_state.flatten().tolist())
        seed, left, seeded, used, *words, spare, has_spare = _EXCHANGED.unpack(content)
        if not (seeded and 0 < left <= STATE_WORDS and used <= STATE_WORDS):
            raise RuntimeError("set_state(): Invalid mt19937 state")
        used = _FRESH if (left, used) == (1, 0) else _FRESH - left
        return self._restart(seed, *(word & 0xFFFFFFFF for word in words), used, bool(has_spare), spare)

    def clone_state(self) -> Generator:
        """Another generator at the same place in the stream."""
        return Generator(self.device).set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.device,), bytes(self.get_state().tolist())

    def __setstate__(self, state: bytes) -> None:
        self.set_state(_tensor_of(state, dtypes.uint8))


default_generator = Generator()
default_generator.seed()


def manual_seed(seed: int) -> Generator:
    """Seed the default generator, and return it."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Seed the default generator unpredictably, and return the seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed that the default generator started from."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's place in its stream, as a tensor of bytes."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Put the default generator back at a place that `get_rng_state` gave."""
    default_generator.set_state(new_state)


class Sampling(Primitive):
    """Fills a packed layout from a generator, whose state is the first operand and is advanced in place.

    The other operands are parameters: numbers, or tensors laid out as the result is.
    """

    differentiable_results = 0
    is_recorded = False
    writes_in_place = True

    def infer(self, state: Layout, *parameters: Described, layout: Layout, **constants: Any) -> Layout:
        for each in parameters:
            if not isinstance(each, Layout):
                dtypes.of_number(each or type(None))
            elif each.shape != layout.shape or each.strides_for(each.shape) != layout.strides_for(layout.shape):
                raise RuntimeError(f"expected parameters laid out as {layout}, but got {each}")
        return layout

    def check_devices(self, device: devices.device, operands: Sequence[Layout]) -> None:
        super().check_devices(device, operands[1:])


class Draw(Sampling):
    """Sampling by a formula of random bits and the parameters, whose types `types(element)` gives in that order.

    A formula that `rejects` gets a `Source` in place of the bits.
    """

    def __init__(
        self, name: str, formula: Callable[..., Value], types: Callable[[Type], Sequence[Type]], rejects: bool = False
    ) -> None:
        super().__init__(name)
        self.formula, self.types, self.rejects = formula, types, rejects

    def lower(
        self,
        kernels: Kernels,
        outputs: Sequence[Layout],
        state: Layout,
        *parameters: Described,
        layout: Layout,
        **constants: Any,
    ) -> Run:
        formula = Formula(self.formula, tuple(self.types(layout.dtype.element)), tuple(constants.items()))
        return kernels.twister.plan(formula, layout, parameters, self.rejects)


def draw(primitive: Sampling, generator: Generator | None, *parameters: Any, **keywords: Any) -> Tensor:
    """Call a primitive with the state of a generator, or of the default one, as its first operand."""
    if generator is None:
        generator = default_generator
    elif not isinstance(generator, Generator):
        raise TypeError(f"argument 'generator' must be a Generator, not {type(generator).__name__}")
    with _lock:
        return primitive(generator._state, *parameters, **keywords)


def fill(
    target: Tensor, primitive: Sampling, generator: Generator | None, *parameters: Any, **constants: Any
) -> Tensor:
    """Overwrite a tensor with draws, in the order of its memory."""
    layout = target._layout
    if layout.dense:
        return draw(primitive, generator, *parameters, layout=layout, out=target, **constants)
    primitive.check_target(layout, layout)
    return target.copy_(draw(primitive, generator, *parameters, layout=layout.like(), **constants))


_seed_bits = Draw("seed", lambda bits: bits >> 1, lambda element: [uint64])
_ONE_SEED = Layout((), None, dtypes.int64, devices.cpu)


def draw_seed(generator: Generator | None = None) -> int:
    """63 bits from a generator's stream, as the seed for `kernels.counters.random_bits`."""
    return int(draw(_seed_bits, generator, layout=_ONE_SEED).item())
