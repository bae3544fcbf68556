"""Derivatives as functions. All of them run in reverse mode."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.core import engine
from rushlight.core.modes import enable_grad, no_grad, thread
from rushlight.core.nodes import Node
from rushlight.core.tensor import Tensor
from rushlight.func.mapping import vmap
from rushlight.ops import eye, ones_like, zeros_like
from rushlight.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_map_only

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]


def _variable(value: Any) -> Tensor:
    """A tensor with a place of its own in the graph, which keeps nested derivatives apart."""
    if not isinstance(value, Tensor) or not (value.is_floating_point() or value.is_complex()):
        raise RuntimeError(f"only floating point and complex tensors can be differentiated by, but got {value!r}")
    if value.requires_grad and thread.records_gradients:
        return value.view_as(value)
    with no_grad():
        return value.clone().requires_grad_()


def _has_other_leaves(results: Sequence[Any], variables: Sequence[Tensor]) -> bool:
    """Whether something outside may want to differentiate the results."""
    seen: set[Node | None] = {None, *(each._node for each in variables if each.is_leaf)}
    nodes = [each._node for each in results if isinstance(each, Tensor) and each.requires_grad]
    while nodes:
        node: Any = nodes.pop()
        if node not in seen:
            if not node._edges:
                return True
            seen.add(node)
            nodes += [edge[0] for edge in node._edges if edge is not None]
    return False


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function from weights of its results to a gradient for each primal.

    With `has_aux`, `func` returns a pair, whose second member is not differentiated and comes last.
    """
    inputs = tree_map(_variable, primals)
    with enable_grad():
        returned = func(*inputs)
    if has_aux and not (isinstance(returned, tuple) and len(returned) == 2):
        raise RuntimeError("with has_aux=True, the function must return a pair of its output and the auxiliary value")
    (variables, input_spec), (outputs, spec) = tree_flatten(inputs), tree_flatten(returned[0] if has_aux else returned)
    if not all(isinstance(each, Tensor) for each in outputs):
        raise RuntimeError("a function that is differentiated must return tensors: use has_aux=True for other values")
    is_nested = thread.records_gradients and _has_other_leaves(tree_leaves(returned), variables)

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        pairs = [pair for pair in zip(outputs, spec.flatten_up_to(cotangents)) if pair[0].requires_grad]
        if create_graph is None:
            create_graph = thread.records_gradients and (is_nested or any(each.requires_grad for _, each in pairs))
        if not pairs:
            return input_spec.unflatten(map(zeros_like, variables))
        roots, weights = zip(*pairs)
        retains = retain_graph or create_graph
        found = engine.grad(roots, variables, weights, retains, create_graph, allow_unused=True)
        return input_spec.unflatten(zeros_like(own) if each is None else each for each, own in zip(found, variables))

    shown = returned if is_nested else tree_map_only(Tensor, Tensor.detach, returned)
    return (shown[0], pull_back, shown[1]) if has_aux else (shown, pull_back)


def _vjp_at(func: Function, argnums: Argnums, has_aux: bool, args: Any, kwargs: Any) -> tuple[Any, Function, Any]:
    """The output, the pull-back to the chosen arguments, and the auxiliary value or None."""
    numbers = [argnums] if isinstance(argnums, int) else argnums
    if not all(-len(args) <= each < len(args) for each in numbers) or len({n % len(args) for n in numbers}) < len(
        numbers
    ):
        raise RuntimeError(
            f"argnums must name distinct ones of the {len(args)} positional arguments, but got {argnums}"
        )

    def of_chosen(*chosen: Any) -> Any:
        replaced = {number % len(args): each for number, each in zip(numbers, chosen)}
        return func(*[replaced.get(number, each) for number, each in enumerate(args)], **kwargs)

    output, pull_back, *aux = vjp(of_chosen, *[args[each] for each in numbers], has_aux=has_aux)
    picked = slice(None) if isinstance(argnums, tuple) else 0
    return output, lambda *weights: pull_back(*weights)[picked], aux[0] if aux else None


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of `func`'s one number with respect to `argnums`, and what `func` returned."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        output, pull_back, aux = _vjp_at(func, argnums, has_aux, args, kwargs)
        if not isinstance(output, Tensor) or output.ndim:
            raise RuntimeError("grad(): the function must return a 0-d tensor: use vjp or jacrev for anything else")
        return pull_back(ones_like(output), False), (output, aux) if has_aux else output

    return differentiated


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """`grad_and_value` without the value."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradient, returned = grad_and_value(func, argnums, has_aux)(*args, **kwargs)
        return (gradient, returned[1]) if has_aux else gradient

    return differentiated


def jacrev(func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None) -> Function:
    """A function that gives each result's derivatives, of shape [*result, *argument], `chunk_size` rows at a time."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        output, pull_back, aux = _vjp_at(func, argnums, has_aux, args, kwargs)
        outputs, spec = tree_flatten(output)
        if any(each.is_complex() for each in outputs):
            raise RuntimeError("a Jacobian needs real results, but got a complex one")

        def block(number: int, own: Tensor) -> Any:
            def row(weights: Tensor) -> Any:
                return pull_back(
                    spec.unflatten(weights if n == number else zeros_like(x) for n, x in enumerate(outputs))
                )

            basis = eye(own.numel(), dtype=own.dtype, device=own.device).view(own.numel(), *own.shape)
            rows = vmap(row, chunk_size=chunk_size)(basis)
            return tree_map(lambda each: each.reshape((*own.shape, *each.shape[1:])), rows)

        jacobian = spec.unflatten(block(*pair) for pair in enumerate(outputs))
        return (jacobian, aux) if has_aux else jacobian

    return differentiated


def jacfwd(func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error") -> Function:
    """The same Jacobian as `jacrev`. The function runs once, so it draws its random numbers once."""
    if randomness not in ("error", "same"):
        raise NotImplementedError(f"jacfwd(): randomness must be 'error' or 'same', but got {randomness!r}")
    return jacrev(func, argnums, has_aux=has_aux)


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """A function that gives the second derivatives."""
    return jacrev(jacrev(func, argnums), argnums)


def jvp(func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and its derivative in the direction of `tangents`. With `strict`, a zero one is an error."""
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp(): primals must be a tuple, but got {type(primals).__name__}")
    output, pull_back, *aux = vjp(func, *primals, has_aux=has_aux)

    def checked(weights: Any) -> Any:
        gradients = pull_back(weights)
        if strict and not any(each.requires_grad for each in tree_leaves(gradients)):
            raise RuntimeError("jvp(): the output does not depend on the primals, and strict=True")
        return gradients

    # The pull-back is linear, so its own pull-back is the push-forward.
    (direction,) = vjp(checked, tree_map(zeros_like, output))[1](tangents)
    return output, direction, *aux
