"""Random number generators, and the primitive that draws from one."""

from __future__ import annotations

import os
import struct
import threading
from collections.abc import Callable, Iterable, Sequence
from operator import index
from typing import Any, Self

from rushlight.codegen import Type, Value, uint64
from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor, wrap
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Described, Formula
from rushlight.kernels.variates import OFFSET_STEP, STATE_WORDS, advance
from rushlight.runtime import devices, dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

__all__ = ["Generator", "default_generator", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]

_FRESH = STATE_WORDS + 1  # the count of used words in a state that was only just seeded
_DEFAULT_SEED = 67280421310721

# Kernels run without the GIL. One lock serves every generator, so that a fork can wait for all draws in progress.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def _tensor_of(content: bytes, dtype: dtypes.dtype) -> Tensor:
    return wrap(Storage.holding(content), Layout((len(content) // dtype.itemsize,), None, dtype, devices.cpu))


def _checked_seed(seed: int) -> int:
    if not hasattr(seed, "__index__") or isinstance(seed, bool):
        raise RuntimeError(f"manual_seed(): the seed must be an integer, but got {type(seed).__name__}")
    if not -(2**63) <= index(seed) < 2**64:
        raise ValueError(f"manual_seed(): the seed must fit in 64 bits, but got {seed}")
    return index(seed) % 2**64


def unpredictable_seed() -> int:
    return int.from_bytes(os.urandom(8))


class _Twister:
    """Converts a CPU generator's state between the bytes that kernels hold and those that are exchanged."""

    held = struct.Struct(f"{STATE_WORDS}Iqqd")  # see kernels.variates
    # PyTorch's layout, so that checkpoints interchange: seed, words left plus one, whether seeded, words used, the
    # words, the spare normal variate, and whether there is one.
    exchanged = struct.Struct(f"<QiiQ{STATE_WORDS}Q8xd8xi12x")

    def seeded(self, seed: int) -> bytes:
        words = [word := seed & 0xFFFFFFFF]
        words += [word := 1812433253 * (word ^ word >> 30) + number & 0xFFFFFFFF for number in range(1, STATE_WORDS)]
        return self.held.pack(*words, _FRESH, False, 0)

    def exported(self, seed: int, state: bytes) -> bytes:
        *words, used, has_spare, spare = self.held.unpack(state)
        left, used = (1, 0) if used == _FRESH else (_FRESH - used, used)
        return self.exchanged.pack(seed, left, 1, used, *words, spare if has_spare else 0, has_spare)

    def imported(self, content: bytes) -> tuple[int, bytes]:
        seed, left, seeded, used, *words, spare, has_spare = self.exchanged.unpack(content)
        if not (seeded and 0 < left <= STATE_WORDS and used <= STATE_WORDS):
            raise RuntimeError("set_state(): Invalid mt19937 state")
        used = _FRESH if (left, used) == (1, 0) else _FRESH - left
        return seed, self.held.pack(*(word & 0xFFFFFFFF for word in words), used, bool(has_spare), spare)


class _Philox:
    """The same for a GPU's generator, whose seed and offset are held as they are exchanged."""

    exchanged = struct.Struct("<QQ")

    def seeded(self, seed: int) -> bytes:
        return self.exchanged.pack(seed, 0)

    def exported(self, seed: int, state: bytes) -> bytes:
        return state

    def imported(self, content: bytes) -> tuple[int, bytes]:
        seed, offset = self.exchanged.unpack(content)
        if offset % OFFSET_STEP:
            raise RuntimeError(f"the offset must be a multiple of {OFFSET_STEP}, but is {offset}")
        return seed, content


_ENGINES: dict[str, _Twister | _Philox] = {"cpu": _Twister(), "cuda": _Philox()}


class Generator:
    """A stream of random numbers.

    On the CPU it is the Mersenne Twister, which gives PyTorch's numbers for the same seed. On a GPU it is Philox, whose
    numbers are the same on every GPU, but are not PyTorch's.
    """

    def __init__(self, device: devices.DeviceLike = "cpu") -> None:
        self.device = devices.resolve(devices.cpu if device is None else device)
        if self.device.type not in _ENGINES:
            raise RuntimeError(f"Generator(): the {self.device} device has no random numbers")
        self.manual_seed(_DEFAULT_SEED)

    def manual_seed(self, seed: int) -> Self:
        """Restart the stream. A negative seed counts back from 2**64. On the CPU only the low 32 bits matter."""
        seed = _checked_seed(seed)
        return self._restart(seed, _ENGINES[self.device.type].seeded(seed))

    def _restart(self, seed: int, held: bytes) -> Self:
        with _lock:
            self._seed, self._state = seed, _tensor_of(held, dtypes.int64)
        return self

    def _place(self) -> tuple[int, bytes]:
        with _lock:
            return self._seed, bytes(self._state._storage.memory())

    def seed(self) -> int:
        """Restart the stream from a seed that the operating system picks, and return that seed."""
        return self.manual_seed(unpredictable_seed()).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed

    def get_state(self) -> Tensor:
        """The place in the stream, as bytes on the CPU in PyTorch's layout."""
        return _tensor_of(_ENGINES[self.device.type].exported(*self._place()), dtypes.uint8)

    def set_state(self, new_state: Tensor) -> Self:
        """Go back to a place that `get_state` gave."""
        engine = _ENGINES[self.device.type]
        if not isinstance(new_state, Tensor) or new_state.dtype is not dtypes.uint8:
            raise TypeError("set_state(): RNG state must be a tensor of dtype torch.uint8")
        if new_state.numel() != (size := engine.exchanged.size):
            raise RuntimeError(f"set_state(): RNG state must have {size} bytes, but has {new_state.numel()}")
        return self._restart(*engine.imported(bytes(new_state.flatten().tolist())))

    def get_offset(self) -> int:
        """How far a GPU's generator has come since it was seeded."""
        return self._philox().exchanged.unpack(self._place()[1])[1]

    def set_offset(self, offset: int) -> Self:
        """Move a GPU's generator to a place that `get_offset` gave."""
        engine = self._philox()
        return self._restart(*engine.imported(engine.exchanged.pack(self._seed, offset % 2**64)))

    def _philox(self) -> _Twister | _Philox:
        if self.device is devices.cpu:
            raise RuntimeError("CPU Generator does not use offset")
        return _ENGINES["cuda"]

    def clone_state(self) -> Generator:
        """Another generator at the same place in the stream."""
        return Generator(self.device).set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.device,), bytes(self.get_state().tolist())

    def __setstate__(self, state: bytes) -> None:
        self.set_state(_tensor_of(state, dtypes.uint8))


class _GpuGenerators(dict[int | None, Generator]):
    """The GPUs' default generators by number. Each is made when asked for, and neither that nor seeding starts CUDA."""

    seed = unpredictable_seed()

    def __missing__(self, number: int) -> Generator:
        generator = Generator.__new__(Generator)
        generator.device = devices.device("cuda", number)
        return self.setdefault(number, generator.manual_seed(self.seed))

    def manual_seed(self, seed: int) -> None:
        self.seed = _checked_seed(seed)
        for generator in tuple(self.values()):
            generator.manual_seed(seed)


default_generator, gpu_generators = Generator(), _GpuGenerators()
default_generator.seed()


def default_generator_of(device: devices.device) -> Generator:
    return gpu_generators[device.index] if device.type == "cuda" else default_generator


class Places:
    """Where the default generators of all devices are in their streams."""

    def __init__(self) -> None:
        self._cpu, self._gpu_seed = default_generator._place(), gpu_generators.seed
        self._gpus = {number: each._place() for number, each in tuple(gpu_generators.items())}

    def _of_gpu(self, number: int | None) -> tuple[int, bytes]:
        return self._gpus.get(number) or (self._gpu_seed, _ENGINES["cuda"].seeded(self._gpu_seed))

    def have_moved(self) -> bool:
        gpus = tuple(gpu_generators.items())
        return default_generator._place() != self._cpu or any(each._place() != self._of_gpu(n) for n, each in gpus)

    def restore(self, gpus: Iterable[int | None] | None = None) -> None:
        """Put back the CPU's generator and those of the numbered GPUs, or of all."""
        default_generator._restart(*self._cpu)
        if gpus is None:
            gpus, gpu_generators.seed = tuple(gpu_generators), self._gpu_seed
        for number in gpus:
            gpu_generators[number]._restart(*self._of_gpu(number))


def manual_seed(seed: int) -> Generator:
    """Seed the default generator of every device, and return the CPU's."""
    gpu_generators.manual_seed(int(seed))
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Seed the default generator of every device unpredictably, and return the seed."""
    return manual_seed(unpredictable_seed()).initial_seed()


def initial_seed() -> int:
    """The seed that the CPU's default generator started from."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The place of the CPU's default generator in its stream, as a tensor of bytes."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Put the CPU's default generator back at a place that `get_rng_state` gave."""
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
        return kernels.sampling.plan(formula, layout, parameters, self.rejects)


def draw(primitive: Sampling, generator: Generator | None, *parameters: Any, **keywords: Any) -> Tensor:
    """Call a primitive with the state of a generator, or of the device's default one, as its first operand."""
    device = keywords["layout"].device
    if generator is None:
        generator = default_generator_of(device)
    elif not isinstance(generator, Generator):
        raise TypeError(f"argument 'generator' must be a Generator, not {type(generator).__name__}")
    elif generator.device.type != device.type and device is not devices.meta:
        raise RuntimeError(f"Expected a '{device.type}' device type for generator but found '{generator.device.type}'")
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


def draw_seed(device: devices.device) -> int:
    """63 bits from a device's default generator, as the seed for `kernels.counters.random_bits`."""
    if device.type != "cuda":
        return 0 if device is devices.meta else int(draw(_seed_bits, None, layout=_ONE_SEED).item())
    with _lock:  # made on the host, so that the GPU is not waited for
        seed, counter = advance(gpu_generators[device.index]._state._storage.address)
    # `random_bits` scrambles its seed, so it is enough that the golden ratio keeps the streams of near seeds far apart.
    return ((seed * 0x9E3779B97F4A7C15 >> 1) + counter) % 2**63
