"""What several families of distributions share."""

from __future__ import annotations

from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, Parameter, Shape
from rushlight.distributions.utils import lazy_property, logits_to_probs, probs_to_logits, softplus, weighted
from rushlight.runtime.layouts import Size


def only_one(**choices: Any) -> dict[str, Any]:
    """The one of several equivalent parameters that was given."""
    given = {name: value for name, value in choices.items() if value is not None}
    if len(given) != 1:
        raise ValueError(f"Exactly one of {' or '.join(f'`{name}`' for name in choices)} must be specified")
    return given


def borrowed(owner: str, name: str) -> Any:
    """A property that reads an attribute of the distribution held as `owner`."""
    return property(lambda self: getattr(getattr(self, owner), name), doc=f"The `{name}` of the inner distribution.")


class Located(Distribution):
    """Placed by `loc`, which is its mean and its mode unless a subclass says otherwise."""

    loc: Tensor

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc


class LocationScale(Located):
    """`loc + scale * x`, where a subclass describes the standard `x`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    _batched: tuple[str, ...] = ("loc", "scale")
    scale: Tensor

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self._set_parameters(validate_args, loc=loc, scale=scale)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.loc + self.scale * self._draw_standard(self.loc.new_empty(self._extended_shape(sample_shape)))

    def _draw_standard(self, empty: Tensor) -> Tensor:
        raise NotImplementedError

    def _standardised(self, value: Tensor) -> Tensor:
        return (value - self.loc) / self.scale


class Chances(Distribution):
    """Built on trials whose chance of success is given as `probs`, or as the log odds `logits`."""

    arg_constraints: Any = {"probs": constraints.unit_interval, "logits": constraints.real}
    _batched: tuple[str, ...] = ("probs", "logits", "total_count")
    _shared: tuple[str, ...] = ("_is_logits",)
    _is_binary = True

    def __init__(
        self, probs: Parameter | None = None, logits: Parameter | None = None, validate_args: bool | None = None
    ) -> None:
        self._set_chances(probs, logits, validate_args)

    def _set_chances(self, probs: Any, logits: Any, validate_args: bool | None, **others: Parameter) -> None:
        self._is_logits = probs is None
        self._set_parameters(validate_args, **only_one(probs=probs, logits=logits), **others)

    @lazy_property
    def probs(self) -> Tensor:
        """The probabilities."""
        return logits_to_probs(self.logits, self._is_binary)

    @lazy_property
    def logits(self) -> Tensor:
        """The log odds of a trial, or the log probabilities of categories."""
        return probs_to_logits(self.probs, self._is_binary)

    @property
    def _param(self) -> Tensor:
        return self.logits if self._is_logits else self.probs

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self._param.shape

    def _log_chance(self, successes: Tensor, failures: Tensor) -> Tensor:
        """Of one order of that many successes and failures."""
        return -weighted(successes, softplus(-self.logits)) - weighted(failures, softplus(self.logits))


class OverCategories(Distribution):
    """Vectors with an element for each category of the distribution held as `_categorical`."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _batched: tuple[str, ...] = ("_categorical",)
    _categorical: Any
    probs, logits = borrowed("_categorical", "probs"), borrowed("_categorical", "logits")
    _param, param_shape = borrowed("_categorical", "_param"), borrowed("_categorical", "param_shape")

    def _set_categories(self, categorical: Any, validate_args: bool | None) -> None:
        self._categorical = categorical
        Distribution.__init__(self, categorical.batch_shape, categorical.param_shape[-1:], validate_args)

    def _validate_parameters(self) -> None:
        """The inner distribution has checked them."""
