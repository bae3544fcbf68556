"""Running a wrapped module on its engine, or eagerly once that has failed."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.graph.regions import Region
from rushlight.graph.tracer import is_tracing
from rushlight.nn import Module
from rushlight.nn.parameter import is_lazy
from rushlight.onnx.exporting import program, schemas, trees
from rushlight.onnx.exporting.errors import FrozenSizeError
from rushlight.onnx.exporting.recording import by_name, call_with, state_of
from rushlight.ortmodule import snapshots
from rushlight.ortmodule.errors import (
    ORTModuleDeviceException,
    ORTModuleFallbackException,
    ORTModuleInitException,
    ORTModuleIOError,
    ORTModuleONNXModelException,
    ORTModuleTorchModelException,
)
from rushlight.ortmodule.graphs import Graphs, Place, StateChanged, measures
from rushlight.ortmodule.options import DebugOptions, fallback_policy

ENGINES = ("rushlight", "onnxruntime")
_MOST_KEPT = 16  # kinds of call, and graphs for each


@dataclass
class _Kind:
    """Calls that differ only in their sizes and numbers. Those that have been seen to change become dynamic."""

    first: dict[Place, Any]
    dynamic: set[Place] = field(default_factory=set)
    frozen: set[Place] = field(default_factory=set)
    graphs: list[Graphs] = field(default_factory=list)


def _described(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return leaf.dtype, leaf.ndim, leaf.requires_grad
    return type(leaf) if type(leaf) in (int, float) else (leaf,)


@contextlib.contextmanager
def _as_model_errors() -> Iterator[None]:
    try:
        yield
    except ORTModuleFallbackException:
        raise
    except Exception as error:
        raise ORTModuleONNXModelException(str(error)) from error


class Execution:
    def __init__(self, module: Module, options: DebugOptions, engine: str) -> None:
        self.module, self.options, self.engine = module, options, engine
        self.policy, self.retries = (
            fallback_policy(options),
            os.environ.get("ORTMODULE_FALLBACK_RETRY") in ("1", "True"),
        )
        self.failure: Exception | None = None
        self.region = Region()
        self.kinds: dict[Any, _Kind] = {}
        self.said: set[str] = set()
        self.has_changed_state = False
        try:
            if engine == "onnxruntime" or options.save_onnx:
                schemas.package()
            if engine == "onnxruntime":
                program.runtime()
        except ImportError as error:
            if ORTModuleInitException.flag not in self.policy:
                raise ORTModuleInitException(str(error)) from error
            self.fall_back(error)

    def once(self, topic: str, say: Callable[[str], None], message: str) -> None:
        if topic not in self.said:
            self.said.add(topic)
            say(message)

    def fall_back(self, error: Exception) -> None:
        self.failure = error
        self.once("fallback", self.options._warn, f"falling back to eager mode, with no speed-up, because {error}")

    def backward_failed(self, error: Exception) -> None:
        if "FALLBACK_FORCE_TORCH_BACKWARD" in self.policy:
            self.fall_back(error)

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (self.failure is not None and not self.retries) or is_tracing():
            return self.module(*args, **kwargs)
        try:
            run = self.prepared(args, kwargs)
            if self.engine == "onnxruntime":
                return run()
        except ORTModuleFallbackException as error:
            if not self.policy & {error.flag, ORTModuleFallbackException.flag}:
                raise
            failure = error
        else:
            return run()
        result = self.module(*args, **kwargs)  # if this raises too, the fault is the caller's, and nothing has failed
        self.fall_back(failure)
        return result

    def prepared(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], Any]:
        """What makes the call."""
        trees.flatten((args, kwargs), leaves := list[Any]())
        for leaf in leaves:
            if not isinstance(leaf, (Tensor, int, float, str, type(None), rushlight.dtype, rushlight.device)):
                raise ORTModuleIOError(f"an argument holds a {type(leaf).__name__}, which a graph cannot take")
            if isinstance(leaf, Tensor) and not leaf.is_cpu:
                raise ORTModuleDeviceException(f"an argument is on {leaf.device}, and only the CPU is supported")
        if self.engine == "onnxruntime":
            return self.exported(args, kwargs)
        if self.options.save_onnx:
            try:
                self.exported(args, kwargs)
            except ORTModuleFallbackException as error:
                if not self.policy:
                    raise
                self.options = DebugOptions(self.options.log_level)
                self.options._warn(f"the graphs cannot be saved, though the model still runs compiled: {error}")
        return functools.partial(self.compiled, args, kwargs)

    def compiled(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = self.region.run(self.module, args, kwargs)
        if "eager" not in self.said and not all(tape.pays for tape in self.region.tapes.values()):
            self.once("eager", self.options._inform, "fusing saves less than recording costs here, so it runs eagerly")
        return result

    def exported(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], Any]:
        eagerly, state = functools.partial(self.module, *args, **kwargs), state_of(self.module)
        if any(map(is_lazy, state.values())):
            return eagerly
        if elsewhere := [name for name, each in state.items() if not each.is_cpu]:
            raise ORTModuleDeviceException(f"{elsewhere[0]} is on {state[elsewhere[0]].device}, not on the CPU")
        if rushlight.is_autocast_enabled("cpu") or rushlight.is_autocast_enabled("cuda"):
            raise ORTModuleTorchModelException("it is called under autocast, which ONNX Runtime does not follow")
        structure = trees.flatten(by_name(self.module, args, kwargs), leaves := list[Any]())
        held = [(each._layout, each.requires_grad) for each in state.values()]
        key = structure, len(args), rushlight.is_grad_enabled(), snapshots.fingerprint(self.module), *held
        key, found = (*key, *map(_described, leaves)), measures(leaves)
        kind = self.kinds[key] = self.kinds.pop(key, _Kind(found))  # the latest is last
        if len(self.kinds) > _MOST_KEPT:
            del self.kinds[next(iter(self.kinds))]
        graphs = next((each for each in kind.graphs if each.fits(found)), None)
        if graphs is None and not (kind.graphs and self.engine != "onnxruntime"):

            def call(given: Sequence[Any]) -> Any:
                return call_with(self.module, structure.rebuild(iter(given)), len(args))

            try:
                graphs = self.build(
                    kind, found, functools.partial(Graphs, self.module, call, leaves, structure.paths(""))
                )
            except StateChanged:
                if self.has_changed_state:
                    raise
                self.has_changed_state = True
                return eagerly
        return _as_model_errors()(functools.partial(graphs or eagerly, leaves, self.backward_failed))

    def build(self, kind: _Kind, found: dict[Place, Any], make: Callable[[set[Place]], Graphs]) -> Graphs:
        changed = {place for place, size in found.items() if size != kind.first[place]} - kind.frozen
        usable = {place for place, size in found.items() if size or place[1] is None}  # a dynamic size is at least 1
        with _as_model_errors():
            try:
                graphs = make((kind.dynamic | changed) & usable)
                kind.dynamic |= changed
            except FrozenSizeError as error:
                self.options._inform(f"each new size needs new graphs: {error}")
                kind.frozen, kind.dynamic = kind.frozen | changed | kind.dynamic, set()
                graphs = make(set())
            if self.engine == "onnxruntime":
                graphs.prepare()
        kind.graphs, self.has_changed_state = [graphs, *kind.graphs][:_MOST_KEPT], False
        mode = "training" if "gradient" in graphs.models else "inference"
        self.options._inform(f"exported for {mode}, with {len(graphs.atoms)} dynamic sizes")
        for name, model in graphs.models.items() if self.options.save_onnx else ():
            model.save(self.options.save_path / f"{self.options.onnx_prefix}_{name}_{mode}.onnx")
        return graphs
