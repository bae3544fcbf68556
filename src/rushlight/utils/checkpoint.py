"""Trading time for memory: a stretch of the forward pass keeps only its inputs, and runs again during backward."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any, TypeAlias

from rushlight.amp.autocast_mode import autocast, get_autocast_dtype, is_autocast_cache_enabled, is_autocast_enabled
from rushlight.autograd.graph import saved_tensors_hooks
from rushlight.core.engine import backward
from rushlight.core.function import Function
from rushlight.core.modes import enable_grad, thread
from rushlight.core.nodes import Node
from rushlight.core.saved import Packed, Saved
from rushlight.core.tensor import Tensor
from rushlight.core.trees import leaves
from rushlight.ops.generators import Places, gpu_generators
from rushlight.random import fork_rng

__all__ = [
    "CheckpointError", "CheckpointFunction", "checkpoint", "checkpoint_sequential", "detach_variable",
    "get_device_states", "set_device_states",
]  # fmt: skip

Contexts: TypeAlias = tuple[AbstractContextManager[Any], AbstractContextManager[Any]]


class CheckpointError(RuntimeError):
    """A checkpointed function did something else when it ran again."""


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """The GPU of each tensor among the arguments that is on one, and the state of that GPU's generator."""
    gpus = [each.get_device() for each in leaves(args) if isinstance(each, Tensor) and each.is_cuda]
    return gpus, [gpu_generators[each].get_state() for each in gpus]


def set_device_states(devices: Iterable[int], states: Iterable[Tensor]) -> None:
    """Put back what `get_device_states` gave."""
    for gpu, state in zip(devices, states, strict=True):
        gpu_generators[gpu].set_state(state)


class _Conditions:
    """The random state and the autocast settings of a first run."""

    def __init__(self, preserve_rng_state: bool) -> None:
        self.random_state = Places() if preserve_rng_state else None
        self.on_cpu, self.on_gpu = (
            (kind, get_autocast_dtype(kind), is_autocast_enabled(kind), is_autocast_cache_enabled())
            for kind in ("cpu", "cuda")
        )

    @contextmanager
    def again(self) -> Iterator[None]:
        forked = fork_rng(enabled=self.random_state is not None)
        with forked, autocast(*self.on_cpu), autocast(*self.on_gpu), enable_grad():
            if self.random_state is not None:
                self.random_state.restore()
            yield


class _Slot:
    """Stands in the graph for a saved tensor, and holds it from the second run until backward takes it."""

    def __init__(self, tensor: Tensor) -> None:
        self.description = list(tensor.shape), tensor.dtype, tensor.device
        self.saved: Saved | None = None


class _Refilled(BaseException):
    """Ends a second run once it has made all that backward needs. The user's `except Exception` lets it by."""


class _Stretch(Node):
    """One checkpointed call. It is a node only to be named in errors."""

    def __init__(self, run: Callable[..., Any], args: Sequence[Any], conditions: _Conditions, stops: bool) -> None:
        # An enclosing checkpoint sees these inputs as saved tensors, and so does not keep them either.
        keep = Saved if thread.saving_hooks is None else Packed
        self.args = [keep(each) if isinstance(each, Tensor) else each for each in args]
        self.run, self.conditions, self.stops = run, conditions, stops
        self.slots: list[weakref.ref[_Slot]] = []

    def name(self) -> str:
        return "checkpoint"

    def pack(self, tensor: Tensor) -> _Slot:
        self.slots.append(weakref.ref(slot := _Slot(tensor)))
        return slot

    def unpack(self, slot: _Slot) -> Tensor:
        if slot.saved is None:
            self.refill()
        saved, slot.saved = slot.saved, None
        if saved is None:
            raise CheckpointError("checkpoint(): the function saved fewer tensors when it ran again")
        return saved.unpack(self)

    def refill(self) -> None:
        waiting = self.slots[::-1]

        def fill(tensor: Tensor) -> Tensor:
            if not waiting:
                raise CheckpointError("checkpoint(): the function saved more tensors when it ran again")
            if (slot := waiting.pop()()) is not None:
                if slot.description != (found := _Slot(tensor).description):
                    raise CheckpointError(
                        f"checkpoint(): the function saved a tensor of {slot.description} at first, but one of "
                        f"{found} when it ran again"
                    )
                slot.saved = Saved(tensor.detach())
            if self.stops and not waiting:
                raise _Refilled
            return tensor.detach()

        args = [each.unpack(self) if isinstance(each, (Saved, Packed)) else each for each in self.args]
        with suppress(_Refilled), self.conditions.again(), saved_tensors_hooks(fill, lambda tensor: tensor):
            self.run(*args)
        if waiting:
            raise CheckpointError("checkpoint(): the function saved fewer tensors when it ran again")


def detach_variable(inputs: Iterable[Any]) -> tuple[Any, ...]:
    """The inputs, with each tensor made a leaf that requires a gradient if it did."""
    return tuple(x.detach().requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x for x in inputs)


class CheckpointFunction(Function):
    """The reentrant form: forward records nothing, and backward runs it again with a backward pass of its own."""

    @staticmethod
    def forward(ctx: Any, run_function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
        ctx.run_function, ctx.conditions = run_function, _Conditions(preserve_rng_state)
        ctx.others = [None if isinstance(each, Tensor) else each for each in args]
        ctx.save_for_backward(*[each if isinstance(each, Tensor) else None for each in args])
        return run_function(*args)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        if thread.backward_pass.wanted is not None or thread.records_gradients:
            raise RuntimeError(
                "checkpoint(): use_reentrant=True works only with a plain backward(), and not with grad(), inputs= or "
                "create_graph=True: pass use_reentrant=False"
            )
        args = detach_variable(other if each is None else each for each, other in zip(ctx.saved_tensors, ctx.others))
        with ctx.conditions.again():
            results = ctx.run_function(*args)
        pairs = zip(results if isinstance(results, tuple) else (results,), gradients)
        recorded = [pair for pair in pairs if isinstance(pair[0], Tensor) and pair[0].requires_grad]
        if not recorded:
            raise RuntimeError("checkpoint(): none of the function's results requires a gradient")
        outputs, seeds = zip(*recorded)
        backward(outputs, seeds)
        return None, None, *[each.grad if isinstance(each, Tensor) else None for each in args]


def noop_context_fn() -> Contexts:
    """The default `context_fn`."""
    return nullcontext(), nullcontext()


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], Contexts] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, keeping only the arguments for backward, which runs it again for the rest.

    The second run has the first one's random state and autocast settings, and with `early_stop` ends as soon as it can.
    `context_fn` gives a context manager for each run. The two runs must save tensors of the same shapes and dtypes,
    which is checked under either `determinism_check`, since the kernels rely on it.

    With `use_reentrant=True`, the first run records nothing, and gradients flow only if a positional tensor needs one.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(f"checkpoint(): determinism_check must be 'default' or 'none', but got {determinism_check!r}")
    if debug:
        raise NotImplementedError("checkpoint(): debug=True, which would list both runs' operators, is not supported")
    if use_reentrant:
        if kwargs or context_fn is not noop_context_fn:
            raise ValueError("checkpoint(): keyword arguments and context_fn need use_reentrant=False")
        return CheckpointFunction.apply(function, preserve_rng_state, *args)
    first, second = context_fn()

    def rerun(*args: Any) -> None:
        with second:
            function(*args, **kwargs)

    with ExitStack() as contexts:
        if thread.records_gradients:
            stretch = _Stretch(rerun, args, _Conditions(preserve_rng_state), early_stop)
            contexts.enter_context(saved_tensors_hooks(stretch.pack, stretch.unpack))
        contexts.enter_context(first)
        return function(*args, **kwargs)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Apply the functions (or a `Sequential`'s layers) in turn, as `segments` stretches. All but the last run twice."""
    steps = list(functions)
    if not 0 < segments <= len(steps):
        raise ValueError(f"checkpoint_sequential(): cannot cut {len(steps)} functions into {segments} segments")
    length = len(steps) // segments

    def apply(value: Any, stretch: Sequence[Callable[[Any], Any]]) -> Any:
        for step in stretch:
            value = step(value)
        return value

    for start in range(0, last := length * (segments - 1), length):
        stretch = steps[start : start + length]
        input = checkpoint(apply, input, stretch, use_reentrant=use_reentrant, preserve_rng_state=preserve_rng_state)
    return apply(input, steps[last:])
