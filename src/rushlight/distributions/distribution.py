"""The base of all distributions."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.utils import broadcast_all, lazy_property
from rushlight.runtime.layouts import Size

Parameter: TypeAlias = Tensor | float
Shape: TypeAlias = Sequence[int]


class Distribution:
    """A batch of probability distributions. Samples have the shape `sample_shape + batch_shape + event_shape`.

    Unless `validate_args` is false, parameters are checked against `arg_constraints` and values against `support`.
    """

    has_rsample: Any = False
    has_enumerate_support: Any = False
    _validate_args = __debug__
    # For `expand`: the attributes that are tensors or distributions over the batch, and those that all of it shares.
    _batched: tuple[str, ...] = ()
    _shared: tuple[str, ...] = ()

    def __init__(self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()

    def _set_parameters(self, validate_args: bool | None, **parameters: Parameter) -> None:
        """Start a distribution of scalars from parameters that broadcast to its batch."""
        tensors = broadcast_all(*parameters.values())
        vars(self).update(zip(parameters, tensors))
        Distribution.__init__(self, tensors[0].shape, (), validate_args)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Set whether distributions check their parameters and values unless told otherwise."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args(): expected True or False, but got {value!r}")
        Distribution._validate_args = value

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        """The same distribution over a larger batch, sharing the parameters' memory."""
        if not self._batched:
            raise NotImplementedError(f"{type(self).__name__} does not implement expand()")
        owner = next(each for each in type(self).__mro__ if each.__module__.startswith(f"{__package__}."))
        new = self._get_checked_instance(owner, _instance)
        held = vars(self)
        vars(new).update({name: held[name] for name in self._shared if name in held})
        for name in held.keys() & self._batched:
            shape = held[name].batch_shape if isinstance(held[name], Distribution) else held[name].shape
            setattr(new, name, held[name].expand((*batch_shape, *shape[len(self._batch_shape) :])))
        new._batch_shape, new._event_shape = Size(batch_shape), self._event_shape
        new._validate_args = self._validate_args
        return new

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one sample."""
        return self._event_shape

    def _undefined(self) -> Any:
        """Each distribution provides this where it has one."""
        raise NotImplementedError(f"{type(self).__name__} does not define this property")

    arg_constraints: Any = property(_undefined, doc="The constraint on each parameter, by name.")
    support: Any = property(_undefined, doc="The constraint that samples satisfy.")

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self._undefined()

    @property
    def mode(self) -> Tensor:
        """The likeliest value."""
        return self._undefined()

    @property
    def variance(self) -> Tensor:
        """The variance of each element of an event."""
        return self._undefined()

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Samples that carry no gradient."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Samples through which gradients reach the parameters."""
        raise NotImplementedError(f"{type(self).__name__} does not implement rsample()")

    def sample_n(self, n: int) -> Tensor:
        """Deprecated: use `sample((n,))`."""
        warnings.warn("sample_n(n) is deprecated: use sample((n,))", FutureWarning, stacklevel=2)
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or mass at each event."""
        return self._log_prob(self._validated(value))

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample no greater than `value`."""
        return self._cdf(self._validated(value))

    def _log_prob(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not implement log_prob()")

    def _cdf(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not implement cdf()")

    def icdf(self, value: Tensor) -> Tensor:
        """The quantiles: the inverse of `cdf`."""
        raise NotImplementedError(f"{type(self).__name__} does not implement icdf()")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value, along a new first dimension. Without `expand`, batch dimensions have length 1."""
        values = self._support_values()
        values = values.reshape(-1, *[1] * len(self._batch_shape), *self._event_shape)
        return values.expand(-1, *self._batch_shape, *self._event_shape) if expand else values

    def _support_values(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not implement enumerate_support()")

    def entropy(self) -> Tensor:
        """The entropy of each distribution in the batch, in nats."""
        raise NotImplementedError(f"{type(self).__name__} does not implement entropy()")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _get_checked_instance(self, cls: type[Any], _instance: Any = None) -> Any:
        if _instance is None and type(self).__init__ is not cls.__init__:
            raise NotImplementedError(f"{type(self).__name__} has its own __init__, so it must define expand() too")
        return object.__new__(type(self)) if _instance is None else _instance

    def _declared(self, name: str) -> Any:
        try:
            return getattr(self, name)
        except NotImplementedError:
            warnings.warn(
                f"{type(self)} does not define `{name}`: define it, or pass validate_args=False", stacklevel=4
            )
            return None

    def _validate_parameters(self) -> None:
        for name, constraint in (self._declared("arg_constraints") or {}).items():
            unset = name not in vars(self) and isinstance(getattr(type(self), name, None), lazy_property)
            if not (unset or constraints.is_dependent(constraint)):
                self._require(constraint, getattr(self, name), f"parameter {name}", "satisfy the constraint")

    def _require(self, constraint: constraints.Constraint, value: Any, what: str, how: str) -> None:
        (tensor,) = broadcast_all(value)
        if tensor.device.type != "meta" and not constraint.check(tensor.detach()).all():
            raise ValueError(
                f"Expected {what} (Tensor of shape {tuple(tensor.shape)}) of distribution {self} to {how} "
                f"{constraint}, but found invalid values:\n{value}"
            )

    def _validated(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value if isinstance(value, Tensor) else broadcast_all(value)[0]

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(f"The value argument to log_prob must be a Tensor, but got {type(value).__name__}")
        expected = self._extended_shape()
        clashes = any(1 not in pair and pair[0] != pair[1] for pair in zip(reversed(value.shape), reversed(expected)))
        if clashes or value.shape[value.ndim - len(self._event_shape) :] != self._event_shape:
            raise ValueError(
                f"a value of shape {list(value.shape)} does not end in event_shape {list(self._event_shape)}, or is "
                f"not broadcastable with batch_shape+event_shape {list(expected)}"
            )
        support = self._declared("support")
        if support is not None:
            self._require(support, value, "value argument", "be within the support")

    def __repr__(self) -> str:
        held = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        shown = [f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in held.items()]
        return f"{type(self).__name__}({', '.join(shown)})"
