"""Checks of gradients against finite differences. A complex number counts as two real ones."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from rushlight import ops
from rushlight.core.engine import grad
from rushlight.core.modes import enable_grad
from rushlight.core.tensor import Tensor
from rushlight.runtime import dtypes

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


class GradcheckError(RuntimeError):
    """A gradient is wrong."""


def _as_tuple(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, (tuple, list)) else (given,)


def _is_variable(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _flat(tensor: Tensor) -> Tensor:
    """A copy as a vector of real float64 numbers."""
    tensor = tensor.detach()
    return (ops.view_as_real(tensor) if tensor.is_complex() else tensor).to(dtypes.float64, copy=True).reshape(-1)


def _shaped(vector: Tensor, model: Tensor) -> Tensor:
    return (ops.view_as_complex(vector.view(-1, 2)) if model.is_complex() else vector).view(model.shape).to(model.dtype)


def _directions(model: Tensor, generator: Any) -> Tensor:
    """In rows: every axis of the tensor's space or, given a generator, one random unit vector."""
    size = model.numel() * (1 + model.is_complex())
    if generator is None:
        return ops.eye(size, dtype=dtypes.float64, device=model.device)
    vector = ops.randn(1, size, dtype=dtypes.float64, generator=generator, device="cpu").to(model.device)
    return vector / vector.norm()


def _difference(evaluate: Callable[[], list[Tensor]], input: Tensor, direction: Tensor, eps: float) -> list[Tensor]:
    """The input itself is moved, unseen by autograd, since the function may hold it too, as a module does."""
    memory, origin, ends = input.data, input.detach().clone(), []
    try:
        for distance in (eps, -eps):
            memory.copy_(origin + distance * _shaped(direction, input))
            ends.append([_flat(each) for each in evaluate()])
    finally:
        memory.copy_(origin)
    return [(ahead - behind) / (2 * eps) for ahead, behind in zip(*ends)]


def _backward_rows(output: Tensor, inputs: Sequence[Tensor], weights: Tensor) -> list[Tensor]:
    """For each input, a matrix with the gradient for each row of weights."""
    rows = []
    for weight in weights:
        found: Any = [None] * len(inputs)
        if output.requires_grad:
            found = grad(output, inputs, _shaped(weight, output), retain_graph=True, allow_unused=True)
        rows.append([_flat(ops.zeros_like(input) if each is None else each) for each, input in zip(found, inputs)])
    return [ops.stack(column) for column in zip(*rows)]


@enable_grad()
def gradcheck(
    func: Callable[..., Any], inputs: Any, *, eps: float = 1e-6, atol: float = 1e-5, rtol: float = 1e-3,
    raise_exception: bool = True, nondet_tol: float = 0.0, check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False, check_batched_grad: bool = False, check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False, check_backward_ad: bool = True, fast_mode: bool = False, masked: bool | None = None,
) -> bool:  # fmt: skip
    """Whether backward agrees with central differences of width `eps`, and with a rerun of itself to `nondet_tol`.

    The defaults suit float64. `fast_mode` compares one random projection of each Jacobian. The engine itself casts
    gradients to their dtype, skips a node that receives none and runs a batch one by one, so the checks of those
    always pass; `masked` concerns sparse tensors. There is no forward mode to check.
    """
    if check_forward_ad or check_batched_forward_grad or not check_backward_ad:
        raise NotImplementedError("gradcheck: forward-mode differentiation is not supported")
    arguments = _as_tuple(inputs)
    numbers = [number for number, each in enumerate(arguments) if _is_variable(each)]
    variables = [arguments[number] for number in numbers]
    if not variables:
        raise ValueError("gradcheck expects at least one input tensor to require gradient, but none of them does")
    if any(each.dtype.to_real() is not dtypes.float64 for each in variables):
        warnings.warn("gradcheck will likely fail, as an input is not of double precision", stacklevel=3)

    def evaluate() -> list[Tensor]:
        returned = _as_tuple(func(*arguments))
        return [each for each in returned if isinstance(each, Tensor) and each.dtype.kind >= dtypes.FLOATING]

    outputs, generator = evaluate(), ops.Generator().manual_seed(0) if fast_mode else None
    axes = [_directions(each, generator) for each in variables]
    differences = [[_difference(evaluate, each, row, eps) for row in rows] for each, rows in zip(variables, axes)]
    for position, output in enumerate(outputs):
        # An output without a gradient is left out, unless all are: they must then be constant.
        if not output.numel() or (not output.requires_grad and any(map(_is_variable, outputs))):
            continue
        weights = _directions(output, generator)
        first, second = (_backward_rows(output, variables, weights) for _ in range(2))
        for number, rows, slopes, gradients, repeated in zip(numbers, axes, differences, first, second):
            if not gradients.numel():
                continue
            numerical, analytical = ops.stack([each[position] for each in slopes]), gradients.t()
            if fast_mode:
                numerical, analytical = numerical @ weights.t(), rows @ analytical
            if not ops.allclose(analytical, numerical, rtol, atol):
                fault = f"Jacobian mismatch\nnumerical: {numerical}\nanalytical: {analytical}"
            elif (gradients - repeated).abs().max() > nondet_tol:
                fault = f"Backward is not reentrant: two runs differ by more than nondet_tol, {nondet_tol}"
            else:
                continue
            if raise_exception:
                raise GradcheckError(f"for output {position} with respect to input {number}: {fault}")
            return False
    return True


@enable_grad()
def gradgradcheck(
    func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, *, gen_non_contig_grad_outputs: bool = False,
    check_fwd_over_rev: bool = False, check_rev_over_rev: bool = True, **options: Any,
) -> bool:  # fmt: skip
    """`gradcheck`, with its options, of the gradient as a function of the inputs and of `grad_outputs`.

    Those are random by default, and not contiguous with `gen_non_contig_grad_outputs`.
    """
    arguments, generator = _as_tuple(inputs), ops.Generator().manual_seed(0)

    def random_like(output: Tensor) -> Tensor:
        draws = ops.randn(_flat(output).shape, dtype=dtypes.float64, generator=generator, device="cpu")
        weights = _shaped(draws.to(output.device), output)
        return (ops.stack([weights] * 2, -1)[..., 0] if gen_non_contig_grad_outputs else weights).detach()

    if grad_outputs is None:
        grad_outputs = [
            random_like(each).requires_grad_() for each in _as_tuple(func(*arguments)) if _is_variable(each)
        ]

    def gradients(*given: Any) -> tuple[Any, ...]:
        point, weights = given[: len(arguments)], given[len(arguments) :]
        outputs = [each for each in _as_tuple(func(*point)) if _is_variable(each)]
        return grad(outputs, list(filter(_is_variable, point)), weights, create_graph=True, allow_unused=True)

    modes = {"check_forward_ad": check_fwd_over_rev, "check_backward_ad": check_rev_over_rev}
    return gradcheck(gradients, arguments + _as_tuple(grad_outputs), **modes, **options)
