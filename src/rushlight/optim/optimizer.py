"""What all optimizers share: parameter groups, state, hooks and state dicts."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from rushlight.core.hooks import RemovableHandle, register
from rushlight.core.tensor import Tensor

Group: TypeAlias = dict[str, Any]
StateDict: TypeAlias = dict[str, Any]
ParamsT: TypeAlias = Iterable[Tensor] | Iterable[Group] | Iterable[tuple[str, Tensor]]
Hook: TypeAlias = Callable[..., Any]


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"


required = _Required()  # as a default: every group must give this option

_HOOK_TABLES = [
    f"_optimizer_{event}_{moment}_hooks"
    for event in ("step", "state_dict", "load_state_dict")
    for moment in ("pre", "post")
]
_global_pre_hooks: dict[int, Hook] = {}
_global_post_hooks: dict[int, Hook] = {}


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """`Optimizer.register_step_pre_hook` for every optimizer."""
    return register(_global_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """`Optimizer.register_step_post_hook` for every optimizer."""
    return register(_global_post_hooks, hook)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        self = args[0]
        # Wrappers around another optimizer often skip `Optimizer.__init__`, so any attribute may be missing.
        own = vars(self)
        if own.get("_stepping"):  # reached through super(), from a step that has run the hooks
            return step(*args, **kwargs)
        for hook in [*_global_pre_hooks.values(), *own.get("_optimizer_step_pre_hooks", {}).values()]:
            replaced = hook(self, args, kwargs)
            if replaced is not None:
                if not isinstance(replaced, tuple) or len(replaced) != 2:
                    raise RuntimeError(f"a step pre-hook must return None or (args, kwargs), but got {replaced}")
                args, kwargs = replaced
        own["_opt_called"] = own["_stepping"] = True
        try:
            loss = step(*args, **kwargs)
        finally:
            own["_stepping"] = False
        for hook in [*own.get("_optimizer_step_post_hooks", {}).values(), *_global_post_hooks.values()]:
            hook(self, args, kwargs)
        return loss

    return hooked


class Optimizer:
    """The base of all optimizers.

    `params` are tensors, (name, tensor) pairs, or dictionaries that hold such under "params" beside the options in
    which that group differs from `defaults`.
    """

    _optimizer_step_pre_hooks: OrderedDict[int, Hook]
    _optimizer_step_post_hooks: OrderedDict[int, Hook]
    _optimizer_state_dict_pre_hooks: OrderedDict[int, Hook]
    _optimizer_state_dict_post_hooks: OrderedDict[int, Hook]
    _optimizer_load_state_dict_pre_hooks: OrderedDict[int, Hook]
    _optimizer_load_state_dict_post_hooks: OrderedDict[int, Hook]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        owner = next(base for base in cls.__mro__ if "step" in vars(base))
        if owner is cls or not issubclass(owner, Optimizer):
            cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params argument given to the optimizer should be an iterable of Tensors or dicts")
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        self._add_hook_tables()
        given: list[Any] = list(params)
        if not given:
            raise ValueError("optimizer got an empty parameter list")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def _add_hook_tables(self) -> None:
        for name in _HOOK_TABLES:
            vars(self).setdefault(name, OrderedDict())

    def __getstate__(self) -> dict[str, Any]:
        return {"defaults": self.defaults, "state": self.state, "param_groups": self.param_groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._add_hook_tables()

    def __repr__(self) -> str:
        groups = [
            f"\nParameter Group {number}\n"
            + "".join(f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params")
            for number, group in enumerate(self.param_groups)
        ]
        return f"{type(self).__name__} ({''.join(groups)})"

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters once. `closure`, if given, recomputes the gradients and returns the loss."""
        raise NotImplementedError(f"{type(self).__name__} must implement step")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or fill it with zeros."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if set_to_none:
                    parameter._grad = None
                elif parameter._grad is not None:
                    parameter._grad.detach_().zero_()

    def add_param_group(self, param_group: Group) -> None:
        """Start to optimize more parameters, with options of their own."""
        if not isinstance(param_group, dict):
            raise TypeError(f"param_group must be a dict, but got {type(param_group).__name__}")
        parameters, names = _split_names(param_group["params"])
        for parameter in parameters:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"optimizer can only optimize Tensors, but one of the params is {type(parameter)}")
            if not (parameter.is_leaf or parameter.retains_grad or self.defaults.get("differentiable")):
                raise ValueError("can't optimize a non-leaf Tensor")
        param_group["params"] = parameters
        if names:
            param_group["param_names"] = names
        for option, default in self.defaults.items():
            if param_group.setdefault(option, default) is required:
                raise ValueError(f"parameter group didn't specify a value of required optimization parameter {option}")
        distinct = set(parameters)
        if len(distinct) != len(parameters):
            warnings.warn("optimizer contains a parameter group with duplicate parameters", stacklevel=3)
        for group in self.param_groups:
            if ("param_names" in group) != ("param_names" in param_group):
                raise ValueError("all optimizer param groups should be with names, or all without")
            if not distinct.isdisjoint(group["params"]):
                raise ValueError("some parameters appear in more than one parameter group")
        self.param_groups.append(param_group)

    def state_dict(self) -> StateDict:
        """The groups' options and each parameter's state, with the parameters replaced by their numbers."""
        for hook in list(self._optimizer_state_dict_pre_hooks.values()):
            hook(self)
        numbers: dict[int, int] = {}
        for number, parameter in enumerate(each for group in self.param_groups for each in group["params"]):
            numbers.setdefault(id(parameter), number)
        packed = {
            "state": {numbers[id(key)] if isinstance(key, Tensor) else key: held for key, held in self.state.items()},
            "param_groups": [
                {key: value for key, value in group.items() if key != "params"}
                | {"params": [numbers[id(each)] for each in group["params"]]}
                for group in self.param_groups
            ],
        }
        return self._passed_through(self._optimizer_state_dict_post_hooks, packed)

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Take options and state from a `state_dict` of an optimizer with the same number of parameters."""
        state_dict = self._passed_through(self._optimizer_load_state_dict_pre_hooks, dict(state_dict))
        groups = copy.deepcopy(state_dict["param_groups"])
        if len(groups) != len(self.param_groups):
            raise ValueError("loaded state dict has a different number of parameter groups")
        parameters: dict[int, Tensor] = {}
        for loaded, own in zip(groups, self.param_groups):
            if len(loaded["params"]) != len(own["params"]):
                raise ValueError(
                    "loaded state dict contains a parameter group that doesn't match the size of optimizer's group"
                )
            parameters.update(zip(loaded["params"], own["params"]))
            loaded["params"] = own["params"]
            if "param_names" in own:
                loaded.setdefault("param_names", own["param_names"])
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, held in state_dict["state"].items():
            state[parameters.get(key, key)] = _matched(held, parameters[key]) if key in parameters else held
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in list(self._optimizer_load_state_dict_post_hooks.values()):
            hook(self)

    def _passed_through(self, hooks: dict[int, Hook], state_dict: StateDict) -> StateDict:
        for hook in list(hooks.values()):
            replaced = hook(self, state_dict)
            state_dict = state_dict if replaced is None else replaced
        return state_dict

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return new `(args, kwargs)`."""
        return register(self._optimizer_step_pre_hooks, hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return register(self._optimizer_step_post_hooks, hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before `state_dict`."""
        return _register_at(self._optimizer_state_dict_pre_hooks, hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` after `state_dict`. It may return a replacement."""
        return _register_at(self._optimizer_state_dict_post_hooks, hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` before `load_state_dict`. It may return a replacement."""
        return _register_at(self._optimizer_load_state_dict_pre_hooks, hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` after `load_state_dict`."""
        return _register_at(self._optimizer_load_state_dict_post_hooks, hook, prepend)


def _register_at(hooks: OrderedDict[int, Hook], hook: Hook, prepend: bool) -> RemovableHandle:
    handle = register(hooks, hook)
    hooks.move_to_end(handle.id, last=not prepend)
    return handle


def _split_names(given: Any) -> tuple[list[Any], list[str]]:
    if isinstance(given, (set, frozenset)):
        raise TypeError("optimizer parameters need an order that lasts from run to run: use a list, not a set")
    entries = [given] if isinstance(given, Tensor) else list(given)
    names = [entry[0] for entry in entries if isinstance(entry, tuple)]
    if names and len(names) != len(entries):
        raise ValueError("all optimizer params should be with names, or all without")
    return [entry[1] for entry in entries] if names else entries, names


def _matched(held: Any, parameter: Tensor, key: Any = None) -> Any:
    """Loaded state, with its tensors on the parameter's device and in its dtype. Step counts stay as they are."""
    if isinstance(held, Tensor) and key != "step":
        return held.to(parameter.device, parameter.dtype if parameter.dtype.is_floating_point else held.dtype)
    if isinstance(held, dict):
        return {name: _matched(member, parameter, name) for name, member in held.items()}
    if type(held) in (list, tuple):
        return type(held)(_matched(member, parameter) for member in held)
    return held
