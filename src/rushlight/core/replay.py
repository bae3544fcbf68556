"""Skipping an operator's checks when it is called as before.

Many operators only turn their tensors' layouts and their other arguments into calls of primitives. The second time
that such an operator meets the same ones, its calls are noted, and from then on they are made directly.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from rushlight.core.modes import intercepted, intercepting, thread
from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor
from rushlight.core.unrolling import Noted, unrolled
from rushlight.runtime import devices, dtypes, plans
from rushlight.runtime.cuda.driver import current, gpus
from rushlight.runtime.layouts import Size

_PLAIN = frozenset([int, bool, str, type(None), type(...), dtypes.dtype, devices.device])
_SEQUENCES = frozenset([tuple, list, Size])


def _describe(values: Iterable[Any], key: list[Any], tensors: list[Tensor]) -> bool:
    """Add all that may decide an operator's calls to the key. False if something cannot be told apart that way."""
    for each in values:
        kind = each.__class__
        if kind in _PLAIN:
            key += kind, each
        elif isinstance(each, Tensor):
            key.append(each._layout)
            tensors.append(each)
        elif kind is float:
            key += kind, each or repr(each)  # the two zeros are equal
        elif kind in _SEQUENCES:
            key += kind, len(each)
            if not _describe(each, key, tensors):
                return False
        elif kind is slice:
            key.append(kind)
            if not _describe((each.start, each.stop, each.step), key, tensors):
                return False
        else:
            return False
    return True


def _picker(positions: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """`itemgetter`, but it gives a sequence for any number of positions."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


class Step(NamedTuple):
    primitive: Primitive
    pick: Callable[[list[Any]], Sequence[Any]]
    attributes: dict[str, Any]


class Replay:
    """An operator's calls. They pick operands from a list: its tensors, the `constants`, then each call's results."""

    __slots__ = ("constants", "deliver", "steps", "unrolled")

    def __init__(self, constants: list[Any], steps: list[Step], deliver: Callable[[list[Any]], Any]) -> None:
        self.constants, self.steps, self.deliver = constants, steps, deliver
        self.unrolled: Callable[..., Any] | None = None

    def __call__(self, values: list[Any]) -> Any:
        values += self.constants
        for primitive, pick, attributes in self.steps:
            result = primitive(*pick(values), **attributes)
            values += result if result.__class__ is tuple else (result,)
        return self.deliver(values)


def _state(tensor: Any) -> Any:
    """What an operator could change in a primitive's result behind the primitive's back."""
    return tensor is not None and (tensor._layout, tensor._offset, tensor._node, id(tensor._base), id(tensor._storage))


def _learn(call: Callable[[], Any], tensors: list[Tensor]) -> tuple[Any, Replay | None]:
    """The operator's result, and its replay if it did nothing else than call primitives on what it had."""
    log: list[tuple[Primitive, Sequence[Any], dict[str, Any], Sequence[Any], list[Any]]] = []

    def note(primitive: Primitive, operands: Sequence[Any], attributes: dict[str, Any]) -> Any:
        result = primitive(*operands, **attributes)
        results = result if result.__class__ is tuple else (result,)
        log.append((primitive, operands, attributes, results, [_state(each) for each in results]))
        return result

    earlier, thread.has_read_data = thread.has_read_data, False
    with intercepting("primitive", note):
        result = call()
    has_read, thread.has_read_data = thread.has_read_data, thread.has_read_data or earlier
    if has_read:
        return result, None
    constants = [each for _, operands, *_ in log for each in operands if not isinstance(each, Tensor)]
    values = [*tensors, *constants, *(each for *_, results, _ in log for each in results)]
    places = {id(each): place for place, each in enumerate(values)}
    returned = result if isinstance(result, tuple) else (result,)
    used = [*returned, *(each for _, operands, *_ in log for each in operands)]
    if any(id(each) not in places for each in used) or not all(isinstance(each, Tensor) for each in returned):
        return result, None
    if any("out" in attributes or states != [*map(_state, results)] for _, _, attributes, results, states in log):
        return result, None
    steps = [Step(each[0], _picker([places[id(operand)] for operand in each[1]]), each[2]) for each in log]
    pick, kind = _picker([places[id(each)] for each in returned]), type(result)
    replay = Replay(
        constants, steps, (lambda values: kind(pick(values))) if returned is result else itemgetter(places[id(result)])
    )
    replay.unrolled = unrolled(tensors, [Noted(*each[:4]) for each in log], result)
    return result, replay


def replaying(general: Callable[..., Any]) -> Any:
    """An operator that replays `general`, whose calls of primitives depend on nothing but its arguments."""
    known: dict[Any, Any] = {}

    def meet(key: Any, tensors: list[Tensor], args: Any, kwargs: Any) -> Any:
        # Casting complex numbers warns, and a tensor given twice would leave it unclear which one a call took.
        state = known.get(key, ...)
        if state is ... or any(each._layout.dtype.is_complex for each in tensors):
            plans.note(known, key, False)
        elif state is False and not thread.interceptors["primitive"] and len({*map(id, tensors)}) == len(tensors):
            result, replay = _learn(lambda: general(*args, **kwargs), tensors)
            plans.note(known, key, replay)
            return result
        return general(*args, **kwargs)

    @functools.wraps(general)
    def operator(*args: Any, **kwargs: Any) -> Any:
        key: list[Any] = []
        tensors: list[Any] = []
        if (intercepted and thread.interceptors["operator"]) or not _describe(args, key, tensors):
            return general(*args, **kwargs)
        if kwargs:
            key += kwargs
            if not _describe(kwargs.values(), key, tensors):
                return general(*args, **kwargs)
        is_plain = not intercepted
        for each in tensors:
            if (each._node or (each._base is not None and each._base._node)) and thread.records_gradients:
                edges = [each._edge() is not None for each in tensors]
                is_plain = is_plain and True not in edges
                key += edges
                break
        if not tensors:
            key.append(devices.get_default_device())
        if gpus:
            key.append(current.index)  # which "cuda" stands for
        replay = known.get(tuple(key))
        if not replay:
            return meet(tuple(key), tensors, args, kwargs)
        if is_plain and replay.unrolled:
            result = replay.unrolled(*tensors)
            return general(*args, **kwargs) if result is None else result
        try:
            return replay(tensors)
        except (IndexError, RuntimeError) as error:
            if hasattr(error, "_is_named"):  # it is an earlier, recorded call's
                raise
            return general(*args, **kwargs)  # again, for the operator's name in the message

    operator.__wrapped__ = general.__wrapped__  # type: ignore[attr-defined]
    return operator
