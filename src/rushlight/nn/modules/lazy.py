"""Layers that learn the sizes of their parameters from their first input."""

from __future__ import annotations

from typing import Any

from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor
from rushlight.nn.parameter import is_lazy

__all__ = ["LazyModuleMixin"]


class LazyModuleMixin:
    """Put this before `Module` among the bases of a layer with uninitialized parameters or buffers.

    The first call passes its arguments to `initialize_parameters`, which must materialize them all, and then turns
    the layer into `cls_to_become`, if that is set. Loading a state dict also gives them their shapes.
    """

    cls_to_become: type | None = None

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Plain functions rather than bound methods, so that a copy of the layer initializes itself.
        self._load_hook = self._register_load_state_dict_pre_hook(type(self)._lazy_load_hook, with_module=True)
        self._initialize_hook = self.register_forward_pre_hook(type(self)._infer_parameters, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialize and fill the parameters to suit these arguments of `forward`."""
        raise NotImplementedError(f"initialize_parameters is not implemented for {type(self).__name__}")

    def has_uninitialized_params(self: Any) -> bool:
        """Whether any of this layer's own parameters or buffers still lacks a shape."""
        return any(map(is_lazy, [*self._parameters.values(), *self._buffers.values()]))

    def _lazy_load_hook(self: Any, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        for name, tensor in [*self._parameters.items(), *self._buffers.items()]:
            saved = state_dict.get(prefix + name)
            if is_lazy(tensor) and isinstance(saved, Tensor) and not is_lazy(saved):
                tensor.materialize(saved.shape)

    def _infer_parameters(self: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        with no_grad():
            self.initialize_parameters(*args, **kwargs)
        if self.has_uninitialized_params():
            raise RuntimeError(f"module {self._get_name()} has not been fully initialized")
        self._initialize_hook.remove()
        self._load_hook.remove()
        del self._initialize_hook, self._load_hook
        if self.cls_to_become is not None:
            self.__class__ = self.cls_to_become
