"""Derivatives of a function at a point. Inputs and outputs are a tensor or a tuple of them, and results nest alike.

`create_graph` makes the results differentiable. `strict` makes it an error if an output ignores an input, which
otherwise gives zeros. `vectorize` and the strategies choose among ways to the same values, and here there is one: a
backward pass for each output element.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import ops
from rushlight.core.engine import grad
from rushlight.core.modes import enable_grad
from rushlight.core.tensor import Tensor

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]


def _as_tuple(given: Any, role: str) -> tuple[Tensor, ...]:
    members = given if isinstance(given, tuple) else (given,)
    if not all(isinstance(each, Tensor) for each in members):
        raise TypeError(f"the {role} must be a Tensor or a tuple of Tensors, but got {type(given).__name__}")
    return members


def _nested_like(model: Any, members: Sequence[Any]) -> Any:
    return tuple(members) if isinstance(model, tuple) else members[0]


def _weights(given: Any, models: Sequence[Tensor]) -> Sequence[Tensor]:
    if given is None:
        if len(models) != 1 or models[0].numel() != 1:
            raise RuntimeError("The vector v can only be None if it would have a single element")
        return [ops.ones_like(models[0])]
    weights = _as_tuple(given, "vector v")
    shapes, wanted = ([list(each.shape) for each in group] for group in (weights, models))
    if shapes != wanted:
        raise RuntimeError(f"v has invalid size: should be {wanted} but got {shapes}")
    return weights


class _Evaluation:
    """A function's outputs, recorded from private aliases of its inputs so that equal inputs stay apart."""

    def __init__(self, function: Callable[..., Any], inputs: Any, create_graph: bool, strict: bool) -> None:
        self.create_graph, self.strict = create_graph, strict
        self.inputs = [
            each.view_as(each) if create_graph and each.requires_grad else each.detach().requires_grad_()
            for each in _as_tuple(inputs, "inputs")
        ]
        self.returned = function(*self.inputs)
        self.outputs = _as_tuple(self.returned, "outputs of the function")

    def pull(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], weights: Sequence[Tensor], again: bool = False
    ) -> list[Tensor]:
        """The weights times the Jacobian. With `again`, the product is to be differentiated in turn."""
        used = [pair for pair in zip(outputs, weights) if pair[0].requires_grad]
        roots, seeds = zip(*used) if used else ((), ())
        found = grad(roots, inputs, seeds, True, self.create_graph or again, allow_unused=True)
        if self.strict and (len(used) < len(outputs) or any(each is None for each in found)):
            raise RuntimeError("an output, or its gradient, is independent of an input: not allowed in strict mode")
        return [ops.zeros_like(input) if each is None else each for each, input in zip(found, inputs)]

    def push(self, outputs: Sequence[Tensor], tangents: Sequence[Tensor]) -> list[Tensor]:
        """The Jacobian times the tangents: `pull` is linear in its weights, so pulling through it transposes it."""
        weights = [ops.zeros_like(each, requires_grad=True) for each in outputs]
        return self.pull(self.pull(outputs, self.inputs, weights, again=True), weights, tangents)

    def gradient(self) -> list[Tensor]:
        if not isinstance(self.returned, Tensor) or self.returned.numel() != 1:
            raise RuntimeError("the function should return a single Tensor with a single element")
        return self.pull(self.outputs, self.inputs, [ops.ones_like(self.returned)], again=True)

    def jacobians(self, output: Tensor) -> list[Tensor]:
        rows = []
        for position in range(output.numel()):
            weight = output.new_zeros(output.numel())
            weight[position] = 1
            rows.append(self.pull([output], self.inputs, [weight.view(output.shape)]))
        return [
            (ops.stack([row[number] for row in rows]) if rows else input.new_zeros(0)).view(output.shape + input.shape)
            for number, input in enumerate(self.inputs)
        ]

    def finished(self, model: Any, tensors: Sequence[Tensor]) -> Any:
        return _nested_like(model, [each if self.create_graph else each.detach() for each in tensors])

    def with_outputs(self, model: Any, products: Sequence[Tensor]) -> tuple[Any, Any]:
        return self.finished(self.returned, self.outputs), self.finished(model, products)


@enable_grad()
def vjp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The outputs, and `v` times the Jacobian."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.with_outputs(inputs, at.pull(at.outputs, at.inputs, _weights(v, at.outputs)))


@enable_grad()
def jvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The outputs, and the Jacobian times `v`."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.with_outputs(at.returned, at.push(at.outputs, _weights(v, at.inputs)))


@enable_grad()
def vhp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """A scalar function's value, and `v` times its Hessian."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.with_outputs(inputs, at.pull(at.gradient(), at.inputs, _weights(v, at.inputs)))


@enable_grad()
def hvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """A scalar function's value, and its Hessian times `v`. For a smooth function, `vhp` gives the same sooner."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.with_outputs(inputs, at.push(at.gradient(), _weights(v, at.inputs)))


def _check_strategy(strategy: str) -> None:
    if strategy not in ("forward-mode", "reverse-mode"):
        raise ValueError(f"the strategy must be 'forward-mode' or 'reverse-mode', but got {strategy!r}")


@enable_grad()
def jacobian(
    func: Callable[..., Any], inputs: Any, create_graph: bool = False, strict: bool = False, vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:  # fmt: skip
    """For each output and then each input, the derivatives, of shape `output.shape + input.shape`."""
    _check_strategy(strategy)
    at = _Evaluation(func, inputs, create_graph, strict)
    return _nested_like(at.returned, [at.finished(inputs, at.jacobians(output)) for output in at.outputs])


@enable_grad()
def hessian(
    func: Callable[..., Any], inputs: Any, create_graph: bool = False, strict: bool = False, vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:  # fmt: skip
    """For each pair of inputs, a scalar function's second derivatives, of shape `first.shape + second.shape`."""
    _check_strategy(outer_jacobian_strategy)
    at = _Evaluation(func, inputs, create_graph, strict)
    return _nested_like(inputs, [at.finished(inputs, at.jacobians(slope)) for slope in at.gradient()])
