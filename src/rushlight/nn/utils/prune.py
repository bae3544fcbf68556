"""Pruning: a tensor becomes `<name>_orig * <name>_mask`, recomputed before each call of its module."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Iterator
from typing import Any

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.utils.weight_hooks import find_hook


def _count(amount: float, size: int) -> int:
    """How many of `size` things an amount stands for: an integer counts them, and a float is a fraction."""
    if not isinstance(amount, numbers.Real):
        raise TypeError(f"the amount to prune must be an int or a float, not {type(amount).__name__}")
    is_count = isinstance(amount, numbers.Integral)
    if not 0 <= amount <= (size if is_count else 1):
        raise ValueError(f"amount={amount} must be a fraction in [0, 1], or a count of at most {size}")
    return int(amount) if is_count else round(amount * size)


def _find(module: Module, name: str) -> int | None:
    return find_hook(module, BasePruningMethod, name, "_tensor_name")


class BasePruningMethod:
    """Subclass this with `compute_mask` and a `PRUNING_TYPE`, which says what it sees of a tensor pruned before: the
    remaining elements ("unstructured"), the remaining slices along `dim` ("structured") or everything ("global").
    """

    PRUNING_TYPE: str
    _tensor_name: str

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` with more zeros, chosen by the scores `t`."""
        raise NotImplementedError(f"{type(self).__name__} must implement compute_mask")

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned tensor."""
        original = getattr(module, f"{self._tensor_name}_orig")
        return original * getattr(module, f"{self._tensor_name}_mask").to(original.dtype)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """A pruned copy of a tensor."""
        mask = ops.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(t if importance_scores is None else importance_scores, mask)

    @classmethod
    def apply(cls, module: Module, name: str, *args: Any, importance_scores: Any = None, **kwargs: Any) -> Any:
        """Prune a module's parameter with `cls(*args, **kwargs)`, on top of any earlier pruning."""
        method, tensor, number = cls(*args, **kwargs), getattr(module, name), _find(module, name)
        method._tensor_name, scores = name, tensor if importance_scores is None else importance_scores
        if scores.shape != tensor.shape:
            raise AssertionError(f"importance_scores must have the shape of {name}, {list(tensor.shape)}")
        if number is None:
            mask = method.compute_mask(scores, ops.ones_like(tensor))
            module.register_parameter(f"{name}_orig", tensor)
            del module._parameters[name]
            module.register_forward_pre_hook(method)
        else:
            earlier: Any = module._forward_pre_hooks[number]
            method = PruningContainer(*(earlier if isinstance(earlier, PruningContainer) else [earlier]), method)
            mask = method.compute_mask(scores, getattr(module, f"{name}_mask"))
            module._forward_pre_hooks[number] = method
        module.register_buffer(f"{name}_mask", mask)
        method(module, ())
        return method

    def remove(self, module: Module) -> None:
        """Write the pruned values into the parameter, and give it back its name."""
        name = self._tensor_name
        original = getattr(module, f"{name}_orig")
        original.data = self.apply_mask(module)
        del module._parameters[f"{name}_orig"], module._buffers[f"{name}_mask"]
        setattr(module, name, original)


class PruningContainer(BasePruningMethod):
    """The methods applied to one tensor in turn."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[Any, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Add a method at the end."""
        self._pruning_methods += (method,)
        self._tensor_name = getattr(method, "_tensor_name", "")

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        method, mask = self._pruning_methods[-1], default_mask.clone()
        remaining: Any = ...
        if method.PRUNING_TYPE == "unstructured":
            remaining = mask == 1
        elif method.PRUNING_TYPE == "structured":
            remaining = (*[slice(None)] * (method.dim % t.ndim), _slices(mask, method.dim).any(1).bool())
        elif method.PRUNING_TYPE != "global":
            raise ValueError(f"Unrecognized PRUNING_TYPE {method.PRUNING_TYPE}")
        mask[remaining] = method.compute_mask(t[remaining], mask[remaining]).to(mask.dtype)
        return mask


def _slices(tensor: Tensor, dim: int) -> Tensor:
    if tensor.ndim < 2:
        raise ValueError(f"Structured pruning needs at least 2 dimensions, but got shape {list(tensor.shape)}")
    return tensor.movedim(dim, 0).flatten(1)


def _kept(scores: Tensor, amount: float, largest: bool = False) -> Tensor:
    """Ones, with zeros at the given amount of the smallest or largest scores."""
    pruned = scores.detach().flatten().topk(_count(amount, scores.numel()), largest=largest).indices
    return scores.new_ones(scores.numel()).index_fill_(0, pruned, 0).view(scores.shape)


def _without_slices(mask: Tensor, scores: Tensor, amount: float, dim: int) -> Tensor:
    return mask * _kept(scores, amount).to(mask.dtype).view(-1, *[1] * (mask.ndim - 1 - dim % mask.ndim))


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class RandomUnstructured(BasePruningMethod):
    """Prunes elements at random."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = amount

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * _kept(ops.rand_like(t), self.amount, largest=True)


class L1Unstructured(BasePruningMethod):
    """Prunes the elements of least magnitude."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = amount

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * _kept(t.abs(), self.amount)


class RandomStructured(BasePruningMethod):
    """Prunes slices along `dim` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        self.amount, self.dim = amount, dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        scores = ops.rand(len(_slices(t, self.dim)), device=t.device)
        return _without_slices(default_mask, scores, self.amount, self.dim)


class LnStructured(BasePruningMethod):
    """Prunes the slices along `dim` that have the least `n`-norm."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: Any, dim: int = -1) -> None:
        self.amount, self.n, self.dim = amount, n, dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return _without_slices(default_mask, _slices(t, self.dim).norm(self.n, 1), self.amount, self.dim)


class CustomFromMask(BasePruningMethod):
    """Prunes where a mask is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != default_mask.shape:
            raise AssertionError(f"the mask must have shape {list(default_mask.shape)}, not {list(self.mask.shape)}")
        return default_mask * self.mask.to(default_mask.dtype)


def _as_function(method: type[BasePruningMethod], public_name: str) -> Any:
    def prune(module: Module, name: str, *args: Any, **kwargs: Any) -> Module:
        method.apply(module, name, *args, **kwargs)
        return module

    prune.__name__ = prune.__qualname__ = public_name
    prune.__doc__ = f"Prune a module's parameter in place with `{method.__name__}`, which takes the other arguments."
    return prune


identity = _as_function(Identity, "identity")
random_unstructured = _as_function(RandomUnstructured, "random_unstructured")
l1_unstructured = _as_function(L1Unstructured, "l1_unstructured")
random_structured = _as_function(RandomStructured, "random_structured")
ln_structured = _as_function(LnStructured, "ln_structured")
custom_from_mask = _as_function(CustomFromMask, "custom_from_mask")


def global_unstructured(
    parameters: Iterable[tuple[Module, str]], pruning_method: Any, importance_scores: Any = None, **kwargs: Any
) -> None:
    """Prune several parameters, given as `(module, name)`, as if they were one tensor."""
    if pruning_method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global pruning must be unstructured, but {pruning_method.__name__} is not")
    pairs = list(parameters)
    scores = [(importance_scores or {}).get((module, name), getattr(module, name)) for module, name in pairs]
    masks = [getattr(module, f"{name}_mask", ops.ones_like(each)) for (module, name), each in zip(pairs, scores)]
    joined = [ops.cat([each.flatten() for each in tensors]) for tensors in (scores, masks)]
    pieces = PruningContainer(pruning_method(**kwargs)).compute_mask(*joined).split([each.numel() for each in masks])
    for (module, name), piece, mask in zip(pairs, pieces, masks):
        custom_from_mask(module, name, piece.view_as(mask))


def remove(module: Module, name: str) -> Module:
    """Make a parameter's pruning permanent, and drop its mask."""
    number = _find(module, name)
    if number is None:
        raise ValueError(f"Parameter '{name}' of {module._get_name()} has to be pruned before pruning can be removed")
    method: Any = module._forward_pre_hooks.pop(number)
    method.remove(module)
    return module


def is_pruned(module: Module) -> bool:
    """Whether any parameter in this tree of modules is pruned."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
