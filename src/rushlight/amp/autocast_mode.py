"""Running each operator in the precision that suits it."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import MappingProxyType
from typing import Any, Self

from rushlight.amp.policy import POLICIES
from rushlight.core.function import FunctionCtx
from rushlight.core.modes import Mode, intercepting, thread
from rushlight.core.nodes import AccumulateGrad
from rushlight.core.tensor import Tensor
from rushlight.runtime import devices, dtypes
from rushlight.runtime.cuda import driver

__all__ = [
    "autocast", "clear_autocast_cache", "get_autocast_cpu_dtype", "get_autocast_dtype", "get_autocast_gpu_dtype",
    "is_autocast_cache_enabled", "is_autocast_cpu_enabled", "is_autocast_enabled", "set_autocast_cache_enabled",
    "set_autocast_dtype", "set_autocast_enabled",
]  # fmt: skip

_CASTABLE = (dtypes.float32, dtypes.bfloat16, dtypes.float16)


class _State(threading.local):
    # The first two are replaced, never changed.
    enabled = frozenset[str]()  # types of device
    narrow = MappingProxyType({"cpu": dtypes.bfloat16, "cuda": dtypes.float16})
    caches, intercepts = True, False

    def __init__(self) -> None:
        # For each weight: what its cast depended on, and the cast.
        self.casts: dict[Tensor, tuple[Any, Tensor]] = {}
        # What undoes each open block. The first stands for being outside them all.
        self.exits = [ExitStack()]


_state = _State()


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` accepts this type of device."""
    return devices.device(device_type).type in ("cpu", "cuda", "hpu", "mps", "mtia", "xla", "xpu")


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is inside an enabled `autocast` for the type of device."""
    return device_type in _state.enabled


def get_autocast_dtype(device_type: str) -> dtypes.dtype:
    """The narrow dtype that `autocast` uses on the type of device."""
    return _state.narrow.get(device_type, dtypes.float16)


is_autocast_cpu_enabled = functools.partial(is_autocast_enabled, "cpu")
get_autocast_cpu_dtype = functools.partial(get_autocast_dtype, "cpu")
get_autocast_gpu_dtype = functools.partial(get_autocast_dtype, "cuda")


def is_autocast_cache_enabled() -> bool:
    """Whether a weight that is used several times under `autocast` is cast only once."""
    return _state.caches


def clear_autocast_cache() -> None:
    """Forget the weights' casts. Leaving the outermost `autocast` does so too."""
    _state.casts.clear()


def _cast_tensor(tensor: Tensor, dtype: dtypes.dtype, device_type: str) -> Tensor:
    layout, storage = tensor._layout, tensor._storage
    if layout.dtype is dtype or layout.dtype not in _CASTABLE or layout.device.type != device_type:
        return tensor
    if not (_state.caches and _state.intercepts and isinstance(tensor._node, AccumulateGrad)) or storage.exposed:
        return tensor.to(dtype)
    source = dtype, layout, storage, tensor._offset, storage.writes, thread.records_gradients
    known = _state.casts.get(tensor)
    if known is None or known[0] != source:
        known = _state.casts[tensor] = source, tensor.to(dtype)
    return known[1]


def _cast(value: Any, *wanted: Any) -> Any:
    if isinstance(value, Tensor):
        return _cast_tensor(value, *wanted)
    if type(value) is dict:
        return {key: _cast(member, *wanted) for key, member in value.items()}
    return type(value)([_cast(member, *wanted) for member in value]) if type(value) in (list, tuple) else value


def _dtypes_in(value: Any) -> Iterator[dtypes.dtype]:
    if isinstance(value, Tensor):
        yield value.dtype
    for member in value if isinstance(value, (list, tuple)) else ():
        yield from _dtypes_in(member)


def _cast_arguments(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = operator.__name__
    for kind in _state.enabled if kwargs.get("out") is None else ():
        narrow, wide, widest, as_input = POLICIES[kind]
        if name in narrow:
            args, kwargs = _cast((args, kwargs), _state.narrow[kind], kind)
        elif name in wide or (name in widest and dtypes.float32 in _dtypes_in([args, *kwargs.values()])):
            args, kwargs = _cast((args, kwargs), dtypes.float32, kind)
        elif name in as_input and (leading := next(_dtypes_in([args, *kwargs.values()]), None)) in _CASTABLE:
            args, kwargs = _cast((args, kwargs), leading, kind)
        elif (name, kind) == ("binary_cross_entropy", "cuda") and (*args, *kwargs.values())[0].is_cuda:
            raise RuntimeError("binary_cross_entropy is unsafe to autocast: use binary_cross_entropy_with_logits")
    return operator(*args, **kwargs)


def _run_node(run: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A built-in gradient keeps the dtypes of its forward call, even if backward is called inside the block."""
    enabled, _state.enabled = _state.enabled, _state.enabled if isinstance(args[0], FunctionCtx) else frozenset()
    try:
        return run(*args)
    finally:
        _state.enabled = enabled


def _intercept(leaving: ExitStack) -> None:
    """Cast operators' arguments until `leaving` closes."""
    if not _state.intercepts:
        _state.intercepts = True
        leaving.callback(setattr, _state, "intercepts", False)
        leaving.callback(clear_autocast_cache)
        leaving.enter_context(intercepting("operator", _cast_arguments))
        leaving.enter_context(intercepting("node", _run_node))


def set_autocast_enabled(device_type: str | bool, enabled: bool | None = None) -> None:
    """Turn autocast on or off, until the end of any `autocast` block around. A lone boolean concerns only CUDA."""
    kind, enabled = (device_type, enabled) if isinstance(device_type, str) else ("cuda", device_type)
    if kind in POLICIES:
        _state.enabled = _state.enabled | {kind} if enabled else _state.enabled - {kind}
        if enabled:
            _intercept(_state.exits[-1])
        elif len(_state.exits) == 1 and not _state.enabled:
            _state.exits[0].close()


def set_autocast_dtype(device_type: str, dtype: dtypes.dtype) -> None:
    """Set the narrow dtype that autocast uses on the type of device."""
    if device_type in POLICIES:
        if dtype not in _CASTABLE[1:]:
            raise ValueError(f"set_autocast_dtype: expected bfloat16 or float16, but got {dtype}")
        _state.narrow = MappingProxyType({**_state.narrow, device_type: dtype})


def set_autocast_cache_enabled(enabled: bool) -> None:
    """Set whether a weight that is used several times under autocast is cast only once."""
    _state.caches = enabled


class autocast(Mode):
    """In this block or decorated function, products and convolutions run in `dtype`, and losses in float32.

    The default `dtype` is bfloat16 on the CPU, and float16 on a GPU, where norms, sums and softmax are in float32 too.
    float64 tensors, in-place operators and calls with `out=` are left alone.
    """

    def __init__(
        self, device_type: str, dtype: dtypes.dtype | None = None, enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:  # fmt: skip
        if not isinstance(device_type, str):
            raise ValueError(f"autocast: expected `device_type` of type `str`, but got {type(device_type).__name__}")
        if not is_autocast_available(device_type):
            raise RuntimeError(f"autocast: unsupported device_type {device_type!r}")
        self.device, self.fast_dtype = device_type, get_autocast_dtype(device_type) if dtype is None else dtype
        self._kind = kind = devices.device(device_type).type
        allowed = _CASTABLE if kind == "cuda" and enabled and driver.count() else _CASTABLE[1:] * (kind == "cpu")
        if enabled and self.fast_dtype not in allowed:
            message = f"autocast needs the cpu or a GPU and bfloat16 or float16, not {kind} and {self.fast_dtype}"
            warnings.warn(f"{message}. Disabling autocast.", stacklevel=2)
            enabled = False
        self._enabled, self._cache_enabled, self._exits = enabled, cache_enabled, list[ExitStack]()

    def clone(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _exits=[])
        return twin

    def __enter__(self) -> Self:
        self._exits.append(leaving := ExitStack())
        if self._kind not in POLICIES:
            return self
        _state.exits.append(leaving)
        leaving.callback(_state.exits.pop)
        for name in ("enabled", "narrow", "caches"):
            leaving.callback(setattr, _state, name, getattr(_state, name))
        if self._enabled:
            _intercept(leaving)
        _state.enabled = _state.enabled | {self._kind} if self._enabled else _state.enabled - {self._kind}
        _state.narrow = MappingProxyType({**_state.narrow, self._kind: self.fast_dtype})
        _state.caches = _state.caches if self._cache_enabled is None else self._cache_enabled
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.pop().close()


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: dtypes.dtype | None = None
) -> Any:
    """Decorate a `Function`'s forward. With `cast_inputs`, under autocast it gets that dtype, and autocast off."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        enabled = is_autocast_enabled(device_type)
        ctx._dtype, ctx._fwd_used_autocast = get_autocast_dtype(device_type), enabled and cast_inputs is None
        if cast_inputs is None or not enabled:
            return fwd(ctx, *args, **kwargs)
        with autocast(device_type, enabled=False):
            return fwd(ctx, *_cast(args, cast_inputs, device_type), **_cast(kwargs, cast_inputs, device_type))

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorate a `Function`'s backward, so that it runs with autocast as its `custom_fwd` forward did."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *gradients: Any) -> Any:
        with autocast(device_type, ctx._dtype, ctx._fwd_used_autocast):
            return bwd(ctx, *gradients)

    return backward
